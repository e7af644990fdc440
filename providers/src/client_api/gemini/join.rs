//! Joins two Gemini streams. A later attempt's chunks get the first one's id, and lose their thoughts.

use super::fields::{is_thought, parts};
use super::write_error;
use crate::error::ApiError;
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Edits, Json, Out, Text, object};
use crate::wire::sse;

const HEAD: [&str; 2] = ["responseId", "modelVersion"];

#[derive(Default)]
pub(super) struct Joiner {
    head: Option<[Out<'static>; 2]>,
}

impl StreamJoiner for Joiner {
    fn read<'a>(&self, _: &str, chunk: Json<'a>) -> (SendWhen, Json<'a>) {
        let candidate = chunk.get("candidates").first();
        let all = || parts(candidate.get("content"));
        let mut texts = all().filter(|part| is_answer_text(*part)).map(|part| part.get("text"));
        let (text, has_more_texts) = (texts.next().unwrap_or_default(), texts.next().is_some());
        let is_last =
            !candidate.get("finishReason").is_empty() || !chunk.get("promptFeedback").get("blockReason").is_empty();
        let when = if is_last || all().any(|part| part.get("functionCall").exists()) {
            SendWhen::AtEnd
        } else if has_more_texts || all().any(|part| !part.get("text").is_string()) {
            SendWhen::Final
        } else if all().any(|part| !part.get("text").is_empty()) {
            SendWhen::Now
        } else {
            SendWhen::WithNext
        };
        (when, text)
    }

    fn observe(&mut self, _: &str, chunk: Json<'_>) {
        self.head.get_or_insert_with(|| HEAD.map(|field| Out::copy_of(chunk.get(field))));
    }

    fn append(&mut self, _: &str, chunk: Json<'_>, text: Text<'_>, out: &mut Vec<u8>) {
        let (when, first_text) = self.read("", chunk);
        let content = chunk.get("candidates").first().get("content");
        if text.is_empty() && content.exists() && !matches!(when, SendWhen::AtEnd | SendWhen::Final) {
            return;
        }
        let mut edits = Edits::default();
        for (field, value) in HEAD.into_iter().zip(self.head.iter().flatten()).filter(|(_, it)| !it.is_absent()) {
            edits.replace(chunk.get(field), value.clone());
        }
        let is_replaced =
            |part: &Json<'_>| is_thought(*part) || part.get("text").raw().as_ptr() == first_text.raw().as_ptr();
        let rest: Vec<_> = parts(content).filter(|part| !part.get("text").exists() || !is_replaced(part)).collect();
        let text = (!text.is_empty() || rest.is_empty()).then(|| object! { "text": text });
        edits
            .replace(content.get("parts"), text.into_iter().chain(rest.into_iter().map(Out::from)).collect::<Vec<_>>());
        sse::forward("", &edits.apply(chunk), out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }
}

fn is_answer_text(part: Json<'_>) -> bool {
    !is_thought(part) && part.get("text").some_text().is_some()
}
