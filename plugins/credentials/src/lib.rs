//! The sources of provider credentials beyond the config's keys and the environment.

mod bearer;
mod command;
mod files;
pub mod oauth;
mod saved;
mod unsaved;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use waypost_config::{Config, ConfigError};
use waypost_providers::{Failure, FailureKind};
use waypost_registry::{Plugin, Registries};
use waypost_support::PluginIo;

pub use saved::pool_label;

#[derive(Default)]
pub struct Credentials {
    printed_keys: command::CredentialCaches,
    is_stopping: saved::IsStopping,
    unsaved: unsaved::Unsaved,
}

impl Plugin for Credentials {
    fn name(&self) -> &'static str {
        "credentials"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let plugin_io = PluginIo::new(&config.env, registries);
        let (pools, caches) = (&mut registries.credential_pools, self.printed_keys.clone());
        pools.add("key_cmd", Arc::new(command::KeyCommands { plugin_io: plugin_io.clone(), caches }));
        pools.add("key_file", Arc::new(files::KeyFiles));
        let (is_stopping, unsaved) = (self.is_stopping.clone(), self.unsaved.clone());
        pools.add("auth.json", Arc::new(saved::SavedCredentials { plugin_io, is_stopping, unsaved }));
        pools.add("cli_login", Arc::new(files::CliLogins));
        Ok(())
    }

    /// Waits for refreshes in progress, because exiting between a refresh and its save would lose the login.
    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            *self.is_stopping.write().await = true;
            self.unsaved.save_all().await;
        })
    }
}

/// Any cause is reported as a bad credential, so that the pool's other credentials are still tried.
fn unusable(message: String) -> Failure {
    Failure::new(FailureKind::BadCredential, message)
}

fn unix_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
