//! Joins two Responses streams. A later attempt's text continues the open message, and other items are renumbered.
//!
//! The `done` events repeat everything that they close, so the joiner keeps a copy of the output sent so far.

use std::{collections::BTreeMap, mem};

use super::head::{Head, Sequence};
use super::items::{Channel, Slot, write_item};
use crate::error::ApiError;
use crate::memory::{Issuer, envelope};
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Edits, Json, Out, Text, object};
use crate::wire::{ids, sse};

pub(super) struct Joiner {
    /// A joined response is stored at no provider. Its id is recorded under this issuer so that all refuse it.
    issuer: Issuer,
    head: Head<'static>,
    sequence: Sequence,
    output: Vec<Item>,
    /// Maps a later attempt's `output_index` to the index that the client sees.
    new_indexes: BTreeMap<Option<u64>, usize>,
}

struct Item {
    id: Text<'static>,
    /// The item as last sent, in its `added` or its `done` event.
    json: Out<'static>,
    /// `Some` for a message or reasoning item that the client has seen start but not finish.
    open: Option<Open>,
}

#[derive(Default)]
struct Open {
    is_reasoning: bool,
    parts: Vec<Out<'static>>,
    slot: Option<Slot<'static>>,
    text: Text<'static>,
}

impl StreamJoiner for Joiner {
    fn read<'a>(&self, kind: &str, event: Json<'a>) -> (SendWhen, Json<'a>) {
        let when = match (kind.strip_prefix("response.").unwrap_or_default(), event.get("item").get("type").tag()) {
            ("completed" | "incomplete" | "done", _) => SendWhen::AtEnd,
            (_, "message" | "reasoning") => SendWhen::WithNext,
            (_, "function_call" | "custom_tool_call" | "tool_search_call" | "local_shell_call" | "shell_call")
            | (_, "apply_patch_call" | "computer_call") => SendWhen::AtEnd,
            // A hosted tool, whose work another model can't continue.
            ("output_item.added" | "output_item.done", _) => SendWhen::Final,
            _ if event.get("delta").is_empty() => SendWhen::WithNext,
            ("output_text.delta", _) => return (SendWhen::Now, event.get("delta")),
            ("reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta", _) => SendWhen::Now,
            _ => SendWhen::Final,
        };
        (when, Json::default())
    }

    fn observe(&mut self, kind: &str, event: Json<'_>) {
        self.sequence.0 = event.get("sequence_number").u64().unwrap_or(self.sequence.0).saturating_add(1);
        let (kind, item) = (kind.strip_prefix("response.").unwrap_or_default(), event.get("item"));
        if kind == "created" {
            self.head = Head::of(event.get("response"));
        } else if kind == "output_item.added" {
            let open = Open { is_reasoning: item.get("type").is("reasoning"), ..Open::default() };
            let id = item.get("id").text().into_owned();
            self.output.push(Item { id, json: Out::copy_of_fields(item), open: Some(open) });
        }
        let id = event.get("item_id").or(item.get("id")).text();
        let Some((at, known)) = self.output.iter_mut().enumerate().rfind(|(_, known)| known.id == id) else { return };
        let Some(open) = &mut known.open else { return };
        let channel = match kind {
            "output_text.delta" => Channel::Text,
            "reasoning_summary_text.delta" => Channel::Summary,
            "content_part.done" | "reasoning_summary_part.done" => {
                if open.is_reasoning == kind.starts_with("reasoning") {
                    open.parts.push(Out::copy_of(event.get("part")));
                }
                return (open.slot, open.text) = (None, Text::default());
            }
            "output_item.done" => return (known.json, known.open) = (Out::copy_of(item), None),
            _ => return,
        };
        let (item_id, part_index) = (&known.id, open.parts.len());
        open.slot.get_or_insert_with(|| Slot { channel, item_id: item_id.clone(), output_index: at, part_index });
        open.text.push(&event.get("delta").text());
    }

    fn append(&mut self, kind: &str, event: Json<'_>, text: Text<'_>, out: &mut Vec<u8>) {
        let name = kind.strip_prefix("response.").unwrap_or_default();
        let text = if name == "refusal.delta" { event.get("delta").text() } else { text };
        if !text.is_empty() {
            return self.write_text(&text, out);
        }
        let (item, index, mut edits) = (event.get("item"), event.get("output_index").u64(), Edits::default());
        if matches!(item.get("type").tag(), "message" | "reasoning") {
            self.new_indexes.remove(&index);
            return;
        }
        if name == "output_item.added" || (item.exists() && !self.new_indexes.contains_key(&index)) {
            self.close(out);
            self.new_indexes.insert(index, self.output.len());
            // The call gets a new id. Its own would be refused later without its reasoning, which the client never got.
            let prefix = item.get("id").tag().split_once('_').map_or("item", |(prefix, _)| prefix);
            self.output.push(Item { id: Text::escaped(ids::fresh(prefix)), json: Out::Absent, open: None });
        }
        if matches!(name, "completed" | "incomplete" | "done") {
            self.close(out);
            self.issuer.record(self.head.id.as_escaped());
            let response = event.get("response");
            edits.set(response, "id", self.head.id.clone());
            edits.set(response, "model", self.head.model.clone());
            edits.set(response, "created_at", self.head.created);
            edits.set(response, "output", self.output.drain(..).map(|item| item.json).collect::<Vec<_>>());
        } else {
            let Some(&at) = self.new_indexes.get(&index) else { return };
            let Some(moved) = self.output.get_mut(at) else { return };
            if item.exists() {
                moved.json = Out::copy_of_fields(item).with("id", moved.id.clone());
            }
            edits.set(event, "output_index", at);
            for id in [event.get("item_id"), item.get("id")].into_iter().filter(|id| id.exists()) {
                edits.replace(id, moved.id.clone());
            }
        }
        edits.set(event, "sequence_number", self.sequence.next());
        sse::forward(kind, &edits.apply(event), out);
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.sequence.fail(&self.head, error, out);
    }
}

