//! The user's own Claude Code CLI as a provider.
//!
//! It is a transport that speaks the Messages dialect. Each `request` starts one `process`, whose output is converted
//! to one streamed `answer`. `conversations` stores where to resume each session.

mod answer;
mod conversations;
mod process;
mod request;
mod settings;
mod transport;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::Semaphore;
use waypost_config::{Config, ConfigError};
use waypost_registry::{Host, Plugin, Registries, embedded_provider};

use crate::{conversations::Conversations, settings::Settings, transport::Cli};

/// Each CLI process uses several hundred megabytes of memory.
const MAX_PROCESSES: usize = 8;

pub struct ClaudeCli {
    conversations: Arc<Conversations>,
    slots: Arc<Semaphore>,
}

impl Default for ClaudeCli {
    fn default() -> Self {
        Self { conversations: Arc::default(), slots: Arc::new(Semaphore::new(MAX_PROCESSES)) }
    }
}

impl Plugin for ClaudeCli {
    fn name(&self) -> &'static str {
        "claude-cli"
    }

    fn sections(&self) -> &'static [&'static str] {
        &["claude_cli"]
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let settings = Arc::new(Settings::read(config, registries)?);
        let cli = Cli { settings, conversations: self.conversations.clone(), slots: self.slots.clone() };
        registries.transport_builders.add("claude-cli", Arc::new(cli));
        registries.providers.add("claude-cli", embedded_provider(include_str!("../claude-cli.yaml"))?);
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        host.database().map(|database| self.conversations.database.set(database));
        async {}.boxed()
    }
}
