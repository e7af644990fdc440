//! OpenAI's Responses API, and its endpoints for compacting a conversation and counting its tokens.

mod echo;
pub(crate) mod edits;
mod forward;
pub(crate) mod head;
mod items;
mod join;
mod relay;
mod request;
pub mod socket;
mod tool_use;
pub(crate) mod write;

use http::HeaderMap;

use super::history::{History, Layout};
use super::{ApiInfo, ClientApi, Operation, ReplyOptions, defaults::Defaults, fields, forward::Forward};
use super::{embeddings::EmbeddingsFormat, references::References};
use crate::dialect::responses::{NAME, Responses};
use crate::dialect::{Dialect, Target};
use crate::error::{ApiError, Failure, Result};
use crate::memory::{ConversationMemory, Issuer};
use crate::model::{Changes, Decoder, Request, Thinking};
use crate::stream::{PassthroughRelay, Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::json::{Json, Out, object};

pub(super) struct ResponsesApi(pub Operation);

impl History for ResponsesApi {
    fn layout(&self) -> Layout {
        Layout { field: "input", user_text: "input_text", assistant_text: "output_text" }
    }
}

impl References for ResponsesApi {}

impl EmbeddingsFormat for ResponsesApi {}

impl ClientApi for ResponsesApi {
    fn info(&self) -> ApiInfo {
        let (operation, limit_fields) = (self.0, &["max_output_tokens"]);
        ApiInfo { api_mode: NAME, operation, prompt_field: "input", limit_fields, ..ApiInfo::default() }
    }

    /// A request that continues stored state needs no input of its own.
    fn validate(&self, root: Json<'_>) -> Result<(), ApiError> {
        if self.0 == Operation::Compaction && root.get("model").is_empty() {
            return Err(ApiError::missing("model"));
        }
        fields::optional(root, "previous_response_id", "a string", Json::str)?;
        for flag in ["store", "background"] {
            fields::optional(root, flag, "true or false", Json::bool)?;
        }
        let continues =
            || ["previous_response_id", "conversation", "prompt"].iter().any(|key| !root.get(key).is_null());
        if root.get("input").is_null() && continues() { Ok(()) } else { fields::require_prompt(root, "input", true) }
    }

    fn read_thinking<'a>(&self, root: Json<'a>) -> Option<Thinking<'a>> {
        request::read_thinking(root)
    }

    fn add_defaults(&self, request: &mut Defaults<'_>) {
        if let Some(effort) = request.values.reasoning_effort {
            request.set_effort_in("reasoning", effort);
        }
        request.add_temperature_and_limit("max_output_tokens");
    }

    fn can_forward(&self, root: Json<'_>, target: &Target<'_>) -> bool {
        target.dialect.name() == NAME && !(target.quirks.function_tools_only && forward::has_special_tools(root))
    }

    fn forward(&self, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
        forward::forward(self.0, request)
    }

    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay> {
        PassthroughRelay::boxed(relay::ForwardedReply::new(options.issuer, options.streams))
    }

    fn read_request<'a>(&self, root: Json<'a>, _: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
        request::read_request(root, changes)
    }

    fn echo(&self, root: Json<'_>) -> Out<'static> {
        echo::settings(root)
    }

    fn count_body(&self, tokens: u64) -> Out<'static> {
        object! { "object": "response.input_tokens", "input_tokens": tokens }
    }

    fn writer(&self) -> Box<dyn Writer> {
        Box::<write::Write>::default()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Responses.decoder(&HeaderMap::new())
    }

    fn joiner(&self, memory: &ConversationMemory) -> Option<Box<dyn StreamJoiner>> {
        Some(Box::new(join::Joiner::new(Issuer::new(memory, &["joined"]))))
    }

    fn write_error_event(&self, error: &ApiError, out: &mut Vec<u8>) {
        head::Sequence::default().fail(&head::Head::fresh(), error, out);
    }
}

fn missing_state(what: &str) -> Failure {
    Failure::unsupported(format!(
        "`{what}` relies on state that this provider and credential don't hold; send the whole history in `input`"
    ))
}
