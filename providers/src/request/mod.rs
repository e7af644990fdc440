//! A client's request.

pub(crate) mod provider_state;
pub(crate) mod references;
mod silence;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use bytestring::ByteString;
use http::{HeaderMap, StatusCode};
use waypost_config::{JsonObject, ModelInfo};

use crate::{
    catalog::ModelRules,
    client_api::{
        Api, chat,
        forward::Forward,
        history::{conversation, images},
        messages, responses,
    },
    dialect::Target,
    error::{ApiError, Failure},
    media::MediaParts,
    memory::Memory,
    model::{Changes, Thinking, estimate},
    prepare::{Prepared, defaults, embeddings, replay::replay, translate::translate},
    wire::json::{Index, Json},
};

const MAX_FIELDS: usize = 256;
const MAX_MODELS: usize = 64;
/// The chat endpoint refuses more, where Responses takes them.
const MAX_CHAT_TOOLS: usize = 128;
const MAX_MODEL_BYTES: usize = 2048;
/// What a chat template may add to a prompt.
const TEMPLATE_TOKENS: u64 = 128;
/// With less room than this the prompt is as good as too long, and the provider is left to say so.
const MIN_ROOM_TOKENS: u64 = 1024;
/// What keys' limits and routing go by.
#[rustfmt::skip]
const GUARDED_FIELDS: [&str; 9] = [
    "model", "models", "stream", "stream_options", "n", "best_of", "max_tokens", "max_completion_tokens",
    "max_output_tokens",
];
/// Fields that can raise a call's price, or hide its usage, each with the values that do neither.
const PRICED_OPTIONS: [(&str, &[&str]); 3] = [
    ("service_tier", &["auto", "default", "flex", "on_demand", "standard", "standard_only"]),
    ("speed", &["standard"]),
    ("background", &[]),
];
/// The only client headers that may reach a provider, and then only one of the client's own dialect.
const FORWARDED_HEADERS: [&str; 4] =
    ["anthropic-version", "anthropic-beta", "openai-beta", "x-openai-internal-codex-responses-lite"];

