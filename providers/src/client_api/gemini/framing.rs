//! The last step of a stream for a Gemini client. Inside Waypost, the stream is ordinary server-sent events.

use crate::wire::sse;

pub enum GeminiFraming {
    /// For `alt=sse`.
    Events,
    /// One JSON array, written element by element.
    Array { is_open: bool },
}

impl GeminiFraming {
    pub fn content_type(&self) -> &'static str {
        if matches!(self, Self::Events) { "text/event-stream" } else { "application/json" }
    }

    /// Reframes whole events. Google's SDKs can't read comments, so a keep-alive becomes white space.
    pub fn push(&mut self, events: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(events.len());
        for event in sse::split(events) {
            match (&mut *self, event.strip_prefix(b"data: ")) {
                (_, None) => out.extend_from_slice(b"\n\n"),
                (Self::Events, Some(data)) => {
                    out.extend_from_slice(event);
                    // Some of Google's SDKs notice an error only as bare JSON at the end, which is how Google sends it.
                    if data.starts_with(br#"{"error":"#) {
                        out.extend_from_slice(data.trim_ascii_end());
                    }
                }
                (Self::Array { is_open }, Some(data)) => {
                    out.push(if std::mem::replace(is_open, true) { b',' } else { b'[' });
                    out.extend_from_slice(data);
                }
            }
        }
        out
    }

    pub fn finish(&self) -> &'static [u8] {
        match self {
            Self::Events => b"",
            Self::Array { is_open: true } => b"]",
            Self::Array { is_open: false } => b"[]",
        }
    }
}
