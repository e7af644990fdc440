//! Tries the targets of a plan in order, until one answers.
//!
//! A target is skipped while its circuit breaker is open or it has no room. Otherwise it is called, and a failure leads
//! to a retry, a repair, another credential or the next target. If only full targets are left, the request
//! [waits](queueing) for one. Failover ends at the first content of an answer. After that, a broken stream can only be
//! [resumed](resume).
//!
//! This file picks the targets, [`retry`] decides what follows each kind of failure, and [`attempt`] makes one call.
//! Dropping the future, or the stream that it returns, cancels the call in flight.

mod attempt;
mod batches;
pub(crate) mod callbacks;
pub(crate) mod exhausted;
mod feedback;
mod hedge;
pub(crate) mod log;
mod queueing;
mod refusals;
pub(crate) mod response_stream;
mod resume;
mod retry;
mod retry_budget;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
#[cfg(test)]
mod vendor_tests;

use std::sync::{Arc, atomic::Ordering};
use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::Instant;
use waypost_auth::CallerToken;
use waypost_config::RoutingSettings;
use waypost_providers::{ConversationMemory, Failure, FailureKind, Inbound, OnStored, StreamResumer};
use waypost_registry::Origin;

use self::attempt::{Adjustments, TargetCall};
use self::log::{Attempt, AttemptLog};
use self::retry::{BreakerMode, Outcome};
use self::{exhausted::Exhausted, response_stream::ResponseStream, resume::Resume, retry_budget::RetryBudget};
use crate::health::{Health, Unavailable};
use crate::load::Load;
use crate::plan::{Plan, Source, Target};
use crate::upstream::memory_budget::MemoryShare;

/// If a provider's `Retry-After` is no longer than this, we wait and retry. Otherwise we move to the next target.
const SHORT_WAIT: Duration = Duration::from_secs(2);

/// The state that all requests share. It outlives a config reload.
#[derive(Clone, Default)]
pub struct Failover {
    pub health: Health,
    pub load: Arc<Load>,
    memory: ConversationMemory,
    retries: Arc<RetryBudget>,
}

#[derive(Clone)]
pub struct FailoverInput {
    pub policy: RoutingSettings,
    pub plan: Plan,
    pub inbound: Inbound,
    /// Added to every call.
    pub headers: HeaderMap,
    /// The ids of the target and credentials that this conversation is pinned to.
    pub pins: Vec<u64>,
    /// A hash of the caller's owner. Remembered reasoning, repairs and failures are kept apart by it.
    pub caller_hash: u64,
    /// Sent to every passthrough target, so the plan must exclude any that the token is not for.
    pub caller_token: Option<Arc<CallerToken>>,
    /// Passed to transports that call back into the gateway.
    pub origin: Option<Origin>,
    /// Called with the id of each thing that the provider stores.
    pub on_stored: Option<OnStored>,
    /// The memory budget that replies count against.
    pub memory_share: Option<MemoryShare>,
}

pub struct Answer {
    /// What had to be dropped or altered for this target.
    pub changes: Vec<Cow<'static, str>>,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    Stream(Box<ResponseStream>),
}

/// One pass over a list of targets. It holds no mutable state, so concurrent attempts can share it.
#[derive(Clone, Copy)]
struct Run<'a> {
    failover: &'a Failover,
    input: &'a FailoverInput,
    /// The part of the answer that the client already has, when this pass resumes a stream.
    resumer: Option<&'a StreamResumer>,
    deadline: Instant,
}

impl FailoverInput {
    /// For a request that no caller made, such as a health probe.
    fn new(policy: &RoutingSettings, plan: Plan, inbound: Inbound) -> Self {
        let (policy, headers, pins) = (policy.clone(), HeaderMap::new(), Vec::new());
        let (caller_token, origin, on_stored, memory_share) = Default::default();
        Self { policy, plan, inbound, headers, pins, caller_hash: 0, caller_token, origin, on_stored, memory_share }
    }
}

impl Failover {
    /// `log` is cancellation-safe: if this future is dropped, the log still has every attempt once it is closed.
    pub async fn run(&self, input: &FailoverInput, log: &mut AttemptLog) -> Result<Answer, Exhausted> {
        self.retries.deposit(input.policy.retry_percent);
        let run = Run::new(self, input);
        log.choice = input.plan.choice;
        let Some(mut answer) = run.try_targets(&input.plan.targets, log).await else {
            return Err(Exhausted::new(input.inbound.api(), log));
        };
        if let Body::Stream(stream) = &mut answer.body
            && input.plan.route.resume.unwrap_or(input.policy.resume)
        {
            stream.resume_with(Resume::of(run));
            // The first events may be held back. Wait for them, so that the headers name the target that answers.
            Box::pin(stream.fill(log)).await;
            if !stream.changes().is_empty() {
                answer.changes = stream.changes().to_vec();
            }
        }
        Ok(answer)
    }

    /// How many retries and resumes the retry budget has refused.
    pub fn retries_refused(&self) -> u64 {
        self.retries.refused.load(Ordering::Relaxed)
    }

    pub fn memory(&self) -> &ConversationMemory {
        &self.memory
    }

