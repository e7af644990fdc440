//! How bytes reach a provider. A transport knows nothing of dialects, time-outs or retries.

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{future::BoxFuture, stream::BoxStream};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use url::Url;
use waypost_providers::Failure;

use crate::Origin;

pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

/// A header with the caller's owner and session. It is sent only to a transport that keeps conversations.
pub const CONVERSATION: HeaderName = HeaderName::from_static("x-waypost-conversation");

pub trait Transport: Send + Sync {
    /// Whether the backend is stateful, and remembers a session's earlier turns.
    fn keeps_conversations(&self) -> bool {
        false
    }

    /// Dropping the future, or the reply's body, must cancel the call.
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>>;

    /// Sends a call that serves a caller's request. A transport that calls back into the host does so as `origin`.
    fn send_for<'a>(&'a self, call: Call, _origin: &'a Origin) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.send(call)
    }
}

/// Providers with equal options share one transport.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TransportOptions {
    pub scheme: String,
    pub connect_timeout: Duration,
    /// A PEM file of authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    pub verify_tls: bool,
    /// Whether idle connections are kept for later calls.
    pub keeps_connections: bool,
}

pub trait TransportBuilder: Send + Sync {
    fn build(&self, options: &TransportOptions) -> Result<Arc<dyn Transport>, Failure>;
}
