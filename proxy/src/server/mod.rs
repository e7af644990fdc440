//! The accept loop and graceful shutdown. `axum::serve` is not used, as it sets no `TCP_NODELAY` and no header timeout.

mod connection;
pub(crate) mod handler;
mod http2;

use std::{collections::HashMap, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::{self, JoinSet};
use tokio::time::{sleep, timeout};

use self::{connection::Connection, handler::Peer, http2::OpenStreams};
use crate::endpoints::{self, Routers};
use crate::gateway::{Gateway, ShutdownStage};

const BACKLOG: u32 = 4096;
/// Also the idle timeout. It exceeds a load balancer's usual 60 s, so that the balancer closes idle connections first.
const HEADER_TIMEOUT: Duration = Duration::from_secs(95);
/// The limit on each connection's buffer, and so on the size of a request's headers.
const MAX_BUFFER_BYTES: usize = 128 << 10;
/// How many connections over `max_connections` are accepted to get a 503, and for how long. Others wait in the backlog.
const MAX_SURPLUS: usize = 512;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);
/// `accept` fails when file descriptors run out, and an immediate retry would fail too.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long requests that a shutdown cuts off get to send their error.
const CUT_OFF_GRACE: Duration = Duration::from_secs(1);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop` completes. It then fails readiness while load balancers catch up, and drains the requests in
/// flight. If `force_stop` completes first, they are cut off.
pub async fn serve(
    gateway: Arc<Gateway>,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
    force_stop: impl Future<Output = ()>,
) {
    let mut connections = Connections {
        gateway,
        routers: endpoints::routers(),
        tasks: JoinSet::new(),
        shutdown_signals: HashMap::new(),
        streams: OpenStreams::default(),
    };
    connections.accept_until(&listener, stop).await;
    let has_drained = tokio::select! {
        has_drained = connections.drain(listener) => has_drained,
        () = force_stop => false,
    };
    if !has_drained {
        connections.close(ShutdownStage::CutOff, CUT_OFF_GRACE).await;
    }
    // A call writes its ledger entry when it is dropped, so drop them all before the ledger closes.
    connections.tasks.shutdown().await;
    connections.streams.all_ended().await;
}

struct Connections {
    gateway: Arc<Gateway>,
    routers: Routers,
    tasks: JoinSet<()>,
    /// One signal for each connection. With a shared one, every poll of every connection would take the same lock.
    shutdown_signals: HashMap<task::Id, Arc<Notify>>,
    streams: OpenStreams,
}

impl Connections {
    async fn accept_until(&mut self, listener: &TcpListener, stop: impl Future<Output = ()>) {
        let mut stop = pin!(stop);
        loop {
            let limit = self.gateway.runtime().settings.server.max_connections;
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.shutdown_signals.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                () = &mut stop => return,
                accepted = listener.accept(), if self.tasks.len() < limit + MAX_SURPLUS => match accepted {
                    Ok((socket, peer)) => self.start(socket, Peer { address: peer.ip(), is_surplus: self.shutdown_signals.len() >= limit }),
                    Err(error) => {
                        tracing::warn!("could not accept a connection: {error}");
                        sleep(ACCEPT_BACKOFF).await;
                    }
                },
            }
        }
    }

    fn start(&mut self, socket: TcpStream, peer: Peer) {
        socket.set_nodelay(true).ok();
        let (gateway, routers, shutdown) = (self.gateway.clone(), self.routers.clone(), Arc::new(Notify::new()));
        let runtime = gateway.runtime();
        let connection = Connection { gateway, routers, peer, shutdown: shutdown.clone(), tls: None };
        // Each kind has its own future, so that a plain connection does not carry the state of a TLS one.
        let served = match &runtime.tls {
            None => {
                let socket = connection.with_write_timeout(socket);
                connection.serve_http1(socket).boxed()
            }
            Some(tls) => connection.serve_tls(socket, tls.clone(), self.streams.clone()).boxed(),
        };
        if peer.is_surplus {
            self.tasks.spawn(timeout(SURPLUS_TIMEOUT, served).map(drop));
        } else {
            self.shutdown_signals.insert(self.tasks.spawn(served).id(), shutdown);
        }
    }

    /// Returns whether every request ended within `drain_timeout`.
    async fn drain(&mut self, listener: TcpListener) -> bool {
        let server = self.gateway.runtime().settings.server.clone();
        self.gateway.enter(ShutdownStage::Unready);
        // An idle server on loopback skips the delay: it is probably a developer's, stopped with Ctrl-C.
        if !server.listen.ip().is_loopback() || !self.tasks.is_empty() {
            self.accept_until(&listener, sleep(server.drain_delay)).await;
        }
        drop(listener);
        let has_drained = self.close(ShutdownStage::Draining, server.drain_timeout).await;
        if !has_drained {
            tracing::warn!("requests were still running after {:?}, and are cut off", server.drain_timeout);
        }
        has_drained
    }

    async fn close(&mut self, stage: ShutdownStage, time_limit: Duration) -> bool {
        self.gateway.enter(stage);
        self.shutdown_signals.values().for_each(|signal| signal.notify_one());
        let connections = async { while self.tasks.join_next().await.is_some() {} };
        timeout(time_limit, join(connections, self.gateway.background.all_ended())).await.is_ok()
    }
}
