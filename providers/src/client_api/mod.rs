//! The APIs that clients speak.

mod api;
pub(crate) mod chat;
pub(crate) mod forward;
pub(crate) mod history;
pub(crate) mod messages;
pub(crate) mod responses;

pub use api::Api;
