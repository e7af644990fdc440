//! The interface through which a resumed stream is joined to the part that the client already has.

use crate::error::ApiError;
use crate::wire::json::{Json, Text};

/// Joins the streams of several attempts in one client dialect.
pub(crate) trait StreamJoiner: Send + Sync {
    /// Returns when an event may be sent, and the piece of answer text in it, if any.
    fn read<'a>(&self, kind: &str, event: Json<'a>) -> (SendWhen, Json<'a>);

    /// Records an event of the first attempt that reached the client. Such events are sent unchanged.
    fn observe(&mut self, kind: &str, event: Json<'_>);

    /// Rewrites a later attempt's event to continue the client's stream. `text` is its text without any repeat.
    fn append(&mut self, kind: &str, event: Json<'_>, text: Text<'_>, out: &mut Vec<u8>);

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendWhen {
    /// The event only opens or closes a block, so it is held until the next content.
    WithNext,
    Now,
    /// The event and all later ones are held until the attempt completes successfully.
    AtEnd,
    /// The event is sent now, and the stream can't be resumed after it, because no other model could continue it.
    Final,
}
