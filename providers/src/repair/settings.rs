//! Which fields of a request's body are settings that a repair may touch.

use waypost_config::EFFORTS;

use crate::request::provider_state;
use crate::wire::{ids::stable_hash, json::Json};

const MAX_DEPTH: usize = 4;
const MAX_SETTINGS: usize = 512;
const MAX_KEY_BYTES: usize = 48;

/// Never repaired: dropping one would change the question or the answer's format, or bypass the operator's rules.
#[rustfmt::skip]
const ESSENTIAL: &[&str] = &[
    "model", "messages", "input", "inputtext", "texts", "contents", "content", "requests", "instances", "prompt",
    "suffix", "system", "systeminstruction", "instructions", "documents", "stream", "anthropicversion",
    "functions", "functioncall", "toolconfig", "mcpservers", "websearchoptions", "searchparameters", "plugins",
    "modalities", "responsemodalities", "audio", "dimensions", "outputdimensionality", "responsemimetype",
    "provider", "inferencegeo", "safetysettings", "moderation",
];
/// Any key that contains one of these is essential too.
const ESSENTIAL_PARTS: &[&str] = &["schema", "grammar", "guided", "structured", "regex", "guardrail"];
/// Hints on messages, blocks and tools, which change neither the prompt nor a tool's definition.
#[rustfmt::skip]
pub(super) const HINTS: &[&str] = &[
    "cache_control", "strict", "eager_input_streaming", "defer_loading", "input_examples", "detail", "phase",
    "reasoning_content", "provider_specific_fields", "annotations",
];
/// The keys that lead to messages, blocks and tools. They never lead into a schema or a call's arguments.
const HINT_HOLDERS: &[&str] =
    &["messages", "system", "content", "image_url", "tools", "function", "toolConfig", "toolSpec"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    OutputLimit,
    Stop,
    Effort,
    /// The object that switches reasoning on.
    Reasoning,
    ThinkingBudget,
    Other,
}

impl Kind {
    pub(super) fn of(key: &str) -> Self {
        match &*normalized(key) {
            "maxtokens" | "maxcompletiontokens" | "maxoutputtokens" | "maxnewtokens" => Self::OutputLimit,
            "stop" | "stopsequences" => Self::Stop,
            "effort" | "reasoningeffort" | "thinkinglevel" | "maxreasoningeffort" => Self::Effort,
            "thinking" | "reasoning" | "thinkingconfig" | "reasoningconfig" => Self::Reasoning,
            "budgettokens" | "thinkingbudget" => Self::ThinkingBudget,
            _ => Self::Other,
        }
    }

    pub(super) fn is_reasoning(self) -> bool {
        matches!(self, Self::Effort | Self::Reasoning | Self::ThinkingBudget)
    }
}

pub(super) struct Setting<'a> {
    pub path: String,
    pub key: &'a str,
    pub kind: Kind,
    pub holder: Json<'a>,
    pub value: Json<'a>,
}

impl Setting<'_> {
    /// An object that holds a schema or the output limit is never dropped as a whole.
    pub(super) fn can_be_dropped(&self) -> bool {
        let is_needed = |(key, value): (Json<'_>, Json<'_>)| {
            let is_limit =
                self.kind != Kind::Reasoning && matches!(Kind::of(key.tag()), Kind::OutputLimit | Kind::Stop);
            is_limit || is_essential(key.tag(), value)
        };
        is_opaque(self.key) || !self.value.descendants().flat_map(Json::fields).any(is_needed)
    }

    /// Whether some model accepts this value. The refusal of an implausible value says nothing about this model.
    pub(super) fn is_plausible(&self) -> bool {
        let within = |low, high| self.value.f64().is_some_and(|number| (low..=high).contains(&number));
        match &*normalized(self.key) {
            _ if self.value.is_empty() => false,
            "repetitionpenalty" => within(0.1, 2.0),
            "temperature" => within(0.0, 2.0),
            "topp" | "minp" => within(0.0, 1.0),
            "frequencypenalty" | "presencepenalty" => within(-2.0, 2.0),
            "toplogprobs" => within(0.0, 20.0),
            "topk" => self.value.u64().is_some_and(|count| count <= 1000),
            "seed" => self.value.raw().parse::<i64>().is_ok(),
            "logprobs" => self.value.bool().is_some() || self.value.u64().is_some(),
            "paralleltoolcalls" | "store" => self.value.bool().is_some(),
            _ => match self.kind {
                Kind::OutputLimit => self.value.u64().is_some_and(|tokens| tokens > 0),
                Kind::Stop => self.value.one_or_many().all(|stop| stop.some_text().is_some()),
                Kind::Effort => effort_rank(self.value.tag()).is_some(),
                _ => true,
            },
        }
    }
}

