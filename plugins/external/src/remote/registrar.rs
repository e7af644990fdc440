//! Adds one plugin's entries and warnings to the registries.

use waypost_config::{Config, Problem};
use waypost_registry::{Registries, Registry};

use crate::{error::place_of, loader::Enabled};

/// The plugin that is being registered, and the registries that it is added to.
pub(super) struct Registrar<'a> {
    pub(super) plugin: &'a Enabled,
    pub(super) config: &'a Config,
    pub(super) registries: &'a mut Registries,
}

impl Registrar<'_> {
    /// Adds an entry unless its name is taken, so that a plugin cannot replace, say, the HTTPS transport.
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
