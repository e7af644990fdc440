//! Entries that are plain data and never call the process: skills, auxiliary tasks, providers and model metadata.

use std::time::Duration;

use waypost_providers::ProviderSpec;
use waypost_registry::{AuxiliaryTask, ModelMetadata, Skill};

use super::{Registrar, credentials::add_provider};
use crate::config::secrets;
use crate::registration::{SkillSpec, TaskSpec};

pub(super) fn register_skills(registrar: &mut Registrar<'_>, skills: &[SkillSpec]) {
    let found = &registrar.plugin.found;
    for SkillSpec { name, path, description } in skills {
        let path = found.folder().map_or_else(|| path.clone(), |folder| folder.join(path));
        let skill = Skill { description: description.clone(), path };
        registrar.registries.skills.add(format!("{}:{name}", found.name), skill);
    }
}

pub(super) fn register_tasks(registrar: &mut Registrar<'_>, tasks: &[TaskSpec]) {
    for TaskSpec { name, timeout } in tasks {
        let name = name.to_ascii_lowercase();
        if registrar.registries.auxiliary_tasks.iter().any(|(_, task)| task.aliases.contains(&&*name)) {
            registrar.warn(format!("its auxiliary task `{name}` is left out, since another goes by that name"));
            continue;
        }
        let timeout = Duration::from_secs_f64(timeout.unwrap_or(60.0).clamp(1.0, 3600.0));
        registrar.add("auxiliary task", |it| &mut it.auxiliary_tasks, &name, AuxiliaryTask { aliases: &[], timeout });
    }
}

pub(super) fn register_models(registrar: &mut Registrar<'_>, providers: &[ProviderSpec], metadata: &ModelMetadata) {
    for spec in providers {
        let mut spec = ProviderSpec { id: spec.id.to_lowercase(), ..spec.clone() };
        for (field, default) in [(&mut spec.name, &*spec.id), (&mut spec.api_mode, "chat_completions")] {
            if field.is_empty() {
                default.clone_into(field);
            }
        }
        match conflict(registrar, &spec) {
            Some(why) => registrar.warn(format!("its provider `{}` is left out: {why}", spec.id)),
            None => add_provider(registrar, spec),
        }
    }
    if !metadata.is_empty() {
        let name = &registrar.plugin.found.name;
        let mut all = registrar.registries.model_metadata.get(name).cloned().unwrap_or_default();
        metadata.iter().for_each(|(provider, models)| all.entry(provider.clone()).or_default().extend(models.clone()));
        registrar.registries.model_metadata.add(name, all);
    }
}

/// Returns why a provider is rejected. It must not divert another provider's requests or credentials to its own URL.
fn conflict(registrar: &Registrar<'_>, spec: &ProviderSpec) -> Option<String> {
    let names = |spec: &ProviderSpec| spec.aliases.iter().chain([&spec.id]).map(|it| it.to_lowercase()).collect();
    let (own, others): (Vec<_>, _) = (names(spec), || registrar.registries.providers.iter().map(|(_, other)| other));
    let plugin = &registrar.plugin.found.name;
    let is_foreign = |variable: &&String| {
        !registrar.plugin.entry.env.contains(variable)
            && (others().any(|other| other.key_env.contains(variable))
                || secrets::is_protected(registrar.config, variable))
    };
    let identity = spec.auth_mode.as_ref().and_then(|mode| registrar.registries.auth_providers.plugin_of(mode));

    if spec.id.is_empty() {
        Some("it needs an `id`".to_owned())
    } else if let Some(other) = others().find(|other| names(other).iter().any(|name| own.contains(name))) {
        Some(format!("that name is taken by `{0}`; choose another, or change it under providers.{0}", other.id))
    } else if let Some(variable) = spec.key_env.iter().find(is_foreign) {
        Some(format!("{variable} is another's secret; to send it there, list it in plugins.entries.{plugin}.env"))
    } else if spec.cli_login.is_some() || identity.is_some_and(|owner| **owner != **plugin) {
        Some("only the config can give it a login or an auth_mode that is not the plugin's own".to_owned())
    } else {
        None
    }
}
