//! Bounded in-memory caches. Every entry belongs to one caller.

pub(crate) mod affinity;
pub(crate) mod responses;
pub(crate) mod tool_rounds;
