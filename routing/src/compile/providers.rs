//! Compiles the providers: the catalog's, the config's, and those that a single target defines inline.

use std::sync::Arc;

use url::{Position, Url};
use waypost_config::{Endpoint, Place, ProviderSettings, TargetSettings};
use waypost_providers::{Failure, FailureKind, ProviderSpec, ids::stable_hash};

use crate::compile::Compiler;
use crate::plan::provider::{OwnModels, Provider};

/// The id of an endpoint that has only a URL.
const CUSTOM: &str = "custom";

impl Compiler<'_> {
    pub(super) fn add_providers(&mut self) {
        let catalog = &self.registries.providers;
        for (id, spec) in catalog.iter() {
            spec.aliases.iter().for_each(|alias| self.names.add(alias, id));
        }
        catalog.names().for_each(|id| self.names.add(id, id));

        for (name, settings) in &self.config.settings.providers {
            // An entry with its own URL that is named like an alias is a new provider, and inherits no key.
            if self.names.id(name).is_none() && settings.endpoint.base_url.is_none() && !settings.disabled {
                let message = format!("providers.{name} has no base_url, and {}", self.names.unknown(name));
                self.warn(&settings.place, message);
            }
            if self.names.id(name).is_none() || settings.endpoint.base_url.is_some() {
                let id = name.strip_prefix("custom:").unwrap_or(name);
                self.names.add(id, id);
            }
            if let Some(id) = self.names.id(name).cloned()
                && self.declared.insert(id.clone(), settings).is_some()
            {
                self.error(&settings.place, format!("`{name}` sets up `{id}` a second time; merge the two entries"));
            }
        }

        let ids: Vec<Arc<str>> = self.declared.keys().cloned().chain(catalog.names().map(Arc::from)).collect();
        for id in ids {
            if !self.providers.contains_key(&id) {
                let provider = self.provider(self.spec(&id), self.settings(&id));
                for info in provider.settings.models.values().chain([&provider.settings.info]) {
                    self.warn_of_unknown_family(&provider.settings.place, info, Some(&provider));
                }
                self.providers.insert(id, provider);
            }
        }
    }

    /// The provider that an entry names or defines, if any. `Err` holds an unknown provider's name.
    pub(super) fn provider_of<'e>(&mut self, entry: &'e TargetSettings) -> Result<Option<Arc<Provider>>, &'e str> {
        let base_url = &entry.endpoint.base_url;
        let named = entry.provider.as_deref().map(|name| self.names.id(name).cloned().ok_or(name)).transpose()?;
        let provider_at_url = base_url.as_deref().and_then(|url| self.provider_at_url(url));
        let has_key = entry.endpoint.has_key_source();

        let (spec, settings) = match (named, base_url, provider_at_url) {
            (None, None, _) => return Ok(None),
            (Some(id), None, _) => {
                let Some(provider) = self.providers.get(&id) else { return Ok(None) };
                if is_blank(&entry.endpoint) {
                    return Ok(Some(provider.clone()));
                }
                (provider.spec.clone(), provider.settings.clone())
            }
            // Hermes Agent leaves the old `base_url` behind when the provider changes.
            (Some(id), Some(_), Some(owner)) if &*id != CUSTOM && !has_key && !self.has_origin_of(&id, &owner) => {
                let message =
                    format!("base_url is {owner}'s, not {id}'s, so it is ignored; remove it, or give it a key");
                self.warn(&entry.place, message);
                return Ok(self.providers.get(&id).cloned());
            }
            (Some(id), Some(_), _) if &*id != CUSTOM => (self.spec(&id), self.settings(&id)),
            (None, Some(_), Some(owner)) => (self.spec(&owner), self.settings(&owner)),
            (Some(_), Some(_), Some(owner)) if !has_key => (self.spec(&owner), self.settings(&owner)),
            (_, Some(_), _) => (custom_spec(CUSTOM), ProviderSettings::default()),
        };
        let endpoint = overlay(entry.endpoint.clone(), settings.endpoint.clone());
        let ignores_saved_credentials = has_key || (spec.id == CUSTOM && base_url.is_some());
        let settings = ProviderSettings { place: entry.place.clone(), endpoint, ignores_saved_credentials, ..settings };
        let label = base_url.as_deref().map(endpoint_label).unwrap_or_default();
        Ok(Some(Arc::new(Provider { endpoint_label: label.into(), ..self.build_provider(spec, settings) })))
    }

    /// A placeholder for an unknown provider, so that failover can log it and move on.
    pub(super) fn missing(&self, name: &str) -> Arc<Provider> {
        Arc::new(Provider {
            id: name.into(),
            spec: custom_spec(name),
            plugin: None,
            at_stock_url: false,
            client: Err(Failure::new(FailureKind::Unconfigured, self.names.unknown(name))),
            endpoint_label: Arc::default(),
            settings: ProviderSettings::default(),
            own_models: OwnModels::new(&[]),
        })
    }

    pub(super) fn provider(&mut self, spec: ProviderSpec, settings: ProviderSettings) -> Arc<Provider> {
        Arc::new(self.build_provider(spec, settings))
    }

    fn build_provider(&mut self, spec: ProviderSpec, settings: ProviderSettings) -> Provider {
        let custom_url = self.custom_url(&spec, &settings);
        let client = self.client(&spec, &settings, custom_url.as_ref());
        Provider {
            id: spec.id.as_str().into(),
            plugin: self.registries.providers.plugin_of(&spec.id).cloned(),
            at_stock_url: custom_url.is_none() && spec.base_url.is_some(),
            client: client.map_err(|message| Failure::new(FailureKind::Unconfigured, message)),
            own_models: OwnModels::new(&spec.own_models),
            endpoint_label: Arc::default(),
            spec,
            settings,
        }
    }

    fn spec(&self, id: &str) -> ProviderSpec {
        let mut spec = self.registries.providers.get(id).cloned().unwrap_or_else(|| custom_spec(id));
        for (model, info) in self.registries.model_metadata.iter().filter_map(|(_, source)| source.get(id)).flatten() {
            let known = spec.models.entry(model.clone()).or_default();
            *known = info.clone().or(known);
        }
        spec
    }

    fn settings(&self, id: &str) -> ProviderSettings {
        let built_in = || ProviderSettings { place: Place(id.to_owned()), ..ProviderSettings::default() };
        self.declared.get(id).map_or_else(built_in, |&settings| settings.clone())
    }

    /// The hosted catalog provider whose default URL this is.
    fn provider_at_url(&self, url: &str) -> Option<Arc<str>> {
        let url = url.trim_end_matches('/');
        let mut stock = self.registries.providers.iter().filter_map(|(id, spec)| Some((id, spec.base_url.as_deref()?)));
        stock.find(|(_, stock)| *stock == url && url.starts_with("https:")).map(|(id, _)| id.into())
    }

    fn has_origin_of(&self, id: &str, other: &str) -> bool {
        let origin =
            |id| Url::parse(self.registries.providers.get(id)?.base_url.as_ref()?).ok().map(|url| url.origin());
        origin(id) == origin(other)
    }
}

