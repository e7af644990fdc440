//! The APIs that clients speak, and errors as each of them spells them.

use bytes::Bytes;
use http::StatusCode;

use super::{chat, messages, responses};
use crate::{
    error::{ApiError, Failure, OVERFLOW},
    media::Media,
    wire::{
        json::{Out, object},
        sse,
    },
};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Api {
    Chat,
    Completions,
    Embeddings,
    Responses,
    Messages,
    CountTokens,
    Media(Media),
}

impl Api {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Completions => "completions",
            Self::Embeddings => "embeddings",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::CountTokens => "count_tokens",
            Self::Media(media) => media.name(),
        }
    }

    /// The provider dialect that is this client's own.
    pub fn api_mode(self) -> &'static str {
        match self {
            Self::Chat | Self::Completions | Self::Embeddings | Self::Media(_) => chat::NAME,
            Self::Responses => responses::NAME,
            Self::Messages | Self::CountTokens => messages::NAME,
        }
    }

    pub fn error_body(self, error: &ApiError) -> Bytes {
        self.error_json(error).to_vec().into()
    }

    /// The error as the last event of a stream. Once a relay has written, use [`Relay::fail`](crate::Relay::fail).
    pub fn error_event(self, error: &ApiError, out: &mut Vec<u8>) {
        match self {
            Self::Chat | Self::Completions | Self::Embeddings | Self::Media(_) => {
                sse::write("", &self.error_json(error), out)
            }
            Self::Messages | Self::CountTokens => sse::write("error", &self.error_json(error), out),
            Self::Responses => responses::write_error_event(error, out),
        }
    }

    pub(crate) fn is_messages(self) -> bool {
        matches!(self, Self::Messages | Self::CountTokens)
    }

    fn error_json(self, error: &ApiError) -> Out<'_> {
        let refusal = error.refusal.as_deref();
        let param = refusal.and_then(|refusal| refusal.param.as_deref()).or(error.param);
        let details = object! {
            "type": self.error_type(error.status),
            "message": error.message.as_str(),
            "param": if self.is_messages() { Out::Absent } else { Out::from(param).or_null() },
            "code": refusal.and_then(|refusal| refusal.code.as_deref()).unwrap_or(error.code),
            "provider_error": refusal.and_then(|refusal| refusal.details.as_ref()),
            "attempts": error.attempts.as_ref(),
        };
        object! { "type": self.is_messages().then_some("error"), "error": details }
    }

    fn error_type(self, status: StatusCode) -> &'static str {
        match (status.as_u16(), self.is_messages()) {
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (429, _) => "rate_limit_error",
            (402, true) => "billing_error",
            (404, true) => "not_found_error",
            (413, true) => "request_too_large",
            (504, true) => "timeout_error",
            (503 | 529, true) => "overloaded_error",
            (500.., true) => "api_error",
            (500.., false) => "server_error",
            _ => "invalid_request_error",
        }
    }
}

impl ApiError {
    /// A context overflow in the words that make this API's clients compact their history.
    pub fn overflow(api: Api, failure: &Failure) -> Self {
        let original = &failure.message;
        let message = match (api.is_messages(), failure.prompt_tokens.zip(failure.context_tokens)) {
            (true, Some((prompt, limit))) => format!("prompt is too long: {prompt} tokens > {limit} maximum"),
            (true, None) => format!("prompt is too long: {original}"),
            (false, Some((prompt, limit))) => format!(
                "This model's maximum context length is {limit} tokens. However, your messages resulted in {prompt} \
                 tokens, which exceeds the context window."
            ),
            (false, None) => format!("The input exceeds the context window (maximum context length): {original}"),
        };
        let param = match api {
            Api::Responses | Api::Embeddings => "input",
            Api::Completions | Api::Media(_) => "prompt",
            Api::Chat | Api::Messages | Api::CountTokens => "messages",
        };
        Self { param: Some(param), ..Self::new(StatusCode::BAD_REQUEST, OVERFLOW, message) }
    }
}
