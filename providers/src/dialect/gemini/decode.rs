//! Decodes a Gemini reply. A non-streamed reply has the same shape as one chunk of a stream.

use std::mem;

use super::ON_A_CALL;
use crate::classify;
use crate::error::{Failure, FailureKind, Result};
use crate::model::{Charges, Citation, Event, Signature, Sink, Span, Stop, Usage};
use crate::stream::framing::{Frame, FrameDecoder};
use crate::wire::json::{Json, Text};

#[derive(Default)]
pub struct Chunks {
    calls: u64,
    after_thought: bool,
}

impl FrameDecoder for Chunks {
    fn frame(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match frame {
            // A stream arrives as a JSON array of chunks if a gateway dropped `alt=sse` from the URL.
            Frame::Whole(chunks) if chunks.is_array() => chunks.items().try_for_each(|chunk| self.chunk(chunk, sink)),
            Frame::Whole(chunk) | Frame::Event { data: chunk, .. } => self.chunk(chunk, sink),
            Frame::Done | Frame::End => Ok(()),
        }
    }
}

impl Chunks {
    pub(crate) fn chunk(&mut self, chunk: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        if !chunk.get("error").is_empty() {
            return Err(classify::inside_success(chunk.raw()));
        }
        let candidate = chunk.get("candidates").first();
        let is_blocked = !chunk.get("promptFeedback").get("blockReason").is_empty();
        let stop = if is_blocked { Some(Stop::Filtered) } else { stop(candidate)? };

        chunk.get("modelVersion").some_text().map_or(Ok(()), |model| sink(Event::Model(model)))?;
        usage(chunk).map_or(Ok(()), |usage| sink(Event::Usage(usage)))?;
        candidate.get("content").get("parts").items().try_for_each(|part| self.part(part, sink))?;
        citations(candidate, sink)?;
        stop.map_or(Ok(()), |stop| sink(Event::Stop(stop)))
    }

    fn part(&mut self, part: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let signature = part.get("thoughtSignature").some_text().map(Signature::new);
        if let Some(call) = part.get("functionCall").some() {
            if let Some(signature) = signature {
                sink(Event::Signature(Signature { label: Text::plain(ON_A_CALL), ..signature }))?;
            }
            let index = self.calls;
            *self = Self { calls: index + 1, after_thought: false };
            sink(Event::Call { index, id: call.get("id").text(), name: call.get("name").text() })?;
            let arguments = call.get("args").some().map_or("", Json::raw);
            return sink(Event::Arguments { index, text: Text::plain(arguments) });
        }
        let (text, file) = (part.get("text"), part.get("inlineData"));
        // Images that are marked as thoughts are drafts, and are skipped.
        if file.get("mimeType").tag().starts_with("image/") && part.get("thought").bool() != Some(true) {
            self.after_thought = false;
            return sink(Event::Image { media_type: file.get("mimeType").text(), base64: file.get("data").text() });
        }
        if part.get("thought").bool() == Some(true) && text.is_string() {
            self.after_thought = signature.is_none();
            sink(Event::Reasoning(text.text()))?;
            return signature.map_or(Ok(()), |signature| sink(Event::Signature(signature)));
        }
        if text.is_empty() && signature.is_none() {
            return if text.exists() || part.is_empty() { Ok(()) } else { sink(Event::Skipped) };
        }
        // Gemini needs only tool calls' signatures back. Another signature is kept only if it follows a thought. By
        // itself it would become an empty reasoning block, at the position where clients expect the answer.
        let after_thought = mem::take(&mut self.after_thought);
        signature.filter(|_| after_thought).map_or(Ok(()), |signature| sink(Event::Signature(signature)))?;
        sink(if text.is_string() { Event::Text(text.text()) } else { Event::Skipped })
    }
}

fn citations(candidate: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let cite = |source: Json<'_>, segment: Json<'_>, sink: &mut Sink<'_>| {
        let start = segment.get("startIndex").u64().unwrap_or(0) as usize;
        let span = segment.get("endIndex").u64().map_or(Span::All, |end| Span::Bytes(start, end as usize));
        sink(Event::Citation(Citation { url: source.get("uri").text(), title: source.get("title").text(), span }))
    };
    let (grounding, recited) = (candidate.get("groundingMetadata"), candidate.get("citationMetadata"));
    let sources: Vec<_> = grounding.get("groundingChunks").items().map(|it| it.get("web").or(it.get("maps"))).collect();
    for support in grounding.get("groundingSupports").items() {
        let indexes = support.get("groundingChunkIndices").items().filter_map(Json::u64);
        indexes.filter_map(|at| sources.get(at as usize)).try_for_each(|it| cite(*it, support.get("segment"), sink))?;
    }
    if grounding.get("groundingSupports").is_empty() {
        sources.iter().try_for_each(|source| cite(*source, Json::default(), sink))?;
    }
    recited.get("citationSources").or(recited.get("citations")).items().try_for_each(|it| cite(it, it, sink))
}

fn stop(candidate: Json<'_>) -> Result<Option<Stop>> {
    Ok(Some(match candidate.get("finishReason").tag() {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "STOP" => Stop::Finished,
        "MAX_TOKENS" | "CONTINUATION" => Stop::Length,
        "SAFETY" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "ESCALATION" | "MODEL_ARMOR" => Stop::Filtered,
        "RECITATION" | "LANGUAGE" => Stop::Filtered,
        "IMAGE_SAFETY" | "IMAGE_PROHIBITED_CONTENT" | "IMAGE_RECITATION" => Stop::Filtered,
        "PUP_LIMITED_DISABLED" => {
            let message = "Google has limited or disabled this account under its Prohibited Use Policy";
            return Err(Failure::new(FailureKind::Forbidden, message));
        }
        // An unknown finish reason must not be treated as a complete answer.
        reason => return Err(Failure::transient(format!("the model broke off with {reason:.64}"))),
    }))
}

/// Gemini's prompt count includes cached tokens, but its output count excludes reasoning tokens.
fn usage(chunk: Json<'_>) -> Option<Usage> {
    let counts = chunk.get("usageMetadata");
    let count = |name| counts.get(name).u64().unwrap_or(0);
    let prompt = counts.get("promptTokenCount").u64()?.saturating_add(count("toolUsePromptTokenCount"));
    let reasoning = count("thoughtsTokenCount");
    let output = count("candidatesTokenCount").saturating_add(reasoning);
    let charges = charges(counts, chunk.get("candidates").first().get("groundingMetadata"));
    Some(Usage { output, reasoning, charges, ..Usage::of_prompt(prompt, count("cachedContentTokenCount"), 0) })
}

fn charges(counts: Json<'_>, grounding: Json<'_>) -> Charges {
    let tokens = |details, modalities: &[&str]| {
        let expensive = counts.get(details).items().filter(|it| modalities.contains(&it.get("modality").tag()));
        let tokens = expensive.filter_map(|it| it.get("tokenCount").u64()).fold(0, u64::saturating_add);
        tokens.try_into().unwrap_or(u32::MAX)
    };
    let media_tokens =
        [tokens("promptTokensDetails", &["AUDIO"]), tokens("candidatesTokensDetails", &["AUDIO", "IMAGE"])];
    let mut charges = Charges { media_tokens, ..Charges::default() };
    charges.add_tier(counts.get("serviceTier").tag());
    charges.add_tier(counts.get("trafficType").tag());
    charges.add_tool_uses("grounding", grounding.get("webSearchQueries").items().count() as u32);
    charges
}
