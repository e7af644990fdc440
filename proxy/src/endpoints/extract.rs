//! Axum extractors for the handlers' arguments.

use std::convert::Infallible;

use axum::extract::{FromRequestParts, Path};
use http::{StatusCode, request::Parts};

use crate::pipeline::context::RequestContext;

/// The server puts the context in the request after it has authenticated the caller.
impl FromRequestParts<()> for RequestContext {
    type Rejection = StatusCode;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, StatusCode> {
        head.extensions.remove().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// The one parameter in a route's path. It is empty if it is not UTF-8, so that the handler treats it as an unknown
/// name and answers in the client's dialect.
pub(super) struct PathName(pub String);

impl FromRequestParts<()> for PathName {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, state: &()) -> Result<Self, Infallible> {
        Ok(Self(Path::from_request_parts(head, state).await.map(|Path(name)| name).unwrap_or_default()))
    }
}
