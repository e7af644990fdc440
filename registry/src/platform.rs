use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;

use crate::Registries;

/// A destination for messages to people, such as a chat channel.
pub trait PlatformAdapter: Send + Sync {
    /// Sends plain text of any length, which a model may have written. It must enforce its own timeout.
    fn send<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<(), Undelivered>>;
}

/// A platform on which people talk to Waypost's agent. Each call must enforce its own timeout.
pub trait ChatPlatform: Send + Sync {
    /// Waits for messages, for less than a minute. Passing the last call's `cursor` confirms that call's messages.
    /// Only one replica calls this at a time. A message may be returned more than once.
    fn receive<'a>(&'a self, cursor: Option<&'a str>) -> PlatformFuture<'a, Received>;

    /// Sends Markdown of any length, which a model may have written.
    fn reply<'a>(&'a self, to: &'a ChatMessage, markdown: &'a str) -> PlatformFuture<'a, ()>;

    /// Fetches a file, and fails if it is larger than `max_bytes`.
    fn download<'a>(&'a self, attachment: &'a Attachment, max_bytes: usize) -> PlatformFuture<'a, Bytes>;

    /// Shows for a few seconds that an answer is being written.
    fn show_typing<'a>(&'a self, _to: &'a ChatMessage) -> BoxFuture<'a, ()> {
        async {}.boxed()
    }
}

pub type PlatformFuture<'a, T> = BoxFuture<'a, Result<T, Undelivered>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Received {
    pub messages: Vec<ChatMessage>,
    pub cursor: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ChatMessage {
    /// Unique within the chat, and the same if the message is delivered again.
    pub id: String,
    pub chat: String,
    pub thread: Option<String>,
    /// The sender's id, which the platform must have authenticated.
    pub user: String,
    pub user_name: String,
    /// Whether the chat has only the sender and the bot.
    pub is_private: bool,
    /// Whether a message in a group mentions the bot or replies to it.
    pub is_addressed: bool,
    /// Without a leading mention of the bot.
    pub text: String,
    /// The text of the message that this one replies to.
    pub quoted: Option<String>,
    pub attachments: Vec<Attachment>,
}

/// A file that is not fetched until its sender is known to be allowed.
#[derive(Clone, Deserialize)]
pub struct Attachment {
    pub id: String,
    pub content_type: String,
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
