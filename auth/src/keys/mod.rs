//! The keys that callers present to Waypost, and the teams that they belong to.

pub(crate) mod callers;
pub(crate) mod issued;
pub(crate) mod loaded;
pub(crate) mod owners;
mod people;
pub(crate) mod secret;
pub(crate) mod teams;
