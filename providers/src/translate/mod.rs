//! The steps of a translation that all dialects share. [`fit`] adapts a request to its target, [`schema`] rewrites JSON
//! Schemas for it, and [`reply`] assembles the provider's events for a client API to write.

pub(crate) mod fit;
pub(crate) mod reply;
pub(crate) mod schema;
