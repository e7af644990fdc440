mod auth;
mod banner;
mod chat;
mod check;
mod doctor;
mod explain;
mod freshness;
mod health;
mod init;
mod keys;
mod list;
mod model;
mod ping;
mod serve;
mod tools;
mod usage;

pub(crate) use auth::{AuthCommand, auth};
pub(crate) use chat::chat;
pub(crate) use check::check;
pub(crate) use doctor::doctor;
pub(crate) use explain::explain;
pub(crate) use init::init;
pub(crate) use keys::{KeysCommand, keys};
pub(crate) use list::{models, providers, update_models};
pub(crate) use model::set_model;
pub(crate) use ping::ping;
pub(crate) use serve::serve;
pub(crate) use tools::{ToolsCommand, tools};
pub(crate) use usage::{Usage, usage};
use waypost_routing::UpstreamClient;

/// The labels of a provider's credentials, which name their sources and hold no secret.
fn credentials(client: &UpstreamClient) -> String {
    client.credentials.iter().map(|credential| &*credential.label).collect::<Vec<_>>().join(", ")
}
