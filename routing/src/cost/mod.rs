//! What a request can cost, estimated before it is sent.

pub(crate) mod size;
pub(crate) mod variant;
