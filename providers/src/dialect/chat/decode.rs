//! Decodes a chat provider's reply into the shared model's events.

use serde_json::Value;

use super::{calls::Calls, ending::EndSignals, fields, merge::merge};
use crate::classify;
use crate::error::Result;
use crate::model::{Citation, Event, Signature, Sink, Source, Span, Stop};
use crate::stream::framing::{Frame, FrameDecoder, check_size, unreadable};
use crate::wire::json::{Index, Json, Text};

/// The signature label for reasoning that is sent back in `reasoning`. The value holds any `reasoning_details`.
pub(super) const IN_REASONING: &str = "reasoning";
/// The signature labels for an `extra_content` value that is sent back on a call, or on the message.
pub(super) const ON_CALL: &str = "call";
pub(super) const ON_MESSAGE: &str = "message";

#[derive(Default)]
pub(super) struct ReplyDecoder {
    calls: Calls,
    has_content: bool,
    /// Reasoning arrived in the `reasoning` field, and its `IN_REASONING` label has not been emitted yet.
    unlabelled: bool,
    /// Held until the end, since some servers give a finish reason after each call.
    stop: Option<Stop>,
    /// Content has followed a finish reason.
    finished_early: bool,
    has_text: bool,
    usage_came_last: bool,
    /// The latest list of sources, which search models repeat in every chunk.
    sources: String,
    details: Value,
    details_bytes: usize,
}

impl FrameDecoder for ReplyDecoder {
    fn frame(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (reply, is_whole) = match frame {
            Frame::Done => return self.end(true, sink),
            Frame::End => return self.end(false, sink),
            Frame::Event { data, .. } => (data, false),
            Frame::Whole(reply) => (reply, true),
        };
        if !self.has_content {
            sink(Event::Model(reply.get("model").text()))?;
        }
        let usage = fields::read_reply_usage(reply);
        if let Some(usage) = usage {
            sink(Event::Usage(usage))?;
        }
        if let Some(sources) = reply.get("search_results").or(reply.get("citations")).some() {
            sources.raw().clone_into(&mut self.sources);
        }
        let choice = reply.get("choices").first();
        let message = choice.get(if is_whole { "message" } else { "delta" });
        let reason = fields::finish_reason(choice.get("finish_reason"), false);
        if is_whole {
            reason.clone()?;
        }
        self.message(message, is_whole, sink)?;
        self.usage_came_last |= usage.is_some();
        let stop = match reason? {
            Some("length") => Stop::Length,
            Some("content_filter") => Stop::Filtered,
            None if !is_whole => return Ok(()),
            None if !self.has_content => return Err(classify::no_answer(reply.raw())),
            _ => Stop::Finished,
        };
        self.stop.take_if(|known| *known == Stop::Finished);
        self.stop.get_or_insert(stop);
        Ok(())
    }
}

impl ReplyDecoder {
    /// `saw_done` is whether `[DONE]` arrived.
    fn end(&mut self, saw_done: bool, sink: &mut Sink<'_>) -> Result<()> {
        let ending = EndSignals { saw_done, has_usage: self.usage_came_last, calls: &self.calls };
        if ending.is_complete(self.stop.is_some(), self.finished_early, self.has_text) {
            let stop = self.stop.take().unwrap_or(Stop::Finished);
            self.sign(sink)?;
            self.announce(self.calls.list.len(), sink)?;
            for (index, call) in (0..).zip(&mut self.calls.list).filter(|(_, call)| call.is_announced) {
                // Blank arguments are filled in later, where the client's kind of tool is known.
                call.arguments.end(true);
                sink(Event::Arguments { index, text: call.arguments.take() })?;
            }
            for source in Index::default().read(&self.sources).unwrap_or_default().items() {
                let (url, title) = (source.get("url").or(source).text(), source.get("title").text());
                sink(Event::Citation(Citation { url, title, span: Span::All }))?;
            }
            sink(Event::Stop(stop))?;
        }
        sink(Event::Done)
    }

