//! The one parameter in a route's path.

use std::convert::Infallible;

use axum::extract::{FromRequestParts, Path};
use http::request::Parts;

/// Empty if it is not UTF-8, so that the handler refuses it in the client's dialect, as it does any unknown name.
pub(crate) struct PathName(pub String);

impl FromRequestParts<()> for PathName {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, state: &()) -> Result<Self, Infallible> {
        Ok(Self(Path::from_request_parts(head, state).await.map(|Path(name)| name).unwrap_or_default()))
    }
}
