//! Edits a chat, completions or embeddings request for a provider of the same dialect.

use super::request::wants_usage;
use crate::catalog::{MaxTokensField, ReasoningHistory};
use crate::client_api::{Operation, forward::Forward};
use crate::dialect::{Capabilities, chat::fields};
use crate::error::Result;
use crate::translate::fit::forced_call_instruction;
use crate::wire::json::{Json, object};

/// Returns the path to call.
pub(super) fn forward(operation: Operation, request: &mut Forward<'_>) -> Result<&'static str> {
    let path = match operation {
        Operation::Embeddings => return Ok("/embeddings"),
        Operation::Completion => {
            request.fit_limit("max_tokens");
            "/completions"
        }
        _ => {
            fit_messages(request)?;
            fit_limit(request);
            fit_tools(request);
            if !request.get("reasoning_effort").is_null() {
                request.fit_effort(request.root, "reasoning_effort");
            }
            "/chat/completions"
        }
    };
    request.fit_generation();
    ask_for_usage(request);
    Ok(path)
}

fn ask_for_usage(request: &mut Forward<'_>) {
    let quirks = request.target.quirks;
    if quirks.no_stream_options {
        return request.drop_field("stream_options");
    }
    if wants_usage(request.root) || !(request.streams || quirks.stream_only) {
        return;
    }
    match Some(request.get("stream_options")).filter(|options| options.is_object()) {
        Some(options) => request.edits.set(options, "include_usage", true),
        None => request.set("stream_options", object! { "include_usage": true }),
    }
    request.optional.usage_option = true;
}

fn fit_limit(request: &mut Forward<'_>) {
    let (older, newer) = ("max_tokens", "max_completion_tokens");
    let (right, wrong) = match request.target.quirks.max_tokens_field.or(request.family.max_tokens_field) {
        Some(MaxTokensField::MaxTokens) => (older, newer),
        Some(MaxTokensField::MaxCompletionTokens) => (newer, older),
        None => {
            let has_newer = !request.get(newer).is_null();
            if has_newer {
                request.fit_limit(newer);
            }
            if !has_newer || !request.get(older).is_null() {
                request.fit_limit(older);
            }
            return;
        }
    };
    if request.edits.remove(request.root, wrong) && request.target.quirks.max_tokens_field.is_none() {
        request.changes.rewrote(wrong);
    }
    match request.get(wrong).u64().filter(|_| request.get(right).is_null()) {
        Some(asked) => {
            let limit = request.target.adjusted_limit(right, Some(asked), &mut request.changes).unwrap_or(asked);
            request.set(right, limit);
        }
        None => _ = request.fit_limit(right),
    }
}

fn fit_tools(request: &mut Forward<'_>) {
    for tool in request.root.get("tools").items() {
        request.fit_tool_schema(tool.get("function"), "parameters");
    }
    let choice = request.root.get("tool_choice");
    let name = choice.get("function").get("name").some_text();
    if request.family.no_forced_tools
        && (choice.is("required") || name.is_some())
        && let Some(last) = request.root.get("messages").items().last()
    {
        request.edits.insert_after(last, object! { "role": "user", "content": forced_call_instruction(name) });
        request.edits.replace(choice, "auto");
        request.changes.rewrote("tool_choice");
    }
}

fn fit_messages(request: &mut Forward<'_>) -> Result<()> {
    let tools = request.root.get("tools").or(request.root.get("functions"));
    let mut needs = Capabilities { tools: !tools.is_empty(), ..Capabilities::default() };
    for (at, message) in request.root.get("messages").items().enumerate() {
        for kind in message.get("content").items().map(|part| part.get("type")) {
            needs.images |= kind.is("image_url");
            needs.files |= kind.is("file");
        }
        match message.get("role").tag() {
            "system" | "developer" if at > 0 && request.demote_late_system(message) => {}
            "developer" if request.target.quirks.developer_role == Some(false) => {
                request.edits.set(message, "role", "system");
                request.changes.rewrote("developer_role");
            }
            "tool" => request.fit_call_id(message.get("tool_call_id")),
            "assistant" => {
                fit_reasoning(request, message);
                for call in message.get("tool_calls").items() {
                    request.fit_call_id(call.get("id"));
                    request.fill_arguments(call.get("function"));
                    keep_if_own(request, call, "extra_content");
                }
            }
            _ => {}
        }
    }
    request.target.check(needs)
}

fn fit_reasoning<'a>(request: &mut Forward<'a>, message: Json<'a>) {
    let history = request.target.quirks.reasoning_history;
    if history == ReasoningHistory::Refused {
        for field in ["reasoning_content", "reasoning", "reasoning_details"] {
            if request.edits.remove(message, field) {
                request.changes.dropped("reasoning");
            }
        }
    } else {
        if history == ReasoningHistory::Required && !message.get("reasoning_content").is_string() {
            let text = message.get("reasoning").some_text().unwrap_or(fields::no_reasoning());
            request.edits.set(message, "reasoning_content", text);
        }
        keep_if_own(request, message, "reasoning_details");
    }
    keep_if_own(request, message, "extra_content");
}

/// Removes a field whose signatures came from another provider, or any such field on a retry with plain history.
fn keep_if_own<'a>(request: &mut Forward<'a>, holder: Json<'a>, field: &str) {
    let value = holder.get(field);
    if value.is_empty() {
        return;
    }
    if request.target.plain_history || fields::signatures(value).any(|signature| request.issuer.is_foreign(signature)) {
        request.edits.remove(holder, field);
        request.changes.dropped("reasoning");
    } else {
        request.optional.signatures = true;
    }
}
