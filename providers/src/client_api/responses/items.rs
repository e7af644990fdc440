//! The events that announce and close an output item and its parts.

use super::head::Sequence;
use crate::wire::json::{Out, Text, object};

/// The kind of text that an output item, or one part of it, holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    Text,
    Refusal,
    Summary,
    Arguments,
    Input,
}

/// The position of one text in the response's output: its item and its part.
#[derive(Clone)]
pub(super) struct Slot<'a> {
    pub channel: Channel,
    pub item_id: Text<'a>,
    pub output_index: usize,
    pub part_index: usize,
}

impl Channel {
    /// The prefix of the channel's event names, and the field that holds the complete text.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => ("response.output_text", "text"),
            Self::Refusal => ("response.refusal", "refusal"),
            Self::Summary => ("response.reasoning_summary_text", "text"),
            Self::Arguments => ("response.function_call_arguments", "arguments"),
            Self::Input => ("response.custom_tool_call_input", "input"),
        }
    }

    pub(super) fn annotated_part<'t>(self, text: Text<'t>, notes: Vec<Out<'t>>) -> Out<'t> {
        if notes.is_empty() { self.part(text) } else { self.part(text).with("annotations", notes) }
    }

    /// The content part for this text. Absent for tool calls, which hold their text directly.
    pub(super) fn part(self, text: Text<'_>) -> Out<'_> {
        match self {
            Self::Text => {
                object! { "type": "output_text", "text": text, "annotations": Out::EMPTY_ARRAY, "logprobs": Out::EMPTY_ARRAY }
            }
            Self::Refusal => object! { "type": "refusal", "refusal": text },
            Self::Summary => object! { "type": "summary_text", "text": text },
            Self::Arguments | Self::Input => Out::Absent,
        }
    }
}

impl Slot<'_> {
    pub(super) fn open(&self, sequence: &mut Sequence, out: &mut Vec<u8>) {
        self.write_part("added", self.channel.part(Text::default()), sequence, out);
    }

    /// The name and the fields of a delta event.
    pub(super) fn delta<'s>(&'s self, text: Out<'s>) -> (String, Out<'s>) {
        (format!("{}.delta", self.channel.names().0), self.text_event("delta", text))
    }

    pub(super) fn close<'t>(&self, text: Text<'t>, notes: Vec<Out<'t>>, sequence: &mut Sequence, out: &mut Vec<u8>) {
        for (index, note) in notes.iter().enumerate() {
            let event = self.address().with("annotation_index", index).with("annotation", note.clone());
            sequence.write("response.output_text.annotation.added", event, out);
        }
        let (stem, field) = self.channel.names();
        sequence.write(&format!("{stem}.done"), self.text_event(field, (&text).into()), out);
        self.write_part("done", self.channel.annotated_part(text, notes), sequence, out);
    }

    fn write_part(&self, stage: &str, part: Out<'_>, sequence: &mut Sequence, out: &mut Vec<u8>) {
        let stem = if self.channel == Channel::Summary { "reasoning_summary_part" } else { "content_part" };
        if !part.is_absent() {
            sequence.write(&format!("response.{stem}.{stage}"), self.address().with("part", part), out);
        }
    }

    fn text_event<'s>(&'s self, field: &'s str, text: Out<'s>) -> Out<'s> {
        self.address().with(field, text).with("logprobs", (self.channel == Channel::Text).then_some(Out::EMPTY_ARRAY))
    }

    fn address(&self) -> Out<'_> {
        let index_if = |is_so: bool| is_so.then_some(self.part_index);
        object! {
            "item_id": &self.item_id,
            "output_index": self.output_index,
            "content_index": index_if(matches!(self.channel, Channel::Text | Channel::Refusal)),
            "summary_index": index_if(self.channel == Channel::Summary),
        }
    }
}

/// `stage` is `added` or `done`.
pub(super) fn write_item(stage: &str, index: usize, item: Out<'_>, sequence: &mut Sequence, out: &mut Vec<u8>) {
    sequence.write(&format!("response.output_item.{stage}"), object! { "output_index": index, "item": item }, out);
}
