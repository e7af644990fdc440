//! Whether a chat stream ended or was cut off.
//!
//! Some servers never give a finish reason, and some give one with every piece. `[DONE]` alone proves nothing, since
//! gateways add it to a stream that broke. So a stream without a reliable finish reason needs a second sign.

pub(crate) struct EndSignals {
    /// `[DONE]` came.
    pub saw_done: bool,
    /// Usage came with or after the last content.
    pub has_usage: bool,
    /// The last tool call's arguments are a whole object.
    pub has_whole_call: bool,
}

impl EndSignals {
    /// `has_reason` says that a finish reason followed the last content, and `finished_early` that content followed one.
    pub(crate) fn is_complete(&self, has_reason: bool, finished_early: bool, has_answer: bool) -> bool {
        match has_reason {
            true => !finished_early || self.saw_done || self.has_whole_call,
            false => has_answer && self.saw_done && (self.has_usage || self.has_whole_call),
        }
    }
}
