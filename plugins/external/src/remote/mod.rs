//! Turns what a plugin registers into registry entries that call its process.
//!
//! To add a kind of entry, give [`Registration`] a field, implement the kind's trait, and add it in `register_all`.

mod adapter;
mod chat;
mod commands;
mod credentials;
mod data;
mod hooks;
mod media;
mod preparer;
mod providers;
mod session_start;
mod terminal;
mod tools;
mod transport;

use std::sync::Arc;

use futures_util::FutureExt;
use waypost_config::{Config, Problem};
use waypost_registry::{Registries, Registry};

use self::{adapter::Adapter, commands::RemoteCommand, transport::RemoteTransport};
use crate::loader::{Enabled, Missing};
use crate::{error::place_of, process::Process, registration::Registration};

pub(crate) fn register(plugin: &Enabled, config: &Config, registries: &mut Registries) {
    let Enabled { found, entry, process, .. } = plugin;
    registries.set_current_plugin(&found.name);
    let mut registrar = Registrar { plugin, config, registries };
    plugin.failure().into_iter().chain(plugin.warnings.clone()).for_each(|warning| registrar.warn(warning));
    let withheld = process.as_ref().and_then(|it| it.launch.missing_variables.warning(found, entry, config));
    providers::register(&mut registrar, &found.manifest.providers);
    data::register_metadata(&mut registrar, &found.manifest.model_metadata);
    let mut missing = plugin.expected_hooks.clone();
    if let Some((process, registration)) = process.as_ref().and_then(|it| Some((it, it.registration()?))) {
        register_all(&mut registrar, process, &registration);
        missing.retain(|point| !registration.hook_points().any(|registered| registered == *point));
    }
    withheld.into_iter().for_each(|warning| registrar.warn(warning));
    let has_warned = registrar.registries.warnings.iter().any(|warning| warning.place == place_of(&found.name));
    if !has_warned && found.manifest.promises_something() && !has_entries(registrar.registries, &found.name) {
        registrar.warn("it registers nothing, although its manifest says that it should; see its README".to_owned());
    }
    hooks::register_missing_guards(registries, &found.name, entry, &missing);
}

pub(crate) fn has_entries(registries: &Registries, plugin: &str) -> bool {
    registries.list().iter().flat_map(|(_, entries)| entries).any(|(_, source)| *source == plugin)
}

pub(crate) fn register_missing(Missing { name, entry, expected_hooks }: &Missing, registries: &mut Registries) {
    registries.set_current_plugin(name);
    warn(registries, name, "it is enabled but not installed; install it, or run `waypost plugins disable` on it");
    hooks::register_missing_guards(registries, name, entry, expected_hooks);
}

fn register_all(registrar: &mut Registrar<'_>, process: &Arc<Process>, registration: &Registration) {
    let adapter = |name: &str| Adapter::new(process, name);
    registration.warnings.iter().take(20).for_each(|warning| registrar.warn(process.launch.sanitize(warning)));
    hooks::register(registrar, process, &registration.hooks);
    tools::register(registrar, process, &registration.tools);
    for spec in &registration.commands {
        let command = Arc::new(RemoteCommand { process: process.clone(), spec: spec.clone() });
        registrar.add("command", |it| &mut it.commands, &spec.name, command as _);
    }
    for spec in &registration.cli_commands {
        registrar.add("subcommand", |it| &mut it.cli_commands, &spec.name, adapter(&spec.name) as _);
    }
    credentials::register(registrar, process, registration);
    for scheme in &registration.transports {
        let builder = RemoteTransport::builder(process, |it, call, origin| transport::send(it, call, origin).boxed());
        registrar.add("transport", |it| &mut it.transport_builders, scheme, builder);
    }
    for name in &registration.platform_adapters {
        registrar.add("destination", |it| &mut it.platform_adapters, name, adapter(name) as _);
    }
    registration.chat_platforms.iter().for_each(|name| chat::register(registrar, adapter(name)));
    registration.terminal_backends.iter().for_each(|name| terminal::register(registrar, adapter(name)));
    for name in &registration.memory_providers {
        registrar.add("memory provider", |it| &mut it.memory, name, adapter(name) as _);
    }
    media::register(registrar, process, &registration.media_providers);
    for name in &registration.context_engines {
        registrar.add("context engine", |it| &mut it.context_engines, name, adapter(name) as _);
    }
    data::register_skills(registrar, &registration.skills);
    data::register_tasks(registrar, &registration.auxiliary_tasks);
    providers::register(registrar, &registration.providers);
    registration.request_preparers.iter().for_each(|name| preparer::register(registrar.registries, process, name));
    data::register_metadata(registrar, &registration.model_metadata);
}

/// The plugin that is being registered, and the registries that it is added to.
struct Registrar<'a> {
    plugin: &'a Enabled,
    config: &'a Config,
    registries: &'a mut Registries,
}

impl Registrar<'_> {
    /// Adds an entry. Taking a name needs a grant, or a plugin could replace, say, the HTTPS transport.
    fn add<T>(&mut self, kind: &str, select: fn(&mut Registries) -> &mut Registry<T>, name: &str, entry: T) {
        match select(self.registries).plugin_of(name).cloned().filter(|_| !self.may_replace(name)) {
            Some(owner) => {
                let advice = self.override_advice(name);
                self.warn(format!("its {kind} `{name}` is left out, since {owner} has that name; {advice}"));
            }
            None => select(self.registries).add(name, entry),
        }
    }

    fn may_replace(&self, name: &str) -> bool {
        self.plugin.entry.allow_override.iter().any(|granted| granted.eq_ignore_ascii_case(name))
    }

    fn override_advice(&self, name: &str) -> String {
        let all: Vec<_> = self.plugin.entry.allow_override.iter().map(String::as_str).chain([name]).collect();
        format!("to replace it, set plugins.entries.{}.allow_override: [{}]", self.plugin.found.name, all.join(", "))
    }

    fn warn(&mut self, message: String) {
        warn(self.registries, &self.plugin.found.name, &message);
    }
}

fn warn(registries: &mut Registries, plugin: &str, message: &str) {
    registries.warnings.push(Problem { place: place_of(plugin), message: message.to_owned() });
}
