//! The `/admin` routes. The command line calls the same functions in [`keys`] and [`usage`].

pub mod keys;
mod live;
pub mod usage;

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Router, extract::Request};
use http::{StatusCode, Uri};
use serde_json::{Value, json};
use waypost_auth::KeyError;
use waypost_providers::{Api, ApiError};
use waypost_registry::store::StoreError;
use waypost_routing::Notice;

use crate::endpoints::{body, respond};
use crate::{endpoints::extract::PathName, pipeline::context::RequestContext};

const MAX_BODY_BYTES: usize = 64 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Body(#[from] Box<ApiError>),
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        let (status, code) = match self {
            Self::Body(error) => return respond::error(Api::Chat, *error),
            Self::Invalid(_) | Self::Key(KeyError::BadName | KeyError::BadOwner) => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            Self::Key(KeyError::Taken(_) | KeyError::InConfig(_)) => (StatusCode::CONFLICT, "key_exists"),
            Self::Key(KeyError::Unknown(_)) => (StatusCode::NOT_FOUND, "key_not_found"),
            Self::Key(_) | Self::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable"),
        };
        respond::error(Api::Chat, ApiError::new(status, code, self.to_string()))
    }
}

type Handled = Result<Response, AdminError>;

pub(super) fn routes() -> Router {
    Router::new()
        .route("/admin/health", get(health).delete(reset_health))
        .route("/admin/chains", get(chains))
        .route("/admin/requests", get(requests))
        .route("/admin/usage", get(report_usage))
        .route("/admin/keys", get(list_keys).post(create_key))
        .route("/admin/keys/{name}", delete(revoke_key).patch(update_key))
}

fn parameters(uri: &Uri) -> url::form_urlencoded::Parse<'_> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

async fn health(context: RequestContext) -> Response {
    let health = &context.gateway.failover.health;
    respond::json(&json!({"troubles": health.statuses(), "learned": health.learned()}))
}

async fn reset_health(context: RequestContext, uri: Uri) -> Handled {
    let named = parameters(&uri).find(|(name, _)| name == "provider");
    let provider = named.map(|(_, name)| context.runtime.snapshot.provider(&name).map(|it| it.id.clone())).transpose();
    let reset = Notice::Reset { provider: provider.map_err(|error| AdminError::Invalid(error.to_string()))? };
    context.gateway.failover.health.adopt(reset.clone());
    context.gateway.stores.post(reset).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Call it before a report, so that the report includes every request that this process has answered.
async fn flush_ledger(context: &RequestContext) {
    if let Some(ledger) = &context.gateway.ledger {
        tokio::time::timeout(FLUSH_TIMEOUT, ledger.flush()).await.ok();
    }
}

async fn chains(context: RequestContext) -> Response {
    respond::json(&live::chains(&context.runtime.snapshot, &context.gateway.failover).await)
}

async fn requests(context: RequestContext, uri: Uri) -> Handled {
    let limit = parameters(&uri).find(|(name, _)| name == "limit").map_or(Some(100), |(_, limit)| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| AdminError::Invalid("limit: expected a number from 1 to 1000".to_owned()))?;
    flush_ledger(&context).await;
    let entries = context.gateway.stores.database()?.recent(limit).await?;
    Ok(respond::json(&json!({"requests": entries.iter().map(live::request).collect::<Value>()})))
}

async fn report_usage(context: RequestContext, uri: Uri) -> Handled {
    let query = usage::query(parameters(&uri))?;
    flush_ledger(&context).await;
    Ok(respond::json(&usage::report(&context.gateway.stores, &query).await?))
}

async fn list_keys(context: RequestContext) -> Handled {
    flush_ledger(&context).await;
    Ok(respond::json(&json!({"keys": keys::list(&context.runtime.settings, &context.gateway.stores).await?})))
}

async fn read_fields(context: &RequestContext, request: Request) -> Result<Value, AdminError> {
    let (head, unread) = request.into_parts();
    let body = body::read(context, &head.headers, unread, MAX_BODY_BYTES).await.map_err(Box::new)?;
    serde_json::from_slice(&body).map_err(|error| AdminError::Invalid(format!("not JSON: {error}")))
}

async fn create_key(context: RequestContext, request: Request) -> Handled {
    let fields = read_fields(&context, request).await?;
    let created = keys::create(&context.runtime.settings, &context.gateway.stores, fields).await?;
    context.gateway.cluster.load_keys().await.ok();
    Ok((StatusCode::CREATED, respond::json(&created)).into_response())
}

async fn update_key(context: RequestContext, PathName(name): PathName, request: Request) -> Handled {
    let patch = read_fields(&context, request).await?;
    let updated = keys::update(&context.runtime.settings, &context.gateway.stores, &name, &patch).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(respond::json(&updated))
}

async fn revoke_key(context: RequestContext, PathName(name): PathName) -> Handled {
    keys::revoke(&context.gateway.stores, &name, false).await?;
    context.gateway.cluster.load_keys().await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
