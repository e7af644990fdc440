//! The keys that callers present to Waypost.

pub(crate) mod callers;
pub(crate) mod issued;
pub(crate) mod owners;