/// The body stays as it came, with an index of its values. Every attempt is built from it afresh.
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
        check_prompt(api, root)?;

        let model = optional(root, "model", "a string of at most 2048 bytes", model_name)?;
        let models = optional(root, "models", "an array of at most 64 model names", |list| {
            let fits = list.is_array() && list.items().count() <= MAX_MODELS;
            fits.then(|| list.items().map(model_name).collect())?
        })?;
        let streams = optional(root, "stream", "true or false", Json::bool)? == Some(true)
            && !matches!(api, Api::Embeddings | Api::CountTokens | Api::Media(_));
        let headers = headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str()));
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { api, body, index, headers, model, models, streams, media_parts: None })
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

    /// The memory that it takes beside its bytes.
    pub fn index_bytes(&self) -> usize {
        self.index.bytes()
    }

    pub fn bytes(&self) -> &Bytes {
        self.body.as_bytes()
    }

    /// The output limit that the client named. If it named several, the highest.
    pub fn max_output(&self) -> Option<u64> {
        let fields: &[_] = match self.api {
            Api::Chat => &["max_tokens", "max_completion_tokens"],
            Api::Responses => &["max_output_tokens"],
            _ => &["max_tokens"],
        };
        // To some servers, zero or less means no limit.
        let limits = fields.iter().filter_map(|field| self.root().get(field).some());
        limits.map(|limit| limit.u64().filter(|&tokens| tokens > 0)).reduce(|one, other| Some(one?.max(other?)))?
    }

    /// How many answers the provider will generate, each up to the output limit.
    pub fn choices(&self) -> u64 {
        let root = self.root();
        let each = root.get("n").u64().max(root.get("best_of").u64()).unwrap_or(1).max(1);
        match self.api {
            Api::Embeddings | Api::CountTokens => 0,
            Api::Media(media) if media.is_follow_up() => 0,
            Api::Chat | Api::Responses | Api::Messages | Api::Media(_) => each,
            Api::Completions => {
                // A list of numbers is one prompt, in tokens.
                let prompts = root.get("prompt").items().filter(|prompt| prompt.is_string() || prompt.is_array());
                each.saturating_mul(prompts.count().max(1) as u64)
            }
        }
    }

    /// A field that makes it cost more than its reply and the model's prices tell.
    pub fn unpriced_option(&self) -> Option<&'static str> {
        let is_set = |(field, plain): &(&str, &[&str])| {
            let holders = self.root().get("fallbacks").items().chain([self.root()]);
            holders.map(|holder| holder.get(field)).any(|value| {
                !value.is_null() && value.bool() != Some(false) && !plain.iter().any(|plain| value.is(plain))
            })
        };
        PRICED_OPTIONS.into_iter().find(is_set).map(|(field, _)| field)
    }

    /// How much media it asks for: characters to speak, images, or seconds of video. A recording's seconds are a guess.
    pub fn units(&self) -> u64 {
        self.media_parts.as_ref().map_or(0, |media_parts| media_parts.units)
    }

    /// Builds the request for one target, or fails as `Unsupported` if the target can't serve it.
    pub fn prepare(&self, target: &Target<'_>) -> Result<Prepared, Failure> {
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
        let with_defaults = defaults::apply(self, target, &mut changes)?;
        let request = with_defaults.as_ref().unwrap_or(self);
        let output_cap = target.output_cap.into_iter().chain(request.output_room(target)).min();
        let mut prepared = request.encode(&Target { output_cap, ..*target }, changes)?;
        target.dialect.address(&mut prepared, target)?;
        Ok(prepared)
    }

    /// What the prompt leaves of the context, if the output limit is more than that.
    ///
    /// Many servers refuse such a request. The large vendors' models don't, so an estimate never cuts their answers.
    fn output_room(&self, target: &Target<'_>) -> Option<u64> {
        let context = target.info.context_length?;
        let implied =
            || (target.dialect.name() == messages::NAME).then(|| target.default_limit(&mut Changes::default()));
        let limit = self.max_output().or(target.quirks.default_max_tokens).or_else(implied)?;
        let limit = limit.min(target.max_output().unwrap_or(u64::MAX));
        if limit.saturating_add(self.body.len() as u64) <= context || target.family().is_known() {
            return None;
        }
        let room = context.saturating_sub(self.estimate_tokens() + TEMPLATE_TOKENS);
        (MIN_ROOM_TOKENS..limit).contains(&room).then_some(room)
    }

    /// Whether the model takes this request only over Responses, and it can be translated to that.
    pub fn needs_responses(&self, model: &str, info: &ModelInfo, extra_body: &JsonObject) -> bool {
        if self.root().get("tools").is_empty() || !matches!(self.api, Api::Chat | Api::Messages) {
            return false;
        }
        let family = ModelRules::of(model, info);
        let extra =
            || extra_body.get("reasoning_effort").or_else(|| extra_body.get("reasoning")?.get("effort"))?.as_str();
        let by_default = || info.defaults.reasoning_effort.or_else(extra).map(|effort| effort != "none");
        let is_too_many = || self.root().get("tools").items().count() > MAX_CHAT_TOOLS;
        family.tools_need_responses
            && (family.reasons(self.asks_for_reasoning().or_else(by_default)) || is_too_many())
            && (self.api == Api::Messages || chat::untranslatable(self.root(), false).is_none())
    }

    /// How the request asks the model to reason, if it does.
    pub(crate) fn thinking(&self) -> Option<Thinking<'_>> {
        match self.api {
            Api::Messages | Api::CountTokens => messages::read_thinking(self.root()),
            Api::Responses => responses::read_thinking(self.root()),
            _ => chat::read_thinking(self.root()),
        }
    }

    pub(crate) fn asks_for_reasoning(&self) -> Option<bool> {
        self.thinking().map(|thinking| !thinking.is_off())
    }

    fn encode(&self, target: &Target<'_>, changes: Changes) -> Result<Prepared, Failure> {
        let forward = |changes| Forward::new(self, target, changes);
        let needs_functions = || target.quirks.function_tools_only && responses::has_special_tools(self.root());
        match (self.api, target.dialect.name()) {
            (Api::Chat | Api::Completions | Api::Embeddings, chat::NAME) | (Api::Embeddings, responses::NAME) => {
                chat::forward(forward(changes))
            }
            (Api::Messages | Api::CountTokens, messages::NAME) => messages::forward(forward(changes)),
            (Api::Responses, responses::NAME) if !needs_functions() => responses::forward(forward(changes)),
            _ => translate(self, target, changes),
        }
    }

    /// The size of the prompt, system text and tools included, without a tokenizer. It leans high.
    pub fn estimate_tokens(&self) -> u64 {
        estimate::prompt_tokens(self.root())
    }

    /// The same for every turn of a conversation, on every replica.
    pub fn conversation_hint(&self) -> u64 {
        conversation::hint(self.root())
    }

    /// The conversation that this request belongs to, or `None` if it opens one that has no name. After
    /// `previous_response_id` it is that reply's [`response_id`](crate::Progress::response_id), and otherwise the hint.
    pub fn continues(&self) -> Option<u64> {
        conversation::continues(self.root())
    }

    /// Feeds a hash with all that decides the answer. Two different questions never feed the same bytes.
    pub fn question(&self, mut feed: impl FnMut(&[u8])) {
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
        // A key keeps its quotes, so it can't be taken for a header's name.
        let fields = self.root().fields().filter(|(key, _)| !key.is("stream") && !key.is("stream_options"));
        let fields: BTreeMap<_, _> = fields.map(|(key, value)| (key.raw(), value.raw())).collect();
        for (key, value) in fields {
            part(key.as_bytes());
            part(value.as_bytes());
        }
    }

    /// An answer that a client of this API got earlier, whole or as a stream, in the form that this request asks for.
    /// It has usage only if it had it then.
    pub fn replay(&self, answer: &[u8]) -> Option<Bytes> {
        replay(self, answer)
    }

    /// Each image as a `data:` or web URL, in order, those in tool results included.
    pub fn images(&self) -> Vec<String> {
        images::urls(self.root())
    }

    /// The request with a text in place of each of its [`images`](Self::images).
    pub fn with_images_as_text(&self, texts: &[String]) -> Result<Self, ApiError> {
        let body = images::replace(self.api, self.root(), texts).ok_or_else(|| {
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "Each image needs one description.")
        })?;
        Self::parse(self.api, body.into(), &self.headers)
    }

    /// The request as OpenAI chat, if it is a conversation and has such a form.
    pub fn as_chat(&self, memory: &Memory) -> Option<Bytes> {
        crate::prepare::as_chat::request(self, memory)
    }

    /// The request with a text after the user's last words, if it has any.
    pub fn with_context(self, context: &str) -> Result<Self, ApiError> {
        match crate::prepare::as_chat::with_context(self.api, self.root(), context) {
            Some(body) => self.with_body(body.into()),
            None => Ok(self),
        }
    }

    pub fn with_body(&self, body: Bytes) -> Result<Self, ApiError> {
        Self::parse(self.api, body, &self.headers)
    }

    pub(crate) fn root(&self) -> Json<'_> {
        self.index.root(&self.body)
    }
}

