//! A client's request, parsed once, and the questions that routing and accounting ask about it.

mod balancing;
pub(crate) mod media;
pub(crate) mod provider_state;
mod references;
pub(crate) mod responses;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use bytestring::ByteString;
use http::{HeaderMap, StatusCode};
use waypost_config::ModelInfo;

use self::{media::MediaParts, responses::Continued};
use crate::catalog::ModelRules;
use crate::client_api::fields::optional;
use crate::client_api::history::segments::Passage;
use crate::client_api::{Api, ClientApi, FORWARDED_HEADERS, Operation, ReplyOptions};
use crate::dialect::{Dialect, messages};
use crate::error::ApiError;
use crate::media::Media;
use crate::model::Thinking;
use crate::stream::relay_all;
use crate::wire::json::{Edits, Index, Json};

const MAX_FIELDS: usize = 256;
const MAX_MODELS: usize = 64;
const MAX_MODEL_BYTES: usize = 2048;
/// Fields that key limits and routing depend on. Spelling them in another letter case is an error.
#[rustfmt::skip]
const GUARDED_FIELDS: [&str; 10] = [
    "model", "models", "stream", "stream_options", "n", "best_of", "max_tokens", "max_completion_tokens",
    "max_output_tokens", "provider",
];
/// Fields that can raise a call's price or hide its usage, each with its harmless values.
const PRICED_OPTIONS: [(&str, &[&str]); 4] = [
    ("serviceTier", &["unspecified", "flex", "standard"]),
    ("service_tier", &["auto", "default", "flex", "on_demand", "standard", "standard_only"]),
    ("speed", &["standard"]),
    ("background", &[]),
];

/// The original body and an index of its JSON values. Every attempt is built from this original.
#[derive(Clone)]
pub struct Inbound {
    api: Api,
    body: ByteString,
    index: Index,
    pub(crate) headers: HeaderMap,
    model: Option<String>,
    models: Option<Vec<String>>,
    streams: bool,
    pub(crate) media_parts: Option<Arc<MediaParts>>,
    /// Any edit of the body drops this, since the provider's copy of the conversation would lack the edit.
    pub(crate) continued: Option<Arc<Continued>>,
}

