//! Builds a provider's [`UpstreamClient`]: its URLs, dialects, headers and transport.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::{Host, Position, Url};
use waypost_auth::Rotation;
use waypost_config::{JsonObject, Place, ProviderSettings};
use waypost_providers::{Api, ProviderKind, ProviderSpec, Quirks};
use waypost_registry::{Transport, TransportOptions};
use wildmatch::WildMatch;

use crate::compile::Compiler;
use crate::plan::preferences::Preferences;
use crate::upstream::client::{Endpoint, UpstreamClient};
use crate::upstream::responses_endpoint::{UnlistedResponses, speaks};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// A base URL that the operator gave, or what is wrong with it.
type CustomUrl = Result<Url, String>;

impl Compiler<'_> {
    /// The base URL that the config or else a variable sets, if it differs from the catalog's ("stock") URL.
    pub(super) fn custom_url(&mut self, spec: &ProviderSpec, settings: &ProviderSettings) -> Option<CustomUrl> {
        let env = &self.config.env;
        let written = settings.endpoint.base_url.clone().map(|url| (settings.place.clone(), url, true));
        let exported = spec.base_url_env.iter().filter_map(|name| Some((name, env.get(name)?.to_owned())));
        let rehosted = spec.host_env.iter().filter_map(|name| Some((name, rehost(spec, env.get(name)?)?)));
        let exported = exported.chain(rehosted).map(|(name, url)| (Place(name.clone()), url, false));

        let (place, text, in_config) = written.into_iter().chain(exported).find(|(place, url, _)| {
            let loops = self.points_to_self(url);
            if loops {
                self.warn(place, format!("{}'s base URL leads back to this Waypost, so it is ignored", spec.id));
            }
            !loops
        })?;
        let mut url = match self.parse_url(&text) {
            Ok(url) => url,
            Err(why) => {
                // A variable may be meant for another program, so a bad one only causes a warning.
                let report = if in_config && !settings.disabled { Self::error } else { Self::warn };
                report(self, &place, format!("{}'s base URL {why}", spec.id));
                return Some(Err(format!("the base URL from {} {why}", place.0)));
            }
        };
        let stock = spec.base_url.as_deref().and_then(|stock| Url::parse(stock).ok());
        if let Some(stock) = &stock
            && spec.kind == ProviderKind::Local
            && url.path() == "/"
        {
            url.set_path(stock.path());
        }
        let is_stock =
            stock.is_some_and(|stock| stock.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/'));
        (!is_stock).then_some(Ok(url))
    }

    fn parse_url(&self, text: &str) -> CustomUrl {
        let url = Url::parse(text).ok().filter(|url| self.registries.transport_builders.get(url.scheme()).is_some());
        let url = url.ok_or("is not a URL such as https://host/v1 or http://127.0.0.1:8000/v1")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("holds a user name or password; put the secret in api_key or extra_headers".to_owned());
        }
        Ok(url)
    }

    pub(super) fn points_to_self(&self, url: &str) -> bool {
        let listen = self.config.settings.server.listen;
        let Some(url) = Url::parse(url).ok().filter(|url| url.port_or_known_default() == Some(listen.port())) else {
            return false;
        };
        let ip: IpAddr = match url.host() {
            Some(Host::Domain("localhost")) => return listen.ip().is_loopback() || listen.ip().is_unspecified(),
            Some(Host::Ipv4(ip)) => ip.into(),
            Some(Host::Ipv6(ip)) => ip.into(),
            _ => return false,
        };
        ip == listen.ip() || ip.is_unspecified() || (ip.is_loopback() && listen.ip().is_unspecified())
    }

    pub(super) fn client(
        &mut self,
        spec: &ProviderSpec,
        settings: &ProviderSettings,
        custom_url: Option<&CustomUrl>,
    ) -> Result<UpstreamClient, String> {
        let id = &spec.id;
        if settings.disabled {
            return Err(format!("{id} is switched off by `enabled: false`"));
        }
        let place = &settings.place;
        let quirks = quirks(spec, &settings.quirks).inspect_err(|error| self.error(place, error.clone()))?;
        let headers = headers(spec, settings).inspect_err(|error| self.error(place, error.clone()))?;
        let url = match (custom_url, &spec.base_url) {
            (Some(moved), _) => moved.clone()?,
            (None, Some(stock)) => self.parse_url(stock).map_err(|why| format!("{id}'s base URL {why}"))?,
            (None, None) if settings.endpoint.base_url.is_some() => {
                return Err(format!("{id}'s base URL leads back to this Waypost; set it to the provider's own"));
            }
            (None, None) => {
                let variable = spec.base_url_env.first().map(|name| format!(", or {name}")).unwrap_or_default();
                let needs = spec.base_url_needs.clone().unwrap_or(format!("providers.{id}.base_url{variable}"));
                return Err(format!("{id} has no URL: set {needs}"));
            }
        };

        let chosen_mode = settings.endpoint.api_mode.as_deref().map(full_name);
        let main_mode = chosen_mode.unwrap_or(&spec.api_mode);
        let main_endpoint = self.endpoint(main_mode, &url_for(spec, main_mode, &url).unwrap_or(url.clone()));
        let main_endpoint = main_endpoint.inspect_err(|error| {
            if chosen_mode.is_some() {
                self.error(place, error.clone());
            }
        })?;
        // A configured `api_mode` disables the other dialects, and a custom URL disables those at a catalog URL.
        let other_endpoint = |mode: &str| match spec.also_speaks.get(mode).and_then(Option::as_deref) {
            _ if chosen_mode.is_some() => None,
            Some(_) if custom_url.is_some() => None,
            Some(stock) => self.endpoint(mode, &self.parse_url(stock).ok()?).ok(),
            None => self.endpoint(mode, &url_for(spec, mode, &url)?).ok(),
        };
        let other_endpoints = spec.also_speaks.keys().filter_map(|mode| other_endpoint(mode)).collect();
        let by_model = spec.api_mode_by_model.iter();
        let by_model = by_model.filter_map(|(name, mode)| Some((WildMatch::new(name), other_endpoint(mode)?)));
        let hosted = main_endpoint.dialect.api_mode_by_model().iter();
        let hosted = hosted.filter_map(|(name, mode)| Some((WildMatch::new(name), self.endpoint(mode, &url).ok()?)));
        let endpoints_by_model = by_model.chain(hosted).collect();

        let responses = speaks(&main_endpoint, Api::Chat).then(|| self.endpoint(Api::Responses.api_mode(), &url).ok());
        let responses =
            responses.flatten().map(|endpoint| Endpoint { base_url: main_endpoint.base_url.clone(), ..endpoint });

        let mut extra_body = settings.endpoint.extra_body.clone();
        let preferences = &self.config.settings.provider_routing;
        if settings.takes_provider_routing.unwrap_or(spec.takes_provider_routing) && !preferences.is_empty() {
            let own = extra_body.get("provider").and_then(|own| own.as_object().cloned()).unwrap_or_default();
            extra_body.insert("provider".to_owned(), Preferences::merge(preferences, own)?.object.into());
        }
        let credentials = self.credentials(spec, settings)?;
        let mut strategies = self.config.settings.credential_pool_strategies.iter();
        let strategy = strategies.find(|(name, _)| self.names.id(name).is_some_and(|named| **named == **id));
        Ok(UpstreamClient {
            rotation: Rotation::new(strategy.map(|(_, (_, strategy))| *strategy).unwrap_or_default(), &credentials),
            credentials,
            scope: format!("{id} {}", main_endpoint.base_url).into(),
            main_endpoint,
            other_endpoints,
            endpoints_by_model,
            unlisted_responses: responses.map(UnlistedResponses::new),
            key_header: spec.key_header.as_deref().and_then(|name| name.parse().ok()),
            key_scheme: spec.key_scheme.clone(),
            headers,
            extra_body,
            quirks,
            transport: self.transport(&url, settings).inspect_err(|error| self.warn(place, error.clone()))?,
            request_timeout: settings.request_timeout.unwrap_or(REQUEST_TIMEOUT),
            idle_timeout: settings.idle_timeout.unwrap_or(self.config.settings.routing.idle_timeout),
        })
    }

    fn endpoint(&self, api_mode: &str, url: &Url) -> Result<Endpoint, String> {
        let dialects = &self.registries.dialects;
        let dialect = dialects.get(api_mode).cloned().ok_or_else(|| {
            let known = dialects.names().collect::<Vec<_>>().join(", ");
            format!("this build has no api_mode `{api_mode}`; it has {known}")
        })?;
        let base_url = dialect.base_url(url[..Position::AfterPath].trim_end_matches('/')).to_owned();
        Ok(Endpoint { dialect, base_url, query: url.query().map(str::to_owned), usual: Default::default() })
    }

    fn transport(&mut self, url: &Url, settings: &ProviderSettings) -> Result<Arc<dyn Transport>, String> {
        let options = TransportOptions {
            scheme: url.scheme().to_owned(),
            connect_timeout: self.config.settings.routing.connect_timeout,
            ca_file: settings.ssl_ca_cert.clone(),
            verify_tls: settings.ssl_verify.unwrap_or(true),
            keeps_connections: true,
        };
        if !options.verify_tls {
            let message = "`ssl_verify: false` lets anyone on the path read the key; use ssl_ca_cert";
            self.warn(&settings.place, message.into());
        }
        if let Some(shared) = self.transports.get(&options) {
            return Ok(shared.clone());
        }
        let builder = self.registries.transport_builders.get(url.scheme()).ok_or("no transport serves its URL")?;
        let transport = builder.build(&options).map_err(|failure| failure.message)?;
        self.transports.insert(options, transport.clone());
        Ok(transport)
    }
}

