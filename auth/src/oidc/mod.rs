//! Sign-on with OpenID Connect: callers' tokens, and browsers' sessions.

pub(crate) mod issuer;
pub(crate) mod sessions;
pub(crate) mod sign_on;
pub(crate) mod token;
