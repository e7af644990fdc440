//! What a plugin registers, as entries that call its process.
//!
//! Each kind is a field of [`Offer`] and a file here, with a `register` that adds its entries.

mod commands;
mod context;
mod credentials;
mod data;
pub(crate) mod hooks;
mod media;
mod memory;
mod platforms;
mod registrar;
mod tools;
mod transport;

use std::sync::Arc;

use waypost_config::Config;
use waypost_registry::Registries;

use self::{hooks::register_missing_guards, registrar::Registrar};
use crate::{
    enabled::Enabled,
    process::Process,
    registration::{Registration, hook_point},
};

/// Gives what the operator should know of.
pub(crate) fn register(plugin: &Enabled, config: &Config, registries: &mut Registries) -> Vec<String> {
    registries.credit_to(&plugin.found.name);
    let mut registrar = Registrar { plugin, config, registries, warnings: Vec::new() };
    data::register_models(&mut registrar, &plugin.found.manifest.providers, &plugin.found.manifest.model_metadata);
    let mut absent = plugin.expected_hooks.clone();
    if let Some((process, registration)) =
        plugin.process.as_ref().and_then(|process| Some((process, process.registration()?)))
    {
        register_all(&registration, &mut registrar, process);
        absent.retain(|point| !registration.hook_points().any(|offered| offered == *point));
    }
    registrar.warnings.extend(register_missing_guards(
        registrar.registries,
        &plugin.found.name,
        &plugin.entry,
        &absent,
    ));
    registrar.warnings
}

fn register_all(registration: &Registration, registrar: &mut Registrar<'_>, process: &Arc<Process>) {
    registrar.warnings.extend(registration.warnings.iter().take(20).map(|warning| process.launch.sanitize(warning)));
    for name in &registration.hooks {
        match hook_point(name) {
            Some(point) => hooks::register(registrar, process, point),
            None => registrar.warnings.push(format!("Waypost has no hook `{name:.64}`, so it is never called")),
        }
    }
    tools::register(registrar, process, &registration.tools);
    commands::register(registrar, process, &registration.commands, &registration.cli_commands);
    credentials::register(registrar, process, &registration.auth_providers, &registration.credential_sources);
    transport::register(registrar, process, &registration.transports);
    platforms::register(registrar, process, &registration.platform_adapters);
    memory::register(registrar, process, &registration.memory_providers);
    media::register(registrar, process, &registration.media_providers);
    context::register(registrar, process, &registration.context_engines);
    data::register_skills(registrar, &registration.skills);
    data::register_tasks(registrar, &registration.auxiliary_tasks);
    data::register_models(registrar, &registration.providers, &registration.model_metadata);
}
