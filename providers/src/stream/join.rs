//! Joining two streams.

use crate::error::ApiError;
use crate::wire::json::{Json, Text};

/// What a dialect knows of joining two of its streams.
pub(crate) trait StreamJoiner: Send + Sync {
    /// When an event may be sent, and the piece of the answer's text in it, if any.
    fn read<'a>(&self, kind: &str, event: Json<'a>) -> (SendWhen, Json<'a>);

    /// Notes an event of the attempt that the client saw begin, which is sent as it is.
    fn observe(&mut self, kind: &str, event: Json<'_>);

    /// Sends what the client needs of a later attempt's event. `text` is what is left of its text.
    fn append(&mut self, kind: &str, event: Json<'_>, text: Text<'_>, out: &mut Vec<u8>);

    fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendWhen {
    /// It only opens or closes something, and waits for the next content.
    WithNext,
    Now,
    /// It and all that follows wait for the attempt to end well.
    AtEnd,
    /// It goes now, and no other model could go on from it.
    Final,
}
