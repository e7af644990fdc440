//! Writes a translated reply for a Responses client. Each block is one output item.

use super::head::{Head, Sequence};
use super::items::{Channel, Slot, write_item};
use crate::error::{ApiError, Result};
use crate::model::{Stop, ToolKind, Usage};
use crate::translate::reply::{Block, Kind, ReplyState, State, Writer};
use crate::wire::json::{Out, Text, object};
use crate::wire::sse::Template;

#[derive(Default)]
pub(super) struct Write {
    sequence: Sequence,
    /// `None` for an item that has no deltas.
    delta: Option<Template>,
}

impl Writer for Write {
    fn start(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        let head = head(reply);
        for kind in ["response.created", "response.in_progress"] {
            self.sequence.write(kind, object! { "response": head.response("in_progress", Out::EMPTY_ARRAY) }, out);
        }
    }

    fn open(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        write_item("added", index, item(reply, index, false), &mut self.sequence, out);
        self.delta = slot(reply, index).map(|slot| {
            slot.open(&mut self.sequence, out);
            let (kind, event) = slot.delta(Template::HOLE);
            Template::new(&kind, &event.typed(&kind).with("sequence_number", Template::HOLE))
        });
    }

    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>) {
        if let Some(template) = &self.delta {
            template.fill([text.into(), self.sequence.next().into()], out);
        }
    }

    fn close(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        if let Some(slot) = slot(reply, index) {
            let block = &reply.blocks[index];
            slot.close(block.text.borrowed(), annotations(block), &mut self.sequence, out);
        }
        write_item("done", index, item(reply, index, true), &mut self.sequence, out);
    }

    fn end(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        let kind = if incomplete_reason(reply).is_some() { "response.incomplete" } else { "response.completed" };
        self.sequence.write(kind, object! { "response": response(reply) }, out);
    }

    fn fail(&mut self, reply: &ReplyState, error: &ApiError, out: &mut Vec<u8>) {
        self.sequence.fail(&head(reply), error, out);
    }

    fn whole(&self, reply: &ReplyState, out: &mut Vec<u8>) -> Result<()> {
        response(reply).write(out);
        Ok(())
    }
}

fn head(reply: &ReplyState) -> Head<'_> {
    let id = Text::escaped(format!("resp{}", reply.id));
    Head { id, model: reply.context.model.borrowed(), created: reply.created, settings: reply.context.echo.clone() }
}

fn response(reply: &ReplyState) -> Out<'_> {
    let reason = incomplete_reason(reply);
    let output = (0..reply.blocks.len()).map(|index| item(reply, index, true)).collect();
    head(reply)
        .response(if reason.is_some() { "incomplete" } else { "completed" }, output)
        .with("incomplete_details", reason.map_or(Out::Null, |reason| object! { "reason": reason }))
        .with("usage", reply.usage.map_or(Out::Null, usage))
}

fn incomplete_reason(reply: &ReplyState) -> Option<&'static str> {
    match reply.stop {
        Some(Stop::Length | Stop::ContextFull) => Some("max_output_tokens"),
        Some(Stop::Filtered) => Some("content_filter"),
        _ => None,
    }
}

fn item_id(reply: &ReplyState, index: usize) -> Text<'static> {
    let prefix = match &reply.blocks[index].kind {
        Kind::Text | Kind::Refusal => "msg",
        Kind::Image => "ig",
        Kind::Reasoning(_) => "rs",
        Kind::Call { tool, .. } => match tool.kind {
            ToolKind::Function => "fc",
            ToolKind::Custom => "ctc",
            ToolKind::Search => "tsc",
        },
    };
    Text::escaped(format!("{prefix}{}{index}", reply.id))
}

fn channel(block: &Block) -> Option<Channel> {
    match &block.kind {
        Kind::Text => Some(Channel::Text),
        Kind::Refusal => Some(Channel::Refusal),
        Kind::Image => None,
        Kind::Reasoning(_) => (!block.text.is_empty()).then_some(Channel::Summary),
        Kind::Call { tool, .. } => match tool.kind {
            ToolKind::Function => Some(Channel::Arguments),
            ToolKind::Custom => Some(Channel::Input),
            ToolKind::Search => None,
        },
    }
}

fn slot(reply: &ReplyState, index: usize) -> Option<Slot<'static>> {
    let channel = channel(&reply.blocks[index])?;
    Some(Slot { channel, item_id: item_id(reply, index), output_index: index, part_index: 0 })
}

fn annotations(block: &Block) -> Vec<Out<'_>> {
    block.citations.iter().map(|cited| cited.fields(0).typed("url_citation")).collect()
}

fn item(reply: &ReplyState, index: usize, is_done: bool) -> Out<'_> {
    let block = &reply.blocks[index];
    let text = if is_done { block.text.borrowed() } else { Text::default() };
    let part = |channel: Channel| channel.annotated_part(text.clone(), annotations(block));
    let parts = || Out::from_iter(channel(block).filter(|_| is_done).map(part));
    let status = match block.state {
        _ if !is_done => "in_progress",
        State::Cut => "incomplete",
        _ => "completed",
    };
    let item = match &block.kind {
        Kind::Text | Kind::Refusal => {
            object! { "type": "message", "role": "assistant", "content": parts(), "phase": block.phase.some() }
        }
        Kind::Image => {
            let (head, base64) = block.text.as_escaped().split_once(";base64,").unwrap_or_default();
            let result = Out::from(is_done.then(|| Text::escaped(base64))).or_null();
            let format = ["png", "jpeg", "webp"].into_iter().find(|format| head.ends_with(format));
            object! { "type": "image_generation_call", "result": result, "output_format": format }
        }
        Kind::Reasoning(signature) => {
            let (id, sealed) = (item_id(reply, index), is_done.then(|| reply.seal(signature)));
            return object! { "type": "reasoning", "id": id, "summary": parts(), "encrypted_content": sealed };
        }
        Kind::Call { id, tool, .. } => {
            let call = object! { "call_id": id, "name": &tool.name, "namespace": tool.namespace.some() };
            match tool.kind {
                ToolKind::Function => call.typed("function_call").with("arguments", text),
                ToolKind::Custom => call.typed("custom_tool_call").with("input", text),
                ToolKind::Search => {
                    let whole = block.has_whole_arguments().then(|| Out::Raw(block.text.to_plain()));
                    let arguments = whole.unwrap_or(object! {});
                    object! { "type": "tool_search_call", "call_id": id, "execution": "client", "arguments": arguments }
                }
            }
        }
    };
    item.with("id", item_id(reply, index)).with("status", status)
}

pub(crate) fn usage(usage: Usage) -> Out<'static> {
    object! {
        "input_tokens": usage.prompt(),
        "input_tokens_details": object! { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write },
        "output_tokens": usage.output,
        "output_tokens_details": object! { "reasoning_tokens": usage.reasoning },
        "total_tokens": usage.total(),
    }
}
