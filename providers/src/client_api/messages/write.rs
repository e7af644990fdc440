//! Writes a translated reply for a Messages client.

use super::{write_error, write_event};
use crate::error::{ApiError, Result};
use crate::model::{Stop, Usage, estimate};
use crate::stream::framing::invalid_arguments;
use crate::translate::reply::{Block, Kind, ReplyState, State, Writer};
use crate::wire::json::{Out, Text, object};
use crate::wire::sse::Template;

#[derive(Default)]
pub(super) struct Write {
    delta: Template,
}

impl Writer for Write {
    fn start(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        // `usage` is required here even if it is not known yet. `message_delta` carries the final counts.
        let message = message(reply, Vec::new(), counts(reply.usage.unwrap_or_default()));
        write_event("message_start", object! { "message": message }, out);
    }

    fn open(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        let (block, kind, field) = match &reply.blocks[index].kind {
            Kind::Text | Kind::Refusal | Kind::Image => (object! { "type": "text", "text": "" }, "text_delta", "text"),
            Kind::Reasoning(signature) if signature.redacted => {
                (object! { "type": "redacted_thinking", "data": reply.seal(signature) }, "", "")
            }
            Kind::Reasoning(_) => {
                (object! { "type": "thinking", "thinking": "", "signature": "" }, "thinking_delta", "thinking")
            }
            Kind::Call { id, tool, .. } => {
                let block = object! { "type": "tool_use", "id": id, "name": &tool.name, "input": object! {} };
                (block, "input_json_delta", "partial_json")
            }
        };
        write_event("content_block_start", object! { "index": index, "content_block": block }, out);
        let delta = object! { "type": kind }.with(field, Template::HOLE);
        let event = object! { "type": "content_block_delta", "index": index, "delta": delta };
        self.delta = Template::new("content_block_delta", &event);
    }

    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>) {
        self.delta.fill([text.into()], out);
    }

    fn close(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        if let Kind::Reasoning(signature) = &reply.blocks[index].kind
            && !signature.redacted
        {
            let delta = object! { "type": "signature_delta", "signature": reply.seal(signature) };
            write_event("content_block_delta", object! { "index": index, "delta": delta }, out);
        }
        for citation in citations(&reply.blocks[index]) {
            let delta = object! { "type": "citations_delta", "citation": citation };
            write_event("content_block_delta", object! { "index": index, "delta": delta }, out);
        }
        write_event("content_block_stop", object! { "index": index }, out);
    }

    fn end(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        write_event("message_delta", object! { "delta": with_stop(object! {}, reply), "usage": usage(reply) }, out);
        write_event("message_stop", object! {}, out);
    }

    fn fail(&mut self, _: &ReplyState, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn has_images(&self) -> bool {
        false
    }

    fn whole(&self, reply: &ReplyState, out: &mut Vec<u8>) -> Result<()> {
        let content = reply.blocks.iter().map(|block| whole_block(reply, block)).collect::<Result<_, _>>()?;
        with_stop(message(reply, content, usage(reply)), reply).write(out);
        Ok(())
    }
}

fn whole_block<'a>(reply: &ReplyState, block: &'a Block) -> Result<Out<'a>> {
    Ok(match &block.kind {
        Kind::Text | Kind::Refusal | Kind::Image => {
            object! { "type": "text", "text": &block.text, "citations": Out::from_iter(citations(block)).unless_empty() }
        }
        Kind::Reasoning(signature) if signature.redacted => {
            object! { "type": "redacted_thinking", "data": reply.seal(signature) }
        }
        Kind::Reasoning(signature) => {
            object! { "type": "thinking", "thinking": &block.text, "signature": reply.seal(signature) }
        }
        Kind::Call { id, tool, .. } => {
            let input = match block.state {
                State::Cut => object! {},
                _ if block.has_whole_arguments() => Out::Raw(block.text.to_plain()),
                _ => return Err(invalid_arguments()),
            };
            object! { "type": "tool_use", "id": id, "name": &tool.name, "input": input }
        }
    })
}

/// Only a Messages provider can issue an `encrypted_index`, so an empty one marks a citation as translated.
fn citations(block: &Block) -> impl Iterator<Item = Out<'_>> {
    block.citations.iter().map(|cited| {
        let fields = object! { "url": &cited.url, "title": &cited.title, "cited_text": "", "encrypted_index": "" };
        fields.typed("web_search_result_location")
    })
}

fn message<'a>(reply: &'a ReplyState, content: Vec<Out<'a>>, usage: Out<'a>) -> Out<'a> {
    object! {
        "id": format!("msg{}", reply.id),
        "type": "message",
        "role": "assistant",
        "model": &reply.context.model,
        "content": content,
        "stop_reason": Out::Null,
        "stop_sequence": Out::Null,
        "usage": usage,
    }
}

fn with_stop<'a>(holder: Out<'a>, reply: &'a ReplyState) -> Out<'a> {
    let (reason, sequence) = match &reply.stop {
        Some(Stop::Length) => ("max_tokens", None),
        Some(Stop::ContextFull) => ("model_context_window_exceeded", None),
        Some(Stop::Filtered) => ("refusal", None),
        _ if reply.has_calls() => ("tool_use", None),
        _ if reply.blocks.iter().any(|block| matches!(block.kind, Kind::Refusal)) => ("refusal", None),
        Some(Stop::Sequence(sequence)) => ("stop_sequence", sequence.some()),
        Some(Stop::Finished) | None => ("end_turn", None),
    };
    holder.with("stop_reason", reason).with("stop_sequence", Out::from(sequence).or_null())
}

/// Clients decide from usage when to compact, so missing counts are estimated and marked as `estimated`.
fn usage(reply: &ReplyState) -> Out<'static> {
    reply.usage.map(counts).unwrap_or_else(|| {
        let output =
            estimate::estimate_tokens(reply.blocks.iter().map(|block| block.text.as_escaped().len() as u64).sum());
        object! { "input_tokens": reply.context.estimated_input, "output_tokens": output, "estimated": true }
    })
}

fn counts(usage: Usage) -> Out<'static> {
    object! {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
        "output_tokens_details": (usage.reasoning > 0).then(|| object! { "thinking_tokens": usage.reasoning }),
    }
}
