//! Down a plan, until a target answers.
//!
//! This file picks the targets, [`visit`] decides what to do after each failure at one of them, and [`call`] makes a
//! single attempt. Dropping the walk's future, or the stream that it returns, cancels the call in flight.

pub(crate) mod attempt;
pub(crate) mod batches;
pub(crate) mod exhausted;
pub(crate) mod log;
pub(crate) mod refusals;
pub(crate) mod response_stream;
pub(crate) mod resume;
pub(crate) mod retry;
pub(crate) mod retry_budget;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
#[cfg(test)]
mod vendor_tests;

use std::{
    borrow::Cow,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, poll_immediate};
use http::HeaderMap;
use tokio::time::Instant;
use waypost_config::RoutingSettings;
use waypost_providers::{Failure, FailureKind, Inbound, Memory, Splice};

use crate::{
    failover::{
        attempt::Adjustments,
        exhausted::Exhausted,
        log::{Attempt, AttemptLog},
        response_stream::ResponseStream,
        resume::Resume,
        retry::{BreakerMode, Outcome},
        retry_budget::RetryBudget,
    },
    health::{Health, Unavailable},
    plan::{Plan, Target},
};

/// A wait that a provider names is sat out, rather than walked past, if it is no longer than this.
const SHORT_WAIT: Duration = Duration::from_secs(2);

/// What walks share, and what outlives a reload.
#[derive(Clone, Default)]
pub struct Failover {
    pub health: Health,
    memory: Memory,
    retries: Arc<RetryBudget>,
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

/// What a walk is given.
pub struct FailoverInput<'a> {
    pub policy: &'a RoutingSettings,
    pub plan: &'a Plan,
    pub inbound: &'a Inbound,
    /// They go to every target.
    pub headers: &'a HeaderMap,
    /// The ids of the credentials that this conversation has been using.
    pub pins: &'a [u64],
    /// The request with its images described, or `None` if it has none. It is run only for a text-only target.
    pub described: Option<BoxFuture<'a, Described>>,
}

pub type Described = Result<Option<Inbound>, Failure>;
type Description = Result<Option<Box<Inbound>>, Box<Failure>>;

struct Run<'a> {
    failover: &'a Failover,
    policy: &'a RoutingSettings,
    /// A limit on each attempt that replaces the usual ones.
    timeout: Option<Duration>,
    content_policy_fallback: bool,
    inbound: &'a Inbound,
    headers: &'a HeaderMap,
    pins: &'a [u64],
    describe: Option<BoxFuture<'a, Described>>,
    described: Option<Description>,
    /// What the client has of the answer, when this walk is for the rest of it.
    splice: Option<&'a Splice>,
    log: &'a mut AttemptLog,
    deadline: Instant,
}

impl Failover {
    /// The `log` is true at every await, so a cancelled request can still be told.
    pub async fn walk(&self, input: FailoverInput<'_>, log: &mut AttemptLog) -> Result<Answer, Exhausted> {
        let FailoverInput { policy, plan, inbound, headers, pins, described } = input;
        self.retries.deposit(policy.retry_percent);
        let mut walk = Run {
            timeout: plan.timeout,
            content_policy_fallback: plan.route.content_policy_fallback,
            pins,
            describe: described,
            ..Run::new(self, policy, inbound, headers, log)
        };
        let Some(mut answer) = walk.run(&plan.targets).await else {
            return Err(Exhausted::new(inbound.api(), walk.log));
        };
        if let Body::Stream(live) = &mut answer.body
            && plan.route.resume.unwrap_or(policy.resume)
        {
            live.resume_with(Resume::of(walk, &plan.targets));
            // While all is held back the headers can wait too, and then name whoever really answers.
            Box::pin(live.fill(log)).await;
            if !live.changes().is_empty() {
                answer.changes = live.changes().to_vec();
            }
        }
        Ok(answer)
    }

