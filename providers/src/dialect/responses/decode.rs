//! Decodes a Responses provider's reply into the shared model's events.

use std::collections::HashMap;

use crate::classify;
use crate::dialect::chat::fields;
use crate::error::{Failure, Result};
use crate::model::{Citation, Event, Signature, Sink, Stop};
use crate::stream::framing::{Frame, FrameDecoder, event_type};
use crate::wire::file_type;
use crate::wire::json::{Json, Text};

/// The signature label for raw reasoning text, as opposed to a summary.
pub(super) const RAW_TEXT: &str = "text";
const MAX_ITEMS: usize = 4096;

/// An item arrives up to three times: as deltas, in its `done` event, and in the final event. The first is used.
#[derive(Default)]
pub(super) struct ReplyDecoder {
    items: HashMap<u64, Item>,
    has_finished_items: bool,
    has_open_item: bool,
}

#[derive(Default)]
struct Item {
    announced: bool,
    streamed: bool,
    finished: bool,
}

impl FrameDecoder for ReplyDecoder {
    fn frame(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match frame {
            Frame::Done | Frame::End => sink(Event::Done),
            Frame::Event { name, data } => self.event(event_type(name, data), data, sink),
            Frame::Whole(response) => {
                let status = response.get("status").tag();
                let has_answer = match status {
                    "" => !response.get("output").is_empty(),
                    _ => matches!(status, "completed" | "incomplete"),
                };
                if has_answer { self.end(response, false, sink) } else { Err(classify::no_answer(response.raw())) }
            }
        }
    }
}

impl ReplyDecoder {
    fn event(&mut self, kind: &str, event: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (index, text) = (event.get("output_index").u64().unwrap_or(0), event.get("delta").text());
        let is_empty = text.is_empty();
        let delta = match kind.strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" => Event::Text(text),
            "refusal.delta" => Event::Refusal(text),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => Event::Reasoning(text),
            "function_call_arguments.delta" if self.item(index)?.announced => Event::Arguments { index, text },
            "reasoning_summary_part.added" if self.item(index)?.streamed => Event::Reasoning(Text::plain("\n\n")),
            "output_item.added" => {
                *self.item(index)? = Item::default();
                self.has_open_item = true;
                return self.announce(index, event.get("item"), sink);
            }
            "output_item.done" => {
                self.has_open_item = false;
                return self.finish_item(index, event.get("item"), sink);
            }
            "" if self.has_open_item && matches!(kind, "keepalive" | "ping") => return sink(Event::Heartbeat),
            "created" => return sink(Event::Model(event.get("response").get("model").text())),
            "completed" | "done" => return self.end(event.get("response"), false, sink),
            "incomplete" => return self.end(event.get("response"), true, sink),
            "failed" | "cancelled" => return Err(classify::no_answer(event.get("response").raw())),
            _ => return Ok(()),
        };
        self.item(index)?.streamed |= !is_empty;
        sink(delta)
    }

    fn item(&mut self, index: u64) -> Result<&mut Item> {
        if self.items.len() > MAX_ITEMS {
            return Err(Failure::transient(format!("the provider sent over {MAX_ITEMS} items")));
        }
        Ok(self.items.entry(index).or_default())
    }

    fn announce(&mut self, index: u64, item: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        if item.get("type").is("message") {
            sink(Event::Phase(item.get("phase").text()))?;
        }
        let (state, name) = (self.item(index)?, item.get("name").text());
        if state.announced || !item.get("type").is("function_call") || name.is_empty() {
            return Ok(());
        }
        state.announced = true;
        sink(Event::Call { index, id: item.get("call_id").or(item.get("id")).text(), name })
    }

    fn finish_item(&mut self, index: u64, item: Json<'_>, sink: &mut Sink<'_>) -> Result<()> {
        // If a server omits `output_index`, every item has index 0, so a second finish means a new item.
        if self.item(index)?.finished {
            *self.item(index)? = Item::default();
        }
        self.announce(index, item, sink)?;
        self.has_finished_items = true;
        let state = self.item(index)?;
        state.finished = true;
        let streamed = state.streamed;
        let (content, summary) = (item.get("content"), item.get("summary"));
        match item.get("type").tag() {
            "function_call" if streamed => Ok(()),
            "function_call" => sink(Event::Arguments { index, text: fields::arguments(item.get("arguments"), true) }),
            "message" => {
                let mut offset = 0;
                for part in content.items() {
                    if !streamed {
                        sink(Event::Text(part.get("text").text()))?;
                        sink(Event::Refusal(part.get("refusal").text()))?;
                    }
                    part.get("annotations").items().try_for_each(|note| sink(Citation::of_annotation(note, offset)))?;
                    offset += part.get("text").str().map_or(0, |text| text.chars().count());
                }
                sink(Event::Break)
            }
            "reasoning" => {
                if !streamed {
                    let parts = if summary.is_empty() { content } else { summary };
                    sink(Event::Reasoning(Text::paragraphs(parts.items().map(|part| part.get("text").text()))))?;
                }
                let (label, value) = match item.get("encrypted_content").some_text() {
                    Some(value) => (item.get("id").text(), value),
                    None => (Text::plain(if content.is_empty() { "" } else { RAW_TEXT }), Text::default()),
                };
                sink(Event::Signature(Signature { label, ..Signature::new(value) }))
            }
            "image_generation_call" if item.get("result").is_string() => {
                let base64 = item.get("result").text();
                let media_type = Text::plain(file_type::of_base64(base64.as_escaped()).unwrap_or("image/png"));
                sink(Event::Image { media_type, base64 })
            }
            _ => sink(Event::Skipped),
        }
    }

    fn end(&mut self, response: Json<'_>, is_incomplete: bool, sink: &mut Sink<'_>) -> Result<()> {
        let status = response.get("status");
        if status.is("failed") {
            return Err(classify::no_answer(response.raw()));
        }
        sink(Event::Model(response.get("model").text()))?;
        if let Some(usage) = fields::read_reply_usage(response) {
            sink(Event::Usage(usage))?;
        }
        // Event indexes may not match positions in `output`, so use it only if they do, or if no item was finished.
        let output = response.get("output");
        let lines_up = self.items.keys().max().is_none_or(|last| *last < output.items().count() as u64);
        if lines_up || !self.has_finished_items {
            for (index, item) in (0..).zip(output.items()) {
                if !self.item(index)?.finished {
                    self.finish_item(index, item, sink)?;
                }
            }
        }
        sink(Event::Stop(match response.get("incomplete_details").get("reason").tag() {
            "content_filter" => Stop::Filtered,
            _ if is_incomplete || status.is("incomplete") => Stop::Length,
            _ => Stop::Finished,
        }))?;
        sink(Event::Done)
    }
}
