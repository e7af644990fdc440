use std::sync::Arc;

use bytes::Bytes;
use futures_util::{future::BoxFuture, stream::BoxStream};
use http::{Request, Response};

use crate::{Host, Origin};

pub type RouteBody = BoxStream<'static, Bytes>;

/// Handles a path and everything below it. The caller is already authenticated, and the body read and decoded.
pub trait Route: Send + Sync {
    /// Whether a GET with no valid key reaches this route, as [`Caller::Anonymous`](crate::Caller::Anonymous).
    fn allows_anonymous(&self) -> bool {
        false
    }

    fn handle(&self, call: Request<Bytes>, origin: Origin, host: Arc<dyn Host>) -> BoxFuture<'_, Response<RouteBody>>;
}
