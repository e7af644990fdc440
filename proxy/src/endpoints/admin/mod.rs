//! What an operator can do. The command line calls the same functions as `/admin` does.

pub mod keys;
pub(crate) mod live;
pub mod usage;

use std::time::Duration;

use axum::{
    Extension, RequestPartsExt, Router,
    extract::{FromRequest, Request},
    response::{IntoResponse, Response},
    routing::{delete, get},
};
use http::{StatusCode, Uri};
use serde_json::{Value, json};
use waypost_auth::KeyError;
use waypost_providers::{Api, ApiError};
use waypost_registry::store::StoreError;
use waypost_routing::Notice;

use crate::{
    cluster::sync::load_keys,
    endpoints::{body, extract::PathName, respond},
    pipeline::authenticate::RequestContext,
};

const MAX_BODY_BYTES: usize = 64 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        let (status, code) = match self {
            Self::Invalid(_) | Self::Key(KeyError::BadName | KeyError::BadOwner) => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            Self::Key(KeyError::Taken(_) | KeyError::InConfig(_)) => (StatusCode::CONFLICT, "key_exists"),
            Self::Key(KeyError::Unknown(_)) => (StatusCode::NOT_FOUND, "key_not_found"),
            Self::Key(_) | Self::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable"),
        };
        respond::error(Api::Chat, &ApiError::new(status, code, self.to_string()))
    }
}

type Handled = Result<Response, AdminError>;

pub(crate) fn routes() -> Router {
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

async fn health(Extension(admitted): Extension<RequestContext>) -> Response {
    let health = &admitted.gateway.failover.health;
    respond::json(&json!({"troubles": health.statuses(), "learned": health.learned()}))
}

async fn reset_health(Extension(admitted): Extension<RequestContext>, uri: Uri) -> Handled {
    let named = parameters(&uri).find(|(name, _)| name == "provider");
    let provider = named.map(|(_, name)| admitted.runtime.snapshot.provider(&name).map(|it| it.id.clone())).transpose();
    let reset = Notice::Reset { provider: provider.map_err(|error| AdminError::Invalid(error.to_string()))? };
    admitted.gateway.failover.health.adopt(reset.clone());
    admitted.gateway.stores.post(reset).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// So that a report holds every request that this process has answered.
async fn flush_ledger(admitted: &RequestContext) {
    if let Some(ledger) = &admitted.gateway.ledger {
        tokio::time::timeout(FLUSH_TIMEOUT, ledger.flush()).await.ok();
    }
}

async fn chains(Extension(admitted): Extension<RequestContext>) -> Response {
    respond::json(&live::chains(&admitted.runtime.snapshot, &admitted.gateway.failover.health).await)
}

async fn requests(Extension(admitted): Extension<RequestContext>, uri: Uri) -> Handled {
    let limit = parameters(&uri).find(|(name, _)| name == "limit").map_or(Some(100), |(_, limit)| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| AdminError::Invalid("limit: expected a number from 1 to 1000".to_owned()))?;
    flush_ledger(&admitted).await;
    let entries = admitted.gateway.stores.database()?.recent(limit).await?;
    Ok(respond::json(&json!({"requests": entries.iter().map(live::request).collect::<Value>()})))
}

async fn report_usage(Extension(admitted): Extension<RequestContext>, uri: Uri) -> Handled {
    let query = usage::query(parameters(&uri))?;
    flush_ledger(&admitted).await;
    Ok(respond::json(&usage::report(&admitted.gateway.stores, &query).await?))
}

async fn list_keys(Extension(admitted): Extension<RequestContext>) -> Handled {
    flush_ledger(&admitted).await;
    Ok(respond::json(&json!({"keys": keys::list(&admitted.runtime.settings, &admitted.gateway.stores).await?})))
}

/// A small JSON body.
struct Fields(Value);

impl FromRequest<()> for Fields {
    type Rejection = Response;

    async fn from_request(request: Request, (): &()) -> Result<Self, Response> {
        let (mut head, unread) = request.into_parts();
        let Extension(admitted) =
            head.extract::<Extension<RequestContext>>().await.map_err(IntoResponse::into_response)?;
        let body = body::read(&admitted, &head.headers, unread, MAX_BODY_BYTES).await;
        let fields = serde_json::from_slice(&body.map_err(|error| respond::error(Api::Chat, &error))?);
        fields.map(Self).map_err(|error| AdminError::Invalid(format!("not JSON: {error}")).into_response())
    }
}

async fn create_key(Extension(admitted): Extension<RequestContext>, Fields(fields): Fields) -> Handled {
    let created = keys::create(&admitted.runtime.settings, &admitted.gateway.stores, fields).await?;
    load_keys(&admitted.gateway).await.ok();
    Ok((StatusCode::CREATED, respond::json(&created)).into_response())
}

async fn update_key(
    Extension(admitted): Extension<RequestContext>,
    PathName(name): PathName,
    Fields(patch): Fields,
) -> Handled {
    let updated = keys::update(&admitted.runtime.settings, &admitted.gateway.stores, &name, &patch).await?;
    load_keys(&admitted.gateway).await?;
    Ok(respond::json(&updated))
}

async fn revoke_key(Extension(admitted): Extension<RequestContext>, PathName(name): PathName) -> Handled {
    keys::revoke(&admitted.gateway.stores, &name, false).await?;
    load_keys(&admitted.gateway).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
