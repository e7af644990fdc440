//! Decides whether a chat stream ended normally or was truncated.
//!
//! Some servers never send a finish reason, and some send one in every chunk. `[DONE]` alone proves nothing, because
//! gateways append it to broken streams. So a stream without a reliable finish reason needs a second signal.

pub(crate) struct EndSignals {
    pub saw_done: bool,
    /// Usage came with or after the last content.
    pub has_usage: bool,
    /// The last tool call's arguments are a whole object.
    pub has_whole_call: bool,
}

impl EndSignals {
    /// `has_reason`: a finish reason followed the last content. `finished_early`: content followed a finish reason.
    pub(crate) fn is_complete(&self, has_reason: bool, finished_early: bool, has_answer: bool) -> bool {
        match has_reason {
            true => !finished_early || self.saw_done || self.has_whole_call,
            false => has_answer && self.saw_done && (self.has_usage || self.has_whole_call),
        }
    }
}
