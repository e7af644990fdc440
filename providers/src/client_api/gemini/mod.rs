//! Gemini's API: `generateContent`, `countTokens` and the two methods for embeddings.
//!
//! A request's URL gives its model and whether it streams. `Inbound::with_model` puts both in the body, and forwarding
//! takes them out again.

mod embeddings;
mod fields;
mod forward;
pub(crate) mod framing;
mod history;
mod join;
mod references;
mod relay;
mod request;
mod schema;
mod settings;
mod signature;
mod stop;
mod tool_use;
mod write;

use http::HeaderMap;
use serde_json::{Value, json};

use self::fields::{config, get, prompt};
use super::{ApiInfo, ClientApi, Operation, ReplyOptions, defaults::Defaults, forward::Forward};
use crate::dialect::Target;
use crate::dialect::gemini::{NAME, ReplyDecoder, VERTEX};
use crate::error::{ApiError, Failure, Result};
use crate::memory::ConversationMemory;
use crate::model::{Changes, Decoder, Request, Thinking};
use crate::stream::stop::{StopFilter, StopMatcher};
use crate::stream::{PassthroughRelay, Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::json::{Json, Out, object};
use crate::wire::sse;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GeminiApi {
    Generate,
    Count,
    Embed,
    BatchEmbed,
}

impl ClientApi for GeminiApi {
    fn info(&self) -> ApiInfo {
        let (operation, prompt_field) = match self {
            Self::Generate => (Operation::Conversation, "contents"),
            Self::Count => (Operation::CountTokens, "contents"),
            Self::Embed => (Operation::Embeddings, "content"),
            Self::BatchEmbed => (Operation::Embeddings, "requests"),
        };
        ApiInfo { api_mode: NAME, operation, prompt_field, stop_field: Some("stopSequences"), ..ApiInfo::default() }
    }

    fn validate(&self, root: Json<'_>) -> Result<(), ApiError> {
        let holder = if *self == Self::Count { prompt(root) } else { root };
        fields::validate(holder, self.info().prompt_field)
    }

    fn max_output(&self, root: Json<'_>) -> Option<u64> {
        fields::number(config(root, "maxOutputTokens")).filter(|tokens| *tokens > 0)
    }

    fn choices(&self, root: Json<'_>) -> u64 {
        fields::number(config(root, "candidateCount")).unwrap_or(1).max(1)
    }

    fn stop_sequences<'a>(&self, root: Json<'a>) -> Json<'a> {
        config(root, "stopSequences")
    }

    fn read_thinking<'a>(&self, root: Json<'a>) -> Option<Thinking<'a>> {
        settings::read_thinking(root)
    }

    fn add_defaults(&self, request: &mut Defaults<'_>) {
        settings::add_defaults(request);
    }

    fn can_forward(&self, _: Json<'_>, target: &Target<'_>) -> bool {
        target.dialect.name() == NAME || (target.dialect.name() == VERTEX && *self == Self::Generate)
    }

    fn forward(&self, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
        Ok((forward::forward(*self, request)?, HeaderMap::new()))
    }

    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay> {
        PassthroughRelay::boxed(relay::ForwardedReply::new(options.issuer, options.streams))
    }

    fn read_request<'a>(&self, root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
        request::read_request(if *self == Self::Count { prompt(root) } else { root }, target, changes)
    }

    fn writer(&self) -> Box<dyn Writer> {
        Box::<write::Write>::default()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<ReplyDecoder>::default()
    }

    fn joiner(&self, _: &ConversationMemory) -> Option<Box<dyn StreamJoiner>> {
        Some(Box::<join::Joiner>::default())
    }

    fn stop_filter(&self, matcher: StopMatcher) -> Option<Box<dyn StopFilter>> {
        Some(Box::new(stop::Filter { matcher, texts: Default::default() }))
    }

    fn count_body(&self, tokens: u64) -> Out<'static> {
        object! { "totalTokens": tokens }
    }

    fn is_count(&self, reply: Json<'_>) -> bool {
        reply.get("totalTokens").u64().is_some()
    }

    fn error_body<'a>(&self, error: &'a ApiError) -> Out<'a> {
        error_body(error)
    }

    fn write_error_event(&self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn overflow_message(&self, failure: &Failure) -> String {
        match failure.prompt_tokens.zip(failure.context_tokens) {
            Some((prompt, limit)) => {
                format!("The input token count ({prompt}) exceeds the maximum number of tokens allowed ({limit}).")
            }
            None => format!("The input token count exceeds the maximum number of tokens allowed: {}", failure.message),
        }
    }

    fn is_native_error(&self, api_mode: &str, body: Json<'_>) -> bool {
        [NAME, VERTEX].contains(&api_mode) && get(body, "error").get("message").is_string()
    }

    fn model_entry(&self, id: &str, context_length: Option<u64>) -> Option<Value> {
        let methods = ["generateContent", "countTokens", "embedContent", "batchEmbedContents"];
        let mut entry =
            json!({"name": format!("models/{id}"), "displayName": id, "supportedGenerationMethods": methods});
        if let Some(tokens) = context_length {
            entry["inputTokenLimit"] = tokens.into();
        }
        Some(entry)
    }

    fn model_list(&self, entries: Vec<Value>) -> Value {
        json!({"models": entries})
    }
}

fn write_error(error: &ApiError, out: &mut Vec<u8>) {
    sse::write("", &error_body(error), out);
}

/// Google's error format has a number for `code`, so Waypost's own code is the `reason` of an `ErrorInfo`.
fn error_body(error: &ApiError) -> Out<'_> {
    let status = match error.status.as_u16() {
        401 => "UNAUTHENTICATED",
        402 | 403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        408 | 504 => "DEADLINE_EXCEEDED",
        429 => "RESOURCE_EXHAUSTED",
        502 | 503 => "UNAVAILABLE",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    let refusal = error.refusal.as_deref();
    let reason = refusal.and_then(|refusal| refusal.code.as_deref()).unwrap_or(error.code);
    let info = object! { "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "waypost" };
    let retry = error.retry_after.map(|wait| {
        let delay = format!("{}s", wait.as_secs_f64().ceil());
        object! { "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay }
    });
    let details = object! {
        "code": u64::from(error.status.as_u16()),
        "message": error.message.as_str(),
        "status": status,
        "details": vec![info, retry.into()],
        "provider_error": refusal.and_then(|refusal| refusal.details.as_ref()),
        "attempts": error.attempts.as_ref(),
    };
    object! { "error": details }
}