/// Parsers disagree on which of two equal keys counts, so a provider might see another model than we did.
fn check_keys(root: Json<'_>) -> Result<(), ApiError> {
    if root.fields().count() > MAX_FIELDS {
        return Err(ApiError::invalid(
            "invalid_json",
            None,
            format!("The request has over {MAX_FIELDS} top-level fields."),
        ));
    }
    let mut keys: Vec<_> = root.fields().filter_map(|(key, _)| key.str()).collect();
    // Some servers' parsers ignore case, and would read `Model` in place of the `model` that was checked.
    let folds_to = |key: &str, field: &str| key.chars().flat_map(char::to_uppercase).eq(field.to_uppercase().chars());
    let mut odd = keys.iter().filter(|key| key.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()));
    let guarded = || GUARDED_FIELDS.into_iter().chain(PRICED_OPTIONS.map(|(field, _)| field));
    if let Some(field) = odd.find_map(|key| guarded().find(|field| folds_to(key, field))) {
        return Err(ApiError::invalid("invalid_json", Some(field), format!("Write `{field}` in lower case.")));
    }
    for field in ["n", "best_of"] {
        optional(root, field, "a whole number", Json::u64)?;
    }
    keys.sort_unstable_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    match keys.array_windows().find(|[one, other]| one == other) {
        Some([key, _]) => {
            Err(ApiError::invalid("invalid_json", None, format!("The field `{key:.64}` is given twice.")))
        }
        None => Ok(()),
    }
}

fn check_prompt(api: Api, root: Json<'_>) -> Result<(), ApiError> {
    let continues = || ["previous_response_id", "conversation", "prompt"].iter().any(|key| !root.get(key).is_null());
    let (field, takes_string) = match api {
        Api::Chat | Api::Messages | Api::CountTokens => ("messages", false),
        Api::Responses if root.get("input").is_null() && continues() => return Ok(()),
        Api::Responses | Api::Embeddings => ("input", true),
        Api::Completions => ("prompt", true),
        Api::Media(_) => return Ok(()),
    };
    let expected = if takes_string { "a string or an array" } else { "an array" };
    optional(root, field, expected, |value| (value.is_array() || (takes_string && value.is_string())).then_some(()))?
        .ok_or_else(|| ApiError::invalid("missing_required_parameter", Some(field), format!("`{field}` is required.")))
}

fn optional<'a, T>(
    root: Json<'a>,
    field: &'static str,
    expected: &str,
    read: impl Fn(Json<'a>) -> Option<T>,
) -> Result<Option<T>, ApiError> {
    let wrong_type = || ApiError::invalid("invalid_type", Some(field), format!("`{field}` must be {expected}."));
    root.get(field).some().map(|value| read(value).ok_or_else(wrong_type)).transpose()
}

fn model_name(name: Json<'_>) -> Option<String> {
    name.str().filter(|name| name.len() <= MAX_MODEL_BYTES).map(Into::into)
}
