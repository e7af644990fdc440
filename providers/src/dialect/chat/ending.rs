//! Whether a chat stream ended or was cut off.
//!
//! Some servers never give a finish reason, and some give one with every piece. `[DONE]` alone proves nothing, since
//! gateways add it to a stream that broke. So a stream without a reliable finish reason needs a second sign.

pub(crate) struct Ending {
    /// `[DONE]` came.
    pub is_marked: bool,
    /// Usage came with or after the last content.
    pub has_usage: bool,
    /// The last tool call's arguments are a whole object.
    pub has_whole_call: bool,
}

impl Ending {
    /// `has_reason` says that a finish reason followed the last content, and `stops_early` that content followed one.
    pub(crate) fn is_complete(&self, has_reason: bool, stops_early: bool, has_answer: bool) -> bool {
        match has_reason {
            true => !stops_early || self.is_marked || self.has_whole_call,
            false => has_answer && self.is_marked && (self.has_usage || self.has_whole_call),
        }
    }
}
