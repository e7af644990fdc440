//! The stream that a client gets: the events of one attempt, or of several if it is resumed.
//!
//! Nothing is read from the provider until the client has taken the earlier events, which gives back-pressure.

use std::{borrow::Cow, mem, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};
use waypost_providers::{ApiError, Failure};

use super::{log::AttemptLog, resume::Resume};
use crate::upstream::stream::UpstreamStream;

/// After the client has left, how long to wait for the end of the answer, and then for the usage that follows it.
const WAIT_FOR_END: Duration = Duration::from_millis(500);
const WAIT_FOR_USAGE: Duration = Duration::from_secs(5);

pub struct ResponseStream {
    pub(super) upstream: UpstreamStream,
    /// The index in the log of the attempt that is being read.
    pub(super) attempt: usize,
    resume: Option<Box<Resume>>,
    out: Vec<u8>,
    ending: Option<Result<(), ApiError>>,
}

impl ResponseStream {
    pub(super) fn new(upstream: UpstreamStream) -> Box<Self> {
        Box::new(Self { upstream, attempt: 0, resume: None, out: Vec::new(), ending: None })
    }

    pub(super) fn resume_with(&mut self, resume: Option<Box<Resume>>) {
        self.upstream.reply.buffer.keeps_content |= resume.is_some();
        self.resume = resume;
    }

    /// Returns the next whole events. After a failure, the last event is an error in the client's dialect.
    pub async fn next(&mut self, log: &mut AttemptLog) -> Option<Bytes> {
        self.fill(log).await;
        if self.out.is_empty() {
            self.upstream.drain().await;
            return None;
        }
        Some(mem::take(&mut self.out).into())
    }

    /// How the stream ended, once it has.
    pub fn ending(&self) -> Option<Result<(), &ApiError>> {
        self.ending.as_ref().map(|ending| ending.as_ref().copied())
    }

    /// What had to be dropped or altered for the attempt that resumed the stream.
    pub fn changes(&self) -> &[Cow<'static, str>] {
        self.resume.as_ref().map_or(&[], |resume| &resume.changes)
    }

    /// Disconnects from the provider, and ends the stream with an error event.
    pub fn abort(&mut self, error: ApiError) {
        self.upstream.disconnect();
        match &mut self.resume {
            Some(resume) => resume.resumer.fail(&error, &mut self.out),
            None => self.upstream.reply.relay.fail(&error, &mut self.out),
        }
        self.ending = Some(Err(error));
    }

    /// Whether the provider is still sending an answer that will end with its usage.
    pub fn awaits_usage(&self) -> bool {
        self.upstream.is_open() && !self.upstream.progress().is_file()
    }

    /// Stops the request counting against its key's `concurrency`. Its budget stays reserved.
    pub fn free_slot(&self, log: &mut AttemptLog) {
        let budget = log.attempts.get_mut(self.attempt).and_then(|it| it.permits.as_mut()?.budget.as_mut());
        budget.into_iter().for_each(|budget| budget.reservation.free_slot());
    }

    /// Reads on briefly after the client has left, to get the real usage of an answer that may be complete.
    ///
    /// If the provider will finish the answer anyway and a budget pays for it, this reads to the end.
    pub async fn read_usage(&mut self, log: &mut AttemptLog) {
        let (Some(attempt), left_at) = (log.attempts.get_mut(self.attempt), Instant::now()) else { return };
        let reads_to_end = attempt.should_read_to_end(&log.size);
        while self.awaits_usage() {
            let limit = left_at + if self.upstream.progress().stopped { WAIT_FOR_USAGE } else { WAIT_FOR_END };
            if reads_to_end {
                self.upstream.read_next().await;
            } else if Instant::now() >= limit || timeout_at(limit, self.upstream.read_next()).await.is_err() {
                return;
            }
            self.upstream.out.clear();
            attempt.progress = self.upstream.progress();
        }
    }

    /// Reads until there are events for the client, or the stream has ended.
    pub(super) async fn fill(&mut self, log: &mut AttemptLog) {
        while self.out.is_empty() && self.ending.is_none() {
            if self.upstream.out.is_empty() && self.upstream.ending.is_none() {
                self.upstream.read_next().await;
            }
            if let Some(attempt) = log.attempts.get_mut(self.attempt) {
                attempt.progress = self.upstream.progress();
            }
            match self.take_events() {
                None => {}
                Some(Ok(())) => self.ending = Some(Ok(())),
                // Boxed, so that the large future of a second failover is not part of every stream's future.
                Some(Err(failure)) => Box::pin(self.resume_or_fail(failure, log)).await,
            }
        }
    }

    /// Moves the attempt's events to `out`, and returns how the attempt ended, if it has.
    fn take_events(&mut self) -> Option<Result<(), Failure>> {
        let (events, ending) = (mem::take(&mut self.upstream.out), self.upstream.ending.take());
        let Some(Resume { resumer, .. }) = self.resume.as_deref_mut() else {
            self.out = events;
            return ending;
        };
        match (resumer.push(&events, &mut self.out), ending) {
            (Err(unjoinable), _) => Some(Err(unjoinable)),
            (Ok(()), Some(Ok(()))) => Some(resumer.finish(&mut self.out)),
            (Ok(()), ending) => ending,
        }
    }

    async fn resume_or_fail(&mut self, failure: Failure, log: &mut AttemptLog) {
        self.upstream.disconnect();
        if let Some(attempt) = log.attempts.get_mut(self.attempt) {
            (attempt.elapsed, attempt.failure) = (Some(attempt.started.elapsed()), Some(failure.clone()));
        }
        log.finish(self.attempt);
        let first = log.attempts().iter().find_map(|attempt| attempt.failure.as_ref().filter(|_| attempt.broke()));
        let message = format!("The answer broke off and is incomplete: {}", first.unwrap_or(&failure));
        let mut error = ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", message);
        let Some(resume) = &mut self.resume else { return self.abort(error) };
        match resume.run(log, &mut self.out).await {
            Ok(rest) => {
                (self.upstream, self.attempt) = (rest.upstream, rest.attempt);
                self.upstream.reply.buffer.keeps_content = true;
            }
            Err(why) => {
                error.message += &format!(". It was not resumed, as {why}.");
                self.abort(ApiError { attempts: Some(log.to_json()), ..error });
            }
        }
    }
}
