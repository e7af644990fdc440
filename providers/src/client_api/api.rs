//! [`Api`], the id of an endpoint that clients call, and the one table that leads from it to its implementation.

use bytes::Bytes;
use http::{HeaderName, StatusCode};
use serde_json::Value;

use super::{ClientApi, chat::ChatApi, gemini::GeminiApi, messages::MessagesApi, responses::ResponsesApi};
use crate::error::{ApiError, Failure, OVERFLOW};
use crate::media::{Media, RERANK};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Api {
    Chat,
    Completions,
    Embeddings,
    Responses,
    ResponsesCompact,
    ResponsesCount,
    Messages,
    CountTokens,
    Gemini,
    GeminiCount,
    GeminiEmbed,
    GeminiBatchEmbed,
    Media(Media),
}

/// What an endpoint does, in whichever dialect.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Operation {
    /// Answers a conversation.
    #[default]
    Conversation,
    /// Continues a plain text prompt.
    Completion,
    Embeddings,
    CountTokens,
    /// Replaces a conversation with a shorter form of it.
    Compaction,
    Media,
}

impl Api {
    /// The conversation APIs whose provider dialects every build has.
    pub const DIALECTS: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    fn name_and_impl(self) -> (&'static str, &'static dyn ClientApi) {
        match self {
            Self::Chat => ("chat", &ChatApi(Operation::Conversation)),
            Self::Completions => ("completions", &ChatApi(Operation::Completion)),
            Self::Embeddings => ("embeddings", &ChatApi(Operation::Embeddings)),
            Self::Responses => ("responses", &ResponsesApi(Operation::Conversation)),
            Self::ResponsesCompact => ("compact", &ResponsesApi(Operation::Compaction)),
            Self::ResponsesCount => ("count_tokens", &ResponsesApi(Operation::CountTokens)),
            Self::Messages => ("messages", &MessagesApi(Operation::Conversation)),
            Self::CountTokens => ("count_tokens", &MessagesApi(Operation::CountTokens)),
            Self::Gemini => ("gemini", &GeminiApi::Generate),
            Self::GeminiCount => ("count_tokens", &GeminiApi::Count),
            Self::GeminiEmbed => ("embeddings", &GeminiApi::Embed),
            Self::GeminiBatchEmbed => ("embeddings", &GeminiApi::BatchEmbed),
            Self::Media(media) => (media.name(), &ChatApi(Operation::Media)),
        }
    }

    pub(crate) fn client_api(self) -> &'static dyn ClientApi {
        self.name_and_impl().1
    }

    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        self.name_and_impl().0
    }

    /// The provider dialect that has the same wire format, and to which requests can be forwarded.
    pub fn api_mode(self) -> &'static str {
        if self == Self::Media(Media::Rerank) { RERANK } else { self.client_api().info().api_mode }
    }

    pub fn operation(self) -> Operation {
        self.client_api().info().operation
    }

    pub fn is_conversation(self) -> bool {
        self.operation() == Operation::Conversation
    }

    pub fn media(self) -> Option<Media> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }

    /// The response header from which this API's SDKs read a request id, if it is not `x-request-id`.
    pub fn request_id_header(self) -> Option<HeaderName> {
        self.client_api().info().request_id_header
    }

    /// One entry of the model list. `None` means that this API uses OpenAI's format.
    pub fn model_entry(self, id: &str, context_length: Option<u64>) -> Option<Value> {
        self.client_api().model_entry(id, context_length)
    }

    /// The body that lists these models.
    pub fn model_list(self, entries: Vec<Value>) -> Value {
        self.client_api().model_list(entries)
    }

    /// The reply to a request that counts tokens.
    pub fn count_body(self, tokens: u64) -> Bytes {
        self.client_api().count_body(tokens).to_vec().into()
    }

    pub fn error_body(self, error: &ApiError) -> Bytes {
        self.client_api().error_body(error).to_vec().into()
    }

    /// Writes the error as the last event of a stream. Once a relay has written to it, use `Relay::fail` instead.
    pub fn error_event(self, error: &ApiError, out: &mut Vec<u8>) {
        self.client_api().write_error_event(error, out);
    }
}

impl ApiError {
    /// A context overflow, worded so that this API's clients recognize it and compact their history.
    pub fn overflow(api: Api, failure: &Failure) -> Self {
        let error = Self::new(StatusCode::BAD_REQUEST, OVERFLOW, api.client_api().overflow_message(failure));
        Self { param: Some(api.client_api().info().prompt_field), ..error }
    }
}
