//! Passes a Responses reply through to a client of the same dialect.

use std::mem;

use super::head::{Head, Sequence};
use super::items::{Channel, Slot, write_item};
use crate::classify;
use crate::dialect::chat::{arguments::is_json, fields};
use crate::error::{ApiError, Failure, Result};
use crate::memory::{Issuer, StoredKind};
use crate::model::charges::hosted_call;
use crate::stream::framing::{Frame, check_size, event_type, invalid_arguments};
use crate::stream::{Passthrough, Progress};
use crate::wire::json::{Edits, Json, Out, Text, object};
use crate::wire::{ids::id_hash, sse};

#[derive(Default)]
pub(super) struct ForwardedReply {
    issuer: Issuer,
    streams: bool,
    progress: Progress,
    head: Head<'static>,
    sequence: Sequence,
    /// The finished items, since some backends leave them out of their last event.
    items: Vec<Out<'static>>,
    /// Whether the provider keeps the response, so that a later request can name it and its items.
    is_stored: bool,
    has_invalid_arguments: bool,
    has_open_item: bool,
    /// The `output_index` of the latest item with parts, and the `content_index` of that item's first part.
    first_part: Option<(u64, u64)>,
}

impl ForwardedReply {
    pub(super) fn new(issuer: Issuer, streams: bool) -> Self {
        Self { issuer, streams, head: Head::fresh(), is_stored: true, ..Self::default() }
    }

    fn event(&mut self, kind: &str, event: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (response, item) = (event.get("response"), event.get("item"));
        match kind.strip_prefix("response.").unwrap_or_default() {
            "failed" | "cancelled" => return Err(classify::no_answer(response.raw())),
            "completed" | "incomplete" | "done" => return self.end(kind, event, out),
            "created" => {
                self.progress.response_id = id_hash(response.get("id"));
                self.head = Head::of(response);
                self.report_stored(response);
            }
            "output_item.added" => {
                self.has_open_item = true;
                if !matches!(item.get("type").tag(), "message" | "reasoning") {
                    self.progress.saw_content();
                }
            }
            "output_item.done" => {
                self.has_open_item = false;
                self.progress.kept_bytes += event.raw().len();
                check_size(self.progress.kept_bytes)?;
                self.note_item(item);
                if let Some(tool) = hosted_call(item) {
                    self.progress.saw_hosted_tool(tool);
                }
                self.items.push(Out::copy_of(item));
                self.has_invalid_arguments |= has_invalid_arguments(item);
                self.progress.saw_content();
            }
            "" if self.has_open_item && matches!(kind, "keepalive" | "ping") => self.progress.saw_heartbeat(),
            "" | "in_progress" | "queued" => {}
            name if name.ends_with(".delta") && event.get("delta").is_empty() => {}
            "audio.delta" => self.progress.saw_content(),
            name if name.ends_with(".delta") => {
                self.progress.content_bytes += event.get("delta").tag().len() as u64;
                self.progress.saw_content();
            }
            _ => self.progress.events += 1,
        }
        // No event marks the end of the content, so any `.done` event may be the last before the usage.
        self.progress.stopped = kind.ends_with(".done");
        if self.streams {
            self.sequence.0 = event.get("sequence_number").u64().unwrap_or(self.sequence.0).saturating_add(1);
            match self.renumber(kind, event) {
                Some(renumbered) => sse::forward(kind, &renumbered, out),
                None => sse::forward(kind, event.raw().as_bytes(), out),
            }
        }
        Ok(())
    }

    /// Makes `content_index` start at 0 in each item. Some servers count across items, which breaks clients.
    fn renumber(&mut self, kind: &str, event: Json<'_>) -> Option<Vec<u8>> {
        let adds_part = kind == "response.content_part.added";
        if !adds_part && self.first_part.is_none_or(|(_, first)| first == 0) {
            return None;
        }
        let (item, part) = (event.get("output_index").u64()?, event.get("content_index").u64()?);
        if adds_part && self.first_part.is_none_or(|(latest, _)| latest < item) {
            self.first_part = Some((item, part));
        }
        let (_, first) = self.first_part.filter(|(latest, first)| *latest == item && *first > 0)?;
        let mut edits = Edits::default();
        edits.set(event, "content_index", part.saturating_sub(first));
        Some(edits.apply(event))
    }

    fn end(&mut self, kind: &str, event: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let response = event.get("response");
        self.accept(response)?;
        let mut edits = Edits::default();
        if response.get("output").is_empty() && !self.items.is_empty() {
            edits.set(response, "output", mem::take(&mut self.items));
        }
        if self.streams {
            sse::forward(kind, &edits.apply(event), out);
        } else {
            out.append(&mut edits.apply(response));
        }
        Ok(())
    }

