//! The attempt log: every target that a request called or skipped, and why.
//!
//! A call in flight owns its entry, as an [`InFlight`], and needs no access to the log. So several can run at once.
//! The entry joins the log when the call fails or its answer begins, and keeps its permits until the answer ends.

use std::sync::Arc;
use std::{fmt, mem, time::Duration};

use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use serde_json::{Value, json};
use tokio::time::Instant;
use waypost_auth::Credential;
use waypost_providers::{ApiError, Failure, FailureKind, Progress};

use super::callbacks::{BudgetShare, FailoverCallbacks};
use super::usage::AttemptCost;
use crate::health::{Permit, Unavailable};
use crate::{cost::size::RequestSize, load::permit::CapacityPermit, plan::Target};

const HEDGE: &str = "hedge";

#[derive(Default)]
pub struct AttemptLog {
    pub size: RequestSize,
    pub callbacks: Option<Arc<dyn FailoverCallbacks>>,
    pub(super) attempts: Vec<Attempt>,
    /// The entries of calls that were dropped in flight. `add` and `close` move them into `attempts`.
    cancelled: Cancelled,
    /// Why the caller's key may make no further call.
    pub(super) quota_error: Option<Box<ApiError>>,
    /// The error for the first target that was skipped because the key could not pay for it.
    pub(super) over_budget: Option<Box<ApiError>>,
    /// The index of the attempt whose refusal the client gets.
    pub(super) returned: Option<usize>,
    /// Why the first target was chosen. It moves to that target's entry.
    pub(super) choice: Option<&'static str>,
    /// The time spent waiting for a target to have room, and the start of the present wait.
    pub queued: Duration,
    pub(super) waiting_since: Option<Instant>,
    /// The permit that the request waited for. The next call takes it.
    pub(super) awaited_permit: Option<CapacityPermit>,
    /// Set if the request gave up waiting. It is when a target may have room.
    pub(super) room_in: Option<Duration>,
}

/// The log of a hedge. When it is dropped, its entries go to the request's own log, so they are billed in any case.
pub(super) type HedgeLog = ScopeGuard<AttemptLog, Box<dyn FnOnce(AttemptLog) + Send>>;

type Cancelled = Arc<Mutex<Vec<Attempt>>>;

pub struct Attempt {
    pub target: Target,
    /// The credential's label. `None` if the target was skipped.
    pub credential: Option<Arc<str>>,
    pub credential_id: Option<u64>,
    /// Why a strategy chose this target, or `hedge`. One of a fixed set of words.
    pub choice: Option<&'static str>,
    /// How long the request had waited for room when this attempt began, or when it gave up.
    pub queued: Duration,
    pub started: Instant,
    /// The time until it failed, or until its answer began. `None` if it was skipped or cancelled before that.
    pub elapsed: Option<Duration>,
    pub failure: Option<Failure>,
    /// How much of its answer has been read.
    pub progress: Progress,
    /// The provider's own id for the call.
    pub request_id: Option<Box<str>>,
    /// Set when the attempt finishes, if the provider may bill for it.
    pub cost: Option<AttemptCost>,
    /// Whether the target refused it, and was then sent a repaired request.
    pub(super) was_repaired: bool,
    /// Whether it got a 429 that other calls in flight explain.
    pub(super) was_crowded_out: bool,
    /// Whether its failure showed that the target fails a large share of its calls.
    pub(super) fails_often: bool,
    /// The output limit that the key's budget imposed.
    pub(super) output_cap: Option<u64>,
    /// `None` once the attempt has finished.
    pub(super) permits: Option<Permits>,
}

/// What an attempt holds until its answer ends.
#[derive(Default)]
pub(super) struct Permits {
    pub(super) budget: Option<BudgetShare>,
    pub(super) capacity: Option<CapacityPermit>,
    /// For the breakers of the model, of the credential with that model, and of the credential.
    pub(super) _breakers: [Permit; 3],
}

/// The entry of a call that is being sent. If the call is cancelled, dropping this hands the entry to the log.
pub(super) type InFlight = ScopeGuard<(Attempt, Cancelled), fn((Attempt, Cancelled))>;

impl AttemptLog {
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// The attempt whose answer or refusal the client gets, or else the last one.
    pub fn outcome(&self) -> Option<&Attempt> {
        let last = || self.attempts.iter().rfind(|attempt| attempt.was_called()).or(self.attempts.last());
        self.returned.and_then(|at| self.attempts.get(at)).or_else(last)
    }

