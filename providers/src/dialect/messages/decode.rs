//! Decodes a Messages provider's reply into the shared model's events.

use std::mem;

use crate::classify;
use crate::error::{Failure, Result};
use crate::model::{Citation, Event, Signature, Sink, Span, Stop, Usage, charges};
use crate::stream::framing::{Frame, FrameDecoder, check_size, event_type};
use crate::wire::json::{Json, Text};

#[derive(Default)]
pub(crate) struct ReplyDecoder {
    usage: Usage,
    /// The open block's signature, which may come in pieces.
    signature: Text<'static>,
    /// The input in the open call's start event. It is used only if no input deltas follow.
    first_input: Option<(u64, Text<'static>)>,
    /// The index of the open block, if it is a hosted tool's.
    skipping: Option<u64>,
    has_content: bool,
    has_open_block: bool,
    /// The open block's citations. They arrive before its text, so they are held until the block closes.
    citations: Vec<Citation<'static>>,
    citation_bytes: usize,
    text_bytes: usize,
}

impl FrameDecoder for ReplyDecoder {
    fn frame(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match frame {
            Frame::Done | Frame::End => sink(Event::Done),
            Frame::Event { name, data } => self.event(event_type(name, data), data, sink),
            Frame::Whole(message) => {
                let stop = read_stop(message)?;
                if stop.is_none() && message.get("content").is_empty() {
                    return Err(classify::no_answer(message.raw()));
                }
                self.start(message, sink)?;
                for (index, block) in (0..).zip(message.get("content").items()) {
                    self.open(index, block, sink)?;
                    self.close(sink)?;
                }
                sink(Event::Stop(stop.unwrap_or(Stop::Finished)))
            }
        }
    }
}

impl ReplyDecoder {
    fn event(&mut self, kind: &str, event: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let index = || event.get("index").u64().unwrap_or(0);
        match kind {
            "content_block_delta" => self.delta(index(), event.get("delta"), sink),
            "content_block_start" => {
                self.close(sink)?;
                self.has_open_block = true;
                self.open(index(), event.get("content_block"), sink)
            }
            "content_block_stop" => self.close(sink),
            "ping" if self.has_open_block => sink(Event::Heartbeat),
            "message_start" => self.start(event.get("message"), sink),
            "message_delta" => {
                self.count(event.get("usage"), sink)?;
                let Some(stop) = read_stop(event.get("delta"))? else { return Ok(()) };
                self.close(sink)?;
                sink(Event::Stop(stop))
            }
            "message_stop" => {
                if self.has_content {
                    self.close(sink)?;
                    sink(Event::Stop(Stop::Finished))?;
                }
                sink(Event::Done)
            }
            _ => Ok(()),
        }
    }

    fn start(&mut self, message: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        sink(Event::Model(message.get("model").text()))?;
        self.count(message.get("usage"), sink)
    }

    fn count(&mut self, usage: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        if usage.is_empty() {
            return Ok(());
        }
        self.usage = update_usage(self.usage, usage);
        sink(Event::Usage(self.usage))
    }

    fn open(&mut self, index: u64, block: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        self.has_content |= is_content(block);
        match block.get("type").tag() {
            "text" => {
                self.text_bytes = block.get("text").tag().len();
                block.get("citations").items().try_for_each(|citation| self.cite(citation))?;
                sink(Event::Text(block.get("text").text()))
            }
            "thinking" => {
                self.signature = block.get("signature").text().into_owned();
                sink(Event::Break)?;
                sink(Event::Reasoning(block.get("thinking").text()))
            }
            "redacted_thinking" => sink(Event::Signature(Signature::redacted(block.get("data").text()))),
            "tool_use" => {
                let input = Some(block.get("input")).filter(|input| !input.is_empty());
                self.first_input = input.map(|input| (index, Text::plain(input.raw()).into_owned()));
                sink(Event::Call { index, id: block.get("id").text(), name: block.get("name").text() })
            }
            _ => {
                self.skipping = Some(index);
                sink(Event::Skipped)
            }
        }
    }

