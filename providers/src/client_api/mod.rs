//! The APIs that clients call, each an implementation of [`ClientApi`].
//!
//! A request takes one of two paths. If the provider speaks the client's dialect, the request is *forwarded*: its
//! bytes are sent with only the necessary edits, and the reply is passed through. Otherwise it is *translated*: the
//! client API reads it into the shared model, a provider dialect encodes it, and the client API writes the reply.
//!
//! `docs/architecture.md` lists the steps for adding a client API.

mod api;
pub(crate) mod chat;
pub(crate) mod defaults;
mod embeddings;
mod errors;
pub(crate) mod fields;
pub(crate) mod forward;
pub(crate) mod gemini;
pub(crate) mod history;
mod messages;
pub(crate) mod references;
pub(crate) mod responses;
pub(crate) mod tool_use;

pub use api::{Api, Operation};
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use self::{
    defaults::Defaults, embeddings::EmbeddingsFormat, forward::Forward, history::History, references::References,
    tool_use::ToolUse,
};
use crate::dialect::Target;
use crate::error::{ApiError, Failure, Result};
use crate::memory::{ConversationMemory, Issuer};
use crate::model::{Changes, Decoder, Request, Thinking};
use crate::stream::stop::{StopFilter, StopMatcher};
use crate::stream::{Relay, StreamJoiner};
use crate::translate::reply::Writer;
use crate::wire::json::{Json, Out, object};

/// The only client headers that may reach a provider, and then only a provider of the client's own dialect.
pub(crate) const FORWARDED_HEADERS: [&str; 4] =
    ["anthropic-version", "anthropic-beta", "openai-beta", "x-openai-internal-codex-responses-lite"];

/// One client dialect. `root` is always the request's JSON body. The default methods follow OpenAI's conventions.
pub(crate) trait ClientApi: History + References + ToolUse + EmbeddingsFormat {
    fn info(&self) -> ApiInfo;

    /// Rejects a request whose prompt is missing or has the wrong JSON type.
    fn validate(&self, root: Json<'_>) -> Result<(), ApiError>;

    /// The output token limit that the request sets, or the highest if it sets several.
    fn max_output(&self, root: Json<'_>) -> Option<u64> {
        let limits = self.info().limit_fields.iter().filter_map(|field| root.get(field).some());
        // To some servers, zero or less means no limit.
        limits.map(|limit| limit.u64().filter(|&tokens| tokens > 0)).reduce(|one, other| Some(one?.max(other?)))?
    }

    /// How many answers the request asks for, for each prompt.
    fn choices(&self, root: Json<'_>) -> u64 {
        root.get("n").u64().max(root.get("best_of").u64()).unwrap_or(1).max(1)
    }

    /// One stop sequence, or a list of them.
    fn stop_sequences<'a>(&self, root: Json<'a>) -> Json<'a> {
        self.info().stop_field.map(|field| root.get(field)).unwrap_or_default()
    }

    fn read_thinking<'a>(&self, root: Json<'a>) -> Option<Thinking<'a>>;

    /// Whether the request opts in to usage in its stream, in a dialect where that is optional.
    fn wants_usage(&self, _root: Json<'_>) -> bool {
        false
    }

    /// Writes the operator's default settings into the request.
    fn add_defaults(&self, request: &mut Defaults<'_>);

    fn can_forward(&self, _root: Json<'_>, target: &Target<'_>) -> bool {
        target.dialect.name() == self.info().api_mode
    }

    /// Edits the request for a provider of the same dialect, and returns the path and the headers to send.
    fn forward(&self, request: &mut Forward<'_>) -> Result<(String, HeaderMap)>;

    /// Passes through a reply that is already in this dialect.
    fn relay(&self, options: ReplyOptions) -> Box<dyn Relay>;

    /// Whether the request uses only features that other dialects have too.
    fn is_translatable(&self, _root: Json<'_>) -> bool {
        true
    }

    /// Reads the request into the shared model, for a provider of another dialect.
    fn read_request<'a>(&self, root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>>;

    /// The request's settings that a translated reply must repeat.
    fn echo(&self, _root: Json<'_>) -> Out<'static> {
        Out::Absent
    }

    /// Writes a translated reply in this dialect.
    fn writer(&self) -> Box<dyn Writer>;

    /// Reads a reply that a client of this dialect was sent, so that plugins can be shown it as chat.
    fn decoder(&self) -> Box<dyn Decoder>;

    /// Joins the streams of several attempts into one. `None` if a broken stream of this dialect can't be resumed.
    fn joiner(&self, memory: &ConversationMemory) -> Option<Box<dyn StreamJoiner>>;

    /// Applies stop sequences to a reply, for a provider that refuses them. `None` if the dialect has none.
    fn stop_filter(&self, _matcher: StopMatcher) -> Option<Box<dyn StopFilter>> {
        None
    }

    /// The reply to a request that counts tokens.
    fn count_body(&self, tokens: u64) -> Out<'static> {
        object! { "input_tokens": tokens }
    }

    fn is_count(&self, reply: Json<'_>) -> bool {
        reply.get("input_tokens").u64().is_some()
    }

    fn error_body<'a>(&self, error: &'a ApiError) -> Out<'a> {
        errors::openai_body(error)
    }

    /// Writes the error as the last event of a stream to which no relay has written.
    fn write_error_event(&self, error: &ApiError, out: &mut Vec<u8>);

    /// Words a context overflow so that this API's clients recognize it, and compact their history.
    fn overflow_message(&self, failure: &Failure) -> String {
        errors::openai_overflow(failure)
    }

    /// Whether an error body from a provider of this `api_mode` can be returned to the client unchanged.
    fn is_native_error(&self, api_mode: &str, body: Json<'_>) -> bool {
        errors::is_openai_error(api_mode, body)
    }

    /// One entry of the model list. `None` means that the dialect uses OpenAI's format.
    fn model_entry(&self, _id: &str, _context_length: Option<u64>) -> Option<Value> {
        None
    }

    fn model_list(&self, entries: Vec<Value>) -> Value {
        json!({"object": "list", "data": entries})
    }
}

/// The fixed facts about a client API.
#[derive(Default)]
pub(crate) struct ApiInfo {
    /// The name of the provider dialect that has the same wire format.
    pub api_mode: &'static str,
    pub operation: Operation,
    /// The fields that hold the prompt, the stop sequences and the output limit.
    pub prompt_field: &'static str,
    pub stop_field: Option<&'static str>,
    pub limit_fields: &'static [&'static str],
    /// Clients can place cache markers, so one that sends none has chosen not to cache.
    pub has_cache_markers: bool,
    /// Every reply must report usage, so a translation estimates it if the provider gives none.
    pub requires_usage: bool,
    /// The request header that switches beta features on. A translation reports it as dropped.
    pub beta_header: Option<&'static str>,
    /// The response header from which the dialect's SDKs read a request id, if it is not `x-request-id`.
    pub request_id_header: Option<HeaderName>,
}

/// How to pass a reply through to the client.
#[derive(Default)]
pub(crate) struct ReplyOptions {
    pub issuer: Issuer,
    /// Whether the client asked for a stream. The provider may have ignored that.
    pub streams: bool,
    pub wants_usage: bool,
    /// Waypost asked the provider for usage and the client did not, so a stream's usage chunk is left out.
    pub hides_usage: bool,
}
