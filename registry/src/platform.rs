use futures_util::future::BoxFuture;

use crate::Registries;

/// A destination for messages to people, such as a chat channel.
pub trait PlatformAdapter: Send + Sync {
    /// Sends plain text of any length, which a model may have written. It must enforce its own timeout.
    fn send<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<(), Undelivered>>;
}

/// The message must not contain a URL or a token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Undelivered(pub String);

impl Registries {
    /// An error message for the first of `names` that is not a registered destination.
    pub fn missing_destination(&self, names: &[String]) -> Option<String> {
        let name = names.iter().find(|name| self.platform_adapters.get(name).is_none())?;
        Some(format!("`deliver` names `{name:.64}`; add that under `destinations`, or enable the plugin that has it"))
    }
}
