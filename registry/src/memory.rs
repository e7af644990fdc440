//! Long-term memory: notes that a caller keeps across conversations.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use waypost_config::{Config, ConfigError};

use crate::{Origin, Registries};

/// Each call must see only the notes of its origin's caller, and must enforce its own timeout.
pub trait Memory: Send + Sync {
    /// Up to `limit` notes, the best match first. A blank query gives the latest.
    fn recall<'a>(&'a self, query: &'a str, limit: usize, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>>;

    /// Stores the useful parts of a text, and returns the notes that it made.
    fn remember<'a>(&'a self, text: &'a str, origin: &'a Origin) -> MemoryFuture<'a, Vec<Note>>;

    /// Returns whether the note existed.
    fn forget<'a>(&'a self, id: &'a str, origin: &'a Origin) -> MemoryFuture<'a, bool>;
}

pub type MemoryFuture<'a, T> = BoxFuture<'a, Result<T, MemoryError>>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Note {
    pub id: String,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct MemoryError(pub String);

/// The config's `memory`. Hermes Agent has more keys there, which have no effect.
#[derive(Default, Deserialize)]
pub struct MemorySettings {
    pub provider: Option<String>,
    pub memory_enabled: Option<bool>,
}

impl MemorySettings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        config.section("memory")
    }

    /// The provider that the config names, or else the first registered. Built-in plugins register first.
    pub fn choose(&self, registries: &Registries) -> Result<Arc<dyn Memory>, MemoryError> {
        let name = self.provider.as_deref().or_else(|| registries.memory.names().next());
        let name = name.ok_or_else(|| MemoryError("there is no memory provider; enable a plugin with one".into()))?;
        registries.memory.get(name).cloned().ok_or_else(|| {
            MemoryError(format!(
                "there is no memory provider `{name:.64}`; enable its plugin, or unset memory.provider"
            ))
        })
    }
}
