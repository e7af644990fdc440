//! Writes a translated reply for a Gemini client. Text streams, and a tool call is sent whole, in the last chunk.

use super::signature::{self, Carried};
use super::write_error;
use crate::error::{ApiError, Result};
use crate::model::{Stop, Usage};
use crate::translate::reply::{Block, Kind, ReplyState, State, Writer};
use crate::wire::json::{Out, Text, object};
use crate::wire::sse::{self, Template};

#[derive(Default)]
pub(super) struct Write {
    /// `None` for a block that has no deltas.
    delta: Option<Template>,
}

impl Writer for Write {
    fn start(&mut self, _: &ReplyState, _: &mut Vec<u8>) {}

    fn open(&mut self, reply: &ReplyState, index: usize, _: &mut Vec<u8>) {
        let part = text_part(reply, &reply.blocks[index], Template::HOLE);
        self.delta = part.map(|part| Template::new("", &chunk(reply, candidate(vec![part]))));
    }

    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>) {
        self.delta.iter().for_each(|template| template.fill([text.into()], out));
    }

    fn close(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        if let Some(image) = image_part(&reply.blocks[index]) {
            sse::write("", &chunk(reply, candidate(vec![image])), out);
        }
    }

    fn end(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        sse::write("", &last_chunk(reply, call_parts(reply)), out);
    }

    fn fail(&mut self, _: &ReplyState, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn whole(&self, reply: &ReplyState, out: &mut Vec<u8>) -> Result<()> {
        let blocks = reply.blocks.iter().filter(|block| !block.text.is_empty());
        let parts =
            blocks.filter_map(|block| text_part(reply, block, (&block.text).into()).or_else(|| image_part(block)));
        last_chunk(reply, parts.chain(call_parts(reply)).collect()).write(out);
        Ok(())
    }
}

fn text_part<'a>(reply: &ReplyState, block: &Block, text: Out<'a>) -> Option<Out<'a>> {
    match block.kind {
        Kind::Text | Kind::Refusal => Some(object! { "text": text }),
        Kind::Reasoning(_) if !reply.context.hides_reasoning => Some(object! { "text": text, "thought": true }),
        _ => None,
    }
}

fn image_part(block: &Block) -> Option<Out<'_>> {
    let url = matches!(block.kind, Kind::Image).then(|| block.text.as_escaped())?;
    let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some(object! { "inlineData": object! { "mimeType": Text::escaped(media_type), "data": Text::escaped(base64) } })
}

/// Each call carries the reasoning since the call before it, and the first is always signed, as Gemini's is. A call that
/// was cut off is left out.
fn call_parts(reply: &ReplyState) -> Vec<Out<'_>> {
    let (mut parts, mut carried, mut starts_turn) = (Vec::new(), Vec::new(), true);
    for block in &reply.blocks {
        match &block.kind {
            Kind::Reasoning(signature) => {
                let (sealed, text) = (reply.seal(signature).into_plain().into(), block.text.to_plain().into());
                carried.push(Carried { sealed, text, starts_turn });
                continue;
            }
            Kind::Call { id, tool, .. } if block.state == State::Whole => {
                let call = object! { "id": id, "name": &tool.name, "args": Out::Raw(block.text.to_plain()) };
                let signature =
                    (parts.is_empty() || !carried.is_empty()).then(|| signature::write(&std::mem::take(&mut carried)));
                parts.push(object! { "functionCall": call, "thoughtSignature": signature });
            }
            _ => {}
        }
        starts_turn = false;
    }
    parts
}

fn candidate(parts: Vec<Out<'_>>) -> Out<'_> {
    object! { "content": object! { "role": "model", "parts": parts }, "index": 0_u64 }
}

fn chunk<'a>(reply: &'a ReplyState, candidate: Out<'a>) -> Out<'a> {
    let id = reply.id.trim_start_matches('_');
    object! { "candidates": vec![candidate], "modelVersion": &reply.context.model, "responseId": id }
}

fn last_chunk<'a>(reply: &'a ReplyState, mut parts: Vec<Out<'a>>) -> Out<'a> {
    // Google's SDKs drop a whole turn from a chat's history if one of its chunks has no part.
    if parts.is_empty() {
        parts.push(object! { "text": "" });
    }
    let reason = match reply.stop {
        Some(Stop::Length | Stop::ContextFull) => "MAX_TOKENS",
        Some(Stop::Filtered) => "SAFETY",
        _ if reply.blocks.iter().any(|block| matches!(block.kind, Kind::Refusal)) => "SAFETY",
        _ => "STOP",
    };
    let candidate = candidate(parts).with("finishReason", reason).with("groundingMetadata", grounding(reply));
    chunk(reply, candidate).with("usageMetadata", reply.usage.map(usage))
}

/// Gemini counts a citation's range in bytes of the whole answer.
fn grounding(reply: &ReplyState) -> Out<'_> {
    let (mut sources, mut supports, mut offset) = (Vec::new(), Vec::new(), 0);
    let end = reply.blocks.iter().rposition(|block| !block.citations.is_empty()).map_or(0, |last| last + 1);
    for block in reply.blocks[..end].iter().filter(|block| matches!(block.kind, Kind::Text)) {
        let text = block.text.to_plain();
        let byte_at = |chars| offset + text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at);
        for cited in &block.citations {
            let segment = object! { "startIndex": byte_at(cited.range.start), "endIndex": byte_at(cited.range.end) };
            supports.push(object! { "segment": segment, "groundingChunkIndices": Out::from_iter([sources.len()]) });
            sources.push(object! { "web": object! { "uri": &cited.url, "title": &cited.title } });
        }
        offset += text.len();
    }
    let [sources, supports] = [sources, supports].map(|list| Out::Array(list).unless_empty());
    object! { "groundingChunks": sources, "groundingSupports": supports }.unless_empty()
}

fn usage(usage: Usage) -> Out<'static> {
    object! {
        "promptTokenCount": usage.prompt(),
        "cachedContentTokenCount": Some(usage.cache_read).filter(|tokens| *tokens > 0),
        "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
        "thoughtsTokenCount": Some(usage.reasoning.min(usage.output)).filter(|tokens| *tokens > 0),
        "totalTokenCount": usage.total(),
    }
}
