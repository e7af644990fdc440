//! OpenAI's Responses API.

mod forward;
mod head;
mod items;
mod join;
mod relay;
mod request;
mod write;

use http::HeaderMap;

use super::history::{History, Layout};
use super::{ApiInfo, ClientApi, ReplyOptions, defaults::Defaults, fields, forward::Forward};
use crate::dialect::responses::{NAME, Responses};
use crate::dialect::{Dialect, Target};
use crate::error::{ApiError, Failure, Result};
use crate::memory::{ConversationMemory, Issuer};
use crate::model::{Changes, Decoder, Request, Thinking};
use crate::stream::{PassthroughRelay, Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::json::Json;

pub(super) struct ResponsesApi;

impl History for ResponsesApi {
    fn layout(&self) -> Layout {
        Layout { field: "input", user_text: "input_text", assistant_text: "output_text" }
    }
}

impl ClientApi for ResponsesApi {
    fn info(&self) -> ApiInfo {
        ApiInfo { api_mode: NAME, prompt_field: "input", limit_fields: &["max_output_tokens"], ..ApiInfo::default() }
    }

    /// A request that continues stored state needs no input of its own.
    fn validate(&self, root: Json<'_>) -> Result<(), ApiError> {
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
        forward::forward(request)
    }

    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay> {
        PassthroughRelay::boxed(relay::ForwardedReply::new(options.issuer, options.streams))
    }

    fn read_request<'a>(&self, root: Json<'a>, _: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
        request::read_request(root, changes)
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
