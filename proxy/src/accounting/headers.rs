//! What a response says of how it came about.

use http::{HeaderName, HeaderValue};
use waypost_providers::Api;

use crate::accounting::record::Record;

const PROVIDER: HeaderName = HeaderName::from_static("x-waypost-provider");
const MODEL: HeaderName = HeaderName::from_static("x-waypost-model");
const SOURCE: HeaderName = HeaderName::from_static("x-waypost-source");
const ATTEMPTS: HeaderName = HeaderName::from_static("x-waypost-attempts");
const CHANGED: HeaderName = HeaderName::from_static("x-waypost-changed");
const CACHE: HeaderName = HeaderName::from_static("x-waypost-cache");
const PROVIDER_REQUEST_ID: HeaderName = HeaderName::from_static("x-waypost-provider-request-id");
/// Anthropic's SDKs read this one.
const MESSAGES_REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
/// Room for all of these and the rate-limit headers, so that the list is allocated once.
const HEADERS_CAPACITY: usize = 14;

impl Record {
    /// The route's headers, the Messages request id and the key's rate limits.
    pub(crate) fn headers(&self) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = self.route_headers();
        if matches!(self.api, Api::Messages | Api::CountTokens) {
            let providers = self.provider_request_id().and_then(|id| HeaderValue::from_str(id).ok());
            headers.push((MESSAGES_REQUEST_ID, providers.unwrap_or_else(|| self.admitted.id.clone())));
        }
        if let Some(rate_limits) = &self.rate_limits {
            rate_limits.headers().for_each(|header| headers.push(header));
        }
        headers
    }

    /// Who served the request, or was the last to be asked, and after how many calls.
    pub(crate) fn route_headers(&self) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::with_capacity(HEADERS_CAPACITY);
        let mut add = |name, value: Option<HeaderValue>| {
            if let Some(value) = value {
                headers.push((name, value));
            }
        };
        let text = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
        add(PROVIDER, self.target().and_then(|target| text(&target.provider.id)));
        add(MODEL, self.target().and_then(|target| text(&target.model)));
        add(ATTEMPTS, Some(self.trail.calls().into()));
        add(CHANGED, self.changed().and_then(|changed| text(&changed)));
        add(PROVIDER_REQUEST_ID, self.provider_request_id().and_then(text));
        add(CACHE, self.cache_result().map(HeaderValue::from_static));
        add(SOURCE, self.source.map(|source| HeaderValue::from_static(source.name())));
        headers
    }

    pub(crate) fn route_in_words(&self) -> String {
        let changed = self.changed().map(|changed| format!("; changed {changed}")).unwrap_or_default();
        format!("[{}] {}{changed}", self.source.map_or("", |source| source.name()), self.trail)
    }

    pub(crate) fn changed(&self) -> Option<String> {
        (!self.changes.is_empty()).then(|| self.changes.join(", "))
    }
}
