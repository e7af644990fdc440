//! Lists every name that a client can send as its model.

use std::collections::HashSet;

use futures_util::future::join_all;
use waypost_providers::ListedModel;

use super::snapshot::{Chain, Snapshot};
use crate::plan::{Target, provider::Provider};

pub struct ModelEntry {
    pub id: String,
    /// The provider, or `waypost` for a route, an alias or a task.
    pub owned_by: String,
    pub context_length: Option<u64>,
}

impl Snapshot {
    /// The chains, then each provider's models as `provider:model`. Configured models are also listed with no prefix.
    pub async fn list_models(&self) -> Vec<ModelEntry> {
        let providers: Vec<_> = self.candidates().collect();
        let listings = join_all(providers.iter().map(|provider| self.listing(provider))).await;
        let window = |target: &Target| {
            let listing = providers.iter().zip(&listings).find(|(provider, _)| provider.id == target.provider.id);
            let listed = listing.and_then(|(_, listing)| listing.as_deref().ok()).unwrap_or_default();
            context_length(&target.provider, &target.model, listed.iter().find(|model| model.id == *target.model))
        };

        let mut entries = Vec::new();
        let chains = self.chains().into_iter().filter(|chain| !matches!(chain, Chain::Pattern(_) | Chain::Subagent));
        let configured = providers
            .iter()
            .flat_map(|provider| provider.configured_models())
            .map(|model| Chain::Named(model.to_owned()));
        for chain in chains.chain(configured).collect::<Vec<_>>() {
            if let Ok(plan) = self.plan(&chain.query()).await
                && let Some(first) = plan.targets.iter().find(|target| target.client().is_ok())
            {
                let owned_by = if *first.model == *chain.name() { &first.provider.id } else { "waypost" };
                entries.push(ModelEntry {
                    id: chain.name().to_owned(),
                    owned_by: owned_by.to_owned(),
                    context_length: window(first),
                });
            }
        }

        for (provider, listing) in providers.iter().zip(&listings) {
            let listed = listing.as_deref().unwrap_or_default();
            // Use the catalog for a provider that lists no models.
            let catalog = provider.spec.models.keys().filter(|_| listed.is_empty()).map(String::as_str);
            let known = provider.configured_models().chain(catalog).map(|model| (model, None));
            for (model, live) in listed.iter().map(|live| (live.id.as_str(), Some(live))).chain(known) {
                entries.push(ModelEntry {
                    id: format!("{}:{model}", provider.id),
                    owned_by: provider.id.to_string(),
                    context_length: context_length(provider, model, live),
                });
            }
        }
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.id.clone()));
        entries
    }
}

/// The config's value wins over the provider's listing, which wins over the catalog.
fn context_length(provider: &Provider, model: &str, live: Option<&ListedModel>) -> Option<u64> {
    let live = live.and_then(|live| live.context_length);
    provider.configured_info(model).context_length.or(live).or_else(|| provider.info(model).context_length)
}

impl ModelEntry {
    /// In OpenAI's format.
    pub fn to_json(&self) -> serde_json::Value {
        let mut model = serde_json::json!({"id": self.id, "object": "model", "created": 0, "owned_by": self.owned_by});
        if let Some(tokens) = self.context_length {
            model["context_length"] = tokens.into();
        }
        model
    }
}
