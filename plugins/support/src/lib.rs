//! Helpers that several plugins share. This crate is not itself a plugin, and the core does not depend on it.

mod credential_cache;
pub mod documents;
mod io;
mod lease;
mod process_group;
mod redirect;
pub mod search;
pub mod sql;

pub use credential_cache::CredentialCache;
pub use io::PluginIo;
pub use lease::Lease;
pub use process_group::ProcessGroup;
pub use redirect::{Redirect, Terminal};
