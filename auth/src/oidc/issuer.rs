//! The issuer's endpoints and signing keys. A background task fetches them, so that no request waits for the issuer.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use reqwest::{Client, RequestBuilder, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, timeout};
use url::Url;
use waypost_config::is_private_transport;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
const REFRESH_EVERY: Duration = Duration::from_secs(5 * 60);
/// Tokens with unknown keys cause at most one fetch in this time.
pub(super) const MIN_REFRESH_GAP: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum IssuerError {
    #[error("the issuer could not be reached ({0}); check server.oidc.issuer")]
    Unreachable(String),
    #[error("the issuer answered {status} `{code}`; check server.oidc, and Waypost's registration at the issuer")]
    Refused { status: u16, code: String },
    #[error("the issuer's reply is not what OpenID Connect prescribes: {0}")]
    Invalid(&'static str),
    #[error("the issuer calls itself {0:.200}; write server.oidc.issuer in just that way")]
    OtherName(String),
    #[error("the issuer has not been reached yet; try again shortly, or see Waypost's log")]
    NotLoaded,
    #[error(transparent)]
    Token(#[from] super::token::TokenError),
}

impl From<reqwest::Error> for IssuerError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let innermost = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
        Self::Unreachable(innermost.map(ToString::to_string).unwrap_or_default())
    }
}

#[derive(Deserialize)]
pub(super) struct Discovery {
    issuer: String,
    jwks_uri: String,
    /// An issuer of tokens for machines alone, such as Kubernetes, has none of these.
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: Option<String>,
    pub(super) userinfo_endpoint: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

pub(super) struct Metadata {
    pub(super) discovery: Discovery,
    /// Each with its `kid`.
    pub(super) keys: Vec<(Option<String>, DecodingKey)>,
    pub(super) fetched_at: Instant,
}

#[derive(Default)]
pub struct Issuer {
    metadata: ArcSwapOption<Metadata>,
    refresh_wanted: Notify,
    client: OnceCell<Client>,
}

impl Issuer {
    pub(super) fn metadata(&self, issuer: &str) -> Option<Arc<Metadata>> {
        self.metadata.load_full().filter(|known| known.discovery.issuer == issuer)
    }

    pub fn request_refresh(&self) {
        self.refresh_wanted.notify_one();
    }

    /// Fetches again and again, from whichever issuer is configured at the time. After a failure the known keys stay.
    pub async fn keep_fresh(&self, configured: impl Fn() -> Option<String>) {
        loop {
            timeout(REFRESH_EVERY, self.refresh_wanted.notified()).await.ok();
            let Some(issuer) = configured() else { continue };
            let is_recent = self.metadata(&issuer).is_some_and(|known| known.fetched_at.elapsed() < MIN_REFRESH_GAP);
            if !is_recent && !self.refresh(&issuer).await {
                tokio::time::sleep(MIN_REFRESH_GAP).await;
                self.request_refresh();
            }
        }
    }

    /// Returns whether it succeeded.
    pub async fn refresh(&self, issuer: &str) -> bool {
        let fetched = self.fetch(issuer).await.map(|metadata| self.metadata.store(Some(Arc::new(metadata))));
        fetched.inspect_err(|error| tracing::warn!("sign-on's keys could not be fetched: {error}")).is_ok()
    }

    async fn fetch(&self, issuer: &str) -> Result<Metadata, IssuerError> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let (client, url) =
            (self.client().await?, format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
        let discovery: Discovery = read_json(client.get(url)).await?;
        if discovery.issuer != issuer {
            return Err(IssuerError::OtherName(discovery.issuer));
        }
        let set: KeySet = read_json(client.get(endpoint(Some(&discovery.jwks_uri))?)).await?;
        // A key of a kind that we can't read must not hide the others.
        let keys = set.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        let keys = keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        let keys = keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)));
        // Anyone could sign with a shared secret that is published.
        let keys = keys.filter(|(_, key)| key.family() != AlgorithmFamily::Hmac).collect();
        Ok(Metadata { discovery, keys, fetched_at: Instant::now() })
    }

    pub(super) async fn client(&self) -> Result<&Client, IssuerError> {
        // Following a redirect could send the client's secret to another host.
        let build = async || Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT).build();
        Ok(self.client.get_or_try_init(build).await?)
    }
}

pub(super) fn endpoint(url: Option<&str>) -> Result<Url, IssuerError> {
    let url = url.and_then(|url| Url::parse(url).ok()).filter(is_private_transport);
    url.ok_or(IssuerError::Invalid("one of its endpoints is missing, or is not https"))
}

pub(super) async fn read_json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, IssuerError> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(IssuerError::Invalid("it is over 1 MiB"));
        }
    }
    if !response.status().is_success() {
        // Only the error's code is kept, since its description may quote what was sent.
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = format!("{:.40}", error["error"].as_str().unwrap_or("error").escape_default().to_string());
        return Err(IssuerError::Refused { status: response.status().as_u16(), code });
    }
    serde_json::from_slice(&body).map_err(|_| IssuerError::Invalid("it is not JSON, or lacks a field"))
}
