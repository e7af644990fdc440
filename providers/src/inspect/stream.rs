//! Holds a stream's tool calls back until they are judged, while its text goes on to the client.
//!
//! If the calls are refused, the model is asked again, and that round's stream is joined to what the client has.

use std::mem;

use super::answer::{WholeAnswer, unreadable};
use crate::error::{ApiError, Failure};
use crate::memory::ConversationMemory;
use crate::request::Inbound;
use crate::stream::framing::{check_size, event_type};
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Index, Json, Text};
use crate::wire::sse;

pub struct HeldStream {
    request: Inbound,
    /// `None` if streams for this request can't be joined. Then nothing is sent before the calls are judged.
    joiner: Option<Box<dyn StreamJoiner>>,
    /// The answer must be one JSON document, so text from two rounds can't be joined.
    is_structured: bool,
    has_sent: bool,
    has_sent_text: bool,
    round: Round,
    index: Index,
}

#[derive(Default)]
struct Round {
    /// Every event so far. Those from `sent` on are held.
    events: Vec<u8>,
    sent: usize,
    /// The bytes of answer text in the events that were sent.
    sent_text: usize,
    holds_rest: bool,
    has_call: bool,
    /// The client has events of an earlier round.
    continues: bool,
}

impl HeldStream {
    pub fn new(request: &Inbound, memory: &ConversationMemory) -> Self {
        let client = request.client_api();
        Self {
            joiner: client.joiner(memory).filter(|_| request.choices() == 1),
            is_structured: client.is_structured(request.root()),
            request: request.clone(),
            has_sent: false,
            has_sent_text: false,
            round: Round::default(),
            index: Index::default(),
        }
    }

    /// Takes whole events, and writes those that need not wait.
    pub fn push(&mut self, events: &[u8], out: &mut Vec<u8>) -> Result<(), ApiError> {
        // A comment says that the stream was resumed, and the parser would drop it.
        sse::split(events).filter(|it| it.starts_with(b":")).for_each(|comment| out.extend_from_slice(comment));
        let pushed = sse::Parser::default().push(events, |event| {
            let data = self.index.read(event.data).unwrap_or_default();
            let kind = event_type(event.name, data);
            let has_call = self.request.client_api().has_call(kind, data);
            let when = match self.joiner.as_ref().map(|joiner| joiner.read(kind, data)) {
                Some((when, text)) if !has_call && (!self.is_structured || text.is_empty()) => when,
                _ => SendWhen::AtEnd,
            };
            // What closes the blocks before a call, such as a signature, belongs with what the client has.
            if when == SendWhen::AtEnd && !mem::replace(&mut self.round.holds_rest, true) && self.round.sent > 0 {
                self.release(out)?;
            }
            self.round.has_call |= has_call;
            sse::forward(event.name, event.data.as_bytes(), &mut self.round.events);
            check_size(self.round.events.len())?;
            if self.round.holds_rest || when == SendWhen::WithNext { Ok(()) } else { self.release(out) }
        });
        pushed.map_err(|_| unreadable())
    }

    /// The round's whole answer, once its stream has ended. `None` if it has no call to judge.
    pub fn answer(&self) -> Result<Option<WholeAnswer>, ApiError> {
        if !self.round.has_call {
            return Ok(None);
        }
        let answer = WholeAnswer::read(&self.request, &self.round.events)?;
        if !self.request.client_api().agrees(&self.round.events, answer.root()) {
            let message =
                "The provider streamed a tool call in pieces that the hooks can't check. Try without streaming.";
            return Err(ApiError { message: message.to_owned(), ..unreadable() });
        }
        Ok(Some(answer))
    }

    /// Ends the stream with the events that were held.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), ApiError> {
        self.release(out).map_err(|_| unreadable())
    }

    /// Ends the stream with the calls of `edited`, in place of those that were held.
    pub fn finish_with(&mut self, edited: &WholeAnswer, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let events = edited.write(&self.request)?;
        let Some(joiner) = self.joiner.as_mut().filter(|_| self.round.sent > 0) else {
            self.round.events = events.into();
            return self.finish(out);
        };
        let (mut to_skip, mut has_call) = (self.round.sent_text, false);
        let written = sse::Parser::default().push(&events, |event| {
            let Ok(data) = self.index.read(event.data) else {
                sse::forward(event.name, event.data.as_bytes(), out);
                return Ok(());
            };
            let kind = event_type(event.name, data);
            let text = joiner.read(kind, data).1.str().unwrap_or_default();
            let unsent = text.get(to_skip..).unwrap_or_default();
            to_skip = to_skip.saturating_sub(text.len());
            has_call |= self.request.client_api().has_call(kind, data);
            if has_call || !unsent.is_empty() {
                joiner.append(kind, data, Text::plain(unsent), out);
            }
            Ok(())
        });
        written.map_err(|_| unreadable())
    }

    /// Discards the events that were held, and awaits the next round's.
    pub fn next_round(&mut self) {
        self.round = Round { continues: self.has_sent, ..Round::default() };
    }

    /// Ends the stream with an error, in place of the events that were held.
    pub fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        match self.joiner.as_mut().filter(|_| self.has_sent) {
            Some(joiner) => joiner.fail(error, out),
            None => self.request.api().error_event(error, out),
        }
    }

    fn release(&mut self, out: &mut Vec<u8>) -> Result<(), Failure> {
        let Round { events, sent, sent_text, continues, .. } = &mut self.round;
        let held = &events[mem::replace(sent, events.len())..];
        self.has_sent |= !held.is_empty();
        sse::Parser::default().push(held, |event| {
            let data = self.index.read(event.data).unwrap_or_default();
            let kind = event_type(event.name, data);
            let Some(joiner) = self.joiner.as_mut().filter(|_| data.exists()) else {
                sse::forward(event.name, event.data.as_bytes(), out);
                return Ok(());
            };
            let text = joiner.read(kind, data).1.str().unwrap_or_default();
            if *continues && !is_error(kind, data) {
                let gap = if self.has_sent_text && *sent_text == 0 && !text.is_empty() { "\n\n" } else { "" };
                joiner.append(kind, data, Text::plain(format!("{gap}{text}")), out);
            } else {
                joiner.observe(kind, data);
                sse::forward(event.name, event.data.as_bytes(), out);
            }
            *sent_text += text.len();
            self.has_sent_text |= !text.is_empty();
            Ok(())
        })
    }
}

/// Whether this is the event with which a round's stream broke off.
fn is_error(kind: &str, event: Json<'_>) -> bool {
    kind == "response.failed" || !event.get("error").is_null()
}
