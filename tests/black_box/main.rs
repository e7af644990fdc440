//! Tests of the real binary, from outside, against a mock provider on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test's helpers fail by panicking")]

mod access;
mod auxiliary;
mod balancing;
mod budgets;
mod cache;
#[cfg(all(feature = "chat", feature = "cron", feature = "external", feature = "memory"))]
#[cfg(all(feature = "platforms", feature = "sqlite"))]
mod chat;
#[cfg(all(feature = "claude-cli", feature = "sqlite"))]
mod claude_cli;
mod commands;
mod config;
mod costs;
#[cfg(feature = "sqlite")]
mod crashes;
mod credentials;
#[cfg(all(feature = "cron", feature = "platforms", feature = "sqlite"))]
mod cron;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
mod databases;
mod dialects;
mod endpoints;
mod failover;
mod forwarding;
#[cfg(feature = "google")]
mod gemini;
mod guards;
#[cfg(feature = "external")]
mod hooks;
mod import;
#[cfg(feature = "sqlite")]
mod key_changes;
mod keys;
mod layout;
mod ledger;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(all(feature = "cron", feature = "memory", feature = "sqlite"))]
mod memory;
mod metadata;
mod overload;
#[cfg(all(feature = "memory", feature = "sqlite"))]
mod owners;
mod passthrough;
mod paths;
#[cfg(feature = "platforms")]
mod platforms;
#[cfg(feature = "external")]
mod plugins;
mod policy;
mod pools;
#[cfg(feature = "profiles")]
mod profiles;
#[cfg(feature = "sqlite")]
mod refusals;
mod rerank;
mod resolution;
#[cfg(feature = "sqlite")]
mod responses;
mod resume;
#[cfg(feature = "sqlite")]
mod search;
mod secrets;
mod shutdown;
#[cfg(all(feature = "console", feature = "cron", feature = "sqlite"))]
mod sign_on;
mod streams;
mod support;
#[cfg(feature = "sqlite")]
mod teams;
mod tenants;
#[cfg(feature = "terminal")]
mod terminal;
#[cfg(feature = "mcp")]
mod tool_loop;
mod unused;
mod weights;
