//! A tool call's arguments, from a server that may state them more than once.
//!
//! Pieces are normally joined. Some servers also send the whole text again at the end, send all of it so far in each
//! piece, or open with `{}`. A piece that looks like one of these can be valid JSON too, so from there on the pieces
//! are held back, and the reading that gives valid JSON is chosen when the call ends.

use std::mem;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::wire::json::Text;

#[derive(Default)]
pub(crate) struct Arguments {
    /// Escaped, as are the others.
    accepted: String,
    /// How much of it has been taken.
    taken: usize,
    nesting: Nesting,
    held: String,
    /// Where the last piece in `held` begins that repeats all of `accepted`.
    restart: Option<usize>,
    /// It opened with `{}`, which counts only if nothing follows.
    opened_empty: bool,
}

impl Arguments {
    /// `is_last` says that nothing is expected to follow.
    pub(crate) fn push(&mut self, piece: &Text<'_>, is_last: bool) {
        let text = piece.as_escaped();
        let opens = text.trim_start().starts_with('{');
        if text == "{}" && self.accepted.is_empty() && !is_last {
            self.opened_empty = true;
            return;
        }
        let repeats = opens && self.nesting.has_begun && text.starts_with(&self.accepted);
        if repeats {
            self.restart = Some(self.held.len());
        }
        if repeats || !self.held.is_empty() || (opens && self.nesting.is_closed()) {
            self.held.push_str(text);
        } else {
            self.accept(text);
        }
    }

    /// What has been accepted since the last time.
    pub(crate) fn take(&mut self) -> Text<'_> {
        Text::escaped(&self.accepted[mem::replace(&mut self.taken, self.accepted.len())..])
    }

    /// Decides on what was held back, once the call has ended. A call that a limit cut off never gets `{}`.
    pub(crate) fn end(&mut self, was_cut: bool) {
        let held = mem::take(&mut self.held);
        let after_restart = self.restart.take().and_then(|at| held.get(at + self.accepted.len()..));
        let completes = |rest: &&str| is_json(&Text::escaped([&self.accepted, *rest].concat()));
        match [Some(&*held), after_restart].into_iter().flatten().filter(|_| !held.is_empty()).find(completes) {
            Some(rest) => self.accept(rest),
            None if held.is_empty() || self.equals(&Text::escaped(&*held)) => {}
            None => self.accept(after_restart.unwrap_or(&held)),
        }
        if self.is_blank() && (self.opened_empty || !was_cut) {
            self.accept("{}");
        }
    }

    /// Whether a text says nothing but what has been accepted, in any layout and any number of times.
    pub(crate) fn equals(&self, text: &Text<'_>) -> bool {
        let Ok(own) = serde_json::from_str::<Value>(&Text::escaped(&*self.accepted).to_plain()) else { return false };
        let is_same = |value: Value| value == own || value.as_object().is_some_and(|fields| fields.is_empty());
        Deserializer::from_str(&text.to_plain()).into_iter().all(|value| value.is_ok_and(is_same))
    }

    pub(crate) fn is_blank(&self) -> bool {
        Text::escaped(&*self.accepted).is_blank()
    }

    pub(crate) fn has_started(&self) -> bool {
        self.opened_empty || !self.is_blank()
    }

    /// Whether an object has been opened and closed.
    pub(crate) fn is_closed(&self) -> bool {
        self.nesting.is_closed()
    }

    /// Whether the pieces so far end where an object does.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_closed() || (self.opened_empty && self.is_blank()) || self.held.ends_with('}')
    }

    /// Whether all has been taken, and is JSON.
    pub(crate) fn is_valid(&self) -> bool {
        self.held.is_empty()
            && self.taken == self.accepted.len()
            && self.nesting.depth == 0
            && is_json(&Text::escaped(&*self.accepted))
    }

    fn accept(&mut self, text: &str) {
        self.nesting.read(&Text::escaped(text).to_plain());
        self.accepted.push_str(text);
    }
}

pub(crate) fn is_json(arguments: &Text<'_>) -> bool {
    serde_json::from_str::<IgnoredAny>(&arguments.to_plain()).is_ok()
}

/// Follows the braces of a text that comes in pieces.
#[derive(Default)]
struct Nesting {
    has_begun: bool,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            match (byte, self.in_string) {
                _ if mem::take(&mut self.after_backslash) => {}
                (b'\\', true) => self.after_backslash = true,
                (b'"', _) => self.in_string = !self.in_string,
                (b'{', false) => (self.depth, self.has_begun) = (self.depth + 1, true),
                (b'}', false) => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.has_begun && self.depth == 0
    }
}
