//! The settings that a response object repeats from its request. A setting that was left out has the API's default.

use crate::wire::json::{Json, Out, object};

/// Each setting that is repeated as it is, with the JSON of its default.
#[rustfmt::skip]
const PLAIN: [(&str, &str); 17] = [
    ("previous_response_id", "null"), ("instructions", "null"), ("truncation", r#""disabled""#),
    ("parallel_tool_calls", "true"), ("temperature", "1"), ("top_p", "1"), ("presence_penalty", "0"),
    ("frequency_penalty", "0"), ("top_logprobs", "0"), ("max_output_tokens", "null"), ("max_tool_calls", "null"),
    ("store", "true"), ("background", "false"), ("metadata", "{}"), ("safety_identifier", "null"),
    ("prompt_cache_key", "null"), ("user", "null"),
];

pub(super) fn settings(root: Json<'_>) -> Out<'static> {
    let (reasoning, text) = (root.get("reasoning"), root.get("text"));
    let format = match text.get("format") {
        format if format.get("type").is("json_schema") => {
            filled(format, &[("name", r#""response""#), ("description", "null"), ("strict", "false")])
        }
        format => filled(format, &[("type", r#""text""#)]),
    };
    let tool = |tool: Json<'_>| match tool.get("type").is("function") {
        true => filled(tool, &[("description", "null"), ("parameters", "null"), ("strict", "null")]),
        // A hosted tool may hold the secrets of the server that it calls, and a response may be stored.
        false => Out::copy_of_fields(tool).with("authorization", Out::Absent).with("headers", Out::Absent),
    };
    let choice = match root.get("tool_choice") {
        choice if choice.get("type").is("allowed_tools") => filled(choice, &[("mode", r#""auto""#)]),
        choice => choice.some().map_or("auto".into(), Out::copy_of),
    };
    let all = object! {
        "tools": root.get("tools").items().map(tool).collect::<Vec<_>>(),
        "tool_choice": choice,
        "text": Out::copy_of_fields(text).with("format", format).with("verbosity", text.get("verbosity").some().map(Out::copy_of)),
        "reasoning": filled(reasoning, &[("effort", "null"), ("summary", "null")]),
        // This field tells the tier that served the request, and a translation asks for none.
        "service_tier": "default",
    };
    PLAIN.into_iter().fold(all, |all, (field, default)| all.with(field, or_default(root.get(field), default)))
}

fn filled(object: Json<'_>, defaults: &[(&'static str, &'static str)]) -> Out<'static> {
    let own = Out::copy_of_fields(object);
    defaults.iter().fold(own, |all, &(field, default)| all.with(field, or_default(object.get(field), default)))
}

fn or_default(value: Json<'_>, default: &'static str) -> Out<'static> {
    value.some().map_or(Out::Raw(default.into()), Out::copy_of)
}
