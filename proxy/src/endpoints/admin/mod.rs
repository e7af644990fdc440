//! The `/admin` routes. The command line calls the same functions in [`keys`], [`teams`] and the other public modules.

pub mod audit;
mod edit_lock;
pub(super) mod fields;
mod handlers;
pub mod keys;
mod live;
mod paging;
pub mod requests;
pub(super) mod spending;
pub mod teams;
pub mod usage;

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::Value;
use waypost_auth::KeyError;
use waypost_config::ConfigError;
use waypost_providers::{Api, ApiError};
use waypost_registry::store::StoreError;

pub(super) use self::handlers::routes;
use crate::{cluster::Stores, endpoints::respond, pipeline::context::RequestContext};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Who makes a change, and where it is stored.
pub struct Admin<'a> {
    /// As the audit trail names them.
    pub actor: String,
    pub stores: &'a Stores,
}

impl<'a> Admin<'a> {
    fn of(RequestContext { gateway, caller, .. }: &'a RequestContext) -> Self {
        let actor = caller.person().map_or_else(|| caller.name().to_owned(), |it| format!("oidc:{}", it.user));
        Self { actor, stores: &gateway.stores }
    }

    pub async fn record(&self, action: &str, target: &str, details: Value) {
        self.stores.audit(&self.actor, action, target, details).await;
    }

    /// Records a change to a key or a team, and tells the replicas of it.
    async fn announce(&self, action: &str, target: &str, details: Value) {
        tokio::join!(self.record(action, target, details), self.stores.publish_key_change());
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("there is a team called `{0}` already; choose another name")]
    TeamTaken(String),
    #[error("no team called `{0:.100}` was created; one in the config is changed or removed there")]
    UnknownTeam(String),
    #[error("the team still has the keys {0}; revoke them, or move them to another team")]
    TeamInUse(String),
    #[error("no request has the id `{0:.200}`; entries are kept for `ledger.keep`")]
    UnknownRequest(String),
    #[error("another edit of a key or a team is under way; try again in a minute")]
    Busy,
    #[error("a member can read only their own team")]
    OtherTeam,
    #[error(transparent)]
    Body(#[from] Box<ApiError>),
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
}

impl From<ConfigError> for AdminError {
    fn from(ConfigError(problems): ConfigError) -> Self {
        Self::Invalid(problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("; "))
    }
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        use KeyError::{BadHash, BadName, BadOwner, BadSecret, InConfig, SameSecret, Taken, Unknown};
        let (status, code) = match self {
            Self::Body(error) => return respond::error(Api::Chat, *error),
            Self::Invalid(_) | Self::Key(BadName | BadOwner | BadSecret | BadHash) => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            Self::Key(Taken(_) | InConfig(_) | SameSecret(_)) => (StatusCode::CONFLICT, "key_exists"),
            Self::Key(Unknown(_)) => (StatusCode::NOT_FOUND, "key_not_found"),
            Self::TeamTaken(_) => (StatusCode::CONFLICT, "team_exists"),
            Self::UnknownTeam(_) => (StatusCode::NOT_FOUND, "team_not_found"),
            Self::TeamInUse(_) => (StatusCode::CONFLICT, "team_in_use"),
            Self::UnknownRequest(_) => (StatusCode::NOT_FOUND, "request_not_found"),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "edit_in_progress"),
            Self::OtherTeam => (StatusCode::FORBIDDEN, "admin_only"),
            Self::Key(_) | Self::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable"),
        };
        respond::error(Api::Chat, ApiError::new(status, code, self.to_string()))
    }
}

fn invalid(message: impl Into<String>) -> AdminError {
    AdminError::Invalid(message.into())
}

/// Call it before a report, so that the report includes every request that this process has answered.
pub(super) async fn flush_ledger(context: &RequestContext) {
    if let Some(ledger) = &context.gateway.ledger {
        tokio::time::timeout(FLUSH_TIMEOUT, ledger.flush()).await.ok();
    }
}
