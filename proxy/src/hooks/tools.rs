//! The hooks about one tool call, whether Waypost or the client runs it.

use serde_json::{Value, json};
use waypost_providers::ApiError;
use waypost_registry::HookPoint;

use super::Hooks;
use crate::telemetry::Telemetry;

impl Hooks<'_> {
    /// Asks `tool_request` and then `pre_tool_call`, which may change `call["args"]`. Returns their reasons to ask a
    /// person, if they have any.
    pub(crate) async fn judge_call(self, telemetry: &Telemetry, call: &mut Value) -> Result<Vec<String>, ApiError> {
        let with =
            |call: &Value, arguments: Option<&Value>| merged(call, arguments.map(|it| json!({"args": it})).as_ref());
        let rewritten = self.ask(telemetry, HookPoint::ToolRequest, |new| with(call, new)).await?;
        *call = with(call, rewritten.replacement.as_ref());
        let modified = |call: &Value, changes: Option<&Value>| with(call, Some(&merged(&call["args"], changes)));
        let judged = self.ask(telemetry, HookPoint::PreToolCall, |changes| modified(call, changes)).await?;
        *call = modified(call, judged.replacement.as_ref());
        Ok([rewritten.approvals, judged.approvals].concat())
    }

    /// Tells `post_tool_call` how a call ended.
    pub(crate) fn report_call(
        self,
        call: &Value,
        status: &str,
        ms: u64,
        outcome: impl FnOnce() -> Result<String, ApiError>,
    ) {
        self.notify(HookPoint::PostToolCall, || {
            let (result, error) = match outcome() {
                Ok(text) => (text, None),
                Err(error) => (json!({"error": error.message}).to_string(), Some(error)),
            };
            let more = json!({
                "result": result, "status": status, "duration_ms": ms,
                "error_type": error.as_ref().map(|it| it.code), "error_message": error.map(|it| it.message),
            });
            merged(call, Some(&more))
        });
    }

    /// Asks `transform_tool_result`, and returns the new text if there is one.
    pub(crate) async fn transform_result(
        self,
        telemetry: &Telemetry,
        call: &Value,
        status: &str,
        text: impl Fn() -> String,
    ) -> Result<Option<String>, ApiError> {
        let arguments = |new: Option<&Value>| {
            merged(call, Some(&json!({"result": new.cloned().unwrap_or_else(|| text().into()), "status": status})))
        };
        let decision = self.ask(telemetry, HookPoint::TransformToolResult, arguments).await?;
        Ok(decision.replacement.and_then(|text| serde_json::from_value(text).ok()))
    }
}

fn merged(object: &Value, changes: Option<&Value>) -> Value {
    let fields = [Some(object), changes].into_iter().flatten().filter_map(Value::as_object).flatten();
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}