    fn message(&mut self, message: Json<'_>, is_whole: bool, sink: &mut Sink<'_>) -> Result<()> {
        let (mut content, mut refusal, mut calls, mut extra) = <(Json<'_>, Json<'_>, Json<'_>, Json<'_>)>::default();
        let (mut has_reasoning, mut annotations, mut images) = (false, Json::default(), Json::default());
        for (key, value) in message.fields().filter(|(_, value)| !value.is_empty()) {
            match key.tag() {
                "content" => content = value,
                "refusal" => refusal = value,
                "tool_calls" => calls = value,
                "function_call" if !value.get("name").is_empty() || !value.get("arguments").is_empty() => {
                    calls = calls.or(value)
                }
                "extra_content" => extra = value,
                "reasoning" | "reasoning_content" | "reasoning_text" => has_reasoning = true,
                "reasoning_details" => self.add_details(value)?,
                "annotations" => annotations = value,
                "images" => images = value,
                "executed_tools" => sink(Event::Skipped)?,
                _ => {}
            }
        }
        if has_reasoning {
            let (field, text) = fields::reasoning(message);
            self.unlabelled |= field == IN_REASONING;
            self.has_content = true;
            sink(Event::Reasoning(text.text()))?;
        }
        let (thought, text) =
            if content.is_array() { fields::split_chunks(content) } else { (Text::default(), content.text()) };
        self.has_content |= !thought.is_empty();
        sink(Event::Reasoning(thought))?;
        let has_text = !text.is_empty() || refusal.exists() || images.exists();
        if has_text || has_reasoning || calls.exists() {
            self.finished_early |= self.stop.take_if(|stop| *stop == Stop::Finished).is_some();
            self.usage_came_last = false;
        }
        self.has_text |= has_text;
        if has_text {
            self.announce(self.calls.list.len(), sink)?;
        }
        if has_text || calls.exists() {
            self.has_content = true;
            self.sign(sink)?;
        }
        sign_extra(extra, ON_MESSAGE, sink)?;
        sink(Event::Text(text))?;
        sink(Event::Refusal(refusal.text()))?;
        annotations.items().try_for_each(|note| sink(Citation::of_annotation(note, 0)))?;
        images.items().try_for_each(|image| match Source::from_url(image.get("image_url").get("url").tag()) {
            Source::Data { media_type, base64 } => sink(Event::Image { media_type: Text::plain(media_type), base64 }),
            Source::Url(_) => sink(Event::Skipped),
        })?;
        calls.one_or_many().try_for_each(|call| self.call(call, is_whole, sink))
    }

    fn call(&mut self, delta: Json<'_>, is_whole: bool, sink: &mut Sink<'_>) -> Result<()> {
        let (position, _) = self.calls.add(delta, is_whole, false)?;
        if !self.calls.list[position].is_announced {
            self.announce(position, sink)?;
            sign_extra(delta.get("extra_content"), ON_CALL, sink)?;
        }
        // A name may come in pieces, and is complete once the arguments begin.
        if self.calls.list[position].arguments.has_started() && !self.calls.list[position].name.is_empty() {
            self.announce(position + 1, sink)?;
            sink(Event::Arguments { index: position as u64, text: self.calls.list[position].arguments.take() })?;
        }
        Ok(())
    }

    /// Emits `Event::Call` for each of the first `count` calls that has not been announced yet.
    fn announce(&mut self, count: usize, sink: &mut Sink<'_>) -> Result<()> {
        for (index, call) in (0..).zip(&mut self.calls.list[..count]) {
            if !call.is_announced && !call.is_empty() {
                call.is_announced = true;
                sink(Event::Call { index, id: call.id.borrowed(), name: call.name.borrowed() })?;
            }
        }
        Ok(())
    }

    fn add_details(&mut self, details: Json<'_>) -> Result<()> {
        self.details_bytes += details.raw().len();
        check_size(self.details_bytes)?;
        merge(&mut self.details, serde_json::from_str(details.raw()).map_err(unreadable)?, "");
        Ok(())
    }

    /// Ends the current reasoning with a signature that holds what is needed to send it back next turn.
    fn sign(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        if !std::mem::take(&mut self.unlabelled) && self.details.is_null() {
            return Ok(());
        }
        let details = self.details.take();
        let is_signed = |detail: &Value| detail["signature"].is_string() || detail["data"].is_string();
        let has_signature = details.as_array().is_some_and(|details| details.iter().any(is_signed));
        let value = if has_signature { Text::plain(details.to_string()) } else { Text::default() };
        sink(Event::Signature(Signature { label: Text::plain(IN_REASONING), ..Signature::new(value) }))
    }
}

fn sign_extra(extra: Json<'_>, label: &str, sink: &mut Sink<'_>) -> Result<()> {
    if fields::signatures(extra).next().is_none() {
        return Ok(());
    }
    sink(Event::Signature(Signature { label: Text::plain(label), ..Signature::new(Text::plain(extra.raw())) }))
}
