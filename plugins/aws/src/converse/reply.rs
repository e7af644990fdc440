//! Reads a reply: one JSON body, or a binary stream of events.

use std::mem;

use waypost_providers::framing::{self, Body};
use waypost_providers::json::{Index, Json, Text};
use waypost_providers::model::{Decoder, Event, Signature, Sink, Stop};
use waypost_providers::{Charges, Failure, Result, Usage, classify};

use super::event_stream::EventStream;

const MAX_SIGNATURE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) enum Reply {
    #[default]
    Undecided,
    Whole(Body),
    Stream(EventStream, Events),
}

impl Decoder for Reply {
    fn push(&mut self, chunk: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        if let (Self::Undecided, Some(&first)) = (&self, chunk.first()) {
            *self = match EventStream::can_start_with(first) {
                true => Self::Stream(EventStream::new(), Events::default()),
                false => Self::Whole(Body::default()),
            };
        }
        let mut index = Index::default();
        match self {
            Self::Undecided => Ok(()),
            Self::Whole(body) => body.push(chunk),
            Self::Stream(frames, events) => frames.push(chunk, |name, payload| match index.read(payload) {
                Ok(payload) => events.read(name, payload, sink),
                Err(_) if payload.is_empty() => Ok(()),
                Err(error) => Err(framing::unreadable(error)),
            }),
        }
    }

    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        let Self::Whole(body) = self else { return Ok(()) };
        whole(Index::default().read(&body.take()).map_err(framing::unreadable)?, sink)
    }
}

fn whole(reply: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
    if !reply.get("stopReason").is_string() {
        return Err(classify::no_answer(reply.raw()));
    }
    let stop = stop(reply)?;
    for (index, block) in (0..).zip(reply.get("output").get("message").get("content").items()) {
        whole_block(index, block, sink)?;
    }
    usage(reply, sink)?;
    sink(Event::Stop(stop))
}

fn whole_block(index: u64, block: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let (kind, body) = member(block);
    match kind {
        "text" => sink(Event::Text(body.text())),
        "citationsContent" => {
            body.get("content").items().try_for_each(|cited| sink(Event::Text(cited.get("text").text())))?;
            sink(Event::Skipped)
        }
        "reasoningContent" => {
            let thought = body.get("reasoningText");
            sink(Event::Reasoning(thought.get("text").text()))?;
            let redacted = body.get("redactedContent").some_text().map(Signature::redacted);
            let signature = thought.get("signature").some_text().map(Signature::new).or(redacted);
            sink(signature.map_or(Event::Break, Event::Signature))
        }
        "toolUse" if !is_hosted(body) => {
            sink(call(index, body))?;
            sink(Event::Arguments { index, text: Text::plain(body.get("input").some().map_or("", Json::raw)) })
        }
        _ => sink(Event::Skipped),
    }
}

#[derive(Default)]
pub(super) struct Events {
    /// The index of the open block, if the shared model can't represent that block.
    skipping: Option<u64>,
    signature: Text<'static>,
}

impl Events {
    fn read(&mut self, name: &str, event: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let index = event.get("contentBlockIndex").u64().unwrap_or(0);
        match name {
            "contentBlockStart" => match member(event.get("start")) {
                ("", _) => Ok(()),
                ("toolUse", tool) if !is_hosted(tool) => sink(call(index, tool)),
                _ => {
                    self.skipping = Some(index);
                    sink(Event::Skipped)
                }
            },
            "contentBlockDelta" if self.skipping != Some(index) => self.delta(index, event.get("delta"), sink),
            "contentBlockStop" => self.sign(sink),
            "messageStop" => self.sign(sink).and_then(|()| sink(Event::Stop(stop(event)?))),
            "metadata" => usage(event, sink),
            _ => Ok(()),
        }
    }

    fn delta(&mut self, index: u64, delta: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (kind, body) = member(delta);
        match kind {
            "text" => sink(Event::Text(body.text())),
            "toolUse" => sink(Event::Arguments { index, text: body.get("input").text() }),
            "reasoningContent" => {
                self.signature.push(&body.get("signature").text());
                if self.signature.as_escaped().len() > MAX_SIGNATURE_BYTES {
                    return Err(framing::unreadable("a signature has no end"));
                }
                match body.get("redactedContent").some_text() {
                    Some(redacted) => sink(Event::Signature(Signature::redacted(redacted))),
                    None => sink(Event::Reasoning(body.get("text").text())),
                }
            }
            _ => sink(Event::Skipped),
        }
    }

    fn sign(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        let signature = mem::take(&mut self.signature);
        if signature.is_empty() { Ok(()) } else { sink(Event::Signature(Signature::new(signature))) }
    }
}

/// Returns the name and value of the one field that is set in an AWS union type.
fn member(union: Json<'_>) -> (&str, Json<'_>) {
    union.fields().find(|(_, value)| !value.is_null()).map(|(key, value)| (key.tag(), value)).unwrap_or_default()
}

fn is_hosted(tool: Json<'_>) -> bool {
    tool.get("type").is("server_tool_use")
}

fn call(index: u64, tool: Json<'_>) -> Event<'_> {
    Event::Call { index, id: tool.get("toolUseId").text(), name: tool.get("name").text() }
}

fn stop(end: Json<'_>) -> Result<Stop> {
    let sequence = end.get("additionalModelResponseFields").get("stop_sequence").some_text();
    Ok(match end.get("stopReason").tag() {
        "max_tokens" => Stop::Length,
        "model_context_window_exceeded" => Stop::ContextFull,
        "guardrail_intervened" | "content_filtered" | "refusal" => Stop::Filtered,
        reason @ ("malformed_model_output" | "malformed_tool_use") => {
            return Err(Failure::transient(format!("the model broke off with {reason}")));
        }
        _ => sequence.map_or(Stop::Finished, |sequence| Stop::Sequence(sequence.into_owned())),
    })
}

/// Bedrock's input count excludes tokens that were read from the cache or written to it.
fn usage(reply: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let (counts, mut charges) = (reply.get("usage"), Charges::default());
    charges.add_tier(reply.get("serviceTier").get("type").tag());
    charges.add_tier(reply.get("performanceConfig").get("latency").tag());
    let Some(input) = counts.get("inputTokens").u64() else { return Ok(()) };
    let count = |name| counts.get(name).u64().unwrap_or(0);
    let cache_write = count("cacheWriteInputTokens");
    let for_an_hour = counts.get("cacheDetails").items().find(|detail| detail.get("ttl").is("1h"));
    sink(Event::Usage(Usage {
        input,
        cache_read: count("cacheReadInputTokens"),
        cache_write,
        cache_write_1h: for_an_hour.and_then(|detail| detail.get("inputTokens").u64()).unwrap_or(0).min(cache_write),
        output: count("outputTokens"),
        reasoning: 0,
        charges,
    }))
}
