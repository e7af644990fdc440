//! Turns a stream into one message and the reverse, for providers that ignore `stream`. Unknown fields survive.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::write_event;
use crate::error::Result;
use crate::stream::framing::{check_size, unreadable};
use crate::wire::json::{Index, Json, Out, Text, object};

#[derive(Default)]
pub(super) struct Aggregator {
    start: String,
    blocks: BTreeMap<u64, Block>,
    /// The `message_delta` event.
    end: String,
    bytes: usize,
}

#[derive(Default)]
struct Block {
    start: String,
    /// The concatenated deltas of the block's text, thinking or tool input.
    pieces: Text<'static>,
    signature: Text<'static>,
    citations: Vec<Out<'static>>,
}

impl Aggregator {
    pub(super) fn add(&mut self, kind: &str, event: Json<'_>) -> Result<()> {
        self.bytes += event.raw().len();
        check_size(self.bytes)?;
        let (index, delta) = (event.get("index").u64().unwrap_or(0), event.get("delta"));
        match (kind, self.blocks.get_mut(&index)) {
            ("message_start", _) => self.start = event.get("message").raw().into(),
            ("message_delta", _) => self.end = event.raw().into(),
            ("content_block_start", _) => {
                self.blocks.insert(index, Block { start: event.get("content_block").raw().into(), ..Block::default() });
            }
            ("content_block_delta", Some(block)) => {
                let piece = ["text", "thinking", "partial_json", "content"].map(|field| delta.get(field));
                piece.iter().for_each(|piece| block.pieces.push(&piece.text()));
                block.signature.push(&delta.get("signature").text());
                block.citations.extend(delta.get("citation").some().map(Out::copy_of));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn write(self, out: &mut Vec<u8>) -> Result<()> {
        let (mut start, mut end) = (Index::default(), Index::default());
        let (start, end) = (start.read(&self.start).map_err(unreadable)?, end.read(&self.end).unwrap_or_default());
        // A message may start with blocks, as when code that the provider runs calls a client's tool.
        let opening = start.get("content").items().map(|block| Ok(Out::copy_of(block)));
        let content = opening.chain(self.blocks.into_values().map(Block::whole)).collect::<Result<Out<'_>, _>>()?;
        let usage = updated(start.get("usage"), end.get("usage")).unless_empty();
        updated(start, end.get("delta")).with("content", content).with("usage", usage).write(out);
        Ok(())
    }
}

fn updated<'a>(old: Json<'a>, new: Json<'a>) -> Out<'a> {
    let fields = old.fields().chain(new.fields().filter(|(_, value)| !value.is_null()));
    let fields: IndexMap<_, _> =
        fields.map(|(key, value)| (key.text().into_plain(), Out::Raw(value.raw().into()))).collect();
    Out::Object(fields.into_iter().collect())
}

impl Block {
    fn whole(self) -> Result<Out<'static>> {
        let mut index = Index::default();
        let start = index.read(&self.start).map_err(unreadable)?;
        let mut block = Out::fields_of(start);
        let text_field = ["text", "thinking", "content"].into_iter().find(|field| start.get(field).is_string());
        if start.get("input").exists() {
            // Tool input that the output limit truncated is left empty, as it is in a non-streamed reply.
            let input = self.pieces.to_plain();
            if Index::default().read(&input).is_ok() {
                block = block.with("input", Out::Raw(input));
            }
        } else if let Some(field) = text_field {
            let mut text = start.get(field).text();
            text.push(&self.pieces);
            block = block.with(field, text);
        }
        if !self.signature.is_empty() {
            block = block.with("signature", &self.signature);
        }
        if !self.citations.is_empty() {
            block = block.with("citations", self.citations);
        }
        Ok(Out::Raw(String::from_utf8(block.to_vec()).map_err(unreadable)?.into()))
    }
}

pub(super) fn write_as_stream(message: Json<'_>, out: &mut Vec<u8>) {
    let start = Out::fields_of(message).with("content", Out::EMPTY_ARRAY).with("stop_reason", Out::Null);
    write_event("message_start", object! { "message": start }, out);
    for (index, block) in message.get("content").items().enumerate() {
        let (start, piece) =
            (Out::fields_of(block), |kind, field| object! { "type": kind }.with(field, block.get(field)));
        let (start, deltas) = match block.get("type").tag() {
            "text" => (start.with("text", ""), vec![piece("text_delta", "text")]),
            "thinking" => {
                let signature = block.get("signature").some().map(|_| piece("signature_delta", "signature"));
                let deltas = [piece("thinking_delta", "thinking")].into_iter().chain(signature).collect();
                (start.with("thinking", "").with("signature", ""), deltas)
            }
            _ if block.get("input").is_object() => {
                let delta = object! { "type": "input_json_delta", "partial_json": block.get("input").raw() };
                (start.with("input", object! {}), vec![delta])
            }
            _ => (start, Vec::new()),
        };
        write_event("content_block_start", object! { "index": index, "content_block": start }, out);
        for delta in deltas {
            write_event("content_block_delta", object! { "index": index, "delta": delta }, out);
        }
        write_event("content_block_stop", object! { "index": index }, out);
    }
    let delta = object! {
        "stop_reason": message.get("stop_reason").some().map_or("end_turn".into(), Out::from),
        "stop_sequence": Out::from(message.get("stop_sequence")).or_null(),
    };
    write_event("message_delta", object! { "delta": delta, "usage": message.get("usage") }, out);
    write_event("message_stop", object! {}, out);
}
