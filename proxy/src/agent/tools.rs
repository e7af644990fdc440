//! Finds and calls registry tools. Every tool call comes through here, so grants and hooks apply to all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::ready;
use http::StatusCode;
use opentelemetry::{KeyValue, trace::SpanKind};
use scopeguard::ScopeGuard;
use serde_json::{Value, json};
use tokio::time::Instant;
use waypost_providers::ApiError;
use waypost_registry::{Caller, Origin, Registries, Tool, ToolOutput, ToolProvider};

use crate::{gateway::Gateway, hooks::Hooks};

/// Bounds recursion: a tool may call another tool, and so may a hook.
const MAX_DEPTH: u8 = 4;

#[derive(Clone)]
pub(crate) struct GrantedTool {
    pub(crate) tool: Arc<Tool>,
    pub(crate) provider: Arc<dyn ToolProvider>,
    pub(crate) plugin: Arc<str>,
}

/// The tools that the caller may use. They are sorted by name, so that a prompt that lists them is stable.
pub(crate) fn granted(registries: &Registries, caller: &Caller) -> BTreeMap<String, GrantedTool> {
    let mut offers = BTreeMap::new();
    for (name, provider) in registries.tool_providers.iter() {
        let plugin = registries.tool_providers.plugin_of(name).cloned().unwrap_or_default();
        for tool in provider.tools().into_iter().filter(|tool| caller.may_use(&tool.name)) {
            offers.insert(tool.name.clone(), GrantedTool { tool, provider: provider.clone(), plugin: plugin.clone() });
        }
    }
    offers
}

/// The error is the same for a tool that is not granted as for one that doesn't exist, so that it reveals no names.
pub(crate) fn unknown(name: &str) -> ApiError {
    let message = format!("This caller has no tool `{name:.64}`. See GET /v1/registry/tools, or `waypost tools list`.");
    ApiError::new(StatusCode::NOT_FOUND, "tool_not_found", message)
}

pub(crate) async fn call_by_name(
    gateway: &Gateway,
    name: &str,
    arguments: Value,
    origin: &Origin,
) -> Result<ToolOutput, ApiError> {
    let offer = granted(&gateway.runtime().registries, &origin.caller).remove(name).ok_or_else(|| unknown(name))?;
    call(gateway, &offer, "", arguments, origin, |_, reasons| ready(reasons.is_empty().then_some(true))).await
}

/// Runs the hooks and then the tool. `approve` is asked last, and sees the arguments as the hooks rewrote them and
/// the hooks' reasons to ask a person. It returns `None` if there is nobody to ask.
pub(crate) async fn call<F: Future<Output = Option<bool>>>(
    gateway: &Gateway,
    offer: &GrantedTool,
    call_id: &str,
    arguments: Value,
    origin: &Origin,
    approve: impl FnOnce(&Value, &[String]) -> F,
) -> Result<ToolOutput, ApiError> {
    if origin.depth >= MAX_DEPTH {
        let message = format!("Tool calls are nested {MAX_DEPTH} deep; a tool or hook may be calling itself.");
        return Err(ApiError::new(StatusCode::LOOP_DETECTED, "tool_loop", message));
    }
    if !arguments.is_object() {
        return Err(ApiError::new(
            StatusCode::BAD_REQUEST,
            "invalid_type",
            "A tool's arguments must be a JSON object.",
        ));
    }
    let (name, mut origin) = (&offer.tool.name, Origin { depth: origin.depth + 1, ..origin.clone() });
    let (runtime, telemetry, started) = (gateway.runtime(), &gateway.telemetry, Instant::now());
    let span = telemetry.traces.start(&mut origin.trace, SpanKind::Internal, started, || {
        let operation = KeyValue::new("gen_ai.operation.name", "execute_tool");
        (format!("execute_tool {name}"), vec![operation, KeyValue::new("gen_ai.tool.name", name.clone())])
    });
    let origin = &origin;
    let hooks = Hooks { registries: &runtime.registries, origin };
    let call = json!({"tool_name": name, "args": arguments, "tool_call_id": call_id});

    // Time spent waiting for a person's approval is left out of the tool's duration.
    let waited = OnceLock::new();
    let report = |call: &Value, status: &'static str, outcome: Result<&ToolOutput, &ApiError>| {
        span.iter().for_each(|span| span.fail((status != "ok").then_some(status)));
        let took = started.elapsed().saturating_sub(waited.get().copied().unwrap_or_default());
        telemetry.metrics.plugin_called("tool", name, status, took);
        let ms = took.as_millis() as u64;
        tracing::info!(name, caller = origin.caller.name(), status, ms, "tool");
        hooks.report_call(call, status, ms, || outcome.map(ToolOutput::to_text).map_err(ApiError::clone));
    };
    // The tool may have run even if the caller disconnects, so a cancelled call is reported to the audit hooks too.
    let mut call = scopeguard::guard(call, |call| {
        report(&call, "cancelled", Err(&ApiError::new(StatusCode::REQUEST_TIMEOUT, "cancelled", "The caller left.")));
    });

    let outcome = async {
        let reasons = hooks.judge_call(telemetry, &mut call).await?;
        let (arguments, asked) = (&call["args"], Instant::now());
        let is_approved = approve(arguments, &reasons).await;
        waited.get_or_init(|| asked.elapsed());
        match is_approved {
            Some(true) => Ok(offer.provider.call(&offer.tool, arguments.clone(), origin).await),
            None if !reasons.is_empty() => {
                Err(ApiError::new(StatusCode::FORBIDDEN, "tool_blocked", reasons.join("\n")))
            }
            _ => Err(ApiError::new(StatusCode::FORBIDDEN, "tool_refused", "The user did not allow this call.")),
        }
    };
    let outcome = outcome.await;

    let status = outcome.as_ref().map_or("blocked", |output| if output.is_error { "error" } else { "ok" });
    let call = ScopeGuard::into_inner(call);
    report(&call, status, outcome.as_ref());

    let output = outcome?;
    Ok(match hooks.transform_result(telemetry, &call, status, || output.to_text()).await? {
        Some(text) => with_text(output, text),
        None => output,
    })
}

/// Keeps only images and audio. Any other block, and the structured result, could repeat text that a hook removed.
fn with_text(output: ToolOutput, text: String) -> ToolOutput {
    let mut new = ToolOutput { is_error: output.is_error, ..ToolOutput::text(text) };
    new.content.extend(output.content.into_iter().filter(|block| block["type"] == "image" || block["type"] == "audio"));
    new
}
