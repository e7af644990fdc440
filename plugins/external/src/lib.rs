//! External plugins: data-only folders, Hermes Agent's Python plugins, and programs in any language.
//!
//! `discovery` finds them, and `loader` starts the enabled ones. `process` keeps each one running, `remote` turns what
//! it registers into registry entries, and `services` answers the requests that it sends to Waypost.

mod calls;
mod cli;
mod config;
mod discovery;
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
mod variables;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{CliCommand, Host, Plugin, Registries};

use crate::{cli::PluginsCommand, config::unused_keys, loader::Loader};

pub struct External {
    /// The names of the built-in plugins, for `waypost plugins list`.
    bundled: Vec<&'static str>,
    loader: Arc<Loader>,
}

impl External {
    pub fn beside(bundled: &[Box<dyn Plugin>]) -> Self {
        let provider_keys = bundled.iter().flat_map(|plugin| plugin.key_variables()).copied().collect();
        Self {
            bundled: bundled.iter().map(|plugin| plugin.name()).collect(),
            loader: Loader::new(provider_keys).into(),
        }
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
        let loaded = self.loader.loaded()?;
        loaded.plugins.iter().for_each(|plugin| remote::register(plugin, config, registries));
        loaded.missing.iter().for_each(|plugin| remote::register_missing(plugin, registries));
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
