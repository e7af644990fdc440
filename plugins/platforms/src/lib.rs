//! Messages to chat platforms and signed webhooks: the `send_message` tool, and the operator's alerts.
//!
//! The operator names each destination, so neither a model nor a caller can choose a URL or a chat.
//! `telegram` also receives messages, for whichever plugin answers them.

mod alerts;
mod destination;
mod known;
mod platform;
mod settings;
mod telegram;
mod text;
mod tool;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{Host, Plugin, Registries};
use waypost_support::PluginIo;

use crate::alerts::{AlertDispatcher, Listener};
use crate::{destination::Destination, tool::SendMessage};

#[derive(Default)]
pub struct Platforms {
    dispatcher: Arc<AlertDispatcher>,
}

impl Plugin for Platforms {
    fn name(&self) -> &'static str {
        "platforms"
    }

    fn sections(&self) -> &'static [&'static str] {
        &["alerts", "destinations"]
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let plugin_io = PluginIo::new(&config.env, registries);
        for (name, platform, address) in settings::destinations(config)? {
            registries.platform_adapters.add(name, Arc::new(Destination::new(platform, address, plugin_io.clone())));
        }
        telegram::register(config, plugin_io, registries)
    }

    fn after_registration(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        if !registries.platform_adapters.is_empty() {
            registries.tool_providers.add("platforms", Arc::new(SendMessage::to(&registries.platform_adapters)));
        }
        let names = config.section::<settings::Alerts>("alerts")?.deliver;
        let missing = registries.missing_destination(&names);
        registries.warnings.extend(missing.map(|message| Problem { place: Place("alerts".to_owned()), message }));
        for name in names {
            let Some(adapter) = registries.platform_adapters.get(&name).cloned() else { continue };
            let listener = Listener { dispatcher: self.dispatcher.clone(), destination: name.as_str().into(), adapter };
            registries.alert_listeners.add(name, Arc::new(listener));
        }
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        host.database().map(|database| self.dispatcher.database.set(database));
        async {}.boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.dispatcher.finish().boxed()
    }
}
