//! A socket to a provider, with the bytes that are still to be written to it or parsed.

use std::task::{Context, Poll, ready};
use std::{io, pin::Pin, sync::Arc};

use bytes::{Buf, Bytes, buf::Chain};
use futures_util::FutureExt;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::{net::TcpStream, task::unconstrained};
use tokio_util::io::{poll_read_buf, poll_write_buf};

const READ_BYTES: usize = 60 << 10;
/// The limit on a reply's head, and on a line between its chunks.
const MAX_UNPARSED_BYTES: usize = 128 << 10;

type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;

pub(super) struct Connection {
    pub(super) origin: Arc<str>,
    socket: Box<TokioIo<Socket>>,
    /// The rest of the request's head and body.
    unsent: Option<Chain<Bytes, Bytes>>,
    has_write_failed: bool,
    unparsed: Vec<u8>,
}

impl Connection {
    pub(super) fn new(socket: Socket, origin: &str) -> Self {
        let socket = Box::new(TokioIo::new(socket));
        Self { origin: origin.into(), socket, unsent: None, has_write_failed: false, unparsed: Vec::new() }
    }

    /// The request is written while its reply is awaited, since a server may refuse it without reading it all.
    pub(super) fn queue(&mut self, request: Chain<Bytes, Bytes>) {
        self.unsent = Some(request);
    }

    pub(super) fn unparsed(&self) -> &[u8] {
        &self.unparsed
    }

    pub(super) fn consume(&mut self, bytes: usize) {
        self.unparsed.drain(..bytes);
        if self.unparsed.is_empty() {
            self.unparsed = Vec::new();
        }
    }

    /// Writes what it can, and adds what has arrived to [`unparsed`](Self::unparsed). Returns `false` at the end.
    pub(super) fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<bool>> {
        // After a failed write, the read gives either the server's refusal or the error.
        if let Poll::Ready(Err(_)) = self.poll_write(context) {
            (self.unsent, self.has_write_failed) = (None, true);
        }
        if self.unparsed.len() > MAX_UNPARSED_BYTES {
            return Poll::Ready(Err(io::Error::other("the reply's headers are over 128 KiB")));
        }
        self.unparsed.reserve(READ_BYTES);
        let read = poll_read_buf(Pin::new(&mut self.socket), context, &mut self.unparsed);
        if read.is_pending() {
            self.unparsed.shrink_to_fit();
        }
        read.map_ok(|bytes| bytes > 0)
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(unsent) = &mut self.unsent {
            while unsent.has_remaining() {
                if ready!(poll_write_buf(Pin::new(&mut self.socket), context, unsent))? == 0 {
                    return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
                }
            }
            ready!(Pin::new(&mut self.socket).poll_flush(context))?;
            self.unsent = None;
        }
        Poll::Ready(Ok(()))
    }

    /// Whether the whole request was written, and nothing followed its reply.
    pub(super) fn is_clean(&self) -> bool {
        self.unsent.is_none() && !self.has_write_failed && self.unparsed.is_empty()
    }

    /// Whether the server has neither closed an idle connection nor written to it.
    pub(super) fn is_quiet(&mut self) -> bool {
        // A task that has used up its turn would otherwise be told that nothing is ready.
        unconstrained(self.socket.read(&mut [0])).now_or_never().is_none()
    }
}
