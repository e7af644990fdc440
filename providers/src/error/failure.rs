//! Why an attempt failed. A failure's kind tells routing what to do next.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// 408, 5xx, a dropped connection, an error inside a 200, or a 200 that holds no answer.
    Transient,
    RateLimited,
    /// The credential is wrong or expired.
    BadCredential,
    /// The credential's account is out of credit.
    NoCredit,
    /// The credential may not use this model.
    Forbidden,
    UnknownModel,
    /// A refused connection, a TLS failure, a redirect or a loop.
    Unreachable,
    Timeout,
    /// The prompt is larger than the model's context.
    Overflow,
    /// The provider refused the request as the caller wrote it.
    Invalid,
    /// The provider refused a request that another may accept: we changed it, or the model lacks a feature.
    InvalidHere,
    /// The provider refused replayed reasoning or a late system turn. A retry with plain history leaves those out.
    InvalidHistory,
    /// The target lacks what the request needs, or would cost more than the key has left. Its health is not affected.
    Unsupported,
    /// The target has no credential, or no such provider exists. No call was made.
    Unconfigured,
    /// The target is at a limit that the operator set or that Waypost learned. No call was made.
    AtCapacity,
    /// Waypost has no memory free for the reply.
    OutOfMemory,
}

/// Whether a failure is caused by the target or by the request, and so whether other requests would fail too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureScope {
    /// Every caller would get this failure: a refused connection, a 503, or an exhausted rate limit.
    Target,
    /// The target may be down, or this one request may have caused it. Unrecognized failures are in this class.
    Unclear,
    /// The provider says that a smaller request would pass.
    Request,
}

/// What a provider said when it refused a request.
#[derive(Clone, Debug, Default)]
pub struct RefusalDetail {
    pub cause: RefusalCause,
    pub code: Option<String>,
    pub param: Option<String>,
    /// The provider's whole error object. It may quote the prompt, so it goes only to the client.
    pub details: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RefusalCause {
    /// The fault may be the caller's, or this provider's alone.
    #[default]
    Unknown,
    ContentPolicy,
    /// This model lacks a capability that the request needs. Another model may have it.
    Incapable,
    /// The request refers to something, such as an earlier response, that the provider has not stored.
    MissingState,
}

impl FailureKind {
    /// Whether the provider objected to the request itself.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Invalid | Self::InvalidHere | Self::InvalidHistory)
    }

    /// The name in logs, metrics and error bodies.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transient => "server_error",
            Self::RateLimited => "rate_limited",
            Self::BadCredential => "bad_credential",
            Self::NoCredit => "no_credit",
            Self::Forbidden => "forbidden",
            Self::UnknownModel => "unknown_model",
            Self::Unreachable => "unreachable",
            Self::Timeout => "timeout",
            Self::Overflow => "context_overflow",
            Self::Invalid | Self::InvalidHere | Self::InvalidHistory => "invalid_request",
            Self::Unsupported => "unsupported",
            Self::Unconfigured => "unconfigured",
            Self::AtCapacity => "at_capacity",
            Self::OutOfMemory => "overloaded",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The provider's status, if it sent one.
    pub status: Option<StatusCode>,
    pub scope: FailureScope,
    pub message: String,
    /// The text to log in place of `message`. It is set when `message` is outside text that may quote the prompt.
    pub diagnosis: Option<Box<str>>,
    /// How long the provider asks us to wait.
    pub retry_after: Option<Duration>,
    /// The provider's error body, kept when it is already in the client's dialect and can be returned as it is.
    pub native_body: Option<Bytes>,
    pub refusal: Option<Box<RefusalDetail>>,
    /// For an overflow, the size of the prompt, if the provider gave it.
    pub prompt_tokens: Option<u32>,
    /// For an overflow, the size of the context, if the provider gave it.
    pub context_tokens: Option<u32>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            status: None,
            scope: if kind == FailureKind::Unreachable { FailureScope::Target } else { FailureScope::Unclear },
            message: message.into(),
            diagnosis: None,
            retry_after: None,
            native_body: None,
            refusal: None,
            prompt_tokens: None,
            context_tokens: None,
        }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unsupported, message)
    }

    /// Sets the text to log, for a message that may quote the prompt.
    pub fn logged_as(self, diagnosis: impl Into<Box<str>>) -> Self {
        Self { diagnosis: Some(diagnosis.into()), ..self }
    }

    /// A description that is safe to log, because it holds nothing of the prompt.
    pub fn redacted(&self) -> &str {
        self.diagnosis.as_deref().unwrap_or(&self.message)
    }

    pub fn cause(&self) -> RefusalCause {
        self.refusal.as_ref().map(|refusal| refusal.cause).unwrap_or_default()
    }

    pub(crate) fn unfinished() -> Self {
        Self::transient("the provider's reply ended before the answer was complete")
    }
}
