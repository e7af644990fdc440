//! Entries that are plain data and never call the process: skills, auxiliary tasks and model metadata.

use std::time::Duration;

use waypost_registry::{AuxiliaryTask, ModelMetadata, Skill};

use super::Registrar;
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

pub(super) fn register_metadata(registrar: &mut Registrar<'_>, metadata: &ModelMetadata) {
    if !metadata.is_empty() {
        let name = &registrar.plugin.found.name;
        let mut all = registrar.registries.model_metadata.get(name).cloned().unwrap_or_default();
        metadata.iter().for_each(|(provider, models)| all.entry(provider.clone()).or_default().extend(models.clone()));
        registrar.registries.model_metadata.add(name, all);
    }
}
