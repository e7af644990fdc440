//! Reads a provider's successful reply, whole or as a stream with timeouts.

use std::{pin::Pin, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderMap, header};
use tokio::time::{Instant, Sleep, sleep, timeout, timeout_at};
use waypost_providers::{Failure, FailureKind, Progress, Relay};

use super::{buffer::ReplyBuffer, client::Secrets};

/// How much a provider may send before its first content.
const MAX_HELD_BYTES: usize = 8 << 20;
/// A connection can be reused only after its body has been read to the end, which closely follows the last event.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct UpstreamReply {
    /// `None` once the body has ended, or we have disconnected.
    pub(crate) chunks: Option<BoxStream<'static, Result<Bytes, Failure>>>,
    pub(crate) relay: Box<dyn Relay>,
    pub(crate) buffer: ReplyBuffer,
}

impl UpstreamReply {
    /// Reads to the end, or until the relay starts to stream a large file through.
    pub(crate) async fn read_whole(
        &mut self,
        headers: &HeaderMap,
        out: &mut Vec<u8>,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        if let Some(length) = json_length(headers) {
            self.buffer.reserve(length).await?;
        }
        while let Some(chunk) = self.read().await {
            let pushed = self.push(&chunk?, out);
            // Bill what has arrived even if the rest fails. It is not committed, as the client has none of it.
            *progress = Progress { committed: false, ..self.relay.progress() };
            pushed?;
            if self.relay.progress().is_file() {
                *progress = self.relay.progress();
                return Ok(());
            }
        }
        self.relay.finish(out)?;
        *progress = self.relay.progress();
        Ok(())
    }

    async fn read(&mut self) -> Option<Result<Bytes, Failure>> {
        self.chunks.as_mut()?.next().await
    }

    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
        let before = out.len();
        self.relay.push(chunk, out)?;
        let progress = self.relay.progress();
        let counted = self.buffer.account(chunk.len(), &progress, out.len() - before, out.len());
        // A complete answer is kept even if it passes the memory budget.
        if progress.done { Ok(()) } else { counted }
    }
}

/// The length of a JSON reply, which must be held whole. Any other reply may be a file that is streamed through.
fn json_length(headers: &HeaderMap) -> Option<usize> {
    let is_json = headers.get(header::CONTENT_TYPE)?.as_bytes().starts_with(b"application/json");
    headers.get(header::CONTENT_LENGTH).filter(|_| is_json)?.to_str().ok()?.parse().ok()
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) first_content: Duration,
    pub(crate) idle: Duration,
    /// The time that the whole request may take, and the moment at which that ends.
    pub(crate) total: Duration,
    pub(crate) deadline: Instant,
}

impl Timeouts {
    /// The failure for when the `awaited` thing, such as a first token, did not come in time.
    pub(crate) fn failure(&self, awaited: &str) -> Failure {
        let message = match Instant::now() >= self.deadline {
            true => format!("no {awaited} within the request's deadline of {:?}", self.total),
            false => format!("no {awaited} within {:?}", self.first_content),
        };
        Failure::new(FailureKind::Timeout, message)
    }
}

/// Called when a stream completes, or fails after its first content. An earlier failure is left to the retry rules.
pub(crate) type OnEnd = Box<dyn FnOnce(Result<(), &Failure>) + Send>;

pub(crate) struct UpstreamStream {
    pub(crate) reply: UpstreamReply,
    /// Whole events in the client's dialect that have not been taken yet.
    pub(crate) out: Vec<u8>,
    pub(crate) ending: Option<Result<(), Failure>>,
    /// How long the provider has gone without content. Time spent waiting for a slow client does not count.
    idle_for: Duration,
    /// Resetting one timer is far cheaper than creating a new one for each event.
    timer: Pin<Box<Sleep>>,
    secrets: Secrets,
    timeouts: Timeouts,
    on_end: Option<OnEnd>,
}

