//! Parses a hook's answer. An answer that is not understood counts as a failure, never as a pass.

use http::StatusCode;
use serde_json::{Map, Value};
use waypost_providers::ApiError;
use waypost_registry::HookPoint;

const MAX_MESSAGE_CHARS: usize = 2000;

pub(super) enum Verdict {
    Pass,
    /// A new request, new arguments for a tool, or a new text for its result or for an answer.
    Replace(Value),
    /// New values for some of a tool's arguments.
    Modify(Map<String, Value>),
    /// Text to add to the user's message.
    Context(String),
    /// The tool may run only if a person agrees. The text says why.
    Approve(String),
    Refuse(ApiError),
    Unknown,
}

impl Verdict {
    pub(super) fn read(point: HookPoint, mut answer: Value) -> Self {
        match answer.as_str() {
            // As in Hermes Agent.
            Some("") if point == HookPoint::TransformLlmOutput => return Self::Pass,
            Some(_) if point.transforms_text() => return Self::Replace(answer),
            _ => {}
        }
        let modifies = point == HookPoint::PreToolCall && answer["action"] == "modify";
        let asks = matches!(point, HookPoint::ToolRequest | HookPoint::PreToolCall) && answer["action"] == "approve";
        match &answer["action"] {
            action if action.is_null() || action == "allow" || modifies || asks => {}
            // A person can approve only a tool call, so `approve` is a refusal anywhere else.
            action if action == "block" || action == "approve" => return Self::Refuse(refusal(point, &answer)),
            _ => return Self::Unknown,
        }
        // Other hook systems refuse in these ways, and a refusal must not be read as a pass.
        if answer["block"] == true || !(answer["decision"].is_null() || answer["decision"] == "allow") {
            return Self::Unknown;
        }
        if asks {
            return Self::Approve(message(&answer, "A hook asks for a person's approval of this call."));
        }
        let field = match point {
            HookPoint::PreToolCall if modifies => {
                return answer["args"].as_object().cloned().map_or(Self::Unknown, Self::Modify);
            }
            HookPoint::LlmRequest => Some("request"),
            HookPoint::ToolRequest => Some("args"),
            HookPoint::PreLlmCall => {
                let text = answer.as_str().or(answer["context"].as_str()).filter(|text| !text.trim().is_empty());
                return text.map_or(Self::Pass, |text| Self::Context(text.to_owned()));
            }
            _ => None,
        };
        let says_nothing = |answer: &Value| {
            answer.is_null() || answer.as_object().is_some_and(|fields| fields.values().all(Value::is_null))
        };
        match field.and_then(|field| answer.get_mut(field)).map(Value::take) {
            Some(replacement @ Value::Object(_)) => Self::Replace(replacement),
            // A null replacement is not a pass: it usually means that a rewriting function forgot to `return`.
            None if answer["action"] == "allow" || says_nothing(&answer) => Self::Pass,
            _ => Self::Unknown,
        }
    }
}

fn refusal(point: HookPoint, answer: &Value) -> ApiError {
    let status = answer["status"].as_u64().and_then(|status| StatusCode::from_u16(status.try_into().ok()?).ok());
    let (code, default) = match point {
        HookPoint::ToolRequest | HookPoint::PreToolCall => ("tool_blocked", "A hook blocked this call."),
        HookPoint::TransformToolResult => ("tool_blocked", "A hook withheld this result."),
        HookPoint::TransformLlmOutput => ("answer_blocked", "A hook blocked the answer."),
        _ => ("request_blocked", "A hook blocked this request."),
    };
    let status = status.filter(StatusCode::is_client_error).unwrap_or(StatusCode::FORBIDDEN);
    ApiError::new(status, code, message(answer, default))
}

fn message(answer: &Value, default: &str) -> String {
    let message = answer["message"].as_str().filter(|message| !message.trim().is_empty()).unwrap_or(default);
    message.chars().take(MAX_MESSAGE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_guard_passes_only_on_silence_or_allow() {
        for point in HookPoint::GUARDS {
            for answer in [json!(null), json!({}), json!({"action": "allow", "reason": "fine"})] {
                assert!(matches!(Verdict::read(point, answer.clone()), Verdict::Pass), "{point:?} {answer}");
            }
            for answer in [
                json!(false),
                if point.transforms_text() { json!(1) } else { json!("block") },
                json!([{"action": "block"}]),
                json!({"action": "quarantine"}),
                json!({"action": "BLOCK"}),
                json!({"action": "modify"}),
                json!({"action": "modify", "args": {}, "block": true}),
                json!({"action": "deny", "request": {}, "args": {}}),
                json!({"decision": "block"}),
                json!({"decision": "block", "request": {}, "args": {}}),
                json!({"action": "allow", "block": true}),
                json!({"request": "text", "args": "text"}),
            ] {
                assert!(matches!(Verdict::read(point, answer.clone()), Verdict::Unknown), "{point:?} {answer}");
            }
        }
    }

    #[test]
    fn only_a_tool_call_can_be_approved() {
        let read = |point| Verdict::read(point, json!({"action": "approve", "message": "It deletes."}));
        assert!(matches!(read(HookPoint::PreToolCall), Verdict::Approve(why) if why == "It deletes."));
        assert!(matches!(read(HookPoint::LlmRequest), Verdict::Refuse(_)));
    }

    #[test]
    fn a_replacement_that_is_null_is_no_pass() {
        assert!(matches!(Verdict::read(HookPoint::LlmRequest, json!({"request": null})), Verdict::Unknown));
    }

    #[test]
    fn a_refusal_has_its_own_status_only_if_that_is_a_client_error() {
        for (given, status) in [(json!(422), 422), (json!(200), 403), (json!(500), 403), (json!(65_958), 403)] {
            let answer = json!({"action": "block", "message": "no", "status": given});
            let Verdict::Refuse(error) = Verdict::read(HookPoint::LlmRequest, answer) else { panic!("{given}") };
            assert_eq!((error.status.as_u16(), &*error.message), (status, "no"));
        }
    }
}