    pub fn calls(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.was_called()).count()
    }

    /// The attempts that continued an answer after another attempt broke off.
    pub fn resumes(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.progress.committed).skip(1)
    }

    /// The call that raced a late one, if any did.
    pub fn hedge(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.choice == Some(HEDGE) && attempt.was_called())
    }

    pub fn to_json(&self) -> Value {
        self.attempts.iter().map(Attempt::to_json).collect()
    }

    /// Finishes every attempt that is still open, such as a stream or a cancelled call. Call it before billing.
    pub fn close(&mut self) {
        self.stop_waiting();
        self.awaited_permit = None;
        self.add_cancelled();
        (0..self.attempts.len()).for_each(|at| self.finish(at));
    }

    /// Whether this is the log of a hedge that has not been sent yet.
    pub(super) fn is_for_hedge(&self) -> bool {
        self.choice == Some(HEDGE)
    }

    pub(super) fn stop_waiting(&mut self) {
        self.queued += self.waiting_since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    pub(super) fn for_hedge(&self) -> HedgeLog {
        let (size, callbacks, cancelled) = (self.size.clone(), self.callbacks.clone(), self.cancelled.clone());
        let hand_over = move |mut hedge: Self| {
            hedge.close();
            cancelled.lock().append(&mut hedge.attempts);
        };
        scopeguard::guard(Self { size, callbacks, choice: Some(HEDGE), ..Self::default() }, Box::new(hand_over))
    }

    /// Adds a hedge's entries, once both calls are over or answering. Returns the index of the winner, which goes last.
    pub(super) fn merge_hedge(&mut self, mut hedge: HedgeLog, hedge_won: bool) -> usize {
        let winner = if hedge_won { hedge.attempts.pop() } else { self.attempts.pop() };
        drop(hedge);
        self.add_cancelled();
        self.attempts.extend(winner);
        self.attempts.len().saturating_sub(1)
    }

    pub(super) fn begin(&mut self, mut attempt: Attempt) -> InFlight {
        (attempt.choice, attempt.queued) = (self.choice.take(), self.queued);
        self.callbacks.iter().for_each(|callbacks| callbacks.begin(&attempt, &self.attempts));
        scopeguard::guard((attempt, self.cancelled.clone()), |(attempt, cancelled)| {
            cancelled.lock().push(attempt);
        })
    }

    fn add_cancelled(&mut self) {
        let cancelled = mem::take(&mut *self.cancelled.lock());
        for attempt in cancelled {
            self.attempts.push(attempt);
            self.finish(self.attempts.len() - 1);
        }
    }

    /// Adds a call that has failed or begun to answer, and returns its index. It stays open until it is finished.
    ///
    /// The last entry is taken to be the one that answers, so drop any calls that raced with this one first.
    pub(super) fn add(&mut self, call: InFlight) -> usize {
        self.add_cancelled();
        self.returned = None;
        self.attempts.push(ScopeGuard::into_inner(call).0);
        self.attempts.len() - 1
    }

    /// Works out an attempt's cost and releases its permits. A second call does nothing.
    pub(super) fn finish(&mut self, at: usize) {
        let Some((earlier, [attempt, ..])) = self.attempts.split_at_mut_checked(at) else { return };
        let Some(Permits { mut budget, capacity, .. }) = attempt.permits.take() else { return };
        attempt.cost = attempt.estimate_cost(&self.size);
        if let Some(mut permit) = capacity {
            permit.tokens = attempt.tokens_used();
        }
        if let Some(budget) = &mut budget {
            budget.spent += attempt.cost.and_then(|it| it.cost).unwrap_or_default();
        }
        self.callbacks.iter().for_each(|callbacks| callbacks.finish(attempt, earlier, mem::take(&mut budget)));
    }

    pub(super) fn skip(&mut self, target: &Target, failure: Failure) {
        self.skip_holding(target, failure, Permits::default());
    }

    pub(super) fn skip_holding(&mut self, target: &Target, failure: Failure, permits: Permits) {
        let skipped =
            self.begin(Attempt { failure: Some(failure), permits: Some(permits), ..Attempt::new(target, None) });
        let at = self.add(skipped);
        self.finish(at);
    }

    pub(super) fn skip_unavailable(&mut self, target: &Target, why: Unavailable) {
        let seconds = why.wait.as_secs_f64().ceil();
        let message = match why.is_cooldown {
            true => format!("rate-limited for another {seconds} s"),
            false if why.cause == FailureKind::BadCredential => "its key was refused".to_owned(),
            false => format!("it has been failing, and is probed again in {seconds} s"),
        };
        self.skip(target, Failure { retry_after: Some(why.wait), ..Failure::new(why.cause, message) });
    }

    pub(super) fn mark_last_as_repaired(&mut self) {
        self.attempts.last_mut().into_iter().for_each(|attempt| attempt.was_repaired = true);
    }
}

impl Attempt {
    pub(super) fn new(target: &Target, credential: Option<&Credential>) -> Self {
        Self {
            target: target.clone(),
            credential: credential.map(|credential| credential.label.clone()),
            credential_id: credential.map(Credential::id),
            choice: None,
            queued: Duration::ZERO,
            started: Instant::now(),
            elapsed: None,
            failure: None,
            progress: Progress::default(),
            request_id: None,
            cost: None,
            was_repaired: false,
            was_crowded_out: false,
            fails_often: false,
            output_cap: None,
            permits: Some(Permits::default()),
        }
    }

    pub fn was_called(&self) -> bool {
        self.credential.is_some()
    }

    pub(super) fn capacity(&self) -> Option<&CapacityPermit> {
        self.permits.as_ref()?.capacity.as_ref()
    }

    /// Whether it failed after its first content.
    pub fn broke(&self) -> bool {
        self.failure.is_some() && self.progress.committed
    }

    /// One of a fixed set of words, so it is safe as a metric label.
    pub fn outcome(&self) -> &'static str {
        match (&self.failure, self.elapsed) {
            _ if self.broke() => "broken",
            (Some(failure), _) => failure.kind.name(),
            (None, Some(_)) => "ok",
            (None, None) => "cancelled",
        }
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!({
            "provider": self.target.provider.id,
            "model": self.target.model,
            "called": self.was_called(),
            "outcome": self.outcome(),
            "status": self.failure.as_ref().and_then(|failure| failure.status).map(|status| status.as_u16()),
            "request_id": self.request_id,
            "ms": self.elapsed.map(|elapsed| elapsed.as_millis() as u64),
            "message": self.failure.as_ref().map(|failure| &failure.message),
        });
        if let Some(choice) = self.choice {
            json["choice"] = choice.into();
        }
        if !self.queued.is_zero() {
            json["queued_ms"] = (self.queued.as_millis() as u64).into();
        }
        if !self.target.provider.endpoint_label.is_empty() {
            json["endpoint"] = (&*self.target.provider.endpoint_label).into();
        }
        json
    }
}

/// The alternate form, `{:#}`, leaves out the provider's message, which may quote the prompt.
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
