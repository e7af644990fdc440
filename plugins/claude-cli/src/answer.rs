//! Converts the CLI's output lines to the events of one streamed message. Nothing here does I/O.
//!
//! When the CLI runs its own tools, it calls its model several times. The texts are joined and the calls left out.

use http::StatusCode;
use serde_json::{Value, json};

use crate::{conversations::ResumePoint, request::fingerprint};

pub(crate) struct CliError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl CliError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, message: message.into() }
    }
}

#[derive(Default)]
pub(crate) struct Answer {
    /// Events that have yet to be sent.
    pub(crate) events: String,
    pub(crate) is_complete: bool,
    /// The `message_start` event. It is held until there is content, so an early failure can set the HTTP status.
    start: Value,
    /// The CLI's index of the block that is being passed on.
    open: Option<u64>,
    blocks: usize,
    /// Whether content has been passed on from a message that has no stop reason yet.
    is_mid_message: bool,
    text: String,
    stop_reason: Value,
    /// The CLI's latest `assistant` line, which has the session id, the message id and any error.
    latest: Value,
}

impl Answer {
    pub(crate) fn push(&mut self, mut line: Value) -> Result<(), CliError> {
        match line["type"].as_str().filter(|_| line["parent_tool_use_id"].is_null()) {
            Some("stream_event") => return self.relay(line["event"].take()),
            Some("assistant") => self.latest = line,
            Some("result") => return self.finish(&line),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn resume_point(&self) -> Option<ResumePoint> {
        let field = |name| Some(self.latest[name].as_str()?.to_owned());
        Some(ResumePoint { session: field("session_id")?, message: field("uuid")?, answer: fingerprint(&self.text) })
    }

    fn relay(&mut self, mut event: Value) -> Result<(), CliError> {
        let is_open = self.open.is_some() && self.open == event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" if self.is_mid_message => return Err(CliError::new("it began its answer again")),
            "message_start" => self.start = event,
            "content_block_start" if matches!(event["content_block"]["type"].as_str(), Some("text" | "thinking")) => {
                (self.open, self.is_mid_message) = (event["index"].as_u64(), true);
                self.begin_block(&event["content_block"]);
            }
            "content_block_delta" if is_open => self.add(event["delta"].take()),
            "content_block_stop" if is_open => self.end_block(),
            "message_delta" => (self.stop_reason, self.is_mid_message) = (event["delta"]["stop_reason"].take(), false),
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, result: &Value) -> Result<(), CliError> {
        if result["is_error"] == true {
            return Err(self.error(result));
        }
        if self.text.is_empty() {
            self.begin_block(&json!({"type": "text", "text": ""}));
            self.add(json!({"type": "text_delta", "text": result["result"].as_str().unwrap_or_default()}));
            self.end_block();
        }
        let stop_reason = self.stop_reason.as_str().filter(|reason| *reason != "tool_use").unwrap_or("end_turn");
        let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
        self.send(&json!({"type": "message_delta", "delta": delta, "usage": result["usage"]}));
        self.send(&json!({"type": "message_stop"}));
        self.is_complete = true;
        Ok(())
    }

    fn error(&self, result: &Value) -> CliError {
        let given = result["api_error_status"].as_u64().and_then(|it| StatusCode::from_u16(it.try_into().ok()?).ok());
        let status = match self.latest["error"].as_str() {
            Some("authentication_failed") => StatusCode::UNAUTHORIZED,
            Some("billing_error") => StatusCode::PAYMENT_REQUIRED,
            Some("rate_limit") => StatusCode::TOO_MANY_REQUESTS,
            Some("invalid_request") => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        let text = [&result["result"], &result["errors"][0], &result["subtype"]].into_iter().find_map(Value::as_str);
        let status = given.filter(|given| given.as_u16() >= 400).unwrap_or(status);
        CliError { status, message: text.unwrap_or("it gave no reason").to_owned() }
    }

    fn begin_block(&mut self, block: &Value) {
        if self.blocks == 0 {
            let (id, model) = (&self.start["message"]["id"], &self.start["message"]["model"]);
            let message = json!({
                "type": "message", "id": id.as_str().unwrap_or("msg_cli"), "role": "assistant", "content": [],
                "model": model.as_str().unwrap_or_default(), "stop_reason": null,
                "usage": self.start["message"].get("usage").unwrap_or(&json!({"input_tokens": 0, "output_tokens": 0})),
            });
            self.send(&json!({"type": "message_start", "message": message}));
        }
        self.send(&json!({"type": "content_block_start", "index": self.blocks, "content_block": block}));
        if block["type"] == "text" && !self.text.is_empty() {
            self.add(json!({"type": "text_delta", "text": "\n\n"}));
        }
    }

    fn add(&mut self, delta: Value) {
        self.text += delta["text"].as_str().unwrap_or_default();
        self.send(&json!({"type": "content_block_delta", "index": self.blocks, "delta": delta}));
    }

    fn end_block(&mut self) {
        self.send(&json!({"type": "content_block_stop", "index": self.blocks}));
        (self.open, self.blocks) = (None, self.blocks + 1);
    }

    fn send(&mut self, event: &Value) {
        self.events += &format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(answer: &mut Answer, text: &str, ends: bool) -> Result<(), CliError> {
        let events = [
            json!({"type": "message_start", "message": {}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use"}}),
            json!({"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}}),
            json!({"type": if ends { "message_delta" } else { "ping" }, "delta": {"stop_reason": "tool_use"}}),
        ];
        events.into_iter().try_for_each(|event| answer.push(json!({"type": "stream_event", "event": event})))
    }

    #[test]
    fn several_messages_become_one_without_their_calls() {
        let mut answer = Answer::default();
        assert!(message(&mut answer, "One", true).is_ok() && message(&mut answer, "Two", true).is_ok());
        assert!(answer.push(json!({"type": "result", "result": "Two"})).is_ok() && answer.is_complete);
        assert_eq!((answer.text.as_str(), answer.events.matches("event: message_start").count()), ("One\n\nTwo", 1));
        assert!(!answer.events.contains("tool_use") && !answer.events.contains("partial_json"));
    }

    #[test]
    fn a_message_that_starts_over_is_not_said_twice() {
        let mut answer = Answer::default();
        assert!(message(&mut answer, "One", false).is_ok() && message(&mut answer, "One", true).is_err());
    }
}