impl Inbound {
    pub fn parse(api: Api, mut body: Bytes, headers: &HeaderMap) -> Result<Self, ApiError> {
        let unreadable = |reason: &dyn std::fmt::Display| {
            ApiError::invalid("invalid_json", None, format!("The request body can't be read: {reason}."))
        };
        if let Some(rest) = body.strip_prefix("\u{feff}".as_bytes()) {
            body = body.slice_ref(rest);
        }
        let body = ByteString::try_from(body).map_err(|_| unreadable(&"it is not UTF-8"))?;
        let mut index = Index::default();
        let root = index.read(&body).map_err(|error| unreadable(&error))?;
        if !root.is_object() {
            return Err(unreadable(&"it must be a JSON object"));
        }
        check_keys(root)?;
        api.client_api().validate(root)?;

        let model = optional(root, "model", "a string of at most 2048 bytes", model_name)?;
        let models = optional(root, "models", "an array of at most 64 model names", |list| {
            let fits = list.is_array() && list.items().count() <= MAX_MODELS;
            fits.then(|| list.items().map(model_name).collect())?
        })?;
        let streams = optional(root, "stream", "true or false", Json::bool)? == Some(true)
            && matches!(api.operation(), Operation::Conversation | Operation::Completion);
        let headers = headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str()));
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { api, body, index, headers, model, models, streams, media_parts: None, continued: None })
    }

    pub fn api(&self) -> Api {
        self.api
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The client's own fallback chain.
    pub fn models(&self) -> Option<&[String]> {
        self.models.as_deref()
    }

    pub fn streams(&self) -> bool {
        self.streams
    }

    /// The memory that the JSON index uses, in addition to the body.
    pub fn index_bytes(&self) -> usize {
        self.index.bytes()
    }

    pub fn bytes(&self) -> &Bytes {
        self.body.as_bytes()
    }

    /// The output limit that the client named. If it named several, the highest.
    pub fn max_output(&self) -> Option<u64> {
        self.client_api().max_output(self.root())
    }

    /// How many answers the provider will generate, each up to the output limit.
    pub fn choices(&self) -> u64 {
        let root = self.root();
        let each = self.client_api().choices(root);
        match self.api.operation() {
            Operation::Embeddings | Operation::CountTokens => 0,
            Operation::Media if !self.api.media().is_some_and(Media::generates) => 0,
            Operation::Conversation | Operation::Compaction | Operation::Media => each,
            Operation::Completion => {
                // A list of numbers is one prompt, in tokens.
                let prompts = root.get("prompt").items().filter(|prompt| prompt.is_string() || prompt.is_array());
                each.saturating_mul(prompts.count().max(1) as u64)
            }
        }
    }

    /// A field that makes the request cost more than its usage and the model's prices would show.
    pub fn unpriced_option(&self) -> Option<&'static str> {
        let is_set = |(field, plain): &(&str, &[&str])| {
            let holders = self.root().get("fallbacks").items().chain([self.root()]);
            holders.map(|holder| holder.get(field)).any(|value| {
                !value.is_null() && value.bool() != Some(false) && !plain.iter().any(|plain| value.is(plain))
            })
        };
        PRICED_OPTIONS.into_iter().find(is_set).map(|(field, _)| field)
    }

    /// The text of a top-level field.
    pub fn setting(&self, field: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.root().get(field).str()
    }

    /// The billable units of media: characters to speak, images, or seconds. A recording's length is estimated.
    pub fn units(&self) -> u64 {
        self.media_parts.as_ref().map_or(0, |media_parts| media_parts.units)
    }

    /// How the request asks the model to reason, if it does.
    pub(crate) fn thinking(&self) -> Option<Thinking<'_>> {
        self.client_api().read_thinking(self.root())
    }

    pub(crate) fn asks_for_reasoning(&self) -> Option<bool> {
        self.thinking().map(|thinking| !thinking.is_off())
    }

    /// Whether the model will reason for this request, in a dialect that sends no heartbeats while it does.
    pub fn may_reason_in_silence(&self, model: &str, info: &ModelInfo, dialect: &dyn Dialect) -> bool {
        if dialect.name() == messages::NAME || info.supports_reasoning == Some(false) {
            return false;
        }
        let (family, asked) = (ModelRules::of(model, info), self.asks_for_reasoning());
        family.reasons(asked) || (asked.is_none() && !family.is_known() && info.supports_reasoning == Some(true))
    }

    /// Estimates the prompt's tokens, including system text and tools, without a tokenizer. It errs high.
    pub fn estimate_tokens(&self) -> u64 {
        self.client_api().estimate_tokens(self.root())
    }

    /// A hash that is the same for every turn of a conversation, on every replica.
    pub fn conversation_hint(&self) -> u64 {
        self.client_api().conversation_hint(self.root())
    }

    /// The id of the conversation that this request continues, or `None` if it starts an unnamed one. With
    /// `previous_response_id` this is that reply's `Progress::response_id`, and otherwise the conversation hint.
    pub fn continues(&self) -> Option<u64> {
        let by_id = self.continued.as_deref().and_then(Continued::providers_request);
        self.client_api().continues(by_id.unwrap_or(self).root())
    }

    /// Feeds a cache key's hasher everything that determines the answer. Different requests feed different bytes.
    pub fn hash_cache_key(&self, mut feed: impl FnMut(&[u8])) {
        let mut part = |bytes: &[u8]| {
            feed(&(bytes.len() as u64).to_le_bytes());
            feed(bytes);
        };
        part(self.api.name().as_bytes());
        for name in FORWARDED_HEADERS {
            for value in self.headers.get_all(name) {
                part(name.as_bytes());
                part(value.as_bytes());
            }
        }
        // JSON keys keep their quotes, so they can't collide with header names.
        let fields = self.root().fields().filter(|(key, _)| !key.is("stream") && !key.is("stream_options"));
        let fields: BTreeMap<_, _> = fields.map(|(key, value)| (key.raw(), value.raw())).collect();
        for (key, value) in fields {
            part(key.as_bytes());
            part(value.as_bytes());
        }
    }

    /// Converts a cached answer, streamed or not, to the form that this request asks for. It has usage only if the
    /// cached answer does.
    pub fn replay(&self, answer: &[u8]) -> Option<Bytes> {
        match self.api.operation() {
            Operation::Embeddings | Operation::CountTokens => Some(Bytes::copy_from_slice(answer)),
            Operation::Compaction | Operation::Media => None,
            // A relay already converts between streams and whole bodies, for providers that ignore `stream`.
            Operation::Conversation | Operation::Completion => {
                let (streams, wants_usage) = (self.streams, self.client_api().wants_usage(self.root()));
                let options = ReplyOptions { streams, wants_usage, hides_usage: !wants_usage, ..Default::default() };
                relay_all(self.client_api().relay(options), answer).map(Bytes::from)
            }
        }
    }

    /// Each image as a `data:` or web URL, in order, those in tool results included.
    pub fn images(&self) -> Vec<String> {
        self.client_api().images(self.root())
    }

    /// The request with a text in place of each of its [`images`](Self::images).
    pub fn with_images_as_text(&self, texts: &[String]) -> Result<Self, ApiError> {
        let body = self.client_api().with_images_as_text(self.root(), texts).ok_or_else(|| {
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "Each image needs one description.")
        })?;
        self.with_body(body.into())
    }

    /// The request with `context` appended to the last user message, if there is one.
    pub fn with_context(self, context: &str) -> Result<Self, ApiError> {
        match self.client_api().with_context(self.root(), context) {
            Some(body) => self.with_body(body.into()),
            None => Ok(self),
        }
    }

    /// The conversation, split so that no tool call is separated from its result. Empty for other operations.
    pub fn passages(&self) -> Vec<Passage> {
        if self.api.is_conversation() { self.client_api().passages(self.root()) } else { Vec::new() }
    }

    /// Replaces the first `passages` with a summary, and returns the new request and how many messages were replaced.
    /// Every other byte is kept. `None` unless that replaces at least one passage and keeps at least one.
    pub fn with_summary(&self, passages: usize, summary: &str) -> Option<Result<(Self, usize), ApiError>> {
        let edited = self.api.is_conversation().then(|| self.client_api().with_summary(self.root(), passages, summary));
        let (body, replaced) = edited??;
        Some(self.with_body(body.into()).map(|shorter| (shorter, replaced)))
    }

    /// The request with the model, and perhaps the wish to stream, that its URL gave. In the body, every later stage
    /// finds them where it does for any other request. `own` may tie a memory permit to the new bytes.
    pub fn with_model(
        &self,
        model: &str,
        streams: Option<bool>,
        own: impl FnOnce(Bytes) -> Bytes,
    ) -> Result<Self, ApiError> {
        let mut edits = Edits::default();
        edits.set(self.root(), "model", model);
        streams.into_iter().for_each(|streams| edits.set(self.root(), "stream", streams));
        self.rewritten(own(edits.apply(self.root()).into()))
    }

    pub fn with_body(&self, body: Bytes) -> Result<Self, ApiError> {
        Self::parse(self.api, body, &self.headers)
    }

    pub(crate) fn client_api(&self) -> &'static dyn ClientApi {
        self.api.client_api()
    }

    pub(crate) fn root(&self) -> Json<'_> {
        self.index.root(&self.body)
    }
}

