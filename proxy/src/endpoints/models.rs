//! `/v1/models`: every name that a client can send as its model.

use std::collections::HashSet;

use axum::{Extension, response::Response};
use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use waypost_providers::{Api, ApiError, ListedModel};
use waypost_routing::{Chain, Provider, RouteQuery, Snapshot, Target};

use crate::{
    endpoints::{dialect_of, extract::PathName, respond},
    pipeline::authenticate::RequestContext,
};

pub struct ModelEntry {
    pub id: String,
    /// The provider, or `waypost` for a route, an alias or a task.
    pub owned_by: String,
    pub context_length: Option<u64>,
}

/// The chains, then each provider's models as `provider:model`. Models that the config names also stand bare.
pub async fn list_models(snapshot: &Snapshot) -> Vec<ModelEntry> {
    let providers: Vec<_> = snapshot.candidates().collect();
    let listings = join_all(providers.iter().map(|provider| snapshot.listing(provider))).await;
    let window = |target: &Target| {
        let listing = providers.iter().zip(&listings).find(|(provider, _)| provider.id == target.provider.id);
        let listed = listing.and_then(|(_, listing)| listing.as_deref().ok()).unwrap_or_default();
        context_length(&target.provider, &target.model, listed.iter().find(|model| model.id == *target.model))
    };

    let mut entries = Vec::new();
    let chains = snapshot.chains().into_iter().filter(|chain| !matches!(chain, Chain::Pattern(_) | Chain::Subagent));
    let configured =
        providers.iter().flat_map(|provider| provider.configured_models()).map(|model| Chain::Named(model.to_owned()));
    for chain in chains.chain(configured).collect::<Vec<_>>() {
        if let Ok(plan) = snapshot.plan(&chain.query()).await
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
        // The catalog stands in for a provider that lists nothing.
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

/// Those that the caller's key may ask for.
async fn allowed_models(admitted: &RequestContext) -> Vec<ModelEntry> {
    let snapshot = &admitted.runtime.snapshot;
    let entries = list_models(snapshot).await;
    let Some(names) = admitted.caller.key().and_then(|key| key.grant.models.as_deref()) else { return entries };
    let mut allowed = Vec::new();
    for entry in entries {
        let query = RouteQuery { model: Some(&entry.id), no_fallback: true, ..RouteQuery::default() };
        if let Ok(plan) = snapshot.plan(&query).await
            && snapshot.allows(names, &query, &plan.targets).await == [true]
        {
            allowed.push(entry);
        }
    }
    allowed
}

/// The config knows best, then the provider itself, then the catalog.
fn context_length(provider: &Provider, model: &str, live: Option<&ListedModel>) -> Option<u64> {
    let live = live.and_then(|live| live.context_length);
    provider.configured_info(model).context_length.or(live).or_else(|| provider.info(model).context_length)
}

pub(crate) async fn list(Extension(admitted): Extension<RequestContext>, headers: HeaderMap) -> Response {
    let (api, entries) = (dialect_of("", &headers), allowed_models(&admitted).await);
    let models: Vec<Value> = entries.iter().map(|entry| entry.in_dialect(api)).collect();
    let [first, last] = [entries.first(), entries.last()].map(|entry| entry.map(|entry| &entry.id));
    respond::json(&match api {
        Api::Messages => json!({"data": models, "has_more": false, "first_id": first, "last_id": last}),
        _ => json!({"object": "list", "data": models}),
    })
}

pub(crate) async fn retrieve(
    Extension(admitted): Extension<RequestContext>,
    PathName(id): PathName,
    headers: HeaderMap,
) -> Response {
    let (api, snapshot) = (dialect_of("", &headers), &admitted.runtime.snapshot);
    // Any spelling that resolves to a listed model will do.
    let plan = snapshot.plan(&Chain::Named(id.clone()).query()).await;
    let resolved = plan.ok().and_then(|plan| Some(plan.targets.first()?.to_string())).filter(|_| !id.is_empty());
    match allowed_models(&admitted)
        .await
        .into_iter()
        .find(|entry| entry.id == id || Some(&entry.id) == resolved.as_ref())
    {
        Some(entry) => respond::json(&ModelEntry { id, ..entry }.in_dialect(api)),
        None => {
            let message = format!("No provider lists a model `{id}`. GET /v1/models shows those that are.");
            respond::error(api, &ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message))
        }
    }
}

impl ModelEntry {
    fn in_dialect(&self, api: Api) -> Value {
        if api != Api::Messages {
            return self.to_json();
        }
        let Self { id, context_length, .. } = self;
        let created_at = "1970-01-01T00:00:00Z";
        json!({"type": "model", "id": id, "display_name": id, "created_at": created_at, "max_input_tokens": context_length})
    }

    pub fn to_json(&self) -> Value {
        let mut model = json!({"id": self.id, "object": "model", "created": 0, "owned_by": self.owned_by});
        if let Some(tokens) = self.context_length {
            model["context_length"] = tokens.into();
        }
        model
    }
}
