//! Turns a client's request into the HTTP request for one target, together with the [`ReplyReader`] of its reply.
//!
//! Every attempt starts again from the client's original body. The operator's defaults are added first. The request is
//! then forwarded if the target speaks the client's dialect, and translated if it does not.

pub(crate) mod as_chat;
pub(crate) mod embeddings;
mod extra_body;
mod forward;
mod media;
pub(crate) mod reader;
mod stop;
mod translate;

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header::CONTENT_TYPE};
pub use reader::ReplyReader;
pub use stop::StopSequences;
use waypost_config::{JsonObject, ModelInfo, RequestDefaults};

use crate::catalog::ModelRules;
use crate::client_api::defaults::Defaults;
use crate::dialect::{RequestParts, Target, messages, responses};
use crate::error::{Failure, Result};
use crate::model::{Changes, Thinking};

use crate::request::Inbound;
use crate::wire::json::Edits;

/// The chat endpoint refuses more tools than this, but Responses accepts them.
const MAX_CHAT_TOOLS: usize = 128;
/// An allowance for the tokens that a chat template adds to a prompt.
const TEMPLATE_TOKENS: u64 = 128;
/// With less room than this, the prompt is effectively too long, and the provider is left to report that.
const MIN_ROOM_TOKENS: u64 = 1024;

pub struct Prepared {
    pub method: Method,
    /// Appended to the base URL. It starts with `/` and may have a query.
    pub path: String,
    /// Never includes a credential.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Short ASCII tokens that say what was dropped or altered.
    pub changes: Vec<Cow<'static, str>>,
    pub reader: ReplyReader,
    /// The remaining calls of a request that was split into batches. `join_embeddings` merges their answers.
    pub batches: Vec<Prepared>,
}

impl Prepared {
    fn post_json(path: String, mut headers: HeaderMap, body: Bytes, changes: Changes, reader: ReplyReader) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { method: Method::POST, path, headers, body, changes: changes.into_tokens(), reader, batches: Vec::new() }
    }
}

impl Inbound {
    /// Builds the request for one target, or fails as `Unsupported` if the target can't serve it.
    pub fn prepare(&self, target: &Target<'_>) -> Result<Prepared> {
        let by_id = self.continued.as_deref().and_then(|continued| continued.request_for(self, target));
        let mut prepared = by_id.unwrap_or(self).build(target)?;
        prepared.reader.continues_by_id = by_id.is_some();
        StopSequences::emulate_unsent(self, &mut prepared)?;
        Ok(prepared)
    }

    fn build(&self, target: &Target<'_>) -> Result<Prepared> {
        if let Some(media_parts) = &self.media_parts {
            return media_parts.prepare(self, target);
        }
        if let [first, others @ ..] = embeddings::split(self, target)?.as_slice() {
            let batches = others.iter().map(|batch| batch.prepare(target)).collect::<Result<_, _>>()?;
            let mut prepared = Prepared { batches, ..first.prepare(target)? };
            prepared.changes.push(format!("batches={}", others.len() + 1).into());
            return Ok(prepared);
        }
        let mut changes = Changes::default();
        let with_defaults = self.with_defaults(target, &mut changes)?;
        let request = with_defaults.as_ref().unwrap_or(self);
        let output_cap = target.output_cap.into_iter().chain(request.output_room(target)).min();
        let capped = Target { output_cap, ..*target };
        let build =
            if self.client_api().can_forward(request.root(), target) { forward::forward } else { translate::translate };
        let mut prepared = build(request, &capped, changes)?;
        let Prepared { path, headers, body, .. } = &mut prepared;
        target.dialect.address(RequestParts { path, headers, body }, target)?;
        Ok(prepared)
    }

    /// The request with the target's defaults for the settings that it leaves out. `None` if none applies.
    fn with_defaults(&self, target: &Target<'_>, changes: &mut Changes) -> Result<Option<Self>> {
        let mut values = target.info.defaults.or(extra_body::defaults(target));
        if values == RequestDefaults::default() || !self.api().is_conversation() {
            return Ok(None);
        }
        // A request that only switches reasoning on has not said how much it wants.
        values.reasoning_effort.take_if(|_| self.thinking().is_some_and(|thinking| thinking != Thinking::Auto));
        let mut request = Defaults { root: self.root(), target, values, edits: Edits::default(), changes };
        self.client_api().add_defaults(&mut request);
        let edited = (!request.edits.is_empty()).then(|| self.with_body(request.edits.apply(self.root()).into()));
        edited.transpose().map_err(|error| Failure::unsupported(error.message))
    }

    /// The context that remains after the prompt, if the output limit exceeds it. Many servers refuse such a request.
    /// Known model families accept it, so they are exempt, and an estimate never shortens their answers.
    fn output_room(&self, target: &Target<'_>) -> Option<u64> {
        let context = target.info.context_length?;
        let implied =
            || (target.dialect.name() == messages::NAME).then(|| target.default_limit(&mut Changes::default()));
        let limit = self.max_output().or(target.quirks.default_max_tokens).or_else(implied)?;
        let limit = limit.min(target.max_output().unwrap_or(u64::MAX));
        if limit.saturating_add(self.bytes().len() as u64) <= context || target.family().is_known() {
            return None;
        }
        let room = context.saturating_sub(self.estimate_tokens() + TEMPLATE_TOKENS);
        (MIN_ROOM_TOKENS..limit).contains(&room).then_some(room)
    }

    /// Whether the model accepts this request only through Responses, and the request can be translated to it.
    pub fn needs_responses(&self, model: &str, info: &ModelInfo, extra_body: &JsonObject) -> bool {
        let tools = self.root().get("tools");
        if tools.is_empty() || !self.api().is_conversation() || self.api().api_mode() == responses::NAME {
            return false;
        }
        let family = ModelRules::of(model, info);
        let extra =
            || extra_body.get("reasoning_effort").or_else(|| extra_body.get("reasoning")?.get("effort"))?.as_str();
        let by_default = || info.defaults.reasoning_effort.or_else(extra).map(|effort| effort != "none");
        family.tools_need_responses
            && (family.reasons(self.asks_for_reasoning().or_else(by_default)) || tools.items().count() > MAX_CHAT_TOOLS)
            && self.client_api().is_translatable(self.root())
    }
}
