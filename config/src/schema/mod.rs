//! The config's schema: its keys, their aliases, and their valid values.

mod keys;
mod oidc;
mod provider;
mod server;
mod speech;
mod state;
mod target;
mod unused;

#[cfg(test)]
mod tests;

pub(crate) use keys::{grant, key_grant, team};
pub(crate) use target::{ENDPOINT_KEYS, MAIN_MODEL_KEYS, provider_name};

use crate::reader::{Setting, Severity};
use crate::{Settings, TeamSettings};

/// Sections that identify a LiteLLM config, which is refused: loading it would drop its keys, budgets and guards.
const LITELLM: [&str; 5] = ["model_list", "litellm_settings", "router_settings", "general_settings", "guardrails"];

pub(crate) fn settings(root: &Setting<'_>) -> Settings {
    if let Some(section) = LITELLM.iter().map(|key| root.child(key)).find(|section| section.node.is_some()) {
        section.fail(
            "this is a LiteLLM config, which Waypost does not read. Convert it with `waypost import litellm FILE`",
        );
        return Settings::default();
    }
    let (older_aliases, mut root) = (root.child("model").child("aliases"), root.section());
    let (model, mut model_aliases) = target::main_model(&mut root);
    for (name, alias) in target::aliases(&root.get("model_aliases")) {
        older_aliases.child(&name).mark_skipped();
        model_aliases.insert(name, alias);
    }

    let mut fallback_providers = target::fallbacks(&root.get("fallback_providers"));
    fallback_providers.extend(target::fallbacks(&root.get("fallback_model")));

    let mut provider_routing = root.get("provider_routing").json_object();
    provider_routing.retain(|_, value| !value.is_null() && value != "");

    let (routing, server) = (server::routing(&root.get("routing")), server::server(&root.get("server")));
    let mut auxiliary = target::auxiliary(&root.get("auxiliary"));
    speech::add_tasks(&root.get("tts"), &root.get("stt"), &mut auxiliary);
    let teams = keys::teams(&root.get("teams"));
    let settings = Settings {
        model,
        providers: provider::providers(&root.get("providers"), &root.get("custom_providers")),
        fallback_providers,
        routes: target::routes(&root.get("routes")),
        model_aliases,
        auxiliary,
        delegation: target::task(&root.get("delegation"), unused::DELEGATION),
        provider_routing,
        routing,
        keys: keys::keys(&root.get("keys"), server.admin_key.as_ref(), &teams),
        teams,
        server,
        credential_pool_strategies: provider::strategies(&root.get("credential_pool_strategies")),
        store: state::store(&root.get("store")),
        ledger: state::ledger(&root.get("ledger")),
        cache: state::cache(&root.get("cache")),
        stored_responses: state::stored_responses(&root.get("stored_responses")),
    };
    let has_budget = settings.keys.values().any(|key| key.grant.has_budget())
        || settings.teams.values().any(TeamSettings::has_budget);
    if has_budget && !settings.ledger.enabled {
        root.get("ledger")
            .fail("a key or a team has a budget, and its spending is kept in the ledger; switch the ledger on");
    }
    root.finish(Severity::Warning, unused::ROOT);
    settings
}
