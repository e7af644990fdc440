//! The HTTP server, and the pipeline that every model call goes through.
//!
//! [`server`] accepts a connection, and one of the [`endpoints`] turns HTTP into a call to the [`pipeline`]. Plugins
//! and the tool loop enter the same pipeline through [`agent`]. State that requests share is in the [`gateway`].

mod accounting;
mod agent;
mod caches;
mod cluster;
mod endpoints;
mod gateway;
mod hooks;
mod lifecycle;
mod pipeline;
mod policy;
mod responses;
mod server;
#[cfg(test)]
mod simulation;
mod telemetry;

pub use cluster::Stores;
pub use endpoints::admin::{Admin, AdminError, audit, keys, requests, teams, usage};
pub use endpoints::registry::describe;
pub use gateway::{Gateway, runtime::Runtime};
pub use lifecycle::LostEntries;
pub use server::{bind, serve};
