//! Writes a translated reply for a chat client.

use super::{CHUNK, DONE, write_error};
use crate::error::{ApiError, Result};
use crate::model::{Stop, ToolKind, Usage};
use crate::translate::reply::{Kind, ReplyState, Writer};
use crate::wire::json::{Out, Text, object};
use crate::wire::sse::{self, Template};

#[derive(Default)]
pub(super) struct Write {
    delta: Template,
    calls: usize,
    images: usize,
}

impl Writer for Write {
    fn start(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        sse::write("", &chunk(reply, object! { "role": "assistant", "content": "" }, None), out);
    }

    fn open(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>) {
        let delta = match &reply.blocks[index].kind {
            Kind::Text => object! { "content": Template::HOLE },
            Kind::Refusal => object! { "refusal": Template::HOLE },
            Kind::Image => {
                self.images += 1;
                object! { "images": vec![image(Template::HOLE).with("index", self.images - 1)] }
            }
            Kind::Reasoning(_) => object! { "reasoning_content": Template::HOLE },
            kind @ Kind::Call { tool, .. } => {
                let in_delta = |call: Out<'static>| object! { "tool_calls": vec![call.with("index", self.calls)] };
                let opening = call(kind, Text::default()).with("index", self.calls);
                sse::write("", &chunk(reply, object! { "tool_calls": vec![opening] }, None), out);
                let (body, field) = call_fields(tool.kind);
                let delta = in_delta(object! {}.with(body, object! {}.with(field, Template::HOLE)));
                self.calls += 1;
                delta
            }
        };
        self.delta = Template::new("", &chunk(reply, delta, None));
    }

    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>) {
        self.delta.fill([text.into()], out);
    }

    fn close(&mut self, _: &ReplyState, _: usize, _: &mut Vec<u8>) {}

    fn end(&mut self, reply: &ReplyState, out: &mut Vec<u8>) {
        // Annotations go in one chunk, because SDKs can't merge lists whose items have no index.
        if let annotations @ Out::Array(_) = annotations(reply) {
            sse::write("", &chunk(reply, object! { "annotations": annotations }, None), out);
        }
        sse::write("", &chunk(reply, object! {}, Some(finish_reason(reply))), out);
        if let Some(counts) = reply.usage.filter(|_| reply.context.wants_usage) {
            sse::write("", &head(reply, CHUNK, Vec::new()).with("usage", usage(counts)), out);
        }
        out.extend_from_slice(DONE);
    }

    fn fail(&mut self, _: &ReplyState, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn whole(&self, reply: &ReplyState, out: &mut Vec<u8>) -> Result<()> {
        let [mut content, mut refusal, mut reasoning] = <[Text<'_>; 3]>::default();
        let (mut calls, mut images) = (Vec::new(), Vec::new());
        for block in &reply.blocks {
            match &block.kind {
                Kind::Text => content.push(&block.text),
                Kind::Refusal => refusal.push(&block.text),
                Kind::Image => images.push(image((&block.text).into())),
                Kind::Reasoning(_) => reasoning.push(&block.text),
                kind @ Kind::Call { .. } => calls.push(call(kind, block.text.borrowed())),
            }
        }
        let is_silent = content.is_empty() && (!calls.is_empty() || !refusal.is_empty());
        let message = object! {
            "role": "assistant",
            "content": if is_silent { Out::Null } else { content.into() },
            "refusal": Out::from(refusal.some()).or_null(),
            "reasoning_content": reasoning.some(),
            "tool_calls": Out::Array(calls).unless_empty(),
            "annotations": annotations(reply),
            "images": Out::Array(images).unless_empty(),
        };
        let reason = finish_reason(reply);
        let choice = object! { "index": 0_u64, "message": message, "logprobs": Out::Null, "finish_reason": reason };
        head(reply, "chat.completion", vec![choice]).with("usage", reply.usage.map(usage)).write(out);
        Ok(())
    }
}

fn head<'a>(reply: &'a ReplyState, object: &'a str, choices: Vec<Out<'a>>) -> Out<'a> {
    let (id, model) = (format!("chatcmpl{}", reply.id), &reply.context.model);
    object! { "id": id, "object": object, "created": reply.created, "model": model, "choices": choices }
}

fn chunk<'a>(reply: &'a ReplyState, delta: Out<'a>, finish_reason: Option<&'a str>) -> Out<'a> {
    let choice = object! { "index": 0_u64, "delta": delta, "finish_reason": Out::from(finish_reason).or_null() };
    head(reply, CHUNK, vec![choice])
}

fn call<'a>(kind: &'a Kind, text: Text<'a>) -> Out<'a> {
    let Kind::Call { id, tool, .. } = kind else { return Out::Absent };
    let (body, field) = call_fields(tool.kind);
    object! { "id": id, "type": body }.with(body, object! { "name": &tool.name }.with(field, text))
}

/// Chat has no standard field for generated images, so this uses the format that gateways agree on.
fn image(url: Out<'_>) -> Out<'_> {
    object! { "type": "image_url", "image_url": object! { "url": url } }
}

fn annotations(reply: &ReplyState) -> Out<'_> {
    let (mut annotations, mut offset) = (Vec::new(), 0);
    let end = reply.blocks.iter().rposition(|block| !block.citations.is_empty()).map_or(0, |last| last + 1);
    for block in reply.blocks[..end].iter().filter(|block| matches!(block.kind, Kind::Text)) {
        let cited = block.citations.iter().map(|cited| cited.fields(offset));
        annotations.extend(cited.map(|cited| object! { "type": "url_citation", "url_citation": cited }));
        offset += block.text.to_plain().chars().count();
    }
    Out::Array(annotations).unless_empty()
}

fn call_fields(kind: ToolKind) -> (&'static str, &'static str) {
    if kind == ToolKind::Custom { ("custom", "input") } else { ("function", "arguments") }
}

fn finish_reason(reply: &ReplyState) -> &'static str {
    match reply.stop {
        Some(Stop::Length | Stop::ContextFull) => "length",
        Some(Stop::Filtered) => "content_filter",
        _ if reply.has_calls() => "tool_calls",
        _ => "stop",
    }
}

pub(super) fn usage(usage: Usage) -> Out<'static> {
    object! {
        "prompt_tokens": usage.prompt(),
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": object! { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write },
        "completion_tokens_details": object! { "reasoning_tokens": usage.reasoning },
    }
}
