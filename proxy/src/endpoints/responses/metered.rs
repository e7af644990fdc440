//! Counts a WebSocket's read buffer against the memory budget.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use waypost_routing::MemoryPermit;

/// The buffer grows to hold the largest message so far and never shrinks, so the permit does the same.
pub(super) struct Metered<S> {
    socket: S,
    permit: Arc<MemoryPermit>,
    /// The bytes read since the last whole message.
    pending: usize,
    reserved: usize,
}

impl<S> Metered<S> {
    pub(super) fn new(socket: S, permit: Arc<MemoryPermit>) -> Self {
        Self { socket, permit, pending: 0, reserved: 0 }
    }

    pub(super) fn message_ended(&mut self, length: usize) {
        // Every frame has a header of at least this size.
        self.pending = self.pending.saturating_sub(length + 6);
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.pending += buffer.filled().len() - before;
        if self.pending > self.reserved {
            self.permit
                .grow(self.pending - self.reserved)
                .map_err(|full| io::Error::new(io::ErrorKind::OutOfMemory, full))?;
            self.reserved = self.pending;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
