//! Edits a Responses request for a provider of the same dialect.

use http::HeaderMap;

use super::missing_state;
use crate::client_api::{Operation, forward::Forward};
use crate::dialect::Capabilities;
use crate::error::{Failure, Result};
use crate::wire::ids;
use crate::wire::json::{Json, object};

const MAX_ID_BYTES: usize = 64;

/// Whether the request has non-function tools or calls, which only a translation can turn into functions.
pub(super) fn has_special_tools(root: Json<'_>) -> bool {
    let is_special = |entry: Json<'_>| {
        let kind = entry.get("type").tag();
        matches!(kind, "custom" | "namespace" | "tool_search" | "additional_tools" | "custom_tool_call")
    };
    root.get("tools").items().chain(root.get("input").items()).any(is_special)
}

pub(super) fn forward(operation: Operation, request: &mut Forward<'_>) -> Result<(String, HeaderMap)> {
    let (root, quirks) = (request.root, request.target.quirks);
    let previous = root.get("previous_response_id").tag();
    let is_unknown = || quirks.stateless || ids::is_generated(previous) || request.issuer.is_foreign(previous);
    if !previous.is_empty() && is_unknown() {
        return Err(missing_state("previous_response_id"));
    }
    // The gateway runs a client's background request itself, so only a hook can have added this.
    if root.get("background").bool() == Some(true) && !request.streams {
        return Err(Failure::unsupported("the result of a provider's own `background` job can't be fetched"));
    }
    fit_input(request)?;
    for tool in root.get("tools").items().filter(|tool| tool.get("type").is("function")) {
        request.fit_tool_schema(tool, "parameters");
    }
    let path = match operation {
        Operation::Compaction => "/responses/compact",
        Operation::CountTokens => "/responses/input_tokens",
        _ => {
            fit_generation(request);
            "/responses"
        }
    };
    let headers = request.headers.iter().filter(|(name, _)| !name.as_str().starts_with("anthropic-"));
    let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
    Ok((path.into(), headers))
}

fn fit_generation(request: &mut Forward<'_>) {
    let (root, quirks) = (request.root, request.target.quirks);
    request.fit_limit("max_output_tokens");
    request.fit_effort(request.get("reasoning"), "effort");
    request.fit_generation();
    if quirks.stateless && root.get("store").bool() != Some(false) {
        request.set("store", false);
        request.changes.set("store", false);
    }
    if quirks.requires_instructions && root.get("instructions").is_null() {
        request.set("instructions", "");
    }
    // Backends that only stream also accept `input` only as a list.
    if quirks.stream_only && root.get("input").is_string() {
        request.set("input", vec![object! { "role": "user", "content": root.get("input") }]);
    }
}

fn fit_input(request: &mut Forward<'_>) -> Result<()> {
    let mut needs = Capabilities { tools: !request.root.get("tools").is_empty(), ..Capabilities::default() };
    // Once a reasoning item is dropped, the items after it must lose their ids, or the provider refuses them.
    let mut lost_reasoning = false;
    for (at, item) in request.root.get("input").items().enumerate() {
        if at > 0 {
            request.demote_late_system(item);
        }
        for kind in item.get("content").or(item.get("output")).items().map(|part| part.get("type")) {
            needs.images |= kind.is("input_image");
            needs.files |= kind.is("input_file");
        }
        let (kind, id) = (item.get("type").tag(), item.get("id").tag());
        lost_reasoning &= !item.get("role").is("user");
        match kind {
            "reasoning" => {
                lost_reasoning = !keep_reasoning(request, item);
                continue;
            }
            "item_reference" if request.target.quirks.stateless || ids::is_generated(id) => {
                return Err(missing_state(kind));
            }
            "compaction" if request.issuer.is_foreign(item.get("encrypted_content").tag()) => {
                return Err(missing_state(kind));
            }
            "function_call" => request.fill_arguments(item),
            "additional_tools" => needs.tools = true,
            _ => {}
        }
        request.fit_call_id(item.get("call_id"));
        let prefix = match kind {
            "" | "message" if item.get("role").exists() => "msg",
            "function_call" => "fc",
            "custom_tool_call" => "ctc",
            _ if ids::is_generated(id) => "",
            _ => continue,
        };
        let is_foreign = ids::is_generated(id) || !id.starts_with(prefix) || !ids::is_simple(id, MAX_ID_BYTES);
        if !id.is_empty() && (is_foreign || lost_reasoning) {
            request.edits.remove(item, "id");
            request.changes.dropped("item_ids");
        }
    }
    request.target.check(needs)
}

fn keep_reasoning<'a>(request: &mut Forward<'a>, item: Json<'a>) -> bool {
    let (id, encrypted) = (item.get("id").tag(), item.get("encrypted_content").tag());
    let is_foreign =
        ids::is_generated(id) || request.issuer.is_foreign(if encrypted.is_empty() { id } else { encrypted });
    let was_not_stored = encrypted.is_empty() && item.get("content").is_empty() && request.target.quirks.stateless;
    let is_kept = !(is_foreign || was_not_stored || request.target.plain_history);
    request.optional.signatures |= is_kept;
    if !is_kept {
        request.edits.remove_item(item);
        request.changes.dropped("reasoning");
    }
    is_kept
}
