//! The error that a client is sent. Each client API writes it in its own format.

use std::time::Duration;

use http::StatusCode;

use super::RefusalDetail;

pub(crate) const OVERFLOW: &str = "context_length_exceeded";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
    pub param: Option<&'static str>,
    pub retry_after: Option<Duration>,
    /// Written as `error.attempts`.
    pub attempts: Option<serde_json::Value>,
    /// The provider's refusal that this error passes on. Its `code` and `param` are sent in place of ours.
    pub refusal: Option<Box<RefusalDetail>>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), param: None, retry_after: None, attempts: None, refusal: None }
    }

    pub fn invalid(code: &'static str, param: Option<&'static str>, message: impl Into<String>) -> Self {
        Self { param, ..Self::new(StatusCode::BAD_REQUEST, code, message) }
    }

    pub(crate) fn missing(field: &'static str) -> Self {
        Self::invalid("missing_required_parameter", Some(field), format!("`{field}` is required."))
    }

    pub fn is_overflow(&self) -> bool {
        self.code == OVERFLOW
    }
}
