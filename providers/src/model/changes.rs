//! The record of what was dropped or altered for a target, which clients see in `x-waypost-changed`.

use std::{borrow::Cow, fmt::Display};

const MAX_TOKENS: usize = 24;
const MAX_TOKEN_CHARS: usize = 64;

/// A bounded list of tokens. They are sanitized for use in a header, because clients choose their field names.
#[derive(Clone, Debug, Default)]
pub struct Changes(Vec<Cow<'static, str>>);

impl Changes {
    /// Ends a list that had no room for every change.
    pub(crate) const OVERFLOW: &str = "more";

    /// Notes `dropped:what`.
    pub fn dropped(&mut self, what: impl Display) {
        self.note(format_args!("dropped:{what}"));
    }

    /// Notes `rewrote:what`.
    pub fn rewrote(&mut self, what: impl Display) {
        self.note(format_args!("rewrote:{what}"));
    }

    /// Notes `field=value`.
    pub fn set(&mut self, field: &str, value: impl Display) {
        self.note(format_args!("{field}={value}"));
    }

    fn note(&mut self, token: impl Display) {
        if self.0.len() > MAX_TOKENS {
            return;
        }
        let safe = |mark: char| if mark.is_ascii_alphanumeric() || "_-.:=".contains(mark) { mark } else { '_' };
        let token: String = token.to_string().chars().take(MAX_TOKEN_CHARS).map(safe).collect();
        if self.0.iter().all(|known| *known != token) {
            self.0.push(if self.0.len() < MAX_TOKENS { token.into() } else { Self::OVERFLOW.into() });
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_tokens(self) -> Vec<Cow<'static, str>> {
        self.0
    }
}
