//! `/v1/models`: the names that the caller can send as a model.

use axum::response::Response;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;
use waypost_providers::{Api, ApiError};
use waypost_routing::{Chain, ModelEntry, RouteQuery};

use super::{dialect_of, extract::PathName, respond};
use crate::pipeline::{authorize, context::RequestContext};

pub(super) async fn list(context: RequestContext, uri: Uri, headers: HeaderMap) -> Response {
    let (api, entries) = (dialect_of(uri.path(), &headers), allowed_models(&context).await);
    respond::json(&api.model_list(entries.iter().map(|entry| in_dialect(entry, api)).collect()))
}

pub(super) async fn retrieve(
    context: RequestContext,
    PathName(id): PathName,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let api = dialect_of(uri.path(), &headers);
    // Accept any spelling that resolves to a listed model.
    let plan = context.runtime.snapshot.plan(&Chain::Named(id.clone()).query()).await;
    let resolved = plan.ok().and_then(|plan| Some(plan.targets.first()?.to_string())).filter(|_| !id.is_empty());
    let entries = allowed_models(&context).await;
    match entries.into_iter().find(|entry| entry.id == id || Some(&entry.id) == resolved.as_ref()) {
        Some(entry) => respond::json(&in_dialect(&ModelEntry { id, ..entry }, api)),
        None => {
            let message = format!("No provider lists a model `{id}`. GET /v1/models shows those that are.");
            respond::error(api, ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message))
        }
    }
}

async fn allowed_models(context: &RequestContext) -> Vec<ModelEntry> {
    let snapshot = &context.runtime.snapshot;
    let mut entries = snapshot.list_models().await;
    entries.retain(|entry| !snapshot.policy.closed_model_list || snapshot.is_listed(&entry.id));
    let Some(key) = context.caller.key().filter(|key| key.model_lists().next().is_some()) else { return entries };
    let mut allowed = Vec::new();
    for entry in entries {
        let query = RouteQuery { model: Some(&entry.id), no_fallback: true, ..RouteQuery::default() };
        if let Ok(plan) = snapshot.plan(&query).await
            && authorize::allowed(snapshot, Some(key), &query, &plan.targets).await == [true]
        {
            allowed.push(entry);
        }
    }
    allowed
}

fn in_dialect(entry: &ModelEntry, api: Api) -> Value {
    api.model_entry(&entry.id, entry.context_length).unwrap_or_else(|| entry.to_json())
}