impl UpstreamStream {
    pub(crate) fn new(reply: UpstreamReply, out: Vec<u8>, secrets: Secrets, timeouts: Timeouts, on_end: OnEnd) -> Self {
        let timer = Box::pin(sleep(timeouts.idle));
        Self { reply, out, ending: None, idle_for: Duration::ZERO, timer, secrets, timeouts, on_end: Some(on_end) }
    }

    /// Reads up to the first content. Until then the client has seen nothing, so a failure can still fail over.
    ///
    /// It waits until `limit`. Each heartbeat shows that the model is working, and starts the timeout again.
    pub(crate) async fn await_content(&mut self, mut limit: Instant, progress: &mut Progress) -> Result<(), Failure> {
        while !self.progress().committed {
            if let Some(ending) = self.ending.take() {
                return Err(ending.err().unwrap_or_else(|| Failure::transient("it ended with no content")));
            }
            if self.out.len() > MAX_HELD_BYTES {
                return Err(Failure::transient("it sent megabytes with no content"));
            }
            let item = timeout_at(limit, self.reply.read()).await.map_err(|_| self.timeouts.failure("first token"))?;
            self.take(item);
            if std::mem::replace(progress, self.progress()).heartbeats != progress.heartbeats {
                limit = self.timeouts.deadline.min(Instant::now() + self.timeouts.first_content);
            }
        }
        Ok(())
    }

    pub(crate) fn progress(&self) -> Progress {
        self.reply.relay.progress()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.reply.chunks.is_some() && self.ending.is_none() && !self.progress().done
    }

    pub(crate) fn disconnect(&mut self) {
        self.reply.chunks = None;
    }

    /// Reads what follows the last event, so that the connection can go back to the pool.
    pub(crate) async fn drain(&mut self) {
        timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = self.reply.read().await {} }).await.ok();
    }

    /// Reads one chunk into `out`, or sets `ending`.
    pub(crate) async fn read_next(&mut self) {
        let Timeouts { idle, total, deadline, .. } = self.timeouts;
        let (began, Progress { events, heartbeats, .. }) = (Instant::now(), self.progress());
        let limit = deadline.min(began + idle.saturating_sub(self.idle_for));
        self.timer.as_mut().reset(limit);
        let timed_out = |message: String| Some(Failure::new(FailureKind::Timeout, message));
        let item = tokio::select! {
            biased;
            item = self.reply.read() => item,
            () = &mut self.timer => return self.stop(timed_out(match limit == deadline {
                true => format!("the request's deadline of {total:?} passed"),
                false => format!("it stalled for {idle:?}"),
            })),
        };
        self.take(item);
        let progress = self.progress();
        let has_moved = progress.events != events || progress.heartbeats != heartbeats;
        self.idle_for = if has_moved { Duration::ZERO } else { self.idle_for + began.elapsed() };
    }

    fn take(&mut self, item: Option<Result<Bytes, Failure>>) {
        let Some(Ok(chunk)) = item else { return self.stop(item.and_then(Result::err)) };
        self.out.reserve(chunk.len());
        if let Err(failure) = self.reply.push(&chunk, &mut self.out) {
            self.disconnect();
            return self.end(Err(failure));
        }
        if self.progress().done {
            self.end(Ok(()));
        }
    }

    /// No more bytes will be read. The answer may still be complete. If it is not, `cause` is the failure to report.
    fn stop(&mut self, cause: Option<Failure>) {
        self.disconnect();
        let ending = match cause {
            Some(cause) if self.progress().is_file() => Err(cause),
            _ => self.reply.relay.finish(&mut self.out).map_err(|unfinished| cause.unwrap_or(unfinished)),
        };
        self.end(ending);
    }

    fn end(&mut self, ending: Result<(), Failure>) {
        let ending = ending.map_err(|failure| self.secrets.mask(failure));
        if let Some(on_end) = self.on_end.take().filter(|_| ending.is_ok() || self.progress().committed) {
            on_end(ending.as_ref().copied());
        }
        self.ending = Some(ending);
    }
}
