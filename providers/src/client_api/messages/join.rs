//! Joins two Messages streams. A later attempt's text continues the open block, and its other blocks are renumbered.

use std::collections::BTreeMap;

use super::{write_error, write_event};
use crate::error::ApiError;
use crate::memory::envelope;
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Edits, Json, Text, object};
use crate::wire::sse;

#[derive(Default)]
pub(super) struct Joiner {
    blocks: u64,
    /// By index, the blocks that the client has seen start but not stop.
    open: BTreeMap<u64, Open>,
    /// Maps a later attempt's block index to the index that the client sees.
    new_indexes: BTreeMap<u64, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Open {
    Text,
    Thinking,
    Other,
}

impl StreamJoiner for Joiner {
    fn read<'a>(&self, kind: &str, event: Json<'a>) -> (SendWhen, Json<'a>) {
        let content = match kind {
            "content_block_start" => event.get("content_block"),
            "content_block_delta" => event.get("delta"),
            _ => Json::default(),
        };
        let text = content.get("text");
        let when = match (kind, content.get("type").tag()) {
            ("message_delta" | "message_stop", _) | ("content_block_start", "tool_use") => SendWhen::AtEnd,
            _ if !text.is_empty() || !content.get("thinking").is_empty() => SendWhen::Now,
            ("content_block_start", "text" | "thinking" | "redacted_thinking") => SendWhen::WithNext,
            // A hosted tool, whose work another model can't continue.
            ("content_block_start", _) => SendWhen::Final,
            _ => SendWhen::WithNext,
        };
        (when, text)
    }

    fn observe(&mut self, kind: &str, event: Json<'_>) {
        let index = event.get("index").u64().unwrap_or_default();
        if kind == "content_block_start" {
            self.blocks = self.blocks.max(index.saturating_add(1));
            let open = match event.get("content_block").get("type").tag() {
                "text" => Open::Text,
                "thinking" => Open::Thinking,
                _ => Open::Other,
            };
            self.open.insert(index, open);
        } else if kind == "content_block_stop" {
            self.open.remove(&index);
        }
    }

    fn append(&mut self, kind: &str, event: Json<'_>, text: Text<'_>, out: &mut Vec<u8>) {
        if !text.is_empty() {
            return self.write_text(text, out);
        }
        let (index, mut edits) = (event.get("index").u64().unwrap_or_default(), Edits::default());
        match (kind, event.get("content_block").get("type").tag()) {
            ("message_delta" | "message_stop", _) => self.close(out),
            ("content_block_start", "text" | "thinking" | "redacted_thinking") => return,
            ("content_block_start", _) => {
                let new_index = self.next_block(out);
                self.new_indexes.insert(index, new_index);
                edits.set(event, "index", new_index);
            }
            ("content_block_delta" | "content_block_stop", _) => match self.new_indexes.get(&index) {
                Some(new_index) => edits.set(event, "index", *new_index),
                None => return,
            },
            _ => return,
        }
        sse::forward(kind, &edits.apply(event), out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }
}

impl Joiner {
    fn write_text(&mut self, text: Text<'_>, out: &mut Vec<u8>) {
        let index = match self.open.last_key_value() {
            Some((index, Open::Text)) => *index,
            _ => {
                let (index, block) = (self.next_block(out), object! { "type": "text", "text": "" });
                write_event("content_block_start", object! { "index": index, "content_block": block }, out);
                self.open.insert(index, Open::Text);
                index
            }
        };
        let delta = object! { "type": "text_delta", "text": text };
        write_event("content_block_delta", object! { "index": index, "delta": delta }, out);
    }

    fn next_block(&mut self, out: &mut Vec<u8>) -> u64 {
        self.close(out);
        let index = self.blocks;
        self.blocks = index.saturating_add(1);
        index
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        while let Some((index, open)) = self.open.pop_first() {
            if open == Open::Thinking {
                let delta = object! { "type": "signature_delta", "signature": envelope::unsigned() };
                write_event("content_block_delta", object! { "index": index, "delta": delta }, out);
            }
            write_event("content_block_stop", object! { "index": index }, out);
        }
    }
}
