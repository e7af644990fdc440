//! Shared by the adapters.

use std::sync::Arc;

use waypost_config::Config;
use waypost_registry::{Registries, Registry};

use crate::{enabled::Enabled, process::Process};

/// An entry that its process knows by name alone. Each kind's file implements that kind's trait for it.
#[derive(Clone)]
pub(super) struct Adapter {
    pub(super) process: Arc<Process>,
    pub(super) name: String,
}

impl Adapter {
    pub(super) fn new(process: &Arc<Process>, name: &str) -> Arc<Self> {
        Arc::new(Self { process: process.clone(), name: name.to_owned() })
    }
}

/// One plugin's turn at the registries.
pub(super) struct Registrar<'a> {
    pub(super) plugin: &'a Enabled,
    pub(super) config: &'a Config,
    pub(super) registries: &'a mut Registries,
    pub(super) warnings: Vec<String>,
}

impl Registrar<'_> {
    /// A plugin cannot put its own in the place of another's entry, such as the HTTPS transport.
    pub(super) fn add<T>(
        &mut self,
        kind: &str,
        registry: impl Fn(&mut Registries) -> &mut Registry<T>,
        name: &str,
        entry: T,
    ) {
        let registry = registry(self.registries);
        match registry.plugin_of(name) {
            Some(owner) => self.warnings.push(format!("its {kind} `{name}` is left out, since {owner} has that name")),
            None => registry.add(name, entry),
        }
    }
}