impl Joiner {
    pub(super) fn new(issuer: Issuer) -> Self {
        let (head, sequence) = (Head::fresh(), Sequence::default());
        Self { issuer, head, sequence, output: Vec::new(), new_indexes: BTreeMap::new() }
    }

    fn write_text(&mut self, text: &Text<'_>, out: &mut Vec<u8>) {
        let is_ready = |open: &Open| open.slot.as_ref().is_some_and(|slot| slot.channel == Channel::Text);
        if !self.output.last().and_then(|item| item.open.as_ref()).is_some_and(is_ready) {
            self.open_message(out);
        }
        let open = self.output.last_mut().and_then(|item| item.open.as_mut());
        if let Some(Open { slot: Some(slot), text: so_far, .. }) = open {
            so_far.push(text);
            let (kind, delta) = slot.delta(text.into());
            self.sequence.write(&kind, delta, out);
        }
    }

    fn open_message(&mut self, out: &mut Vec<u8>) {
        self.close(out);
        let (id, at) = (Text::escaped(ids::fresh("msg")), self.output.len());
        let json = object! { "type": "message", "id": id.clone(), "role": "assistant", "content": Out::EMPTY_ARRAY };
        write_item("added", at, json.clone().with("status", "in_progress"), &mut self.sequence, out);
        let slot = Slot { channel: Channel::Text, item_id: id.clone(), output_index: at, part_index: 0 };
        slot.open(&mut self.sequence, out);
        self.output.push(Item { id, json, open: Some(Open { slot: Some(slot), ..Open::default() }) });
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        for (at, item) in self.output.iter_mut().enumerate() {
            let Some(Open { is_reasoning, mut parts, slot, text }) = item.open.take() else { continue };
            if let Some(slot) = slot {
                slot.close(text.borrowed(), Vec::new(), &mut self.sequence, out);
                parts.push(slot.channel.part(text));
            }
            let json = mem::take(&mut item.json);
            item.json = match is_reasoning {
                true => json.with("summary", parts).with("encrypted_content", envelope::unsigned()),
                false => json.with("content", parts).with("status", "completed"),
            };
            write_item("done", at, item.json.clone(), &mut self.sequence, out);
        }
    }
}
