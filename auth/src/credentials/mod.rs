//! The credentials that Waypost presents to providers.

pub(crate) mod caller_token;
pub(crate) mod credential;
pub(crate) mod rotation;