    /// The retries and resumes that the budget has refused.
    pub fn retries_refused(&self) -> u64 {
        self.retries.refused.load(Ordering::Relaxed)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Shares what is remembered of histories, but not of health.
    pub fn with_health(&self, health: Health) -> Self {
        Self { health, memory: self.memory.clone(), retries: Arc::default() }
    }

    /// Calls a target once with each of its credentials, whatever its health.
    pub async fn probe(
        &self,
        policy: &RoutingSettings,
        target: &Target,
        inbound: &Inbound,
        timeout: Duration,
    ) -> Vec<Attempt> {
        let (mut log, headers) = (AttemptLog::default(), HeaderMap::new());
        let mut walk = Run { timeout: Some(timeout), ..Run::new(self, policy, inbound, &headers, &mut log) };
        match target.client() {
            Ok(client) => {
                for credential in &client.credentials {
                    walk.call(target, client, credential, &Adjustments::default()).await.ok();
                }
            }
            Err(failure) => walk.log.skip(target, failure.clone()),
        }
        drop(walk);
        log.attempts
    }
}

impl<'a> Run<'a> {
    fn new(
        failover: &'a Failover,
        policy: &'a RoutingSettings,
        inbound: &'a Inbound,
        headers: &'a HeaderMap,
        log: &'a mut AttemptLog,
    ) -> Self {
        let deadline = Instant::now() + policy.deadline;
        Self {
            failover,
            policy,
            timeout: None,
            content_policy_fallback: false,
            inbound,
            headers,
            pins: &[],
            describe: None,
            described: None,
            splice: None,
            log,
            deadline,
        }
    }

    async fn run(&mut self, targets: &[Target]) -> Option<Answer> {
        let mut overflowed: Option<u64> = None;
        let mut skipped: Vec<(&Target, Unavailable)> = Vec::new();

        for (at, target) in targets.iter().enumerate() {
            if !self.may_call(0) {
                return None;
            }
            if let Some(window) = target.info.context_length.filter(|&window| Some(window) <= overflowed) {
                let message = format!("its context of {window} tokens is no larger than one that overflowed");
                self.log.skip(target, Failure::new(FailureKind::Unsupported, message));
                continue;
            }
            // Neither can rule out a request's first target.
            if at > 0 || self.splice.is_some() {
                if self.is_refused_twice(target) {
                    continue;
                }
                if let Err(failure) = self.check_held_state(target, targets) {
                    self.log.skip(target, failure);
                    continue;
                }
            }
            match self.visit(target, BreakerMode::Enforce { targets_after: targets.len() - at - 1 }).await {
                Outcome::Answered(answer) => return Some(answer),
                Outcome::CallersFault => return None,
                Outcome::Overflowed(window) => overflowed = overflowed.max(window.or(target.info.context_length)),
                Outcome::Failed => {}
                Outcome::Unavailable(resting) if resting.is_cooldown && resting.wait > SHORT_WAIT => {}
                Outcome::Unavailable(resting) => skipped.push((target, resting)),
            }
        }

        // Ill health is only our guess, and a guess must not be why a request goes unanswered. So the likeliest is
        // tried, and any other that has had its rest and was skipped only because another request is probing it.
        skipped.sort_by_key(|(_, resting)| resting.wait);
        skipped.truncate(skipped.partition_point(|(_, resting)| resting.wait.is_zero()).max(1));
        for (target, resting) in skipped {
            if self.is_refused_twice(target) {
                continue;
            }
            if !self.may_call(0) || (resting.is_cooldown && !self.pause(resting.wait).await) {
                return None;
            }
            match self.visit(target, BreakerMode::Ignore).await {
                Outcome::Answered(answer) => return Some(answer),
                Outcome::CallersFault => return None,
                _ => {}
            }
        }
        None
    }

    /// What a text-only target gets in place of a request with images.
    fn described_for(&self, target: &Target) -> Result<Option<&Inbound>, Failure> {
        match self.described.as_ref().filter(|_| target.is_text_only()) {
            Some(Ok(inbound)) => Ok(inbound.as_deref()),
            Some(Err(failure)) => Err(Failure::clone(failure)),
            None => Ok(None),
        }
    }

    async fn describe_images_for(&mut self, target: &Target) {
        if let Some(mut describe) = self.describe.take_if(|_| target.is_text_only()) {
            // With no images, or only known ones, it makes no call and is ready at once.
            let described = match poll_immediate(&mut describe).await {
                Some(described) => described,
                None => {
                    self.log.release_budget();
                    describe.await
                }
            };
            self.described = Some(described.map(|inbound| inbound.map(Box::new)).map_err(Box::new));
        }
    }

    fn memory(&self) -> Memory {
        self.failover.memory.of_caller(self.log.caller, self.log.on_stored.clone())
    }

    /// Whether the caps allow another call, with `reserved` more kept back.
    fn may_call(&self, reserved: usize) -> bool {
        let has_calls = self.log.calls() + reserved < self.policy.max_attempts as usize;
        has_calls && self.log.denial.is_none() && Instant::now() < self.deadline
    }

    /// Sleeps, unless that would pass the deadline.
    async fn pause(&mut self, wait: Duration) -> bool {
        let fits = Instant::now() + wait < self.deadline;
        if fits {
            tokio::time::sleep(wait).await;
        }
        fits
    }
}
