//! OpenAI's chat completions API, and the completions, embeddings and media endpoints that share its conventions.

mod choices;
mod forward;
mod join;
mod relay;
mod request;
mod reshape;
pub(crate) mod rounds;
mod stop;
mod tool_use;
mod write;

use http::HeaderMap;

use super::{ApiInfo, ClientApi, Operation, ReplyOptions, defaults::Defaults, errors, fields, forward::Forward};
use super::{embeddings::EmbeddingsFormat, history::History, references::References};
use crate::dialect::chat::{ChatCompletions, NAME};
use crate::dialect::{Dialect, Target, responses};
use crate::error::{ApiError, Result};
use crate::media::rerank;
use crate::memory::ConversationMemory;
use crate::model::{Changes, Decoder, Request, Thinking, estimate};
use crate::stream::stop::{StopFilter, StopMatcher};
use crate::stream::{PassthroughRelay, Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::{json::Json, sse};

const CHUNK: &str = "chat.completion.chunk";
const DONE: &[u8] = b"data: [DONE]\n\n";

pub(super) struct ChatApi(pub Operation);

impl History for ChatApi {
    fn estimate_tokens(&self, root: Json<'_>) -> u64 {
        estimate::prompt_tokens(root) + if self.0 == Operation::Media { rerank::estimate_tokens(root) } else { 0 }
    }
}

impl References for ChatApi {}

impl EmbeddingsFormat for ChatApi {}

impl ClientApi for ChatApi {
    fn info(&self) -> ApiInfo {
        let (prompt_field, limit_fields): (_, &[_]) = match self.0 {
            Operation::Conversation => ("messages", &["max_tokens", "max_completion_tokens"]),
            Operation::Embeddings => ("input", &["max_tokens"]),
            _ => ("prompt", &["max_tokens"]),
        };
        let (operation, stop_field) = (self.0, Some("stop"));
        ApiInfo { api_mode: NAME, operation, prompt_field, stop_field, limit_fields, ..ApiInfo::default() }
    }

    fn validate(&self, root: Json<'_>) -> Result<(), ApiError> {
        match self.0 {
            Operation::Media => Ok(()),
            operation => fields::require_prompt(root, self.info().prompt_field, operation != Operation::Conversation),
        }
    }

    fn read_thinking<'a>(&self, root: Json<'a>) -> Option<Thinking<'a>> {
        request::read_thinking(root)
    }

    fn wants_usage(&self, root: Json<'_>) -> bool {
        request::wants_usage(root)
    }

    fn add_defaults(&self, request: &mut Defaults<'_>) {
        if let Some(effort) = request.values.reasoning_effort {
            request.edits.set(request.root, "reasoning_effort", effort);
            request.changes.set("reasoning_effort", effort);
        }
        let uses_newer_name = request.target.extra_body.contains_key("max_completion_tokens");
        request.add_temperature_and_limit(if uses_newer_name { "max_completion_tokens" } else { "max_tokens" });
    }

    fn can_forward(&self, _: Json<'_>, target: &Target<'_>) -> bool {
        match self.0 {
            Operation::Media => false,
            // A provider that speaks Responses has the same embeddings endpoint.
            Operation::Embeddings => [NAME, responses::NAME].contains(&target.dialect.name()),
            _ => target.dialect.name() == NAME,
        }
    }

    fn forward(&self, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
        Ok((forward::forward(self.0, request)?.into(), HeaderMap::new()))
    }

    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay> {
        PassthroughRelay::boxed(relay::ForwardedReply::new(self.0 == Operation::Conversation, options))
    }

    fn is_translatable(&self, root: Json<'_>) -> bool {
        request::untranslatable(root, false).is_none()
    }

    fn read_request<'a>(&self, root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
        request::read_request(root, target, changes)
    }

    fn writer(&self) -> Box<dyn Writer> {
        Box::<write::Write>::default()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        ChatCompletions.decoder(&HeaderMap::new())
    }

    fn joiner(&self, _: &ConversationMemory) -> Option<Box<dyn StreamJoiner>> {
        Some(Box::<join::Joiner>::default())
    }

    fn stop_filter(&self, matcher: StopMatcher) -> Option<Box<dyn StopFilter>> {
        Some(Box::new(stop::Filter { matcher, is_chat: self.0 != Operation::Completion, texts: Default::default() }))
    }

    fn write_error_event(&self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }
}

fn write_error(error: &ApiError, out: &mut Vec<u8>) {
    sse::write("", &errors::openai_body(error), out);
}
