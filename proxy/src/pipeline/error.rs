//! Why a model call has no answer.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use waypost_auth::{QuotaError, RateLimits};
use waypost_providers::ApiError;
use waypost_routing::Exhausted;

/// The OpenAI and Anthropic SDKs obey this header, whatever the status.
pub(crate) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// An error, with everything else that its HTTP response needs.
pub(crate) struct CallError {
    pub(crate) error: ApiError,
    /// The provider's own error body, which the client gets in place of ours.
    pub(crate) native_body: Option<Bytes>,
    /// Whether sending the same request again could succeed.
    pub(crate) is_retryable: bool,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
}

pub(super) enum StageError {
    /// A stage rejected the request before any target was called.
    Refused(Box<CallError>),
    Exhausted(Box<Exhausted>),
}

impl From<ApiError> for CallError {
    fn from(error: ApiError) -> Self {
        let is_retryable = error.retry_after.is_some() && error.status.is_server_error();
        Self { error, native_body: None, is_retryable, headers: Vec::new() }
    }
}

impl From<QuotaError> for CallError {
    fn from(refusal: QuotaError) -> Self {
        Self { headers: refusal.rate_limits().iter().flat_map(RateLimits::headers).collect(), ..refusal.error().into() }
    }
}

impl<E: Into<CallError>> From<E> for StageError {
    fn from(error: E) -> Self {
        Self::Refused(Box::new(error.into()))
    }
}

impl From<Exhausted> for StageError {
    fn from(exhausted: Exhausted) -> Self {
        Self::Exhausted(Box::new(exhausted))
    }
}
