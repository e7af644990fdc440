//! Anthropic's Messages API, and its endpoint for counting tokens.

mod defaults;
mod forward;
mod history;
mod join;
mod relay;
pub(super) mod request;
mod reshape;
mod stop;
mod tool_use;
mod write;

use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::{ApiInfo, ClientApi, Operation, ReplyOptions, defaults::Defaults, errors, fields, forward::Forward};
use super::{embeddings::EmbeddingsFormat, history::History, references::References};
use crate::dialect::messages::{Messages, NAME};
use crate::dialect::{Dialect, Target};
use crate::error::{ApiError, Failure, Result};
use crate::memory::ConversationMemory;
use crate::model::{Changes, Decoder, Request, Thinking};
use crate::stream::stop::{HeldText, StopFilter, StopMatcher};
use crate::stream::{PassthroughRelay, Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::json::{Json, Out, object};
use crate::wire::sse;

const BETA: &str = "anthropic-beta";

pub(super) struct MessagesApi(pub Operation);

impl History for MessagesApi {}

impl References for MessagesApi {}

impl EmbeddingsFormat for MessagesApi {}

impl ClientApi for MessagesApi {
    fn info(&self) -> ApiInfo {
        ApiInfo {
            api_mode: NAME,
            operation: self.0,
            prompt_field: "messages",
            stop_field: Some("stop_sequences"),
            limit_fields: &["max_tokens"],
            has_cache_markers: true,
            requires_usage: true,
            beta_header: Some(BETA),
            request_id_header: const { Some(HeaderName::from_static("request-id")) },
        }
    }

    fn validate(&self, root: Json<'_>) -> Result<(), ApiError> {
        fields::require_prompt(root, "messages", false)
    }

    fn read_thinking<'a>(&self, root: Json<'a>) -> Option<Thinking<'a>> {
        request::read_thinking(root)
    }

    fn add_defaults(&self, request: &mut Defaults<'_>) {
        defaults::add(request);
    }

    fn forward(&self, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
        forward::forward(self.0 == Operation::CountTokens, request)
    }

    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay> {
        PassthroughRelay::boxed(relay::ForwardedReply::new(options.issuer, options.streams))
    }

    fn read_request<'a>(&self, root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
        if self.0 == Operation::Conversation && target.family().makes_images {
            let why = "answers with images, which Messages has no form for; use chat completions or Responses";
            return Err(Failure::unsupported(format!("{} {why}", target.model)));
        }
        Ok(request::read_request(root, changes))
    }

    fn writer(&self) -> Box<dyn Writer> {
        Box::<write::Write>::default()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Messages.decoder(&HeaderMap::new())
    }

    fn joiner(&self, _: &ConversationMemory) -> Option<Box<dyn StreamJoiner>> {
        Some(Box::<join::Joiner>::default())
    }

    fn stop_filter(&self, matcher: StopMatcher) -> Option<Box<dyn StopFilter>> {
        Some(Box::new(stop::Filter { matcher, text: HeldText::default(), open_block: None }))
    }

    fn error_body<'a>(&self, error: &'a ApiError) -> Out<'a> {
        error_body(error)
    }

    fn write_error_event(&self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn overflow_message(&self, failure: &Failure) -> String {
        match failure.prompt_tokens.zip(failure.context_tokens) {
            Some((prompt, limit)) => format!("prompt is too long: {prompt} tokens > {limit} maximum"),
            None => format!("prompt is too long: {}", failure.message),
        }
    }

    fn is_native_error(&self, api_mode: &str, body: Json<'_>) -> bool {
        let has_string = |field| body.get("error").get(field).is_string();
        api_mode == NAME && body.get("type").is("error") && has_string("message") && has_string("type")
    }

    fn model_entry(&self, id: &str, context_length: Option<u64>) -> Option<Value> {
        Some(json!({
            "type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z",
            "max_input_tokens": context_length,
        }))
    }

    fn model_list(&self, entries: Vec<Value>) -> Value {
        let [first, last] = [entries.first(), entries.last()].map(|entry| entry.map(|entry| &entry["id"]));
        json!({"data": entries, "has_more": false, "first_id": first, "last_id": last})
    }
}

fn write_event(kind: &str, fields: Out<'_>, out: &mut Vec<u8>) {
    sse::write(kind, &fields.typed(kind), out);
}

fn write_error(error: &ApiError, out: &mut Vec<u8>) {
    sse::write("error", &error_body(error), out);
}

fn error_body(error: &ApiError) -> Out<'_> {
    let details = errors::details(error).with("param", Out::Absent);
    let details = match error.status.as_u16() {
        402 => details.with("type", "billing_error"),
        404 => details.with("type", "not_found_error"),
        413 => details.with("type", "request_too_large"),
        504 => details.with("type", "timeout_error"),
        503 | 529 => details.with("type", "overloaded_error"),
        500.. => details.with("type", "api_error"),
        _ => details,
    };
    object! { "type": "error", "error": details }
}