/// Rejects duplicate keys. Parsers disagree on which one wins, so a provider could see another model than we did.
fn check_keys(root: Json<'_>) -> Result<(), ApiError> {
    let invalid = |param, message: String| Err(ApiError::invalid("invalid_json", param, message));
    if root.fields().count() > MAX_FIELDS {
        return invalid(None, format!("The request has over {MAX_FIELDS} top-level fields."));
    }
    let mut keys: Vec<_> = root.fields().filter_map(|(key, _)| key.str()).collect();
    // Some servers' parsers ignore case, and would read `Model` in place of the `model` that was checked.
    let folds_to = |key: &str, field: &str| key.chars().flat_map(char::to_uppercase).eq(field.to_uppercase().chars());
    let mut odd = keys.iter().filter(|key| key.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()));
    let guarded = || GUARDED_FIELDS.into_iter().chain(PRICED_OPTIONS.map(|(field, _)| field));
    if let Some(field) = odd.find_map(|key| guarded().find(|field| key != field && folds_to(key, field))) {
        return invalid(Some(field), format!("Write `{field}` in exactly this letter case."));
    }
    for field in ["n", "best_of"] {
        optional(root, field, "a whole number", Json::u64)?;
    }
    keys.sort_unstable_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    match keys.array_windows().find(|[one, other]| one == other) {
        Some([key, _]) => invalid(None, format!("The field `{key:.64}` is given twice.")),
        None => Ok(()),
    }
}

fn model_name(name: Json<'_>) -> Option<String> {
    name.str().filter(|name| name.len() <= MAX_MODEL_BYTES).map(Into::into)
}
