//! The response object and the numbered events that carry it.

use crate::error::ApiError;
use crate::wire::json::{Json, Out, Text, object};
use crate::wire::{ids, sse};

/// The fields that are the same in every copy of one response object.
#[derive(Default)]
pub(super) struct Head<'a> {
    pub id: Text<'a>,
    pub model: Text<'a>,
    pub created: u64,
}

impl<'a> Head<'a> {
    pub(super) fn fresh() -> Self {
        Self { id: Text::escaped(ids::fresh("resp")), model: Text::default(), created: crate::wire::unix_time() }
    }

    pub(super) fn of(response: Json<'_>) -> Self {
        let [id, model] = ["id", "model"].map(|field| response.get(field).text().into_owned());
        Self { id, model, created: response.get("created_at").u64().unwrap_or_else(crate::wire::unix_time) }
    }

    pub(super) fn response(&self, status: &'a str, output: Out<'a>) -> Out<'a> {
        object! {
            "id": self.id.clone(),
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.model.clone(),
            "output": output,
            "error": Out::Null,
            "incomplete_details": Out::Null,
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": Out::EMPTY_ARRAY,
        }
    }
}

/// Numbers the events of a stream.
#[derive(Default)]
pub(super) struct Sequence(pub u64);

impl Sequence {
    pub(super) fn write(&mut self, kind: &str, event: Out<'_>, out: &mut Vec<u8>) {
        sse::write(kind, &event.typed(kind).with("sequence_number", self.next()), out);
    }

    pub(super) fn next(&mut self) -> u64 {
        let number = self.0;
        self.0 = number.saturating_add(1);
        number
    }

    pub(super) fn fail(&mut self, head: &Head<'_>, error: &ApiError, out: &mut Vec<u8>) {
        if self.0 == 0 {
            self.write("response.created", object! { "response": head.response("in_progress", Out::EMPTY_ARRAY) }, out);
        }
        // Clients recognize only a few error codes here, and use them to decide whether to retry.
        let code = match error.status.as_u16() {
            _ if error.is_overflow() => error.code,
            429 => "rate_limit_exceeded",
            400 | 413 | 422 => "invalid_prompt",
            _ => "server_error",
        };
        let error = object! { "code": code, "message": error.message.as_str(), "attempts": error.attempts.as_ref() };
        let response = head.response("failed", Out::EMPTY_ARRAY).with("error", error);
        self.write("response.failed", object! { "response": response }, out);
    }
}