    /// Shares this one's memory of conversations, and has its own health records, load and retry budget.
    pub fn with_state(&self, health: Health, load: Load) -> Self {
        Self { health, load: Arc::new(load), memory: self.memory.clone(), retries: Arc::default() }
    }

    /// Calls a target once with each of the operator's credentials, whatever their health.
    pub async fn probe(
        &self,
        policy: &RoutingSettings,
        target: &Target,
        inbound: Inbound,
        timeout: Duration,
    ) -> Vec<Attempt> {
        let plan = Plan { timeout: Some(timeout), ..Plan::new(Source::Request, "", Vec::new(), None) };
        let input = FailoverInput::new(policy, plan, inbound);
        let mut log = AttemptLog::default();
        match target.client() {
            Ok(client) => {
                let call = TargetCall { run: Run::new(self, &input), target, client, rewritten: Ok(None) };
                for credential in client.credentials.iter().filter(|it| !it.is_passthrough()) {
                    call.attempt(credential, &Adjustments::default(), Default::default(), &mut log).await.ok();
                }
            }
            Err(failure) => log.skip(target, failure.clone()),
        }
        log.attempts
    }
}

impl<'a> Run<'a> {
    fn new(failover: &'a Failover, input: &'a FailoverInput) -> Self {
        Self { failover, input, resumer: None, deadline: Instant::now() + input.policy.deadline }
    }

    async fn try_targets(self, targets: &[Target], log: &mut AttemptLog) -> Option<Answer> {
        let mut largest_overflowed: Option<u64> = None;
        let mut skipped: Vec<(&Target, Unavailable)> = Vec::new();
        let mut full: Vec<&Target> = Vec::new();

        for (at, target) in targets.iter().enumerate() {
            if !self.may_call(0, log) {
                return None;
            }
            if let Some(window) = target.info.context_length.filter(|&window| Some(window) <= largest_overflowed) {
                let message = format!("its context of {window} tokens is no larger than one that overflowed");
                log.skip(target, Failure::new(FailureKind::Unsupported, message));
                continue;
            }
            // These two checks can never rule out a request's first target.
            if at > 0 || self.resumer.is_some() {
                if self.is_refused_twice(target, log) {
                    continue;
                }
                if let Err(failure) = self.check_provider_state(target, targets, log) {
                    log.skip(target, failure);
                    continue;
                }
            }
            let outcome = match self.hedge_delay(target, log) {
                Some(delay) => Box::pin(self.try_hedged(targets, at, delay, log)).await,
                None => {
                    self.try_target(target, BreakerMode::Enforce { targets_after: targets.len() - at - 1 }, log).await
                }
            };
            match outcome {
                Outcome::Answered(answer) => return Some(answer),
                Outcome::CallersFault => return None,
                Outcome::Overflowed(window) => {
                    largest_overflowed = largest_overflowed.max(window.or(target.info.context_length));
                }
                Outcome::Failed => {}
                Outcome::Full => full.push(target),
                Outcome::Unavailable(why) if why.is_cooldown && why.wait > SHORT_WAIT => {}
                Outcome::Unavailable(why) => skipped.push((target, why)),
            }
        }
        if !full.is_empty() {
            match Box::pin(self.wait_for_room(full, Some(&mut skipped), log)).await {
                Outcome::Answered(answer) => return Some(answer),
                Outcome::CallersFault => return None,
                _ => {}
            }
        }
        self.try_skipped(skipped, log).await
    }

    /// An open breaker is only a guess that the target is down, so it must not be the reason that a request fails.
    /// This tries the target whose breaker closes soonest, and any that was skipped only because it was being probed.
    async fn try_skipped(self, mut skipped: Vec<(&Target, Unavailable)>, log: &mut AttemptLog) -> Option<Answer> {
        skipped.sort_by_key(|(_, why)| why.wait);
        skipped.truncate(skipped.partition_point(|(_, why)| why.wait.is_zero()).max(1));
        for (target, why) in skipped {
            if self.is_refused_twice(target, log) {
                continue;
            }
            if !self.may_call(0, log) || (why.is_cooldown && !self.pause(why.wait).await) {
                return None;
            }
            let outcome = match Box::pin(self.try_target(target, BreakerMode::Ignore, log)).await {
                Outcome::Full => Box::pin(self.wait_for_room(vec![target], None, log)).await,
                outcome => outcome,
            };
            match outcome {
                Outcome::Answered(answer) => return Some(answer),
                Outcome::CallersFault => return None,
                _ => {}
            }
        }
        None
    }

    fn memory(self) -> ConversationMemory {
        self.failover.memory.of_caller(self.input.caller_hash, self.input.on_stored.clone())
    }

    /// Whether the request's limits allow another call, and `reserved` more after it.
    fn may_call(self, reserved: usize, log: &AttemptLog) -> bool {
        let has_calls = log.calls() + reserved < self.input.policy.max_attempts as usize;
        has_calls && log.quota_error.is_none() && Instant::now() < self.deadline
    }

    /// Sleeps and returns `true`, unless the sleep would pass the deadline.
    async fn pause(self, wait: Duration) -> bool {
        let fits = Instant::now() + wait < self.deadline;
        if fits {
            tokio::time::sleep(wait).await;
        }
        fits
    }
}