/// The URL's host and port. An unusual path may hold a secret, so it appears only as a hash.
fn endpoint_label(url: &str) -> String {
    let Ok(url) = Url::parse(url) else { return String::new() };
    let host = &url[Position::BeforeHost..Position::AfterPort];
    match url.path().trim_end_matches('/') {
        "" | "/v1" => host.to_owned(),
        path => format!("{host}/{:04x}", stable_hash(&[path]) as u16),
    }
}

fn custom_spec(id: &str) -> ProviderSpec {
    ProviderSpec {
        id: id.to_owned(),
        name: id.to_owned(),
        api_mode: "chat_completions".to_owned(),
        key_optional: true,
        ..ProviderSpec::default()
    }
}

pub(super) fn is_blank(endpoint: &Endpoint) -> bool {
    let Endpoint { base_url, api_mode, auth_mode, extra_headers, extra_body, .. } = endpoint;
    [base_url, api_mode, auth_mode].iter().all(|field| field.is_none())
        && !endpoint.has_key_source()
        && extra_headers.is_empty()
        && extra_body.is_empty()
}

fn overlay(entry: Endpoint, mut provider: Endpoint) -> Endpoint {
    // An entry's credential settings replace all of the provider's, and are never merged with them.
    if entry.has_key_source() || entry.auth_mode.is_some() {
        (provider.api_keys, provider.key_env, provider.auth_mode) = (entry.api_keys, entry.key_env, entry.auth_mode);
        (provider.key_cmd, provider.key_cmd_env) = (entry.key_cmd, entry.key_cmd_env);
        provider.key_file = entry.key_file;
    }
    provider.base_url = entry.base_url.or(provider.base_url);
    provider.api_mode = entry.api_mode.or(provider.api_mode);
    provider.extra_headers.extend(entry.extra_headers);
    provider.extra_body.extend(entry.extra_body);
    provider
}
