//! The record of a walk: every target that it called or passed over.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;
use waypost_auth::{Credential, Reservation};
use waypost_providers::{ApiError, Failure, FailureKind, OnStored, Progress};

use crate::{cost::size::RequestSize, health::Unavailable, plan::Target, upstream::memory::MemoryShare};

#[derive(Default)]
pub struct AttemptLog {
    pub(super) attempts: Vec<Attempt>,
    /// Is shown the attempts whenever the last of them begins, ends or is skipped.
    pub watcher: Option<Watcher>,
    pub size: RequestSize,
    /// Whom the calls are made for.
    pub origin: Option<waypost_registry::Origin>,
    /// A hash of the caller's owner. What is remembered of the request, and of its failures, is kept under it.
    pub caller: u64,
    pub on_stored: Option<OnStored>,
    /// Where replies are counted.
    pub memory: Option<MemoryShare>,
    /// What the caller's key has set aside for the next call.
    pub reservation: Option<Reservation>,
    /// Why the key may make no further call.
    pub(super) denial: Option<Box<ApiError>>,
    /// Why the first target that the key could not pay for was skipped.
    pub(super) over_budget: Option<Box<ApiError>>,
    /// The place of the attempt whose refusal the client gets.
    pub(super) returned: Option<usize>,
}

type Watcher = Box<dyn Fn(&[Attempt]) + Send + Sync>;

pub struct Attempt {
    pub target: Target,
    /// The credential's label. `None` where no call was made.
    pub credential: Option<Arc<str>>,
    pub credential_id: Option<u64>,
    pub started: Instant,
    /// `None` while the call is in flight, and for one that was cancelled.
    pub elapsed: Option<Duration>,
    pub failure: Option<Failure>,
    /// How far its answer came.
    pub progress: Progress,
    /// The provider's own id for the call.
    pub request_id: Option<Box<str>>,
    /// Whether its refusal was answered by another, changed call to the same target.
    pub(super) was_repaired: bool,
    /// The output limit that the key's budget set.
    pub(super) output_cap: Option<u64>,
}

impl AttemptLog {
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// The attempt whose answer or refusal the client gets, or else the last to be made.
    pub fn outcome(&self) -> Option<&Attempt> {
        let last = || self.attempts.iter().rfind(|attempt| attempt.was_called()).or(self.attempts.last());
        self.returned.and_then(|at| self.attempts.get(at)).or_else(last)
    }

    pub fn calls(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.was_called()).count()
    }

    /// The attempts that took up an answer where another had broken off.
    pub fn resumes(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.progress.committed).skip(1)
    }

    pub fn to_json(&self) -> Value {
        self.attempts.iter().map(Attempt::to_json).collect()
    }

    pub(super) fn begin(&mut self, target: &Target, credential: &Credential, output_cap: Option<u64>) {
        self.push(target, Some(credential), None);
        self.attempts.last_mut().into_iter().for_each(|attempt| attempt.output_cap = output_cap);
    }

    pub(super) fn end(&mut self, failure: Option<&Failure>) {
        if let Some(attempt) = self.attempts.last_mut() {
            (attempt.elapsed, attempt.failure) = (Some(attempt.started.elapsed()), failure.cloned());
        }
        self.show();
    }

    pub(super) fn identified(&mut self, request_id: Option<Box<str>>) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.request_id = request_id;
        }
    }

    pub(super) fn repairing(&mut self) {
        self.attempts.last_mut().into_iter().for_each(|attempt| attempt.was_repaired = true);
    }

    pub(crate) fn progressed(&mut self, progress: Progress) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.progress = progress;
        }
    }

    pub(super) fn skip(&mut self, target: &Target, failure: Failure) {
        self.push(target, None, Some(failure));
    }

    pub(super) fn rest(&mut self, target: &Target, resting: Unavailable) {
        let seconds = resting.wait.as_secs_f64().ceil();
        let message = match resting.is_cooldown {
            true => format!("rate-limited for another {seconds} s"),
            false if resting.cause == FailureKind::BadCredential => "its key was refused".to_owned(),
            false => format!("it has been failing, and is probed again in {seconds} s"),
        };
        let mut failure = Failure::new(resting.cause, message);
        failure.retry_after = Some(resting.wait);
        self.skip(target, failure);
    }

    fn push(&mut self, target: &Target, credential: Option<&Credential>, failure: Option<Failure>) {
        self.returned = None;
        self.attempts.push(Attempt {
            target: target.clone(),
            credential: credential.map(|credential| credential.label.clone()),
            credential_id: credential.map(Credential::id),
            started: Instant::now(),
            elapsed: None,
            failure,
            progress: Progress::default(),
            request_id: None,
            was_repaired: false,
            output_cap: None,
        });
        self.show();
    }

    fn show(&self) {
        if let Some(watcher) = &self.watcher {
            watcher(&self.attempts);
        }
    }
}

impl Attempt {
    pub fn was_called(&self) -> bool {
        self.credential.is_some()
    }

    /// Whether it failed after its first content.
    pub fn broke(&self) -> bool {
        self.failure.is_some() && self.progress.committed
    }

    /// One of a fixed set of words.
    pub fn outcome(&self) -> &'static str {
        match (&self.failure, self.elapsed) {
            _ if self.broke() => "broken",
            (Some(failure), _) => failure.kind.name(),
            (None, Some(_)) => "ok",
            (None, None) => "cancelled",
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "provider": self.target.provider.id,
            "model": self.target.model,
            "called": self.was_called(),
            "outcome": self.outcome(),
            "status": self.failure.as_ref().and_then(|failure| failure.status).map(|status| status.as_u16()),
            "request_id": self.request_id,
            "ms": self.elapsed.map(|elapsed| elapsed.as_millis() as u64),
            "message": self.failure.as_ref().map(|failure| &failure.message),
        })
    }
}

/// The alternate form, `{:#}`, leaves out what may quote the prompt.
impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.target)?;
        if let Some(id) = self.request_id.as_ref().filter(|_| self.failure.is_some()) {
            write!(f, "[{id}] ")?;
        }
        let Some(failure) = &self.failure else { return f.write_str(self.outcome()) };
        let why = if f.alternate() { failure.redacted() } else { &failure.message };
        match failure.status {
            _ if !self.was_called() => write!(f, "skipped ({why})"),
            Some(status) => write!(f, "{} {} ({why})", self.outcome(), status.as_u16()),
            None => write!(f, "{} ({why})", self.outcome()),
        }
    }
}

impl fmt::Display for AttemptLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, attempt) in self.attempts.iter().enumerate() {
            f.write_str(if at == 0 { "" } else { "; " })?;
            attempt.fmt(f)?;
        }
        Ok(())
    }
}
