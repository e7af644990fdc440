//! The HTTP surface, and everything that happens around a walk.
//!
//! [`server`] accepts a request and [`admit`] lets it in. A [`turn`] resolves it, passes the [`gate`] of the caller's
//! key, and walks it. However it ends, its [`record`] becomes a log line, a few metrics and a ledger entry.

mod accounting;
mod agent;
mod caches;
mod cluster;
mod endpoints;
mod gateway;
mod hooks;
mod pipeline;
mod server;
#[cfg(test)]
mod simulation;
mod telemetry;

pub use cluster::Stores;
pub use endpoints::{
    admin::{AdminError, keys, usage},
    models::{ModelEntry, list_models},
    registry::describe,
};
pub use gateway::{Gateway, LostEntries, runtime::Runtime};
pub use server::{bind, serve};
