//! Decides whether a chat stream ended normally or was truncated.
//!
//! Some servers never send a finish reason, and some send one in every chunk. `[DONE]` alone proves nothing, because
//! gateways append it to broken streams. So a stream without a reliable finish reason needs a second signal.

use super::calls::Calls;

pub(crate) struct EndSignals<'a> {
    pub saw_done: bool,
    /// Usage came with or after the last content.
    pub has_usage: bool,
    pub calls: &'a Calls,
}

impl EndSignals<'_> {
    /// `has_reason`: a finish reason followed the last content. `finished_early`: content followed a finish reason.
    pub(crate) fn is_complete(&self, has_reason: bool, finished_early: bool, has_text: bool) -> bool {
        let last_call = self.calls.list.iter().rfind(|call| !call.is_empty());
        let has_whole_call = last_call.is_some_and(|call| call.arguments.is_whole());
        match has_reason {
            true => !finished_early || self.saw_done || has_whole_call,
            false => (has_text || last_call.is_some()) && self.saw_done && (self.has_usage || has_whole_call),
        }
    }
}
