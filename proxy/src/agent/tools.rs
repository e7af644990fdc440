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
use waypost_registry::{Caller, HookPoint, Origin, Registries, Tool, ToolOutput, ToolProvider};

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
    let about = |arguments: &Value| json!({"tool_name": name, "args": arguments, "tool_call_id": call_id});

    // Time spent waiting for a person's approval is left out of the tool's duration.
    let waited = OnceLock::new();
    let report = |arguments: &Value, status: &'static str, outcome: Result<&ToolOutput, &ApiError>| {
        span.iter().for_each(|span| span.fail((status != "ok").then_some(status)));
        let took = started.elapsed().saturating_sub(waited.get().copied().unwrap_or_default());
        telemetry.metrics.plugin_called("tool", name, status, took);
        let ms = took.as_millis() as u64;
        tracing::info!(name, caller = origin.caller.name(), status, ms, "tool");
        hooks.notify(HookPoint::PostToolCall, || {
            let result = outcome.map_or_else(|error| json!({"error": error.message}).to_string(), ToolOutput::to_text);
            let error = outcome.err();
            json!({
                "tool_name": name, "args": arguments, "tool_call_id": call_id, "result": result, "duration_ms": ms,
                "status": status, "error_type": error.map(|it| it.code), "error_message": error.map(|it| &it.message),
            })
        });
    };
    // The tool may have run even if the caller disconnects, so a cancelled call is reported to the audit hooks too.
    let mut arguments = scopeguard::guard(arguments, |arguments| {
        report(
            &arguments,
            "cancelled",
            Err(&ApiError::new(StatusCode::REQUEST_TIMEOUT, "cancelled", "The caller left.")),
        );
    });

    let outcome = async {
        let rewritten = hooks.ask(telemetry, HookPoint::ToolRequest, |new| about(new.unwrap_or(&arguments))).await?;
        if let Some(new) = rewritten.replacement {
            *arguments = new;
        }
        let judged = hooks.ask(telemetry, HookPoint::PreToolCall, |new| about(&modified(&arguments, new))).await?;
        if let Some(changes) = judged.replacement {
            *arguments = modified(&arguments, Some(&changes));
        }
        let asked = Instant::now();
        let reasons = [rewritten.approvals, judged.approvals].concat();
        let is_approved = approve(&arguments, &reasons).await;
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
    let arguments = ScopeGuard::into_inner(arguments);
    report(&arguments, status, outcome.as_ref());

    let output = outcome?;
    let about_result = |new: Option<&Value>| {
        let mut about = about(&arguments);
        (about["result"], about["status"]) = (new.cloned().unwrap_or_else(|| output.to_text().into()), status.into());
        about
    };
    Ok(match hooks.ask(telemetry, HookPoint::TransformToolResult, about_result).await?.replacement {
        Some(Value::String(text)) => with_text(output, text),
        _ => output,
    })
}

fn modified(arguments: &Value, changes: Option<&Value>) -> Value {
    let fields = [Some(arguments), changes].into_iter().flatten().filter_map(Value::as_object).flatten();
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Keeps only images and audio. Any other block, and the structured result, could repeat text that a hook removed.
fn with_text(output: ToolOutput, text: String) -> ToolOutput {
    let mut new = ToolOutput { is_error: output.is_error, ..ToolOutput::text(text) };
    new.content.extend(output.content.into_iter().filter(|block| block["type"] == "image" || block["type"] == "audio"));
    new
}
