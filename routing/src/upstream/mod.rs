//! Sending one call to a provider and reading its reply, within limits of time and memory.

pub(crate) mod buffer;
pub(crate) mod client;
pub(crate) mod memory_budget;
pub(crate) mod request_id;
pub(crate) mod responses_endpoint;
pub(crate) mod stream;
