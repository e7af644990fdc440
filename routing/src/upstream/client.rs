//! The client for one provider. Each call is built from scratch, so it carries only that provider's credential.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::AUTHORIZATION};
use tokio::time::timeout;
use url::Url;
use waypost_auth::{Credential, Rotation};
use waypost_config::JsonObject;
use waypost_providers::{Api, Dialect, Failure, Quirks, ReplyReader};
use waypost_registry::{CONVERSATION, Call, Origin, Reply, Transport};
use wildmatch::WildMatch;

use crate::upstream::responses_endpoint::UnlistedResponses;

/// A shorter key is a placeholder, and masking it would garble ordinary words.
const SHORTEST_SECRET: usize = 8;
const MAX_ERROR_BYTES: usize = 256 << 10;
/// Short, because the status alone is usually enough to classify an error.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct UpstreamClient {
    /// Never empty: a server that takes no key has an anonymous credential.
    pub credentials: Vec<Credential>,
    pub(crate) rotation: Rotation,
    /// The provider's id and URL. It keys health and listings, because several endpoints can share an id.
    pub(crate) scope: Arc<str>,
    pub(crate) main_endpoint: Endpoint,
    pub(crate) other_endpoints: Vec<Endpoint>,
    pub(crate) endpoints_by_model: Vec<(WildMatch, Endpoint)>,
    pub(crate) unlisted_responses: Option<UnlistedResponses>,
    pub(crate) key_header: Option<HeaderName>,
    pub(crate) key_scheme: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) extra_body: JsonObject,
    pub(crate) quirks: Quirks,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) request_timeout: Duration,
    pub(crate) idle_timeout: Duration,
}

/// A dialect, and the URL at which the provider serves it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) dialect: Arc<dyn Dialect>,
    /// No query and no trailing slash.
    pub(crate) base_url: String,
    /// The base URL's query, which may hold a secret.
    pub(crate) query: Option<String>,
    /// Caches the first POST's path and URL. Parsing a URL is slow, and most providers only ever get one path.
    pub(crate) usual: OnceLock<(String, Url)>,
}

impl Endpoint {
    fn url(&self, method: &Method, path: &str) -> Result<Url, Failure> {
        if let Some((_, url)) = self.usual.get().filter(|(usual, _)| usual == path) {
            return Ok(url.clone());
        }
        let mut url = format!("{}{path}", self.base_url);
        if let Some(query) = &self.query {
            url.extend([if path.contains('?') { "&" } else { "?" }, query]);
        }
        let url =
            Url::parse(&url).map_err(|error| Failure::unsupported(format!("the call has no valid URL: {error}")))?;
        if *method == Method::POST {
            self.usual.set((path.to_owned(), url.clone())).ok();
        }
        Ok(url)
    }
}

impl UpstreamClient {
    /// Has no query, so it may be logged.
    pub fn base_url(&self) -> &str {
        &self.main_endpoint.base_url
    }

    /// Whether calls carry no secret. One can also be in the operator's headers or the URL's query, and a transport
    /// other than HTTP may have its own login.
    pub(crate) fn is_keyless(&self) -> bool {
        self.credentials.iter().all(Credential::is_anonymous)
            && self.base_url().starts_with("http")
            && self.main_endpoint.query.is_none()
            && !self.headers.values().any(HeaderValue::is_sensitive)
    }

    pub fn is_passthrough(&self) -> bool {
        self.credentials.first().is_some_and(Credential::is_passthrough)
    }

    /// Whether all calls share one account's rate limits, so that one call's reply tells about the others.
    pub(crate) fn has_one_account(&self) -> bool {
        self.credentials.len() == 1 && !self.is_passthrough()
    }

    /// Whether the client's limit on the output is passed on.
    pub fn sends_output_limit(&self) -> bool {
        let mut dropped = self.quirks.drop_fields.iter().chain(self.quirks.drop_fields_by_model.values().flatten());
        !dropped.any(|field| field.starts_with("max_"))
    }

    pub fn keeps_conversations(&self) -> bool {
        self.transport.keeps_conversations()
    }

