//! Shared by the adapters.

use waypost_config::{Config, Problem};
use waypost_registry::{Registries, Registry};

use crate::{error::place_of, loader::Enabled};

/// One plugin's turn at the registries.
pub(super) struct Registrar<'a> {
    pub(super) plugin: &'a Enabled,
    pub(super) config: &'a Config,
    pub(super) registries: &'a mut Registries,
}

impl Registrar<'_> {
    /// A plugin cannot put its own in the place of another's entry, such as the HTTPS transport.
    pub(super) fn add<T>(&mut self, kind: &str, select: fn(&mut Registries) -> &mut Registry<T>, name: &str, entry: T) {
        match select(self.registries).plugin_of(name).cloned() {
            Some(owner) => self.warn(format!("its {kind} `{name}` is left out, since {owner} has that name")),
            None => select(self.registries).add(name, entry),
        }
    }

    pub(super) fn warn(&mut self, message: String) {
        warn(self.registries, &self.plugin.found.name, &message);
    }
}

pub(super) fn warn(registries: &mut Registries, plugin: &str, message: &str) {
    registries.warnings.push(Problem { place: place_of(plugin), message: message.to_owned() });
}
