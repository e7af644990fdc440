//! The HTTP transport for the usual case: no proxy, and the system's certificate authorities.
//!
//! hyper's client gives each connection a task and two buffers, and passes every chunk of a reply through a channel.
//! Here the request's own task reads and writes the socket, and a connection that waits holds no buffer. The protocol
//! is `ureq_proto`'s, connecting is hyper's, and the settings are reqwest's defaults.

mod connection;
mod exchange;
mod pool;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture};
use http::{HeaderValue, Request, Uri, header};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use rustls_platform_verifier::BuilderVerifierExt;
use tower::{BoxError, ServiceExt, timeout::Timeout};
use url::{Position, Url};
use waypost_providers::Failure;
use waypost_registry::{Call, Reply, Transport, TransportOptions};

use self::{connection::Connection, pool::Pool};
use crate::http::{USER_AGENT, failure};

const KEEPALIVE: Duration = Duration::from_secs(15);

pub(crate) struct Direct {
    connector: Timeout<HttpsConnector<HttpConnector>>,
    /// `None` if idle connections are not kept.
    pool: Option<Arc<Pool>>,
}

impl Direct {
    pub(crate) fn new(options: &TransportOptions) -> Result<Self, rustls::Error> {
        let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let tls = match tls.with_safe_default_protocol_versions()? {
            // Plain HTTP needs no certificates. Loading the system's is slow, and fails on a machine that has none.
            tls if options.scheme == "http" => tls.with_root_certificates(RootCertStore::empty()),
            tls => tls.with_platform_verifier()?,
        };
        let mut tls = tls.with_no_client_auth();
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(options.connect_timeout));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        let connector = Timeout::new(HttpsConnector::from((tcp, tls)), options.connect_timeout);
        Ok(Self { connector, pool: options.keeps_connections.then(Arc::default) })
    }

    async fn connect(&self, url: &Url) -> Result<Connection, BoxError> {
        let socket = self.connector.clone().oneshot(Uri::try_from(origin(url))?).await?;
        Ok(Connection::new(socket, origin(url)))
    }

    async fn call(&self, Call { method, url, mut headers, body }: Call) -> Result<Reply, Failure> {
        let invalid = || Failure::unsupported("the call's URL is too long, or not valid");
        let path = Uri::try_from(&url[Position::BeforePath..Position::AfterQuery]).map_err(|_| invalid())?;
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).map_err(|_| invalid())?;
        headers.entry(header::HOST).or_insert(host);
        headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        headers.entry(header::USER_AGENT).or_insert(const { HeaderValue::from_static(USER_AGENT) });
        let mut request = Request::new(());
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, path, headers);
        let outgoing = exchange::encode(request, body)
            .map_err(|error| Failure::unsupported(format!("the call is not valid HTTP: {error}")))?;

        let connection = match self.pool.as_ref().and_then(|pool| pool.take(origin(&url))) {
            Some(idle) => idle,
            None => self.connect(&url).boxed().await.map_err(|error| failure(&*error, true))?,
        };
        let dropped = |error: io::Error| failure(&error, false);
        let (head, body) = outgoing.send(connection, self.pool.clone()).await.map_err(dropped)?.into_parts();
        Ok(Reply { status: head.status, headers: head.headers, body: body.map_err(dropped).boxed() })
    }
}

impl Transport for Direct {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        self.call(call).boxed()
    }
}

fn origin(url: &Url) -> &str {
    &url[..Position::AfterPort]
}
