//! One attempt's stream, with its time-outs.

use std::{pin::Pin, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use tokio::time::{Instant, Sleep, sleep, timeout, timeout_at};
use waypost_config::RoutingSettings;
use waypost_providers::{ApiError, Failure, FailureKind, Progress, Relay};

use crate::{
    failover::log::AttemptLog,
    health::{Health, Subject},
    upstream::{buffer::ReplyBuffer, client::Secrets},
};

/// How much a provider may send before its first content.
const MAX_HELD_BYTES: usize = 8 << 20;
/// A connection can be used again only once its body has been read to the end, which follows the last event closely.
const LINGER: Duration = Duration::from_millis(500);

/// A successful reply that is being read.
pub(crate) struct Upstream {
    /// `None` once it has ended or been given up.
    pub(crate) chunks: Option<BoxStream<'static, Result<Bytes, Failure>>>,
    pub(crate) relay: Box<dyn Relay>,
    pub(crate) buffer: ReplyBuffer,
}

impl Upstream {
    pub(crate) async fn read(&mut self) -> Option<Result<Bytes, Failure>> {
        self.chunks.as_mut()?.next().await
    }

    pub(crate) fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
        let before = out.len();
        self.relay.push(chunk, out)?;
        let progress = self.relay.progress();
        let counted = self.buffer.account(chunk.len(), &progress, out.len() - before, out.len());
        // An answer that is complete is not thrown away.
        if progress.done { Ok(()) } else { counted }
    }
}

pub(crate) struct Limits {
    pub(crate) idle: Duration,
    pub(crate) deadline: Instant,
    pub(crate) policy: RoutingSettings,
}

pub(crate) struct UpstreamStream {
    pub(crate) upstream: Upstream,
    /// Whole events in the client's dialect that have not been taken yet.
    pub(crate) out: Vec<u8>,
    /// For its next content. Time spent on a slow client is no part of it.
    waited: Duration,
    /// Moving a timer on is far cheaper than setting a new one for each event.
    alarm: Pin<Box<Sleep>>,
    pub(crate) ending: Option<Result<(), Failure>>,
    secrets: Secrets,
    limits: Limits,
    /// With the caller whose call this is.
    health: (Health, Subject, u64),
}

impl UpstreamStream {
    pub(crate) fn new(
        upstream: Upstream,
        out: Vec<u8>,
        secrets: Secrets,
        limits: Limits,
        health: (Health, Subject, u64),
    ) -> Self {
        let alarm = Box::pin(sleep(limits.idle));
        Self { upstream, out, waited: Duration::ZERO, alarm, ending: None, secrets, limits, health }
    }

    /// Reads up to the first content. A failure before it has written nothing that a client will see.
    ///
    /// It waits until `limit`, and for `patience` after each sign that the model is at work.
    pub(crate) async fn await_content(
        &mut self,
        mut limit: Instant,
        patience: Duration,
        log: &mut AttemptLog,
    ) -> Result<(), Failure> {
        let mut progress = self.progress();
        while !progress.committed {
            match self.ending.take() {
                Some(ending) => return Err(ending.err().unwrap_or_else(|| transient("it ended with no content"))),
                None if self.out.len() > MAX_HELD_BYTES => return Err(transient("it sent megabytes with no content")),
                None => {}
            }
            let Ok(item) = timeout_at(limit, self.upstream.read()).await else {
                return Err(timed_out("first token", patience, self.limits.deadline, &self.limits.policy));
            };
            self.take(item);
            let heartbeats = progress.heartbeats;
            progress = self.progress();
            log.progressed(progress);
            if progress.heartbeats != heartbeats {
                limit = self.limits.deadline.min(Instant::now() + patience);
            }
        }
        Ok(())
    }

    pub(crate) fn progress(&self) -> Progress {
        self.upstream.relay.progress()
    }

    pub(crate) fn fail(&mut self, error: &ApiError, out: &mut Vec<u8>) {
        self.upstream.relay.fail(error, out);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.upstream.chunks.is_some() && self.ending.is_none() && !self.progress().done
    }

    pub(crate) fn hang_up(&mut self) {
        self.upstream.chunks = None;
    }

    pub(crate) async fn linger(&mut self) {
        timeout(LINGER, async { while let Some(Ok(_)) = self.upstream.read().await {} }).await.ok();
    }

    pub(crate) async fn wait(&mut self) {
        let Limits { idle, deadline, .. } = self.limits;
        let (began, Progress { events, heartbeats, .. }) = (Instant::now(), self.progress());
        let limit = deadline.min(began + idle.saturating_sub(self.waited));
        self.alarm.as_mut().reset(limit);
        let read = tokio::select! {
            biased;
            item = self.upstream.read() => Ok(item),
            () = &mut self.alarm => Err(()),
        };
        match read {
            Ok(item) => {
                self.take(item);
                let progress = self.progress();
                let has_moved = progress.events != events || progress.heartbeats != heartbeats;
                self.waited = if has_moved { Duration::ZERO } else { self.waited + began.elapsed() };
            }
            Err(()) if limit == deadline => {
                let message = format!("the request's deadline of {:?} passed", self.limits.policy.deadline);
                self.stop(Some(Failure::new(FailureKind::Timeout, message)));
            }
            Err(()) => self.stop(Some(Failure::new(FailureKind::Timeout, format!("it stalled for {idle:?}")))),
        }
    }

    fn take(&mut self, item: Option<Result<Bytes, Failure>>) {
        let Some(Ok(chunk)) = item else { return self.stop(item.and_then(Result::err)) };
        if let Err(failure) = self.upstream.push(&chunk, &mut self.out) {
            self.upstream.chunks = None;
            return self.end(Err(failure));
        }
        if self.upstream.relay.progress().done {
            self.end(Ok(()));
        }
    }

    /// No more will be read. The answer may be whole all the same; if it is not, `cause` says best why.
    fn stop(&mut self, cause: Option<Failure>) {
        self.upstream.chunks = None;
        let ending = match cause {
            Some(cause) if self.progress().is_file() => Err(cause),
            _ => self.upstream.relay.finish(&mut self.out).map_err(|unfinished| cause.unwrap_or(unfinished)),
        };
        self.end(ending);
    }

    fn end(&mut self, ending: Result<(), Failure>) {
        let ending = ending.map_err(|failure| self.secrets.mask(failure));
        let ((health, subject, caller), policy) = (&self.health, &self.limits.policy);
        match &ending {
            Ok(()) => health.succeeded(subject, Instant::now()),
            // Before content, the walk decides what the failure means.
            Err(_) if !self.upstream.relay.progress().committed => {}
            Err(failure) => {
                let in_time = Instant::now() < self.limits.deadline;
                if in_time && matches!(failure.kind, FailureKind::Transient | FailureKind::Timeout) {
                    health.failed(subject.clone(), failure, *caller, policy.breaker_failures, policy);
                }
            }
        }
        self.ending = Some(ending);
    }
}

pub(crate) fn timed_out(awaited: &str, patience: Duration, deadline: Instant, policy: &RoutingSettings) -> Failure {
    let message = match Instant::now() >= deadline {
        true => format!("no {awaited} within the request's deadline of {:?}", policy.deadline),
        false => format!("no {awaited} within {patience:?}"),
    };
    Failure::new(FailureKind::Timeout, message)
}

fn transient(message: &str) -> Failure {
    Failure::new(FailureKind::Transient, message)
}
