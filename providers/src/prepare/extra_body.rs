//! Which of an operator's `extra_body` fields a request gets.
//!
//! One provider may be called in several dialects, so a field that belongs to another dialect is translated where it
//! has an equivalent, and otherwise left out. A field that no dialect defines is the vendor's own, and is always sent.

use serde_json::Value;
use waypost_config::{EFFORTS, RequestDefaults};

use crate::client_api::Operation;
use crate::dialect::{LIMIT_FIELDS, Target, chat, messages, responses};
use crate::model::{Changes, Settings, Thinking};
use crate::request::Inbound;
use crate::wire::json::Out;

pub(crate) const MAX_CACHE_MARKERS: usize = 4;
/// `extra_body` may never set these, because routing and relaying depend on them.
pub(crate) const RESERVED_FIELDS: [&str; 2] = ["model", "stream"];
/// Settings that every encoder knows by these names.
const PORTABLE: [&str; 7] = ["top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "verbosity", "user"];

/// The dialects that define a field.
fn owners(field: &str) -> Option<&'static [&'static str]> {
    Some(match field {
        "temperature" | "top_p" | "metadata" | "service_tier" => &[chat::NAME, responses::NAME, messages::NAME],
        "user" | "safety_identifier" | "parallel_tool_calls" | "top_logprobs" => &[chat::NAME, responses::NAME],
        "store" | "prompt_cache_key" | "prompt_cache_retention" => &[chat::NAME, responses::NAME],
        "max_tokens" => &[chat::NAME, messages::NAME],
        "context_management" => &[responses::NAME, messages::NAME],
        "seed" | "n" | "frequency_penalty" | "presence_penalty" | "logit_bias" | "logprobs" => &[chat::NAME],
        "reasoning_effort" | "max_completion_tokens" | "stop" | "response_format" | "verbosity" => &[chat::NAME],
        "stream_options" | "modalities" | "prediction" | "web_search_options" => &[chat::NAME],
        "reasoning" | "max_output_tokens" | "max_tool_calls" => &[responses::NAME],
        "text" | "include" | "truncation" | "instructions" => &[responses::NAME],
        "thinking" | "output_config" | "top_k" | "stop_sequences" | "cache_control" => &[messages::NAME],
        _ => return None,
    })
}

fn is_foreign(field: &str, target: &Target<'_>) -> bool {
    let dialect = target.dialect.name();
    let is_built_in = [chat::NAME, responses::NAME, messages::NAME].contains(&dialect);
    match owners(field) {
        // Compatible servers borrow fields from all dialects.
        _ if dialect == chat::NAME && !target.quirks.standard_only => false,
        Some(owners) => !owners.contains(&dialect),
        // Only the cloud providers' dialects have camel-case fields, so such a field belongs to one of them.
        None => is_built_in && field.bytes().any(|byte| byte.is_ascii_uppercase()),
    }
}

/// The `extra_body` fields that are applied as default settings instead of being sent verbatim.
pub(crate) fn defaults(target: &Target<'_>) -> RequestDefaults {
    let fields = target.extra_body.iter();
    fields.fold(RequestDefaults::default(), |all, (field, value)| all.or(as_default(field, value, target)))
}

fn as_default(field: &str, value: &Value, target: &Target<'_>) -> RequestDefaults {
    let mut default = RequestDefaults::default();
    let level = |word: Option<&str>| EFFORTS.into_iter().find(|level| Some(*level) == word);
    match field {
        "temperature" => default.temperature = value.as_f64(),
        _ if LIMIT_FIELDS.contains(&field) => default.max_tokens = value.as_u64().filter(|limit| *limit > 0),
        "reasoning_effort" if is_foreign(field, target) || target.family().is_known() => {
            default.reasoning_effort = level(value.as_str());
        }
        "reasoning" | "output_config" | "thinking" if is_foreign(field, target) => {
            let budget = value["budget_tokens"].as_u64().and_then(|budget| Thinking::Budget(budget).effort());
            let off = (value["type"] == "disabled").then_some("none");
            default.reasoning_effort = level(value["effort"].as_str()).or(budget).or(off);
        }
        _ => {}
    }
    default
}

/// Adds other dialects' fields to a translated request as settings, which its encoder renames for the target.
pub(crate) fn add_settings<'a>(settings: &mut Settings<'a>, target: &Target<'a>) {
    for (field, value) in target.extra_body.iter().filter(|(field, _)| is_foreign(field, target)) {
        match field.as_str() {
            "stop" | "stop_sequences" if !settings.has("stop") => {
                let stops = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                settings.set("stop", Out::from_iter(stops));
            }
            field if PORTABLE.contains(&field) && !settings.has(field) => settings.set(field, value),
            _ => {}
        }
    }
}

/// The fields to send verbatim unless the request sets them. Fields that can't be sent are noted in `changes`.
pub(crate) fn fields<'a>(
    inbound: &Inbound,
    target: &Target<'a>,
    is_translated: bool,
    changes: &mut Changes,
) -> Vec<(&'a str, &'a Value)> {
    let operation = inbound.api().operation();
    // These endpoints refuse the fields that an operator adds for generation.
    if target.extra_body.is_empty() || matches!(operation, Operation::CountTokens | Operation::Compaction) {
        return Vec::new();
    }
    let is_conversation = operation == Operation::Conversation;
    let mut sent = Vec::new();
    for (field, value) in target.extra_body.iter().map(|(field, value)| (field.as_str(), value)) {
        let is_foreign = is_foreign(field, target);
        let is_setting = is_translated && is_foreign && (PORTABLE.contains(&field) || field.starts_with("stop"));
        let is_applied = is_setting || as_default(field, value, target) != RequestDefaults::default();
        let is_for_generation = operation == Operation::Embeddings && field != "user" && owners(field).is_some();
        if RESERVED_FIELDS.contains(&field) || (is_conversation && is_applied) || is_for_generation {
            continue;
        }
        let is_refused = target.family().drop_fields.iter().any(|refused| refused == field);
        if is_foreign || is_refused || (field == "cache_control" && !has_room_for_marker(inbound, value)) {
            changes.dropped(format_args!("extra_body.{field}"));
        } else {
            sent.push((field, value));
        }
    }
    sent
}

/// Whether one more cache marker stays within the limit, and has the same lifetime as the client's markers.
fn has_room_for_marker(inbound: &Inbound, marker: &Value) -> bool {
    let markers = inbound.root().descendants().filter_map(|node| node.get("cache_control").some());
    markers.zip(1..).all(|(own, count)| count < MAX_CACHE_MARKERS && own.get("ttl").is("1h") == (marker["ttl"] == "1h"))
}
