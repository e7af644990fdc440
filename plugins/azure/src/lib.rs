//! Azure Foundry and Azure OpenAI. They speak the standard dialects, so this adds only catalog data and Entra ID auth.

mod entra;
mod sdk;

use std::sync::Arc;

use serde::Deserialize;
use waypost_config::{Config, ConfigError};
use waypost_providers::ProviderSpec;
use waypost_registry::{Plugin, Registries, embedded_provider};
use waypost_support::PluginIo;

use crate::entra::EntraId;

const DEFAULT_SCOPE: &str = "https://ai.azure.com/.default";

pub struct Azure;

#[derive(Default, Deserialize)]
struct EntraSection {
    scope: Option<String>,
}

impl Plugin for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let foundry = embedded_provider(include_str!("../azure-foundry.yaml"))?;
        // A separate provider, so that one resource's key is never paired with another's URL.
        let openai = ProviderSpec {
            id: "azure-openai".into(),
            name: "Azure OpenAI".into(),
            aliases: Vec::new(),
            base_url_env: vec!["AZURE_OPENAI_ENDPOINT".into()],
            key_env: vec!["AZURE_OPENAI_API_KEY".into()],
            ..foundry.clone()
        };
        for spec in [foundry, openai] {
            registries.providers.add(spec.id.clone(), spec);
        }

        // Errors are ignored, because `entra` may have any shape.
        let scope = config.setting::<EntraSection>(&["model", "entra"]).ok().and_then(|entra| entra.scope);
        let scope = scope.filter(|scope| !scope.is_empty()).unwrap_or_else(|| DEFAULT_SCOPE.to_owned());
        let identity = EntraId::new(PluginIo::new(&config.env, registries), scope);
        registries.auth_providers.add("entra_id", Arc::new(identity));
        Ok(())
    }
}

#[cfg(test)]
mod tests;