fn full_name(api_mode: &str) -> &str {
    Api::DIALECTS.into_iter().find(|api| api.name() == api_mode).map_or(api_mode, |api| api.api_mode())
}

/// A dialect's URL on a custom host. `None` if `url` has a path that the catalog doesn't know.
fn url_for(spec: &ProviderSpec, api_mode: &str, url: &Url) -> Option<Url> {
    let mut url = url.clone();
    if let Some(path) = spec.paths.get(api_mode) {
        let given = url.path().trim_end_matches('/');
        spec.paths.values().find(|known| given.is_empty() || *known == given)?;
        url.set_path(path);
    }
    Some(url)
}

/// Builds a base URL from a host variable, which holds `HOST`, `HOST:PORT` or `SCHEME://HOST[:PORT]`.
fn rehost(spec: &ProviderSpec, host: &str) -> Option<String> {
    if host.contains("://") {
        return Some(host.to_owned());
    }
    let stock = Url::parse(spec.base_url.as_ref()?).ok()?;
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let port = stock.port().filter(|_| !has_port).map(|port| format!(":{port}")).unwrap_or_default();
    // A local provider such as Ollama also listens on this address, so it may be 0.0.0.0. Connect to loopback then.
    Some(format!("{}://{}{port}", stock.scheme(), host.replace("0.0.0.0", "127.0.0.1")))
}

