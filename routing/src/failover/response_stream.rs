//! A stream on its way to a client: one leg, or several if they are resumed.
//!
//! Nothing is read until the client has taken what came before, so a slow client slows the provider.

use std::{borrow::Cow, mem, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};
use waypost_providers::{ApiError, Failure};

use crate::{
    failover::{log::AttemptLog, resume::Resume},
    upstream::stream::UpstreamStream,
};

/// How long to read on after the client has left: for the end of the answer, and then for the usage that follows it.
const WAIT_FOR_END: Duration = Duration::from_millis(500);
const WAIT_FOR_USAGE: Duration = Duration::from_secs(5);

pub struct ResponseStream {
    pub(super) leg: UpstreamStream,
    resume: Option<Box<Resume>>,
    out: Vec<u8>,
    ending: Option<Result<(), ApiError>>,
}

impl ResponseStream {
    pub(super) fn new(leg: UpstreamStream) -> Box<Self> {
        Box::new(Self { leg, resume: None, out: Vec::new(), ending: None })
    }

    pub(super) fn resume_with(&mut self, resume: Option<Box<Resume>>) {
        self.leg.upstream.buffer.keeps_content |= resume.is_some();
        self.resume = resume;
    }

    /// Whether the provider is still sending an answer that ends with its usage.
    pub fn awaits_usage(&self) -> bool {
        self.leg.is_open() && !self.leg.progress().is_file()
    }

    /// For a client that has left. It may have had the whole answer, so this reads on briefly to learn the real cost.
    ///
    /// If the provider would finish the answer anyway and a budget pays for it, this reads to the end.
    pub async fn read_usage(&mut self, log: &mut AttemptLog) {
        let left_at = Instant::now();
        let reads_to_end = log.attempts().last().is_some_and(|attempt| attempt.is_worth_reading_on(&log.size));
        while self.awaits_usage() {
            let limit = left_at + if self.leg.progress().stopped { WAIT_FOR_USAGE } else { WAIT_FOR_END };
            if reads_to_end {
                self.leg.wait().await;
            } else if Instant::now() >= limit || timeout_at(limit, self.leg.wait()).await.is_err() {
                return;
            }
            self.leg.out.clear();
            log.progressed(self.leg.progress());
        }
    }

    /// The next whole events. After a failure, the last of them is an error event.
    pub async fn next(&mut self, log: &mut AttemptLog) -> Option<Bytes> {
        self.fill(log).await;
        if self.out.is_empty() {
            self.leg.linger().await;
            return None;
        }
        Some(mem::take(&mut self.out).into())
    }

    /// How it ended, once it has.
    pub fn ending(&self) -> Option<Result<(), &ApiError>> {
        self.ending.as_ref().map(|ending| ending.as_ref().copied())
    }

    /// What had to be dropped or altered for the attempts that resumed it.
    pub fn changes(&self) -> &[Cow<'static, str>] {
        self.resume.as_ref().map_or(&[], |resume| &resume.changes)
    }

    pub(super) async fn fill(&mut self, log: &mut AttemptLog) {
        while self.out.is_empty() && self.ending.is_none() {
            if self.leg.out.is_empty() && self.leg.ending.is_none() {
                self.leg.wait().await;
            }
            log.progressed(self.leg.progress());
            match self.take_from_leg() {
                None => {}
                Some(Ok(())) => self.ending = Some(Ok(())),
                // Boxed, so that a second walk does not enlarge every stream.
                Some(Err(failure)) => Box::pin(self.broke(failure, log)).await,
            }
        }
    }

    /// Gives the leg's ending, if it has one.
    fn take_from_leg(&mut self) -> Option<Result<(), Failure>> {
        let (events, ending) = (mem::take(&mut self.leg.out), self.leg.ending.take());
        let Some(Resume { splice, .. }) = self.resume.as_deref_mut() else {
            self.out = events;
            return ending;
        };
        match (splice.push(&events, &mut self.out), ending) {
            (Err(unjoinable), _) => Some(Err(unjoinable)),
            (Ok(()), Some(Ok(()))) => Some(splice.finish(&mut self.out)),
            (Ok(()), ending) => ending,
        }
    }

    async fn broke(&mut self, failure: Failure, log: &mut AttemptLog) {
        self.leg.hang_up();
        log.end(Some(&failure));
        let first = log.attempts().iter().find_map(|attempt| attempt.failure.as_ref().filter(|_| attempt.broke()));
        let message = format!("The answer broke off and is incomplete: {}", first.unwrap_or(&failure));
        let mut error = ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", message);
        match &mut self.resume {
            None => self.leg.fail(&error, &mut self.out),
            Some(resume) => match resume.next_leg(log, &mut self.out).await {
                Ok(live) => {
                    self.leg = live.leg;
                    return self.leg.upstream.buffer.keeps_content = true;
                }
                Err(obstacle) => {
                    error.message += &format!(". It was not resumed, as {obstacle}.");
                    error.attempts = Some(log.to_json());
                    resume.splice.fail(&error, &mut self.out);
                }
            },
        }
        self.ending = Some(Err(error));
    }
}
