//! Plugins that are not built in: folders of data, Hermes Agent's Python plugins, and programs in any language.
//!
//! `discover` finds them and `enabled` starts those that the config names. `process` keeps each one running, `remote`
//! turns what it offers into registry entries, and `services` answers what it asks in return.

mod calls;
mod cli;
mod config;
mod discovery;
mod enabled;
mod error;
mod host_slot;
mod known_hooks;
mod launch;
mod loader;
mod process;
mod python;
mod registration;
mod remote;
mod services;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{CliCommand, Host, Plugin, Registries};

use crate::{cli::PluginsCommand, config::unused_keys, enabled::Missing, error::place_of, loader::Loader};

pub struct External {
    /// The names of the plugins that are built in, for listings.
    bundled: Vec<&'static str>,
    loader: Arc<Loader>,
}

impl External {
    pub fn beside(bundled: &[Box<dyn Plugin>]) -> Self {
        Self { bundled: bundled.iter().map(|plugin| plugin.name()).collect(), loader: Arc::default() }
    }
}

impl Plugin for External {
    fn name(&self) -> &'static str {
        "external"
    }

    fn prepare<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, ()> {
        self.loader.load(config).boxed()
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        self.loader.error().map_or(Ok(()), Err)?;
        let loaded = self.loader.loaded();
        for plugin in &loaded.plugins {
            let more = remote::register(plugin, config, registries);
            let warnings = plugin.failure().into_iter().chain(plugin.warnings.iter().cloned()).chain(more);
            registries
                .warnings
                .extend(warnings.map(|message| Problem { place: place_of(&plugin.found.name), message }));
        }
        for Missing { name, entry, expected_hooks } in &loaded.missing {
            registries.credit_to(name);
            let message = "it is enabled but not installed; install it, or run `waypost plugins disable` on it";
            let blocking = remote::hooks::register_missing_guards(registries, name, entry, expected_hooks);
            let warnings = [message.to_owned()].into_iter().chain(blocking);
            registries.warnings.extend(warnings.map(|message| Problem { place: place_of(name), message }));
        }
        registries.warnings.extend(loaded.save_error.clone());
        let warnings = unused_keys::warnings(config).into_iter();
        registries.warnings.extend(warnings.map(|message| Problem { place: Place::default(), message }));
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        self.loader.host.attach(host);
        async {}.boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.loader.stop().boxed()
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(PluginsCommand { bundled: self.bundled.clone(), loader: self.loader.clone() })]
    }
}
