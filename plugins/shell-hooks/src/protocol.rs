//! What a hook's command reads, and what its output and exit status mean.

use std::process::Output;

use serde_json::{Value, json};
use waypost_registry::HookPoint;

/// The exit status with which Hermes Agent's and Claude Code's hooks block.
const BLOCKS: i32 = 2;

pub(crate) fn input(point: HookPoint, mut arguments: Value) -> String {
    let mut take = |name| arguments.as_object_mut().and_then(|all| all.shift_remove(name));
    let (tool, input, session) = (take("tool_name"), take("args"), take("session_id"));
    // Waypost does not know the folder that a client works in.
    let event = json!({
        "hook_event_name": point, "tool_name": tool, "tool_input": input, "session_id": session, "cwd": "",
        "extra": arguments,
    });
    format!("{event}\n")
}

pub(crate) fn check_status(output: &Output) -> Result<(), String> {
    if output.status.success() { Ok(()) } else { Err(format!("its command ended with {}", output.status)) }
}

/// The command's answer, as a plugin's hook would give it.
pub(crate) fn verdict(point: HookPoint, output: &Output) -> Result<Value, String> {
    let printed = String::from_utf8_lossy(&output.stdout);
    let answer = if printed.trim().is_empty() { Ok(Value::Null) } else { serde_json::from_str::<Value>(&printed) };
    let said = answer.as_ref().unwrap_or(&Value::Null);
    // Claude Code's hooks nest their decision.
    let nested = &said["hookSpecificOutput"];
    let actions = [&said["action"], &said["decision"], &nested["permissionDecision"]].map(Value::as_str);
    // If they differ, the strictest holds.
    let strictest = ["block", "deny", "ask"].into_iter().find(|action| actions.contains(&Some(action)));
    let action = strictest.or(actions.into_iter().flatten().next());
    let reason =
        [&said["message"], &said["reason"], &nested["permissionDecisionReason"]].into_iter().find_map(Value::as_str);
    if matches!(action, Some("block" | "deny"))
        || (output.status.code() == Some(BLOCKS) && point != HookPoint::PreLlmCall)
    {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Ok(json!({"action": "block", "message": reason.unwrap_or(stderr.trim()), "status": said["status"]}));
    }
    check_status(output)?;
    let arguments = [&said["args"], &said["tool_input"], &nested["updatedInput"]].into_iter().find(|it| it.is_object());
    Ok(match action {
        Some("ask") => json!({"action": "approve", "message": reason}),
        Some("modify") => json!({"action": "modify", "args": arguments}),
        Some("allow") if nested["updatedInput"].is_object() => json!({"action": "modify", "args": arguments}),
        Some("allow") if said["action"].is_null() => Value::Null,
        _ => answer.map_err(|_| "its command printed something other than JSON".to_owned())?,
    })
}
