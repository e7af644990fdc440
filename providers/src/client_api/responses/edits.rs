//! Corrects the fields of a response object that depend on state which Waypost keeps, and the provider does not.

use std::borrow::Cow;

use super::head::Sequence;
use crate::error::ApiError;
use crate::wire::json::{Edits, Index, Json, Out, object};
use crate::wire::{ids, sse};

#[derive(Clone, Default)]
pub struct ResponseEdits {
    /// An id in place of the provider's.
    pub id: Option<String>,
    pub is_background: bool,
    pub previous_response_id: Option<String>,
    /// Whether Waypost stores the response.
    pub is_stored: bool,
}

impl ResponseEdits {
    /// Edits a whole response object.
    pub fn apply<'a>(&self, response: &'a [u8]) -> Cow<'a, [u8]> {
        let mut index = Index::default();
        let root = str::from_utf8(response).ok().and_then(|text| index.read(text).ok()).unwrap_or_default();
        let edits = self.edits(root);
        if edits.is_empty() { response.into() } else { edits.apply(root).into() }
    }

    /// Edits the response objects in whole events.
    pub fn apply_to_events<'a>(&self, events: &'a [u8]) -> Cow<'a, [u8]> {
        if !sse::split(events).any(|event| stage(event).is_some()) {
            return events.into();
        }
        let (mut index, mut out) = (Index::default(), Vec::with_capacity(events.len()));
        for event in sse::split(events) {
            match stage(event).and_then(|_| sse::named(event)).and_then(|it| Some((it.name, index.read(it.data).ok()?)))
            {
                // The client of a background response got this event at once.
                Some(("response.created" | "response.queued", _)) if self.is_background => {}
                Some((name, data)) => sse::forward(name, &self.edits(data.get("response")).apply(data), &mut out),
                None => out.extend_from_slice(event),
            }
        }
        out.into()
    }

    /// The response object of the event that ends a stream, if it is among these. It may have failed.
    pub fn last_response(events: &[u8]) -> Option<String> {
        let is_last = |event: &&[u8]| stage(event).is_some_and(|stage| LAST_STAGES.contains(&stage));
        let data = sse::named(sse::split(events).find(is_last)?)?.data;
        Some(Index::default().read(data).ok()?.get("response").some()?.raw().to_owned())
    }

    /// The events whose `sequence_number` is above `after`, without any comments.
    pub fn events_after(events: &[u8], after: Option<u64>) -> Vec<u8> {
        let mut index = Index::default();
        let mut number = |event| index.read(sse::named(event)?.data).ok()?.get("sequence_number").u64();
        let events = sse::split(events).filter(|event| sse::named(event).is_some());
        events.filter(|event| after.is_none() || number(event) > after).collect::<Vec<_>>().concat()
    }

    /// An event that holds `response`, to follow the `earlier` events.
    pub fn event(kind: &str, response: &str, earlier: &[u8]) -> Vec<u8> {
        let (mut sequence, mut out) = (Sequence(sse::split(earlier).filter_map(sse::named).count() as u64), Vec::new());
        sequence.write(kind, object! { "response": Out::Raw(response.into()) }, &mut out);
        out
    }

    /// The code of a failed response. Clients recognize only a few, and use them to decide whether to retry.
    pub fn error_code(error: &ApiError) -> &'static str {
        match error.status.as_u16() {
            _ if error.is_overflow() => error.code,
            429 => "rate_limit_exceeded",
            400 | 413 | 422 => "invalid_prompt",
            _ => "server_error",
        }
    }

    fn edits(&self, response: Json<'_>) -> Edits<'_> {
        let mut edits = Edits::default();
        if let Some(id) = &self.id {
            edits.set(response, "id", id.as_str());
        }
        if self.is_background {
            edits.set(response, "background", true);
        }
        if let Some(id) = self.previous_response_id.as_deref().filter(|id| !response.get("previous_response_id").is(id))
        {
            edits.set(response, "previous_response_id", id);
        }
        // A provider that stores the response itself is right to say so.
        let is_translated = ids::is_generated(response.get("id").tag());
        let is_stored = self.is_stored && (self.is_background || !response.get("status").is("failed"));
        if response.get("store").bool() == Some(!is_stored) && (self.is_stored || is_translated) {
            edits.set(response, "store", is_stored);
        }
        edits
    }
}

const LAST_STAGES: [&str; 4] = ["completed", "incomplete", "failed", "done"];

/// The end of the name of an event that holds a response object.
fn stage(event: &[u8]) -> Option<&'static str> {
    let name = event.strip_prefix(b"event: response.")?;
    let is_it = |stage: &&str| name.strip_prefix(stage.as_bytes()).is_some_and(|rest| rest.starts_with(b"\n"));
    ["created", "queued", "in_progress"].into_iter().chain(LAST_STAGES).find(is_it)
}