    pub fn main_api_mode(&self) -> &'static str {
        self.main_endpoint.dialect.name()
    }

    pub fn api_mode(&self, api: Api, model: &str) -> &'static str {
        self.endpoint(api, model).dialect.name()
    }

    /// The endpoint that the model requires, else one in the client's dialect, else the provider's main one.
    pub(crate) fn endpoint(&self, api: Api, model: &str) -> &Endpoint {
        let needed =
            self.endpoints_by_model.iter().find(|(pattern, _)| pattern.matches(model)).map(|(_, endpoint)| endpoint);
        let shared = || self.other_endpoints.iter().find(|endpoint| endpoint.dialect.name() == api.api_mode());
        needed.or_else(shared).unwrap_or(&self.main_endpoint)
    }

    /// Sends one call. Also returns the secrets that it carried, so that they can be masked in the provider's reply.
    pub(crate) async fn send(
        &self,
        endpoint: &Endpoint,
        credential: &Credential,
        (method, path): (Method, &str),
        mut headers: HeaderMap,
        body: Bytes,
        origin: Option<&Origin>,
    ) -> Result<(Reply, Secrets), Failure> {
        let url = endpoint.url(&method, path)?;
        if !self.keeps_conversations() {
            headers.remove(CONVERSATION);
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        let mut call = Call { method, url, headers, body };
        credential
            .authorize(&mut call, self.key_header.clone().unwrap_or_else(|| endpoint.dialect.key_header()))
            .await?;
        let in_query =
            endpoint.query.iter().flat_map(|query| query.split('&')).filter(|pair| !pair.contains("version="));
        let in_query = in_query.filter_map(|pair| HeaderValue::from_str(pair.split_once('=')?.1).ok());
        let secrets =
            Secrets(call.headers.values().filter(|value| value.is_sensitive()).cloned().chain(in_query).collect());
        if let Some(scheme) = &self.key_scheme {
            rename_bearer(&mut call.headers, scheme);
        }
        let reply = match origin {
            Some(origin) => self.transport.send_for(call, origin),
            None => self.transport.send(call),
        };
        Ok((reply.await?, secrets))
    }
}

fn rename_bearer(headers: &mut HeaderMap, scheme: &str) {
    let key = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer"));
    if let Some(mut value) = key.and_then(|key| HeaderValue::from_bytes(&[scheme.as_bytes(), key].concat()).ok()) {
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
}

/// The secrets sent with a call. Providers quote a refused key in their errors, which reach callers and logs.
pub(crate) struct Secrets(Vec<HeaderValue>);

impl Secrets {
    /// Reads and classifies the body of a reply whose status is an error.
    pub(crate) async fn read_failure(&self, reply: &mut Reply, reader: &ReplyReader) -> Failure {
        let mut body = Vec::new();
        timeout(ERROR_BODY_TIMEOUT, read_up_to(reply, MAX_ERROR_BYTES, &mut body)).await.ok();
        let body = self.mask_text(&String::from_utf8_lossy(&body));
        self.mask(reader.failure(reply.status, &reply.headers, body.into()))
    }

    pub(crate) fn mask(&self, mut failure: Failure) -> Failure {
        let message = self.mask_text(&failure.message);
        // A secret found only after parsing is still in the raw body in escaped form, so drop the body.
        failure.native_body.take_if(|_| message != failure.message);
        if let Some(refusal) = &mut failure.refusal {
            let has_secret = |text: &str| self.mask_text(text) != text;
            refusal.details.take_if(|details| has_secret(&details.to_string()));
            refusal.code.take_if(|code| has_secret(code));
            refusal.param.take_if(|param| has_secret(param));
        }
        Failure { message, ..failure }
    }

    /// Mask a whole body before truncating it, since a cut inside a secret would leave part of it unmasked.
    pub(super) fn mask_text(&self, text: &str) -> String {
        let values = self.0.iter().filter_map(|value| value.to_str().ok());
        let secrets = values.map(|value| value.strip_prefix("Bearer ").unwrap_or(value));
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

/// Reads a body until it ends, fails or reaches `limit`.
pub(crate) async fn read_up_to(reply: &mut Reply, limit: usize, body: &mut Vec<u8>) {
    while body.len() < limit
        && let Some(Ok(chunk)) = reply.body.next().await
    {
        body.extend_from_slice(&chunk);
    }
}
