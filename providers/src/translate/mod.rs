//! The steps of a translation that all dialects share.

pub(crate) mod fit;
pub(crate) mod reply;
pub(crate) mod schema;
