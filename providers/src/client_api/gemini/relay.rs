//! Passes a Gemini reply through to a client of the same dialect.

use serde_json::{Value, json};

use super::{fields::parts, signature, write_error};
use crate::classify;
use crate::dialect::gemini::Chunks;
use crate::error::{ApiError, Failure, Result};
use crate::memory::Issuer;
use crate::model::Event;
use crate::stream::framing::{Frame, check_size, unreadable};
use crate::stream::{Passthrough, Progress};
use crate::wire::{json::Json, sse};

#[derive(Default)]
pub(super) struct ForwardedReply {
    issuer: Issuer,
    streams: bool,
    decoder: Chunks,
    progress: Progress,
    /// The chunks so far as one reply, for a client that does not stream.
    merged: Value,
}

impl ForwardedReply {
    pub(super) fn new(issuer: Issuer, streams: bool) -> Self {
        Self { issuer, streams, ..Self::default() }
    }

    fn observe(&mut self, chunk: Json<'_>) -> Result<()> {
        let progress = &mut self.progress;
        self.decoder.chunk(chunk, &mut |event| {
            match event {
                Event::Text(text) | Event::Reasoning(text) | Event::Arguments { text, .. } if !text.is_empty() => {
                    progress.content_bytes += text.as_escaped().len() as u64;
                    progress.saw_content();
                }
                Event::Call { .. } | Event::Image { .. } | Event::Skipped => progress.saw_content(),
                Event::Usage(usage) => progress.usage = Some(usage),
                Event::Stop(_) => {
                    progress.stopped = true;
                    progress.saw_content();
                }
                _ => {}
            }
            Ok(())
        })?;
        let all_parts = chunk.get("candidates").items().flat_map(|candidate| parts(candidate.get("content")));
        for signature in all_parts.filter_map(|part| part.get("thoughtSignature").some()) {
            self.issuer.record(&signature::normalized(signature));
        }
        Ok(())
    }

    fn chunk(&mut self, chunk: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.observe(chunk)?;
        if self.streams {
            sse::forward("", chunk.raw().as_bytes(), out);
            return Ok(());
        }
        self.progress.kept_bytes += chunk.raw().len();
        check_size(self.progress.kept_bytes)?;
        merge(&mut self.merged, serde_json::from_str(chunk.raw()).map_err(unreadable)?);
        Ok(())
    }
}

impl Passthrough for ForwardedReply {
    fn frame(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
        match frame {
            Frame::Event { data, .. } => self.chunk(data, out),
            Frame::Whole(reply) if self.streams || reply.is_array() => {
                reply.one_or_many().try_for_each(|chunk| self.chunk(chunk, out))
            }
            Frame::Whole(reply) => {
                self.observe(reply)?;
                if !self.progress.stopped {
                    return Err(classify::no_answer(reply.raw()));
                }
                out.extend_from_slice(reply.raw().as_bytes());
                self.progress.done = true;
                Ok(())
            }
            // The dialect has no terminal event, and usage may follow the finish reason.
            Frame::Done | Frame::End if self.progress.stopped => {
                if !self.streams {
                    out.extend_from_slice(self.merged.to_string().as_bytes());
                }
                self.progress.done = true;
                Ok(())
            }
            Frame::Done | Frame::End => Err(Failure::unfinished()),
        }
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

/// Candidates are matched by their index, parts are appended, and any other field takes its latest value.
fn merge(all: &mut Value, next: Value) {
    /// The most that Gemini returns.
    const MAX_CANDIDATES: usize = 8;
    let (Value::Object(all), true) = (&mut *all, next.is_object()) else { return *all = next };
    for (key, value) in next.as_object().cloned().unwrap_or_default() {
        let is_list = |name| key == name && value.is_array();
        let (has_candidates, has_parts, is_content) = (is_list("candidates"), is_list("parts"), key == "content");
        match (all.entry(key).or_insert(Value::Null), value) {
            (Value::Array(known), Value::Array(more)) if has_parts => {
                more.into_iter().for_each(|it| add_part(known, it))
            }
            (Value::Array(known), Value::Array(more)) if has_candidates => {
                for candidate in more {
                    let index = |candidate: &Value| candidate["index"].as_u64().unwrap_or(0);
                    match known.iter().position(|earlier| index(earlier) == index(&candidate)) {
                        Some(at) => merge(&mut known[at], candidate),
                        None if known.len() < MAX_CANDIDATES => known.push(candidate),
                        None => {}
                    }
                }
            }
            (known, value) if is_content => merge(known, value),
            (known, value) => *known = value,
        }
    }
}

fn add_part(parts: &mut Vec<Value>, part: Value) {
    let is_only_text =
        |part: &Value| part.as_object().is_some_and(|part| part.keys().all(|key| key == "text" || key == "thought"));
    let last =
        parts.last_mut().filter(|last| is_only_text(last) && is_only_text(&part) && last["thought"] == part["thought"]);
    match (last.and_then(|last| last.get_mut("text")), part["text"].as_str()) {
        (Some(Value::String(text)), Some(more)) => text.push_str(more),
        _ if part == json!({"text": ""}) => {}
        _ => parts.push(part),
    }
}