/// Every setting in a body. An object comes before the settings inside it.
pub(super) fn settings(root: Json<'_>) -> Vec<Setting<'_>> {
    let mut found = Vec::new();
    collect(root, "", 1, &mut found);
    found
}

fn collect<'a>(holder: Json<'a>, prefix: &str, depth: usize, found: &mut Vec<Setting<'a>>) {
    for (key, value) in holder.fields().take(MAX_SETTINGS) {
        let key = key.tag();
        let is_name = (1..=MAX_KEY_BYTES).contains(&key.len())
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_name || found.len() == MAX_SETTINGS || is_essential(key, value) {
            continue;
        }
        let path = format!("{prefix}{key}");
        let kind = match Kind::of(key) {
            Kind::OutputLimit if prefix == "reasoning." => Kind::ThinkingBudget,
            kind => kind,
        };
        found.push(Setting { path: path.clone(), key, kind, holder, value });
        if depth < MAX_DEPTH && !is_opaque(key) {
            collect(value, &format!("{path}."), depth + 1, found);
        }
    }
}

/// Whether this object's keys are the caller's own data, and not settings.
fn is_opaque(key: &str) -> bool {
    matches!(key, "metadata" | "logit_bias" | "labels" | "prediction" | "context_management")
}

fn is_essential(key: &str, value: Json<'_>) -> bool {
    let name = normalized(key);
    match &*name {
        // These are essential only if they differ from their defaults.
        "n" | "bestof" | "candidatecount" => value.u64() != Some(1) && !value.is_null(),
        "toolchoice" => !value.is("auto") && !value.is_null(),
        "tools" => !value.is_empty(),
        "responseformat" | "format" | "outputformat" | "textformat" => {
            !value.get("type").is("text") && !value.is_null()
        }
        name => {
            ESSENTIAL.contains(&name)
                || ESSENTIAL_PARTS.iter().any(|part| name.contains(part))
                || provider_state::is_state(key, value)
        }
    }
}

/// Passes to `each` every message, block and tool that has this hint.
pub(super) fn with_hint<'a>(root: Json<'a>, hint: &str, each: &mut impl FnMut(Json<'a>)) {
    fn visit<'a>(value: Json<'a>, hint: &str, each: &mut impl FnMut(Json<'a>)) {
        value.items().for_each(|item| visit(item, hint, each));
        if value.get(hint).exists() {
            each(value);
        }
        if value.is_object() {
            HINT_HOLDERS.iter().for_each(|key| visit(value.get(key), hint, each));
        }
    }
    visit(root, hint, each);
    visit(root.get("input"), hint, each);
}

/// Hashes the caller, the request's field names, its reasoning settings, and the value at `path`.
pub(super) fn fingerprint(root: Json<'_>, path: &str, caller_hash: u64) -> u64 {
    let (settings, caller_hash) = (settings(root), caller_hash.to_string());
    let decisive = settings.iter().filter(|setting| setting.path == path || setting.kind.is_reasoning());
    let mut parts: Vec<_> = root.fields().map(|(key, _)| key.tag()).collect();
    parts.sort_unstable();
    parts.extend(decisive.map(|setting| setting.value.raw()));
    parts.extend([root.get("stream").raw(), root.get("tool_choice").raw(), &caller_hash]);
    stable_hash(&parts)
}

pub(super) fn key(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// `top_p`, `topP` and `top-p` are one name.
pub(super) fn normalized(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// The name that a client would know: `generationConfig.topP` is `top_p`.
pub(super) fn public_name(path: &str) -> String {
    if Kind::of(key(path)) == Kind::Effort {
        return "reasoning_effort".to_owned();
    }
    let is_wrapper = |part: &&str| *part == "*" || part.ends_with("Config") || part.ends_with("Fields");
    let parents = path.split('.').take(path.matches('.').count()).filter(|part| !is_wrapper(part));
    let mut name = String::new();
    for letter in parents.chain([key(path)]).collect::<Vec<_>>().join(".").chars() {
        if letter.is_ascii_uppercase() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

pub(super) fn effort_rank(level: &str) -> Option<usize> {
    EFFORTS.iter().position(|known| known.eq_ignore_ascii_case(level))
}
