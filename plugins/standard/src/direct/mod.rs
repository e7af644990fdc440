//! The HTTP transport for the usual case: no proxy, and the system's certificate authorities.
//!
//! It calls hyper itself, because reqwest copies each request and parses its URL again, which is a large part of a
//! short call's CPU time. The connection settings are reqwest's defaults.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture};
use http::{HeaderValue, Request, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tower::{BoxError, timeout::Timeout, util::BoxCloneSyncService};
use waypost_providers::Failure;
use waypost_registry::{Call, Reply, Transport, TransportOptions};

use crate::gather::gathered;
use crate::http::{USER_AGENT, failure};

const KEEPALIVE: Duration = Duration::from_secs(15);

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub(crate) struct Direct(Client<Connector, Full<Bytes>>);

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
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(if options.keeps_connections { usize::MAX } else { 0 })
            .build(Connector::new(Timeout::new(HttpsConnector::from((tcp, tls)), options.connect_timeout)));
        Ok(Self(client))
    }
}

impl Transport for Direct {
    fn send(&self, Call { method, url, mut headers, body }: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let Ok(uri) = Uri::try_from(String::from(url)) else {
            return async { Err(Failure::unsupported("the call's URL is too long, or not valid")) }.boxed();
        };
        headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        headers.entry(header::USER_AGENT).or_insert(const { HeaderValue::from_static(USER_AGENT) });
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        let response = self.0.request(request).map(|response| {
            let (head, body) = response.map_err(|error| failure(&error, error.is_connect()))?.into_parts();
            let is_whole = body.size_hint().exact().is_some();
            let chunks = body.into_data_stream().map_err(|error| failure(&error, false));
            let body = if is_whole { chunks.boxed() } else { gathered(chunks).boxed() };
            Ok(Reply { status: head.status, headers: head.headers, body })
        });
        response.boxed()
    }
}
