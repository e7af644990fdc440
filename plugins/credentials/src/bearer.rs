//! Builds the request headers for an OAuth access token.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use serde_json::Value;
use waypost_providers::ProviderSpec;

/// Extra headers that a provider needs, each with the path of the JWT claim that supplies its value.
#[derive(Clone)]
pub(crate) struct ClaimHeaders(Vec<(HeaderName, Vec<String>)>);

impl ClaimHeaders {
    pub(crate) fn of(spec: &ProviderSpec) -> Self {
        Self(spec.claim_headers.iter().filter_map(|(name, path)| Some((name.parse().ok()?, path.clone()))).collect())
    }

    /// The claim headers and `Authorization`, or `None` if the token is not a valid header value.
    pub(crate) fn with_bearer(&self, token: &str) -> Option<HeaderMap> {
        let claims = claims(token);
        let header = |(name, path): &(HeaderName, Vec<_>)| Some((name.clone(), sensitive(text_at(&claims, path)?)?));
        let mut headers: HeaderMap = self.0.iter().filter_map(header).collect();
        headers.insert(AUTHORIZATION, sensitive(&format!("Bearer {token}"))?);
        Some(headers)
    }
}

pub(crate) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(crate) fn text_at<'a>(value: &'a Value, path: &[String]) -> Option<&'a str> {
    path.iter().fold(value, |value, step| &value[step]).as_str()
}

pub(crate) fn expiry(token: &str) -> Option<u64> {
    claims(token)["exp"].as_u64()
}

/// A JWT's claims, unverified. Verifying them is the provider's job.
fn claims(token: &str) -> Value {
    let payload =
        token.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// Some services send a number as a string.
pub(crate) fn seconds(value: &Value) -> Option<u64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).map(|seconds| seconds as u64)
}
