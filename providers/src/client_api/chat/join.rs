//! Joins two chat streams. Chat has no blocks to close, so later chunks only get the first id, time and model.

use super::write_error;
use crate::error::ApiError;
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Edits, Json, Out, Text};
use crate::wire::sse;

const HEAD: [&str; 3] = ["id", "created", "model"];
const REASONING: [&str; 4] = ["reasoning", "reasoning_content", "reasoning_text", "reasoning_details"];

#[derive(Default)]
pub(super) struct Joiner {
    head: Option<[Out<'static>; 3]>,
}

impl StreamJoiner for Joiner {
    fn read<'a>(&self, _: &str, chunk: Json<'a>) -> (SendWhen, Json<'a>) {
        let choice = chunk.get("choices").first();
        let (delta, text) = (choice.get("delta"), choice.get("delta").get("content"));
        let has = |fields: &[&str]| fields.iter().any(|field| !delta.get(field).is_empty());
        let when = if has(&["tool_calls", "function_call"]) || !choice.get("finish_reason").is_empty() {
            SendWhen::AtEnd
        } else if has(&["refusal", "audio", "images"]) || text.first().exists() {
            SendWhen::Final
        } else if !text.is_empty() || has(&REASONING) {
            SendWhen::Now
        } else {
            SendWhen::WithNext
        };
        (when, text)
    }

    fn observe(&mut self, _: &str, chunk: Json<'_>) {
        if self.head.is_none() && !chunk.get("id").is_empty() {
            self.head = Some(HEAD.map(|field| Out::copy_of(chunk.get(field))));
        }
    }

    fn append(&mut self, _: &str, chunk: Json<'_>, text: Text<'_>, out: &mut Vec<u8>) {
        let delta = chunk.get("choices").first().get("delta");
        let is_more_than_text = matches!(self.read("", chunk).0, SendWhen::AtEnd | SendWhen::Final);
        if text.is_empty() && !is_more_than_text && chunk.get("usage").is_null() {
            return;
        }
        let mut edits = Edits::default();
        for (field, value) in HEAD.into_iter().zip(self.head.iter().flatten()) {
            edits.replace(chunk.get(field), value.clone());
        }
        for field in REASONING.into_iter().chain(["role"]) {
            edits.remove(delta, field);
        }
        if delta.get("content").is_string() {
            edits.replace(delta.get("content"), text);
        }
        sse::forward("", &edits.apply(chunk), out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }
}
