//! An agent that answers people on any registered chat platform.
//!
//! The replica that holds a platform's lease runs its `poller`, which drops duplicates and sends strangers to
//! `pairing`. The `queue` hands each conversation's messages, one at a time, to `commands` or to an agent `turn`.

mod bot;
mod cli;
mod commands;
mod conversation;
mod error;
mod pairing;
mod poller;
mod prompt;
mod queue;
mod service;
mod settings;
mod tools;
mod turn;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{CliCommand, Host, Plugin, Registries};

use crate::service::{ChatService, Pollers};
use crate::{error::Error, settings::Settings, tools::Tools};

#[derive(Default)]
pub struct Chat {
    pollers: Arc<Pollers>,
    tools: Arc<Tools>,
}

impl Plugin for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn register(&self, _: &Config, _: &mut Registries) -> Result<(), ConfigError> {
        Ok(())
    }

    fn after_registration(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let read = |name: &str| Ok((name.to_owned(), Arc::new(Settings::read(config, name)?)));
        let settings = registries.chat_platforms.names().map(read).collect::<Result<_, ConfigError>>()?;
        if !registries.chat_platforms.is_empty() {
            if registries.databases.is_empty() {
                let message = Error::NoDatabase.to_string();
                return Err(Problem { place: Place("platforms".to_owned()), message }.into());
            }
            registries.tool_providers.add("chat", self.tools.clone());
        }
        // Registered even with no platform, so that it stops the pollers of an earlier config.
        registries.services.add("chat", Arc::new(ChatService { settings, pollers: self.pollers.clone() }));
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        self.tools.host.get_or_init(|| host);
        async {}.boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.pollers.stop().boxed()
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(cli::Pairing)]
    }
}
