//! Lenient readers for fields on which OpenAI-compatible servers differ. Forwarding and translation share them.

use crate::error::{Failure, Result};
use crate::model::{Usage, charges::hosted_call};
use crate::wire::json::{Json, Text};

/// The usage of a chat completion, a chunk of one, or a response.
pub(crate) fn read_reply_usage(reply: Json<'_>) -> Option<Usage> {
    let mut usage = read_usage(reply.get("usage").some()?)?;
    usage.charges.add_tier(reply.get("service_tier").tag());
    reply.get("output").items().filter_map(hosted_call).for_each(|tool| usage.charges.add_tool_uses(tool, 1));
    Some(usage)
}

pub(crate) fn read_usage(usage: Json<'_>) -> Option<Usage> {
    let count = |key| usage.get(key).u64();
    let prompt = count("prompt_tokens").or(count("input_tokens")).or(count("total_tokens"))?;
    let details = usage.get("prompt_tokens_details").or(usage.get("input_tokens_details"));
    let cached = details.get("cached_tokens").u64().or(count("prompt_cache_hit_tokens")).or(count("cached_tokens"));
    let written = details.get("cache_write_tokens").u64().or(count("cache_creation_input_tokens"));
    let completion = count("completion_tokens").or(count("output_tokens")).unwrap_or(0);
    // Some providers count reasoning in the total, but not in the completion.
    let output = completion.max(count("total_tokens").unwrap_or(0).saturating_sub(prompt));
    let details = usage.get("completion_tokens_details").or(usage.get("output_tokens_details"));
    let reasoning = details.get("reasoning_tokens").u64().unwrap_or(0).max(output - completion).min(output);
    let mut read = Usage { output, reasoning, ..Usage::of_prompt(prompt, cached.unwrap_or(0), written.unwrap_or(0)) };
    read.charges.read(usage);
    Some(read)
}

/// Normalizes a finish reason to its standard name. A reason that reports a server error becomes a failure.
pub(crate) fn finish_reason(reason: Json<'_>, has_calls: bool) -> Result<Option<&'static str>> {
    if reason.tag().is_empty() {
        return Ok(None);
    }
    Ok(Some(match reason.tag().to_ascii_lowercase().as_str() {
        "null" => return Ok(None),
        "stop" => "stop",
        "function_call" => "function_call",
        "tool_calls" | "tool_call" | "tool_use" => "tool_calls",
        "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => "length",
        "content_filter" | "content_filtered" | "refusal" | "safety" | "sensitive" | "recitation"
        | "prohibited_content" => "content_filter",
        fault @ ("error" | "abort" | "network_error" | "insufficient_system_resource" | "malformed_function_call") => {
            return Err(Failure::transient(format!("the provider stopped with the reason `{fault}`")));
        }
        _ if has_calls => "tool_calls",
        _ => "stop",
    }))
}

/// A message's reasoning, and the field that it is in. Some servers fill two with the same text.
pub(crate) fn reasoning(message: Json<'_>) -> (&'static str, Json<'_>) {
    let fields = ["reasoning_content", "reasoning", "reasoning_text"].into_iter();
    fields.map(|field| (field, message.get(field))).find(|(_, text)| !text.tag().is_empty()).unwrap_or_default()
}

/// The reasoning and the text of content that came as a list of chunks.
pub(crate) fn split_chunks<'a>(content: Json<'a>) -> (Text<'a>, Text<'a>) {
    let (mut reasoning, mut text) = (Text::default(), Text::default());
    for chunk in content.items() {
        text.push(&chunk.get("text").text());
        let thinking = chunk.get("thinking");
        reasoning.push(&thinking.text());
        thinking.items().for_each(|piece| reasoning.push(&piece.get("text").text()));
    }
    (reasoning, text)
}

/// A call's arguments as text, even if they came as an object. Some servers send `null` for "no arguments".
pub(crate) fn arguments(value: Json<'_>, is_first: bool) -> Text<'_> {
    match value {
        _ if value.is_object() => Text::plain(value.raw()),
        _ if is_first && value.is("null") => Text::escaped("{}"),
        _ => value.text(),
    }
}

/// The signatures and encrypted items anywhere inside a value.
pub(crate) fn signatures(value: Json<'_>) -> impl Iterator<Item = &str> {
    let fields = value.descendants().flat_map(Json::fields);
    fields
        .filter(|(key, _)| matches!(key.tag(), "signature" | "thought_signature" | "data"))
        .map(|(_, value)| value.tag())
}

/// Placeholder reasoning, for providers that refuse a missing or empty field.
pub(crate) fn no_reasoning() -> Text<'static> {
    Text::escaped(" ")
}
