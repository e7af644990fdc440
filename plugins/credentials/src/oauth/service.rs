//! HTTP calls to an OAuth authorization server.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::timeout;
use url::{Host, Url, form_urlencoded};
use waypost_registry::Call;

use super::{Client, Error};

const TIMEOUT: Duration = Duration::from_secs(30);

impl Client {
    pub(super) fn client_id(&self) -> Result<&str, Error> {
        let cure = "is not set; register a client with the provider, as Waypost borrows no other product's";
        self.oauth.client_id.as_deref().ok_or_else(|| self.bad("client_id", cure))
    }

    pub(super) fn token_url(&self) -> Result<Url, Error> {
        self.url("token_url", self.oauth.token_url.as_deref())
    }

    pub(super) fn url(&self, key: &'static str, text: Option<&str>) -> Result<Url, Error> {
        let is_private = |url: &Url| url.scheme() == "https" || is_loopback_http(url);
        let url = text.and_then(|text| Url::parse(text).ok()).filter(is_private);
        url.ok_or_else(|| self.bad(key, "must be an https URL, or an http one on loopback"))
    }

    /// Posts `form`, with the client's id and secret added.
    pub(super) async fn post_form(&self, url: Url, form: &[(&str, &str)], headers: HeaderMap) -> Result<Value, Error> {
        let secret = self.oauth.client_secret.as_ref().map(|secret| ("client_secret", secret.expose_secret()));
        let fields = form.iter().copied().chain([("client_id", self.client_id()?)]).chain(secret);
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.post(url, "application/x-www-form-urlencoded", body, headers).await
    }

    pub(super) async fn post(
        &self,
        url: Url,
        content_type: &'static str,
        body: String,
        mut headers: HeaderMap,
    ) -> Result<Value, Error> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let call = Call { method: Method::POST, url, headers, body: body.into() };
        let reply = timeout(TIMEOUT, self.plugin_io.fetch(call)).await;
        let reply = reply.map_err(|_| Error::Unreachable(format!("no answer in {TIMEOUT:?}")))?;
        let reply = reply.map_err(|failure| Error::Unreachable(failure.message))?;

        let (status, json) = (reply.status(), serde_json::from_slice::<Value>(reply.body()).unwrap_or_default());
        let code = json["error"].as_str().or(json["error"]["code"].as_str());
        match code.map(error_code) {
            _ if status.is_server_error() => Err(Error::Unreachable(format!("status {status}"))),
            None if status == StatusCode::TOO_MANY_REQUESTS => Err(Error::Unreachable(format!("status {status}"))),
            // Some services send a refusal with a 200.
            Some(code) => Err(Error::Refused(code)),
            None if status.is_success() => Ok(json),
            None => Err(Error::Refused(status.to_string())),
        }
    }
}

/// Passes an OAuth error code through, and replaces free text, which may quote a token.
pub(super) fn error_code(text: &str) -> String {
    let is_code = text.len() <= 40 && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if is_code { text } else { "error" }.to_owned()
}

pub(super) fn is_loopback_http(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            None => false,
        }
}
