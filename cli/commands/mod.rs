pub(crate) mod auth;
pub(crate) mod chat;
pub(crate) mod check;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod keys;
mod limits;
pub(crate) mod list;
pub(crate) mod model;
pub(crate) mod ping;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod teams;
pub(crate) mod tools;
pub(crate) mod usage;

use waypost_routing::UpstreamClient;

/// The labels of a provider's credentials, which name their sources and hold no secret.
fn credentials(client: &UpstreamClient) -> String {
    client.credentials.iter().map(|credential| &*credential.label).collect::<Vec<_>>().join(", ")
}