fn quirks(spec: &ProviderSpec, overrides: &JsonObject) -> Result<Quirks, String> {
    if overrides.is_empty() {
        return Ok(spec.quirks.clone());
    }
    let merged = serde_json::to_value(&spec.quirks).and_then(|mut quirks| {
        if let Value::Object(fields) = &mut quirks {
            fields.extend(overrides.clone());
        }
        serde_json::from_value(quirks)
    });
    merged.map_err(|error| format!("providers.{}.quirks: {error}", spec.id))
}

fn headers(spec: &ProviderSpec, settings: &ProviderSettings) -> Result<HeaderMap, String> {
    let stock = spec.headers.iter().map(|(name, value)| (name, value.as_str(), false));
    let own = settings.endpoint.extra_headers.iter().map(|(name, value)| (name, value.expose_secret(), true));
    let mut headers = HeaderMap::new();
    for (name, value, sensitive) in stock.chain(own) {
        let name = HeaderName::try_from(name).map_err(|_| "extra_headers has a name that no header can have")?;
        let mut value = HeaderValue::try_from(value).map_err(|_| format!("the header {name} holds a line break"))?;
        value.set_sensitive(sensitive);
        headers.try_insert(name, value).map_err(|_| "extra_headers has too many entries")?;
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_origin_or_a_known_path_leads_to_each_dialects_path() {
        let spec = ProviderSpec::from_yaml("{id: a, api_mode: one, paths: {one: /one/v1, two: /two}}").unwrap();
        let moved = |url: &str| url_for(&spec, "two", &url.parse().unwrap()).map(String::from);
        assert_eq!(moved("https://a.example").unwrap(), "https://a.example/two");
        assert_eq!(moved("https://a.example/one/v1/?v=1").unwrap(), "https://a.example/two?v=1");
        assert_eq!(moved("https://a.example/other"), None);
    }
}
