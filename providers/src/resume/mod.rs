//! Resumes a broken stream: joins several attempts, each of which may break off, into one stream for the client.
//!
//! It works on events in the client's dialect, so it is independent of providers. Until an attempt breaks, events pass
//! unchanged. They are held back only where half of something, such as a tool call, would be unusable.

mod overlap;

use std::mem;

use overlap::Overlap;
use waypost_config::ModelInfo;

use crate::error::{ApiError, Failure, Result};
use crate::memory::ConversationMemory;
use crate::request::Inbound;
use crate::stream::framing::{check_size, event_type};
use crate::stream::{SendWhen, StreamJoiner};
use crate::wire::json::{Index, Text};
use crate::wire::sse;

pub struct StreamResumer {
    joiner: Box<dyn StreamJoiner>,
    is_structured: bool,
    /// All answer text that the client has been sent.
    sent_text: Text<'static>,
    has_sent: bool,
    is_final: bool,
    attempt: Segment,
    index: Index,
}

#[derive(Default)]
struct Segment {
    held: Vec<u8>,
    holds_all: bool,
    /// `None` if the client has been sent nothing from an earlier attempt.
    overlap: Option<Overlap>,
}

impl StreamResumer {
    /// `None` for a request whose answers can't be joined.
    pub fn new(inbound: &Inbound, memory: &ConversationMemory) -> Option<Self> {
        let (root, client) = (inbound.root(), inbound.client_api());
        if inbound.choices() != 1 || !client.can_continue(root) {
            return None;
        }
        let joiner = client.joiner(memory).filter(|_| inbound.api().is_conversation())?;
        Some(Self {
            joiner,
            is_structured: client.is_structured(root),
            sent_text: Text::default(),
            has_sent: false,
            is_final: false,
            attempt: Segment::default(),
            index: Index::default(),
        })
    }

    /// Takes whole events from the current attempt. It fails if they can't be joined to what the client has.
    pub fn push(&mut self, events: &[u8], out: &mut Vec<u8>) -> Result<()> {
        sse::Parser::default().push(events, |event| {
            let data = self.index.read(event.data).unwrap_or_default();
            let (when, text) = self.joiner.read(event_type(event.name, data), data);
            let Segment { held, holds_all, overlap } = &mut self.attempt;
            sse::forward(event.name, event.data.as_bytes(), held);
            check_size(held.len() + self.sent_text.as_escaped().len())?;
            *holds_all |= when == SendWhen::AtEnd || (self.is_structured && !text.is_empty());
            let is_new = match overlap {
                Some(overlap) => overlap.push(&text.text().into_plain())?,
                None => true,
            };
            if *holds_all || when == SendWhen::WithNext || !is_new { Ok(()) } else { self.release(out) }
        })
    }

    /// Releases the held events, once the current attempt has completed successfully.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if let Some(overlap) = &mut self.attempt.overlap {
            overlap.finish()?;
        }
        self.release(out)
    }

    pub fn can_resume(&self) -> bool {
        !self.is_final
    }

    /// The request for the rest of the answer, or `None` if the client has none of its text.
    pub fn continuation_request(&self, inbound: &Inbound, model: &ModelInfo) -> Result<Option<Inbound>> {
        let (root, client) = (inbound.root(), inbound.api().client_api());
        let body = || client.continuation(root, &self.sent_text.to_plain(), prefills(inbound, model));
        let asked = (!self.sent_text.is_blank()).then(|| inbound.with_body(body().into())).transpose();
        asked.map_err(|error| Failure::unsupported(error.message))
    }

    /// Starts a new attempt, which answers [`continuation_request`](Self::continuation_request), and discards what the broken one left unsent.
    pub fn start_attempt(&mut self, inbound: &Inbound, model: &ModelInfo) {
        let overlap = || Overlap::new(&self.sent_text.to_plain(), prefills(inbound, model));
        self.attempt = Segment { overlap: self.has_sent.then(overlap), ..Segment::default() };
    }

    /// Ends the stream with the client dialect's error event.
    pub fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.joiner.fail(error, out);
    }

    fn release(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.has_sent = true;
        sse::Parser::default().push(&mem::take(&mut self.attempt.held), |event| {
            let data = self.index.read(event.data).unwrap_or_default();
            let kind = event_type(event.name, data);
            let (when, text) = self.joiner.read(kind, data);
            self.is_final |= when == SendWhen::Final;
            match self.attempt.overlap.as_mut().filter(|_| data.exists()) {
                Some(overlap) => {
                    let text = overlap.trim(text.text());
                    self.sent_text.push(&text);
                    self.joiner.append(kind, data, text, out);
                }
                None => {
                    self.sent_text.push(&text.text());
                    self.joiner.observe(kind, data);
                    sse::forward(event.name, event.data.as_bytes(), out);
                }
            }
            Ok(())
        })
    }
}

fn prefills(inbound: &Inbound, model: &ModelInfo) -> bool {
    model.supports_prefill == Some(true) && inbound.client_api().takes_prefill(inbound.root())
}
