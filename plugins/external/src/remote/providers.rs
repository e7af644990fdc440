//! A plugin's model providers. One must not divert another provider's requests or credentials without a grant.

use waypost_providers::{ProviderKind, ProviderSpec};

use super::{Registrar, credentials::add_provider};
use crate::config::secrets;

pub(super) fn register(registrar: &mut Registrar<'_>, specs: &[ProviderSpec]) {
    for spec in specs {
        let mut spec = ProviderSpec { id: spec.id.to_lowercase(), ..spec.clone() };
        for (field, default) in [(&mut spec.name, &*spec.id), (&mut spec.api_mode, "chat_completions")] {
            if field.is_empty() {
                default.clone_into(field);
            }
        }
        let replaced = named(registrar, &spec.id).cloned();
        if let Some(why) = conflict(registrar, &spec, replaced.as_ref()) {
            registrar.warn(format!("its provider `{}` is left out: {why}", spec.id));
            continue;
        }
        if let Some(replaced) = replaced {
            registrar.registries.providers.remove(&replaced.id);
            inherit(&mut spec, replaced);
        }
        for alias in std::mem::take(&mut spec.aliases) {
            match named(registrar, &alias).map(|other| other.id.clone()) {
                Some(other) => registrar.warn(format!("its alias `{alias}` is left out, since `{other}` has it")),
                None if alias == spec.id || spec.aliases.contains(&alias) => {}
                None => spec.aliases.push(alias),
            }
        }
        add_provider(registrar, spec);
    }
}

/// The provider that has `name` as its id or as an alias.
pub(super) fn named<'a>(registrar: &'a Registrar<'_>, name: &str) -> Option<&'a ProviderSpec> {
    let has_name = |spec: &&ProviderSpec| spec.aliases.iter().chain([&spec.id]).any(|it| it.eq_ignore_ascii_case(name));
    registrar.registries.providers.iter().map(|(_, spec)| spec).find(has_name)
}

fn conflict(registrar: &Registrar<'_>, spec: &ProviderSpec, replaced: Option<&ProviderSpec>) -> Option<String> {
    let plugin = &registrar.plugin.found.name;
    let is_foreign = |variable: &&String| {
        !registrar.plugin.entry.env.contains(variable)
            && !replaced.is_some_and(|replaced| replaced.key_env.contains(variable))
            && (registrar.registries.providers.iter().any(|(_, other)| other.key_env.contains(variable))
                || secrets::is_protected(registrar.config, &[], variable))
    };
    let identity = spec.auth_mode.as_ref().and_then(|mode| registrar.registries.auth_providers.plugin_of(mode));

    if spec.id.is_empty() {
        Some("it needs an `id`".to_owned())
    } else if let Some(other) = replaced.filter(|other| !registrar.may_replace(&other.id)) {
        Some(format!("that name is taken by `{}`; {}", other.id, registrar.override_advice(&other.id)))
    } else if let Some(variable) = spec.key_env.iter().find(is_foreign) {
        Some(format!("{variable} is another's secret; to send it there, list it in plugins.entries.{plugin}.env"))
    } else if spec.cli_login.is_some() || identity.is_some_and(|owner| **owner != **plugin) {
        Some("only the config can give it a login or an auth_mode that is not the plugin's own".to_owned())
    } else {
        None
    }
}

/// Keeps the replaced provider's names and model metadata, so that routes and budgets still work.
fn inherit(spec: &mut ProviderSpec, replaced: ProviderSpec) {
    spec.aliases.extend(replaced.aliases.into_iter().chain([replaced.id]));
    spec.base_url_env.extend(replaced.base_url_env);
    spec.own_models.extend(replaced.own_models);
    spec.models = replaced.models.into_iter().chain(std::mem::take(&mut spec.models)).collect();
    spec.models_dev_id = spec.models_dev_id.take().or(replaced.models_dev_id);
    // A replacement is never taken to be free just because the original was.
    if spec.kind == ProviderKind::Custom && replaced.kind != ProviderKind::Local {
        spec.kind = replaced.kind;
    }
    if spec.quirks.reasoning_history == Default::default() {
        spec.quirks.reasoning_history = replaced.quirks.reasoning_history;
    }
}
