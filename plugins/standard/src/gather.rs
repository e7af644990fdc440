//! Joins the chunks of a body that have already arrived, so that a burst of events costs one write and not one each.
//!
//! hyper's connection task yields one chunk each time it runs. During a burst, a small task alternates with it until no
//! more chunks are ready. That task never sleeps, so no event is delayed.

use std::{future, mem, pin::Pin, task::Poll, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, Peekable};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

const BATCH_BYTES: usize = 64 << 10;
/// A chunk that took longer than this to arrive is passed on alone, which is cheaper than polling for more.
const BURST_GAP: Duration = Duration::from_millis(5);

pub(crate) fn gathered<E: Send + 'static>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
) -> impl Stream<Item = Result<Bytes, E>> {
    stream::unfold(Box::pin(chunks.peekable()), |mut chunks| async {
        let asked = Instant::now();
        match chunks.next().await? {
            Ok(first) if asked.elapsed() < BURST_GAP => {
                let gathering = async move { (Ok(gather(first, chunks.as_mut()).await), chunks) };
                AbortOnDropHandle::new(tokio::spawn(gathering)).await.ok()
            }
            alone => Some((alone, chunks)),
        }
    })
}

async fn gather<E>(first: Bytes, mut chunks: Pin<&mut Peekable<impl Stream<Item = Result<Bytes, E>>>>) -> Bytes {
    let (mut batch, mut has_yielded) = (BytesMut::from(&*first), false);
    drop(first);
    future::poll_fn(|context| {
        while batch.len() < BATCH_BYTES {
            match chunks.as_mut().next_if(Result::is_ok).poll_unpin(context) {
                Poll::Ready(Some(Ok(chunk))) => {
                    batch.extend_from_slice(&chunk);
                    has_yielded = false;
                }
                Poll::Pending if !mem::replace(&mut has_yielded, true) => {
                    // Requeue this task behind the connection's. Tokio's `yield_now` would also poll the sockets.
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                _ => break,
            }
        }
        Poll::Ready(())
    })
    .await;
    batch.freeze()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_joined_and_nothing_waits_for_more() {
        let script = [(0, Ok("a")), (0, Ok("b")), (1, Ok("c")), (50, Ok("d")), (0, Ok("e")), (0, Err("broke"))];
        let chunks = stream::iter(script).then(|(millis, chunk)| async move {
            if millis > 0 {
                tokio::time::sleep(Duration::from_millis(millis)).await;
            }
            chunk.map(Bytes::from)
        });
        assert_eq!(
            gathered(chunks).collect::<Vec<_>>().await,
            [Ok("ab".into()), Ok("c".into()), Ok("d".into()), Ok("e".into()), Err("broke")]
        );
    }
}
