//! `/readyz`: whether this process should get traffic.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

use crate::{endpoints::respond, gateway::ShutdownStage, pipeline::context::RequestContext};

pub(super) async fn check(context: RequestContext) -> Response {
    let RequestContext { gateway, runtime, .. } = &context;
    if gateway.has_reached(ShutdownStage::Unready) {
        return (StatusCode::SERVICE_UNAVAILABLE, respond::json(&json!({"status": "stopping"}))).into_response();
    }
    let Some(fault) = gateway.ledger_fault() else { return respond::json(&json!({"status": "ok"})) };

    let (store, issued) = (&runtime.settings.store, gateway.cluster.issued.load());
    let mut keys = runtime.keys.named().chain(issued.iter().flat_map(|issued| issued.named()));
    let has_budget = keys.any(|key| key.has_budget())
        || runtime.keys.teams(issued.as_deref()).any(|team| team.settings.has_budget());
    let refuses_keys = gateway.stores.coordinator.is_none() && !store.budgets_fail_open && has_budget;
    // This route needs no key, so it reveals only the innermost cause, and no file path.
    let cause = fault.0.rsplit(": ").find(|part| !part.contains('/')).unwrap_or_default();
    let effect = if refuses_keys { ", so keys with a budget are refused" } else { "" };
    let body = json!({"status": "degraded", "reason": format!("the ledger cannot be written ({cause}){effect}")});
    // Stay ready if the database is shared: every replica would go unready, and keys with no budget would be cut off.
    let is_ready = !refuses_keys || store.database_url.is_some();
    (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, respond::json(&body)).into_response()
}
