//! One client's connection: the TLS handshake, if there is one, and HTTP/1.1.

use std::pin::{Pin, pin};
use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use futures_util::future::{Either, select};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::{net::TcpStream, sync::Notify, time::timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::server::TlsStream;

use super::handler::{Peer, handle};
use super::http2::{self, OpenStreams};
use super::{HEADER_TIMEOUT, MAX_BUFFER_BYTES};
use crate::endpoints::{Routers, responses::Upgrade};
use crate::gateway::Gateway;
use crate::gateway::tls::{ALPN_HTTP2, Session, Tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte that a TLS client sends. No HTTP method starts with it.
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

pub(super) type Socket = Pin<Box<TimeoutWriter<TcpStream>>>;

enum Accepted {
    Plain(Socket),
    Tls(Box<TlsStream<Socket>>),
}

pub(super) struct Connection {
    pub(super) gateway: Arc<Gateway>,
    pub(super) routers: Routers,
    pub(super) peer: Peer,
    /// Notified at each stage of a shutdown.
    pub(super) shutdown: Arc<Notify>,
    pub(super) tls: Option<Arc<Session>>,
}

impl Connection {
    /// Without a write timeout, a client that stops reading would hold its call and concurrency slot forever.
    pub(super) fn with_write_timeout(&self, socket: TcpStream) -> Socket {
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.gateway.runtime().snapshot.policy.idle_timeout));
        Box::pin(socket)
    }

    pub(super) fn handle(
        &self,
        peer: Peer,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        if let Some(session) = &self.tls {
            request.extensions_mut().insert(session.clone());
        }
        handle(self.gateway.clone(), self.routers.clone(), peer, request.map(Body::new))
    }

    pub(super) async fn serve_tls(mut self, socket: TcpStream, tls: Tls, streams: OpenStreams) {
        let accepted = tokio::select! {
            accepted = timeout(HANDSHAKE_TIMEOUT, self.accept(socket, &tls)) => accepted,
            () = self.shutdown.notified() => return,
        };
        match accepted {
            // The handler answers health probes on it, and tells everyone else to use HTTPS.
            Ok(Ok(Accepted::Plain(socket))) => self.serve_http1(socket).await,
            Ok(Ok(Accepted::Tls(socket))) => {
                let (_, state) = socket.get_ref();
                self.tls = Some(Arc::new(tls.session(state)));
                match state.alpn_protocol() {
                    Some(ALPN_HTTP2) => http2::serve(self, socket, streams).await,
                    _ => self.serve_http1(socket).await,
                }
            }
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::info!(peer = %self.peer.address, "a TLS handshake failed: {error}");
            }
            // Load balancers check a port by connecting and leaving, which is not worth a line in the log.
            Ok(Err(_)) | Err(_) => {}
        }
    }

    async fn accept(&self, socket: TcpStream, tls: &Tls) -> io::Result<Accepted> {
        let mut first = [0];
        socket.peek(&mut first).await?;
        let socket = self.with_write_timeout(socket);
        Ok(match first {
            [TLS_HANDSHAKE_RECORD] => Accepted::Tls(Box::new(tls.acceptor.accept(socket).await?)),
            _ => Accepted::Plain(socket),
        })
    }

    pub(super) async fn serve_http1(self, socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let upgrade = Upgrade { peer: self.peer.address, session: Arc::default() };
        let service = service_fn(|mut request: Request<_>| {
            if request.headers().contains_key(http::header::UPGRADE) {
                request.extensions_mut().insert(upgrade.clone());
            }
            self.handle(self.peer, request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_buf_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(socket), service)
                .with_upgrades()
        );
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => break,
                () = self.shutdown.notified() => connection.as_mut().graceful_shutdown(),
            }
        }
        let Some(mut session) = upgrade.session.lock().take() else { return };
        // A session reads the stage of a shutdown itself, and only needs waking.
        while let Either::Right(_) = select(&mut session, pin!(self.shutdown.notified())).await {}
    }
}
