//! The operator's permissions for a plugin's model calls, such as whether it may choose the provider.

use serde::Deserialize;
use waypost_registry::Host;

use crate::error::ServiceError;

/// The value of `plugins.entries.NAME.llm`. A grant with no `allowed_*` list allows any value.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct Grants {
    allow_provider_override: bool,
    allowed_providers: Option<Vec<String>>,
    allow_model_override: bool,
    allowed_models: Option<Vec<String>>,
    allow_agent_id_override: bool,
    allowed_agent_ids: Option<Vec<String>>,
    allow_profile_override: bool,
    allowed_profiles: Option<Vec<String>>,
    /// Whether the operator pays for calls that have no caller, such as from the plugin's own thread.
    pub(crate) allow_as_operator: bool,
}

#[derive(Deserialize)]
pub(crate) struct Overrides {
    pub(crate) provider: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) agent_id: Option<String>,
    pub(crate) profile: Option<String>,
}

impl Grants {
    #[rustfmt::skip]
    pub(crate) const KEYS: [&str; 9] = [
        "allow_provider_override", "allowed_providers", "allow_model_override", "allowed_models",
        "allow_agent_id_override", "allowed_agent_ids", "allow_profile_override", "allowed_profiles", "allow_as_operator",
    ];

    pub(crate) async fn check(&self, plugin: &str, overrides: &Overrides, host: &dyn Host) -> Result<(), ServiceError> {
        let check = |what: &str, is_on: bool, list: &Option<Vec<String>>, chosen: &str| {
            let matches = |allowed: &String| allowed == "*" || allowed.trim().eq_ignore_ascii_case(chosen);
            let advice = match (is_on, list.as_ref().is_none_or(|list| list.iter().any(matches))) {
                (true, true) => return Ok(()),
                (true, false) => format!("add it to plugins.entries.{plugin}.llm.allowed_{what}s"),
                (false, _) => format!("set plugins.entries.{plugin}.llm.allow_{what}_override: true"),
            };
            let message = format!("the plugin {plugin} may not choose the {what} `{chosen:.100}`; {advice}");
            Err(ServiceError::NotGranted(message))
        };
        for (what, is_on, list, chosen) in [
            ("model", self.allow_model_override, &self.allowed_models, &overrides.model),
            ("agent_id", self.allow_agent_id_override, &self.allowed_agent_ids, &overrides.agent_id),
            ("profile", self.allow_profile_override, &self.allowed_profiles, &overrides.profile),
        ] {
            chosen.iter().try_for_each(|chosen| check(what, is_on, list, chosen))?;
        }
        let check_provider = |id: &str| check("provider", self.allow_provider_override, &self.allowed_providers, id);

        // A model name can select another provider through a prefix, route or alias, so check what it resolves to.
        let (provider, model) = (overrides.provider.as_deref(), overrides.model.as_deref());
        let usual = match (provider, model) {
            (None, None) => return Ok(()),
            (None, Some(_)) => host.resolve(None, None).await.unwrap_or_default(),
            (Some(provider), _) if !self.allow_provider_override => return check_provider(provider),
            (Some(_), _) => Vec::new(),
        };
        let reached = host.resolve(provider, model).await?;
        reached.iter().filter(|it| !usual.contains(it)).try_for_each(|[provider, _]| check_provider(provider))
    }
}
