//! Finds stop sequences in text that arrives in pieces.

use std::mem;

use serde_json::Value;

use crate::error::Result;

pub(crate) const MAX_SEQUENCE_BYTES: usize = 256;

/// Cuts the reply of one client dialect at its first stop sequence.
pub(crate) trait StopFilter: Send + Sync {
    /// Edits a reply that is not a stream.
    fn whole(&mut self, reply: &mut Value);

    /// Writes what the client should get of one event, whose `data` is a JSON object.
    fn event(&mut self, name: &str, data: Value, out: &mut Vec<u8>) -> Result<()>;
}

pub(crate) struct StopMatcher(pub Vec<String>);

/// The state of one choice's text.
#[derive(Default)]
pub(crate) struct HeldText {
    /// The end of the text, which may be the start of a stop sequence.
    pub held: String,
    pub stopped_by: Option<String>,
}

impl StopMatcher {
    /// Adds a piece, and returns the text that can be sent. A suffix that may start a stop sequence is held back.
    pub(crate) fn pass(&self, text: &mut HeldText, piece: &str, is_last: bool) -> String {
        text.held.push_str(piece);
        let found = self.0.iter().filter_map(|stop| Some((text.held.find(stop)?, stop)));
        // A model stops at the sequence that is complete first.
        if let Some((at, stop)) = found.min_by_key(|(at, stop)| (at + stop.len(), *at)) {
            text.stopped_by = Some(stop.clone());
            text.held.truncate(at);
            return mem::take(&mut text.held);
        }
        let length = text.held.len();
        let may_begin =
            |at: &usize| text.held.get(*at..).is_some_and(|end| self.0.iter().any(|stop| stop.starts_with(end)));
        let held_from = (length.saturating_sub(MAX_SEQUENCE_BYTES)..length).find(may_begin).filter(|_| !is_last);
        let held = text.held.split_off(held_from.unwrap_or(length));
        mem::replace(&mut text.held, held)
    }
}
