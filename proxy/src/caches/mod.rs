//! Bounded caches. Every entry belongs to one caller.

pub(crate) mod responses;
pub(crate) mod seen_results;
pub(crate) mod shared_responses;
pub(crate) mod tool_rounds;
