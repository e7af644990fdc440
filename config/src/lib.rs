//! Layered settings, home folders and reload.
//!
//! `yaml` parses the file into a tree with line numbers, `layers` merges variables and flags over it, and `schema`
//! reads the result through a `reader` that tracks each value's location. Values stay text until a setting asks for a
//! type, and `${VAR}` is expanded only in values that are read. No message quotes a value, since any may be a secret.

mod auth_file;
mod balancing;
mod de;
mod document;
mod edit;
mod env;
mod files;
mod grant;
mod home;
mod layers;
mod load;
mod oauth;
mod oidc;
mod problem;
mod reader;
mod schema;
mod settings;
mod team;
mod tree;
mod truncation;
mod usage;
mod watch;
mod yaml;

pub use auth_file::{AuthFile, LockedAuthFile, Saved, SavedLogin};
pub use balancing::{CapacityLimits, DataPolicy, Share, Strategy};
pub use document::Document;
pub use edit::{set_main_model, set_plugin_enabled};
pub use env::{Env, HELD_BACK};
pub use files::write_private;
pub use grant::{Budget, Grant, Per, is_key_name, is_owner, parse_span};
pub use home::Home;
pub use load::{Config, Sources};
pub use oauth::OAuth;
pub use oidc::{OidcClient, OidcSettings, is_private_transport};
pub use problem::{ConfigError, Problem, bad_usage, nearest};
pub use settings::*;
pub use team::TeamSettings;
pub use usage::Unused;
pub use watch::Watch;
