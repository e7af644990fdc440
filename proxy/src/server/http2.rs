//! HTTP/2, which clients choose in the TLS handshake.
//!
//! Each stream runs in its own task, so the guarantees that HTTP/1.1 gets from its socket are rebuilt here: streams end
//! with their connection, their number is limited, and one whose client stops reading is cancelled.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::{cell::Cell, time::Duration};

use axum::{body::Body, extract::Request};
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Uri, header};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::server::TlsStream;

use super::connection::{Connection, Socket};
use super::{HEADER_TIMEOUT, MAX_BUFFER_BYTES, handler::Peer};

const MAX_STREAMS_PER_CONNECTION: u32 = 256;
/// How much of a reply may wait for the client, for each stream.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// How long a closing connection with no streams waits for the client. An idle client may never answer a GOAWAY.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// Since when this task's stream has waited for the client to take more of its reply.
    static BLOCKED_SINCE: Cell<Option<Instant>>;
}

/// Counts the streams of all connections. Each one holds a receiver.
#[derive(Clone, Default)]
pub(super) struct OpenStreams(watch::Sender<()>);

impl OpenStreams {
    pub(super) async fn all_ended(&self) {
        self.0.closed().await;
    }
}

/// Hands hyper's stream futures to the connection, which spawns them. The limit on streams bounds the queue.
#[derive(Clone)]
struct Executor(mpsc::UnboundedSender<BoxFuture<'static, ()>>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        self.0.send(stream.boxed()).ok();
    }
}

pub(super) async fn serve(client: Connection, socket: Box<TlsStream<Socket>>, open: OpenStreams) {
    let service = service_fn(|mut request| {
        as_http1(&mut request);
        let is_over_limit = open.0.receiver_count() >= client.gateway.runtime().settings.server.max_connections;
        let peer = Peer { is_surplus: client.peer.is_surplus || is_over_limit, ..client.peer };
        // Counted from here, and not from its spawn, so that a burst of streams cannot pass the limit together.
        let counted = open.0.subscribe();
        client.handle(peer, request).map_ok(|response| response.map(|body| WatchedBody::new(body, counted)))
    });
    let (sender, mut new_streams) = mpsc::unbounded_channel();
    let mut connection = pin!(
        http2::Builder::new(Executor(sender))
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .max_header_list_size(MAX_BUFFER_BYTES as u32)
            .max_send_buf_size(SEND_BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), service)
    );
    let (mut streams, mut is_closing) = (JoinSet::new(), false);
    loop {
        tokio::select! {
            biased;
            Some(_) = streams.join_next() => continue,
            Some(stream) = new_streams.recv() => {
                streams.spawn(until_stalled(stream, client.gateway.runtime().snapshot.policy.idle_timeout));
                continue;
            }
            _ = &mut connection => return,
            () = client.shutdown.notified() => {}
            () = sleep(if is_closing { CLOSE_TIMEOUT } else { HEADER_TIMEOUT }), if streams.is_empty() => {
                if is_closing {
                    return;
                }
            }
        }
        is_closing = true;
        connection.as_mut().graceful_shutdown();
    }
}

/// Puts the host and the cookies where HTTP/1.1 has them, so that the checks of `Host` hold for both versions.
fn as_http1<B>(request: &mut Request<B>) {
    if let Some(host) = request.uri().authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
        request.headers_mut().insert(header::HOST, host);
    }
    if let Some(path) = request.uri().path_and_query() {
        *request.uri_mut() = Uri::from(path.clone());
    }
    let cookies: Vec<_> = request.headers().get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        request.headers_mut().insert(header::COOKIE, joined);
    }
}

/// Runs a stream, and drops it if the client takes none of its reply for `limit`. Flow control lets a client stall one
/// stream while its socket stays writable, so the socket's write timeout never sees that.
async fn until_stalled(stream: BoxFuture<'static, ()>, limit: Duration) {
    let stalled = async {
        loop {
            let since = BLOCKED_SINCE.with(Cell::get);
            sleep_until(since.unwrap_or_else(Instant::now) + limit).await;
            if since.is_some() && since == BLOCKED_SINCE.with(Cell::get) {
                return;
            }
        }
    };
    let watched = async {
        tokio::select! {
            biased;
            () = stream => {}
            () = stalled => {}
        }
    };
    BLOCKED_SINCE.scope(Cell::new(None), watched).await;
}

/// A reply's body that keeps `BLOCKED_SINCE` up to date. It yields small pieces, because hyper would queue a large one
/// whole and end the task, leaving nothing to watch it.
struct WatchedBody {
    body: Body,
    unsent: Bytes,
    /// Declared last, so that a shutdown sees the stream end only after the body's call is recorded.
    _counted: watch::Receiver<()>,
}

impl WatchedBody {
    fn new(body: Body, counted: watch::Receiver<()>) -> Self {
        set_blocked(true);
        Self { body, unsent: Bytes::new(), _counted: counted }
    }
}

fn set_blocked(is_blocked: bool) {
    BLOCKED_SINCE.try_with(|since| since.set(is_blocked.then(Instant::now))).ok();
}

impl HttpBody for WatchedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.unsent.is_empty() {
            set_blocked(false);
            match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.unsent = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        set_blocked(true);
        let length = self.unsent.len().min(SEND_BUFFER_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map(|rest| SizeHint::with_exact(rest + self.unsent.len() as u64)).unwrap_or_default()
    }
}
