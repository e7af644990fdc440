//! Presents the rounds of a server-side tool loop, each a model call of its own, as one chat completion.

use std::mem;

use serde_json::Value;

use super::{CHUNK, DONE, write};
use crate::dialect::chat::fields;
use crate::model::Usage;
use crate::wire::json::{Index, Json, Out, object};
use crate::wire::sse;

/// A chunk of one round, reduced to what the client may see before the loop ends. Tool calls, the role, the finish
/// reason and usage are removed. All other fields are kept, unknown ones included.
pub struct ChatDelta {
    pub reasoning: Option<String>,
    /// The content or the refusal.
    pub text: Option<String>,
    chunk: Out<'static>,
    delta: Out<'static>,
}

impl ChatDelta {
    /// Reads complete events, as a relay writes them. Chunks with nothing left to show are skipped.
    pub fn read_all(events: &[u8]) -> Vec<Self> {
        let (mut deltas, mut index) = (Vec::new(), Index::default());
        // The parser fails only on an unfinished event that is too long, and a relay writes none.
        _ = sse::Parser::default().push(events, |event| {
            deltas.extend(index.read(event.data).ok().and_then(Self::read));
            Ok(())
        });
        deltas
    }

    fn read(chunk: Json<'_>) -> Option<Self> {
        let delta = chunk.get("choices").first().get("delta");
        let shown = delta.fields().filter(|(key, value)| !key.is("tool_calls") && !key.is("role") && !value.is(""));
        let shown = shown.map(|(key, value)| (key.text().into_owned().into_plain(), Out::copy_of(value)));
        let shown = Out::Object(shown.collect()).unless_empty();
        let plain = |value: Json<'_>| Some(value.some_text()?.into_plain().into_owned());
        (!shown.is_absent()).then(|| Self {
            reasoning: plain(fields::reasoning(delta).1),
            text: plain(delta.get("content")).or_else(|| plain(delta.get("refusal"))),
            chunk: Out::copy_of_fields(chunk).with("usage", Out::Absent),
            delta: shown,
        })
    }
}

/// Writes the deltas of all rounds as one stream, under one id.
pub struct ChatStreamWriter {
    id: String,
    wants_usage: bool,
    has_begun: bool,
}

impl ChatStreamWriter {
    pub fn new(wants_usage: bool) -> Self {
        Self { id: format!("chatcmpl-{:016x}", fastrand::u64(..)), wants_usage, has_begun: false }
    }

    pub fn write(&mut self, delta: ChatDelta, out: &mut Vec<u8>) {
        self.write_choice(delta.chunk, delta.delta, Out::Null, out);
    }

    /// Ends the stream with the tool calls and the finish reason of the last round's `completion`, and the total usage.
    pub fn finish(&mut self, completion: &Value, usage: Usage, out: &mut Vec<u8>) {
        let choice = &completion["choices"][0];
        let mut calls = choice["message"]["tool_calls"].as_array().cloned();
        for (index, call) in calls.iter_mut().flatten().filter_map(Value::as_object_mut).enumerate() {
            call.insert("index".into(), index.into());
        }
        let head = object! { "created": &completion["created"], "model": &completion["model"] };
        let delta = object! { "tool_calls": calls.as_ref().map(Out::from_iter) };
        self.write_choice(head.clone(), delta, (&choice["finish_reason"]).into(), out);
        if self.wants_usage {
            self.write_chunk(head.with("choices", Out::EMPTY_ARRAY).with("usage", &chat_usage(usage)), out);
        }
        out.extend_from_slice(DONE);
    }

    fn write_choice<'a>(&mut self, chunk: Out<'a>, delta: Out<'a>, finish_reason: Out<'a>, out: &mut Vec<u8>) {
        let role = (!mem::replace(&mut self.has_begun, true)).then_some("assistant");
        let choice = object! { "index": 0_u64, "delta": delta.with("role", role), "finish_reason": finish_reason };
        self.write_chunk(chunk.with("choices", vec![choice]), out);
    }

    fn write_chunk(&self, chunk: Out<'_>, out: &mut Vec<u8>) {
        sse::write("", &chunk.with("id", self.id.clone()).with("object", CHUNK), out);
    }
}

/// The `usage` object of a tool loop's answer. Unlike a single call's, it does not list cache writes separately.
pub fn chat_usage(usage: Usage) -> Value {
    let usage = write::usage(usage).with("prompt_tokens_details", object! { "cached_tokens": usage.cache_read });
    serde_json::from_slice(&usage.to_vec()).unwrap_or_default()
}
