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

use self::{hooks::register_absent_guards, registrar::Turn};
use crate::{
    enabled::Enabled,
    process::Process,
    registration::{Offer, hook_point},
};

/// Gives what the operator should know of.
pub(crate) fn register(plugin: &Enabled, config: &Config, registries: &mut Registries) -> Vec<String> {
    registries.credit_to(&plugin.found.name);
    let mut turn = Turn { plugin, config, registries, warnings: Vec::new() };
    data::register_models(&mut turn, &plugin.found.manifest.providers, &plugin.found.manifest.model_metadata);
    let mut absent = plugin.expected_hooks.clone();
    if let Some((process, offer)) = plugin.process.as_ref().and_then(|process| Some((process, process.offer()?))) {
        register_offer(&offer, &mut turn, process);
        absent.retain(|point| !offer.hook_points().any(|offered| offered == *point));
    }
    turn.warnings.extend(register_absent_guards(turn.registries, &plugin.found.name, &plugin.entry, &absent));
    turn.warnings
}

fn register_offer(offer: &Offer, turn: &mut Turn<'_>, process: &Arc<Process>) {
    turn.warnings.extend(offer.warnings.iter().take(20).map(|warning| process.launch.quote(warning)));
    for name in &offer.hooks {
        match hook_point(name) {
            Some(point) => hooks::register(turn, process, point),
            None => turn.warnings.push(format!("Waypost has no hook `{name:.64}`, so it is never called")),
        }
    }
    tools::register(turn, process, &offer.tools);
    commands::register(turn, process, &offer.commands, &offer.cli_commands);
    credentials::register(turn, process, &offer.auth_providers, &offer.credential_sources);
    transport::register(turn, process, &offer.transports);
    platforms::register(turn, process, &offer.platform_adapters);
    memory::register(turn, process, &offer.memory_providers);
    media::register(turn, process, &offer.media_providers);
    context::register(turn, process, &offer.context_engines);
    data::register_skills(turn, &offer.skills);
    data::register_tasks(turn, &offer.auxiliary_tasks);
    data::register_models(turn, &offer.providers, &offer.model_metadata);
}
