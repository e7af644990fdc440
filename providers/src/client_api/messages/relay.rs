//! Passes a Messages reply through to a client of the same dialect.

use std::mem;

use super::reshape::{self, Aggregator};
use super::{write_error, write_event};
use crate::classify;
use crate::dialect::chat::arguments::is_json;
use crate::dialect::messages::decode::{is_content, update_usage};
use crate::error::{ApiError, Failure, Result};
use crate::memory::Issuer;
use crate::stream::framing::{Frame, check_size, event_type, invalid_arguments};
use crate::stream::{Passthrough, Progress};
use crate::wire::json::{Edits, Json, Out, Text, object};
use crate::wire::sse;

#[derive(Default)]
pub(super) struct ForwardedReply {
    issuer: Issuer,
    progress: Progress,
    /// Collects the stream into one body, if the client did not ask for a stream.
    aggregator: Option<Box<Aggregator>>,
    signature: String,
    /// The arguments so far, if the open block is a tool call.
    arguments: Option<Text<'static>>,
    has_invalid_arguments: bool,
    has_open_block: bool,
}

impl ForwardedReply {
    pub(super) fn new(issuer: Issuer, streams: bool) -> Self {
        Self { issuer, aggregator: (!streams).then(Box::default), ..Self::default() }
    }

    fn event(&mut self, kind: &str, event: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (delta, mut has_content) = (event.get("delta"), false);
        match kind {
            "content_block_delta" => {
                has_content = is_content(delta);
                self.progress.content_bytes += content_bytes(delta);
                self.signature.push_str(delta.get("signature").tag());
                self.progress.kept_bytes = self.signature.len();
                if let Some(arguments) = &mut self.arguments {
                    arguments.push(&delta.get("partial_json").text());
                    self.progress.kept_bytes += arguments.as_escaped().len();
                }
                check_size(self.progress.kept_bytes)?;
            }
            "content_block_start" => {
                self.has_open_block = true;
                self.check_arguments();
                self.arguments = event.get("content_block").get("type").is("tool_use").then(Text::default);
                has_content = is_content(event.get("content_block"));
                self.progress.content_bytes += content_bytes(event.get("content_block"));
                self.signature = signature(event.get("content_block")).into();
                self.issuer.report_resources(event.get("content_block"));
                if event.get("content_block").get("type").is("web_search_tool_result") {
                    self.progress.saw_hosted_tool("web_search");
                }
            }
            "content_block_stop" => {
                self.has_open_block = false;
                self.issuer.record(&mem::take(&mut self.signature));
            }
            "message_start" => {
                self.count(event.get("message"));
                self.issuer.report_resources(event.get("message"));
            }
            "message_delta" => {
                self.count(event);
                self.check_arguments();
                if self.has_invalid_arguments && matches!(delta.get("stop_reason").tag(), "tool_use" | "end_turn") {
                    return Err(invalid_arguments());
                }
                self.issuer.report_resources(delta);
                has_content = !delta.get("stop_reason").is_empty();
                self.progress.stopped |= has_content;
            }
            "message_stop" if self.progress.committed => return self.end(Some(event), out),
            "message_stop" => return Err(Failure::unfinished()),
            "ping" => {
                if self.has_open_block {
                    self.progress.saw_heartbeat();
                }
                // Early pings are dropped, because clients refuse a stream that does not begin with `message_start`.
                if !self.progress.committed {
                    return Ok(());
                }
            }
            _ => {}
        }
        if has_content {
            self.progress.saw_content();
        }
        match &mut self.aggregator {
            Some(aggregator) => aggregator.add(kind, event)?,
            None => sse::forward(kind, event.raw().as_bytes(), out),
        }
        Ok(())
    }

    fn check_arguments(&mut self) {
        self.has_invalid_arguments |= self.arguments.take().is_some_and(|text| !text.is_blank() && !is_json(&text));
    }

    fn end(&mut self, event: Option<Json<'_>>, out: &mut Vec<u8>) -> Result<()> {
        match (self.aggregator.take(), event) {
            (Some(aggregator), _) => aggregator.write(out)?,
            (None, Some(event)) => sse::forward("message_stop", event.raw().as_bytes(), out),
            (None, None) => write_event("message_stop", object! {}, out),
        }
        self.progress.done = true;
        Ok(())
    }

    fn whole(&mut self, message: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
        let content = message.get("content");
        if !content.first().exists() && message.get("stop_reason").is_empty() {
            return Err(classify::no_answer(message.raw()));
        }
        content.items().for_each(|block| self.issuer.record(signature(block)));
        self.progress.content_bytes = content.items().map(content_bytes).sum();
        self.count(message);
        self.issuer.report_resources(message);
        if self.aggregator.is_none() {
            reshape::write_as_stream(message, out);
        } else {
            let mut edits = Edits::default();
            if content.is_null() {
                edits.set(message, "content", Out::EMPTY_ARRAY);
            }
            out.append(&mut edits.apply(message));
        }
        self.progress.saw_content();
        self.progress.done = true;
        Ok(())
    }

    fn count(&mut self, holder: Json<'_>) {
        let usage = holder.get("usage");
        if !usage.is_empty() {
            self.progress.usage = Some(update_usage(self.progress.usage.unwrap_or_default(), usage));
        }
    }
}

impl Passthrough for ForwardedReply {
    fn frame(&mut self, frame: Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
        match frame {
            Frame::Event { name, data } => self.event(event_type(name, data), data, out),
            Frame::Whole(message) => self.whole(message, out),
            Frame::Done | Frame::End if self.progress.stopped => self.end(None, out),
            Frame::Done | Frame::End => Err(Failure::unfinished()),
        }
    }

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        write_error(error, out);
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

/// The bytes of text, thinking and tool input in a block or a delta.
fn content_bytes(block: Json<'_>) -> u64 {
    let bytes = block.fields().map(|(key, value)| match key.tag() {
        "text" | "thinking" | "partial_json" => value.tag().len(),
        "input" if !value.is_empty() => value.raw().len(),
        _ => 0,
    });
    bytes.sum::<usize>() as u64
}

fn signature(block: Json<'_>) -> &str {
    match block.get("type").tag() {
        "thinking" => block.get("signature").tag(),
        "redacted_thinking" => block.get("data").tag(),
        _ => "",
    }
}
