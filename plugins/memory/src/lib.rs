//! Notes that callers keep between conversations.
//!
//! `notes` is the built-in memory provider. It uses `distil` to extract notes from a text.
//! `tools` exposes whichever provider the config selects.

mod distil;
mod notes;
mod tools;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{Host, MemorySettings, Plugin, Registries};

use crate::{notes::Notes, tools::Tools};

#[derive(Default)]
pub struct BuiltInMemory(Arc<Notes>);

impl Plugin for BuiltInMemory {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.memory.add("builtin", self.0.clone());
        Ok(())
    }

    /// The tools are opt-in, because a client that takes every tool would pay for their definitions in each prompt.
    fn after_registration(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let settings = MemorySettings::read(config)?;
        if settings.memory_enabled.unwrap_or(settings.provider.is_some()) {
            match settings.choose(registries) {
                Ok(memory) => registries.tool_providers.add("memory", Arc::new(Tools::over(memory))),
                Err(error) => registries.warnings.push(Problem { place: Place("memory".into()), message: error.0 }),
            }
        }
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        self.0.host.get_or_init(|| host);
        async {}.boxed()
    }
}