    fn delta(&mut self, index: u64, delta: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let event = match delta.get("type").tag() {
            _ if self.skipping == Some(index) => return Ok(()),
            "text_delta" => {
                self.text_bytes += delta.get("text").tag().len();
                Event::Text(delta.get("text").text())
            }
            "citations_delta" => return self.cite(delta.get("citation")),
            "thinking_delta" => Event::Reasoning(delta.get("thinking").text()),
            "input_json_delta" => {
                let text = delta.get("partial_json").text();
                self.first_input.take_if(|_| !text.is_empty());
                Event::Arguments { index, text }
            }
            "signature_delta" => {
                self.signature.push(&delta.get("signature").text());
                return check_size(self.signature.as_escaped().len());
            }
            _ => return sink(Event::Skipped),
        };
        self.has_content = self.has_content || is_content(delta);
        sink(event)
    }

    fn cite(&mut self, citation: Json<'_>) -> Result<()> {
        let [url, title] = ["url", "title"].map(|field| citation.get(field).text().into_owned());
        self.citations.push(Citation { url, title, span: Span::All });
        self.citation_bytes += citation.raw().len() + size_of::<Citation<'_>>();
        check_size(self.citation_bytes)
    }

    fn close(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        for citation in mem::take(&mut self.citations) {
            sink(Event::Citation(Citation { span: Span::Last(self.text_bytes), ..citation }))?;
        }
        (self.skipping, self.has_open_block) = (None, false);
        if let Some((index, text)) = self.first_input.take() {
            sink(Event::Arguments { index, text })?;
        }
        let signature = mem::take(&mut self.signature);
        if signature.is_empty() { Ok(()) } else { sink(Event::Signature(Signature::new(signature))) }
    }
}

/// Whether a block or a delta holds anything but its type.
pub(crate) fn is_content(block: Json<'_>) -> bool {
    block.fields().any(|(key, value)| !key.is("type") && !value.is_empty())
}

/// Applies an event's usage. Counts are running totals, and zeros are ignored: some servers zero earlier counts.
pub(crate) fn update_usage(known: Usage, usage: Json<'_>) -> Usage {
    let mut updated = update_counts(known, usage);
    // The top-level counts omit work listed in `iterations`: compaction, an advisor, or a model before a fallback.
    let (mut all, mut inner) = (Usage::default(), [0_u32; 2]);
    for iteration in usage.get("iterations").items() {
        let counts = update_counts(Usage::default(), iteration);
        all.add(&counts);
        if !matches!(iteration.get("type").tag(), "message" | "compaction") {
            inner[0] = inner[0].saturating_add(counts.prompt().try_into().unwrap_or(u32::MAX));
            inner[1] = inner[1].saturating_add(charges::count(iteration.get("output_tokens")));
        }
    }
    if all.total() > 0 {
        updated.input = updated.input.max(all.input);
        updated.cache_read = updated.cache_read.max(all.cache_read);
        updated.cache_write = updated.cache_write.max(all.cache_write);
        updated.cache_write_1h = updated.cache_write_1h.max(all.cache_write_1h);
        updated.output = updated.output.max(all.output);
        updated.charges.inner_tokens = inner;
    }
    updated.charges.read(usage);
    updated
}

fn update_counts(known: Usage, usage: Json<'_>) -> Usage {
    let count = |count: Json<'_>, known| count.u64().filter(|count| *count > 0).unwrap_or(known);
    let cache_read = count(usage.get("cache_read_input_tokens"), known.cache_read);
    let cache_write = count(usage.get("cache_creation_input_tokens"), known.cache_write);
    let hourly = count(usage.get("cache_creation").get("ephemeral_1h_input_tokens"), known.cache_write_1h);
    let output = count(usage.get("output_tokens"), known.output);
    let reasoning = count(usage.get("output_tokens_details").get("thinking_tokens"), known.reasoning);
    Usage {
        input: count(usage.get("input_tokens"), known.input),
        cache_read,
        cache_write,
        cache_write_1h: hourly.min(cache_write),
        output,
        reasoning: reasoning.min(output),
        charges: known.charges,
    }
}

fn read_stop(holder: Json<'_>) -> Result<Option<Stop>> {
    Ok(Some(match holder.get("stop_reason").tag() {
        "" => return Ok(None),
        "stop_sequence" => Stop::Sequence(holder.get("stop_sequence").text().into_owned()),
        "max_tokens" | "pause_turn" => Stop::Length,
        "model_context_window_exceeded" => Stop::ContextFull,
        "refusal" => Stop::Filtered,
        fault @ ("error" | "schema_enforcement_failed") => {
            return Err(Failure::transient(format!("the provider stopped with the reason `{fault}`")));
        }
        _ => Stop::Finished,
    }))
}
