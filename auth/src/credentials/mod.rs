//! The credentials that Waypost presents to providers.

pub(crate) mod credential;
pub(crate) mod rotation;