    fn whole(&mut self, response: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let has_answer = match response.get("status").tag() {
            "completed" | "incomplete" => true,
            "queued" | "in_progress" => false,
            _ => !response.get("output").is_empty(),
        };
        if !has_answer {
            return Err(classify::no_answer(response.raw()));
        }
        self.accept(response)?;
        if self.streams {
            write_as_stream(response, &mut self.sequence, out);
        } else {
            out.extend_from_slice(response.raw().as_bytes());
        }
        Ok(())
    }

    fn accept(&mut self, response: Json<'_>) -> Result<()> {
        if !response.is_object() || matches!(response.get("status").tag(), "failed" | "cancelled") {
            return Err(classify::no_answer(response.raw()));
        }
        self.issuer.record(response.get("id").tag());
        self.report_stored(response);
        response.get("output").items().for_each(|item| self.note_item(item));
        self.progress.response_id = id_hash(response.get("id")).or(self.progress.response_id);
        let bytes = response.get("output").items().map(content_bytes).sum();
        self.progress.content_bytes = self.progress.content_bytes.max(bytes);
        self.progress.usage = fields::read_reply_usage(response);
        let is_invalid = self.has_invalid_arguments || response.get("output").items().any(has_invalid_arguments);
        if is_invalid && !response.get("status").is("incomplete") {
            return Err(invalid_arguments());
        }
        self.progress.saw_content();
        self.progress.done = true;
        Ok(())
    }

    fn report_stored(&mut self, response: Json<'_>) {
        self.is_stored = response.get("store").bool() != Some(false);
        if self.is_stored {
            self.issuer.report_stored(response.get("id").tag(), StoredKind::Response);
        }
        let conversation = response.get("conversation");
        self.issuer.report_stored(conversation.get("id").or(conversation).tag(), StoredKind::Resource);
    }

    fn note_item(&self, item: Json<'_>) {
        if self.is_stored {
            self.issuer.report_stored(item.get("id").tag(), StoredKind::Item);
        }
        self.issuer.report_resources(item);
        if matches!(item.get("type").tag(), "reasoning" | "compaction") {
            self.issuer.record(item.get("id").tag());
            self.issuer.record(item.get("encrypted_content").tag());
        }
    }
}

impl Passthrough for ForwardedReply {
    fn frame(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
        match frame {
            Frame::Event { name, data } => self.event(event_type(name, data), data, out),
            Frame::Whole(response) => self.whole(response, out),
            Frame::Done | Frame::End => Err(Failure::unfinished()),
        }
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.sequence.fail(&self.head, error, out);
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

/// Writes a complete response as events, for a provider that ignores `stream`.
fn write_as_stream(response: Json<'_>, sequence: &mut Sequence, out: &mut Vec<u8>) {
    let started = Out::fields_of(response).with("status", "in_progress").with("output", Out::EMPTY_ARRAY);
    sequence.write("response.created", object! { "response": started }, out);
    for (output_index, item) in response.get("output").items().enumerate() {
        let (field, empty, texts): (_, _, Vec<(Channel, Text<'_>)>) = match item.get("type").tag() {
            "message" => ("content", Out::EMPTY_ARRAY, item.get("content").items().map(part_text).collect()),
            "reasoning" => ("summary", Out::EMPTY_ARRAY, item.get("summary").items().map(part_text).collect()),
            "function_call" => ("arguments", "".into(), vec![(Channel::Arguments, item.get("arguments").text())]),
            "custom_tool_call" => ("input", "".into(), vec![(Channel::Input, item.get("input").text())]),
            _ => ("status", "in_progress".into(), Vec::new()),
        };
        write_item("added", output_index, Out::fields_of(item).with(field, empty), sequence, out);
        for (part_index, (channel, text)) in texts.into_iter().enumerate() {
            let slot = Slot { channel, item_id: item.get("id").text(), output_index, part_index };
            slot.open(sequence, out);
            let (kind, delta) = slot.delta((&text).into());
            sequence.write(&kind, delta, out);
            slot.close(text, Vec::new(), sequence, out);
        }
        write_item("done", output_index, item.into(), sequence, out);
    }
    let kind = if response.get("status").is("incomplete") { "response.incomplete" } else { "response.completed" };
    sequence.write(kind, object! { "response": response }, out);
}

fn has_invalid_arguments(item: Json<'_>) -> bool {
    let arguments = item.get("arguments").text();
    item.get("type").is("function_call") && !arguments.is_blank() && !is_json(&arguments)
}

fn content_bytes(item: Json<'_>) -> u64 {
    let parts = item.get("content").items().chain(item.get("summary").items()).map(|part| part_text(part).1);
    let texts = parts.chain([item.get("arguments").or(item.get("input")).text()]);
    texts.map(|text| text.as_escaped().len() as u64).sum()
}

fn part_text(part: Json<'_>) -> (Channel, Text<'_>) {
    match part.get("type").tag() {
        "refusal" => (Channel::Refusal, part.get("refusal").text()),
        "summary_text" => (Channel::Summary, part.get("text").text()),
        _ => (Channel::Text, part.get("text").text()),
    }
}
