//! Shows the hooks each of a client's tool results once.
//!
//! A client sends its own copy of every result with each later request, so the hooks' changes are made again each time.

use std::{collections::HashMap, sync::Arc};

use http::StatusCode;
use serde_json::json;
use sha2::{Digest, Sha256};
use waypost_providers::{ApiError, Inbound, Operation, ToolResult};
use waypost_registry::HookPoint;

use crate::hooks::Hooks;
use crate::pipeline::{context::RequestContext, error::CallError, quota};

const MAX_RESULTS: usize = 4096;
/// Some servers number their calls, so a shorter id than this may be used in many conversations.
const UNIQUE_ID_BYTES: usize = 16;

pub(super) async fn transform_results(context: &RequestContext, inbound: Inbound) -> Result<Inbound, CallError> {
    let (runtime, origin) = (&context.runtime, context.origin());
    let is_wanted = runtime.has_hook(HookPoint::TransformToolResult) || runtime.has_hook(HookPoint::PostToolCall);
    let has_history =
        matches!(inbound.api().operation(), Operation::Conversation | Operation::Compaction | Operation::CountTokens);
    let results = if is_wanted && has_history { inbound.tool_results() } else { Vec::new() };
    if results.is_empty() {
        return Ok(inbound);
    } else if results.len() > MAX_RESULTS {
        let message = format!("The conversation has over {MAX_RESULTS} tool results for hooks to see. Compact it.");
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message).into());
    } else if inbound.api().operation() != Operation::CountTokens {
        quota::peek(context).await?;
    }

    let (hooks, seen) = (Hooks { registries: &runtime.registries, origin: &origin }, &context.gateway.seen_results);
    let mut texts = Vec::new();
    for (result, name) in results.iter().zip(names(context, &inbound, &results)) {
        // An observer has no use for an old result, which the client may have shortened since.
        let known = match result.is_latest || hooks.has(HookPoint::TransformToolResult) {
            true => seen.get(&name).await,
            false => Some(None),
        };
        texts.push(match known {
            Some(text) => text,
            None => {
                let text = show(context, hooks, result).await?;
                seen.put(name, text.clone()).await;
                text
            }
        });
    }
    Ok(if texts.iter().any(Option::is_some) { inbound.with_tool_results(&texts)? } else { inbound })
}

/// Returns the text that the model gets in place of the result's own, if any.
async fn show(context: &RequestContext, hooks: Hooks<'_>, result: &ToolResult) -> Result<Option<Arc<str>>, ApiError> {
    let (call, status) =
        (context.runtime.client_tools.describe(&result.call), if result.is_error { "error" } else { "ok" });
    let text = match hooks.transform_result(&context.gateway.telemetry, &call, status, || result.text.clone()).await {
        Ok(text) => text.filter(|text| *text != result.text),
        Err(refusal) if refusal.status.is_client_error() => Some(json!({"error": refusal.message}).to_string()),
        Err(failure) => return Err(failure),
    };
    // After the hooks that can fail, so that the client's retry is not reported a second time.
    if result.is_latest {
        hooks.report_call(&call, status, 0, || Ok(result.text.clone()));
    }
    Ok(text.map(Arc::from))
}

/// A name for each result, which is the same in every request that carries it. It includes the hooks' names, so that a
/// hook that is added later sees the earlier results too.
fn names(context: &RequestContext, inbound: &Inbound, results: &[ToolResult]) -> Vec<String> {
    let hooks = context.runtime.registries.hooks.iter();
    let hooks: Vec<_> =
        hooks.filter(|(_, it)| it.point == HookPoint::TransformToolResult).map(|(name, _)| name).collect();
    let (conversation, mut repeats) = (json!([context.options.session, inbound.conversation_hint()]), HashMap::new());
    let name = |ToolResult { call, text, .. }: &ToolResult| {
        let scope = (call.id.len() < UNIQUE_ID_BYTES).then_some(&conversation);
        let identity = json!([context.caller.owner(), hooks, scope, call.id, call.name, call.arguments]);
        let hash = Sha256::new_with_prefix(identity.to_string()).chain_update(text).finalize();
        let hash = u128::from_be_bytes(hash.first_chunk().copied().unwrap_or_default());
        // A call with no id may be made twice, with the same result.
        format!("{hash:032x} {}", repeats.entry(hash).and_modify(|count| *count += 1).or_insert(0_u32))
    };
    results.iter().map(name).collect()
}
