//! Assembles a streamed tool call's arguments, which some servers send more than once.
//!
//! Pieces are normally concatenated. But some servers repeat the whole text at the end, send the text so far in every
//! piece, or start with `{}`. Such a piece could also be a real continuation, so it and all later pieces are held back.
//! When the call ends, the interpretation that gives valid JSON wins.

use std::mem;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::wire::json::Text;

#[derive(Default)]
pub(crate) struct Arguments {
    /// The text that is known to belong to the arguments. It is JSON-escaped, as is `held`.
    accepted: String,
    /// How many bytes of `accepted` have been returned by `take`.
    taken: usize,
    nesting: Nesting,
    held: String,
    /// The offset in `held` of the last piece that repeats all of `accepted`.
    restart: Option<usize>,
    /// The first piece was `{}`, which is the value only if nothing else follows.
    opened_empty: bool,
}

impl Arguments {
    /// `is_last` is whether this is expected to be the final piece.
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

    /// Returns the text that has been accepted since the previous call.
    pub(crate) fn take(&mut self) -> Text<'_> {
        Text::escaped(&self.accepted[mem::replace(&mut self.taken, self.accepted.len())..])
    }

    /// Resolves the held pieces when the call ends. If `was_cut`, blank arguments are not replaced with `{}`.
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

    /// Whether `text` only repeats the accepted JSON value, in any formatting and any number of times.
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

    /// Whether the pieces so far end with a complete object.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_closed() || (self.opened_empty && self.is_blank()) || self.held.ends_with('}')
    }

    /// Whether all of the text has been taken, and is valid JSON.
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

/// Tracks the brace depth of JSON text that arrives in pieces.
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
