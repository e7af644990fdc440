//! One target: which credential to show, and what to do after each kind of failure.

use std::{mem, time::Duration};

use http::StatusCode;
use tokio::time::Instant;
use waypost_auth::Credential;
use waypost_providers::{Blame, Failure, FailureKind, RefusalCause, Repairs};

use crate::{
    failover::{Answer, Body, Run, SHORT_WAIT, attempt::Adjustments, log::Attempt},
    health::{Permit, Subject, Unavailable},
    plan::Target,
    upstream::client::UpstreamClient,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(4);
/// About the lowest limit on tokens a minute that providers set. A larger prompt can draw a 429 by itself.
const LARGE_PROMPT_TOKENS: u64 = 20_000;

#[derive(Clone, Copy)]
pub(super) enum BreakerMode {
    /// Heeds the target's health, and leaves one call for each target after it.
    Enforce { targets_after: usize },
    /// Calls through an open breaker.
    Ignore,
}

pub(super) enum Outcome {
    Answered(Answer),
    /// Skipped without a call.
    Unavailable(Unavailable),
    Failed,
    /// With the size of the context, where the provider told it.
    Overflowed(Option<u64>),
    CallersFault,
}

impl Run<'_> {
    pub(super) async fn visit(&mut self, target: &Target, manner: BreakerMode) -> Outcome {
        let client = match target.client() {
            Ok(client) => client,
            Err(failure) => {
                self.log.skip(target, failure.clone());
                return Outcome::Failed;
            }
        };
        let subject = Subject::of_model(client, &target.model, self.inbound.api());
        let mut untried = client.rotation.order(&client.credentials, self.pins).into_iter();
        let admitted = self.admit(&subject, manner).and_then(|probe| {
            let (credential, permits) = self.next_credential(client, target, &mut untried, manner)?;
            Ok((probe, credential, permits))
        });
        let (_probe, mut credential, mut _permits) = match admitted {
            Ok(admitted) => admitted,
            Err(resting) => {
                self.log.rest(target, resting);
                return Outcome::Unavailable(resting);
            }
        };

        let reserved = if let BreakerMode::Enforce { targets_after } = manner { targets_after } else { 0 };
        let (mut retries, mut refreshed) = (0, false);
        let known = self.failover.health.known_repairs(client, &target.model, self.inbound.api());
        let mut adjustments = Adjustments { cautious: false, repairs: Repairs::new(known) };
        let mut unauthorized = Vec::new();
        loop {
            let started = Instant::now();
            let failure = match self.call(target, client, credential, &adjustments).await {
                Ok(answer) => {
                    unauthorized.into_iter().for_each(|refused| self.condemn(client, refused));
                    self.note_answer(&answer, client, target, credential, started);
                    self.failover.health.learn(subject, adjustments.repairs.into_lessons());
                    return Outcome::Answered(answer);
                }
                Err(failure) => failure,
            };
            let may_call = self.may_call(reserved);
            let wait = match failure.kind {
                FailureKind::Invalid | FailureKind::Mistranslated | FailureKind::Amendable => {
                    let may_repair = may_call && failure.cause() != RefusalCause::ContentPolicy;
                    if may_repair && self.adjust(target, client, credential, &failure, &mut adjustments) {
                        self.log.repairing();
                        continue;
                    }
                    return if self.is_final(&failure) { Outcome::CallersFault } else { Outcome::Failed };
                }
                FailureKind::Overflow => return Outcome::Overflowed(failure.context_tokens.map(u64::from)),
                FailureKind::Unsupported | FailureKind::Unconfigured | FailureKind::Overloaded => {
                    return Outcome::Failed;
                }
                FailureKind::BadCredential | FailureKind::Forbidden
                    if may_call && !mem::replace(&mut refreshed, true) && credential.refresh() =>
                {
                    continue;
                }
                FailureKind::RateLimited
                | FailureKind::BadCredential
                | FailureKind::NoCredit
                | FailureKind::Forbidden => {
                    self.set_aside(client, target, credential, &failure);
                    if may_call && let Ok(next) = self.next_credential(client, target, &mut untried, manner) {
                        if failure.kind == FailureKind::BadCredential
                            && failure.status == Some(StatusCode::UNAUTHORIZED)
                        {
                            unauthorized.push(credential);
                        }
                        (credential, _permits) = next;
                        continue;
                    }
                    let wait = failure.retry_after.unwrap_or_default();
                    let may_pass = failure.kind == FailureKind::RateLimited && failure.blame != Blame::Request;
                    (may_pass && wait <= SHORT_WAIT).then(|| wait.max(backoff(retries)))
                }
                FailureKind::Transient => {
                    let wait = failure.retry_after.unwrap_or_default();
                    (wait <= SHORT_WAIT).then(|| wait.max(backoff(retries)))
                }
                FailureKind::UnknownModel | FailureKind::Unreachable | FailureKind::Timeout => None,
            };
            match wait {
                Some(wait) if may_call && self.may_retry(retries) && self.pause(wait).await => retries += 1,
                _ => {
                    self.note_giving_up(subject, &failure);
                    return Outcome::Failed;
                }
            }
        }
    }

    fn may_retry(&self, retries: u32) -> bool {
        retries < self.policy.retries && self.failover.retries.withdraw(self.log.caller)
    }

    fn admit(&self, subject: &Subject, manner: BreakerMode) -> Result<Option<Permit>, Unavailable> {
        match (self.failover.health.admit(subject, self.log.caller), manner) {
            (Err(resting), BreakerMode::Ignore) if !resting.is_cooldown => Ok(None),
            (admitted, _) => admitted.map(Some),
        }
    }

    /// The next credential that may be shown, or the shortest rest among them.
    fn next_credential<'l>(
        &self,
        client: &UpstreamClient,
        target: &Target,
        untried: &mut impl Iterator<Item = &'l Credential>,
        manner: BreakerMode,
    ) -> Result<(&'l Credential, [Option<Permit>; 2]), Unavailable> {
        let mut soonest = Unavailable { cause: FailureKind::Unconfigured, wait: Duration::MAX, is_cooldown: true };
        for credential in untried {
            let admit = |model| self.admit(&Subject::new(client, model, Some(credential)), manner);
            match admit(Some(&target.model)).and_then(|for_model| Ok([for_model, admit(None)?])) {
                Ok(permits) => return Ok((credential, permits)),
                Err(resting) if resting.wait < soonest.wait => soonest = resting,
                Err(_) => {}
            }
        }
        Err(soonest)
    }

    fn set_aside(&self, client: &UpstreamClient, target: &Target, credential: &Credential, failure: &Failure) {
        let for_every_model = matches!(failure.kind, FailureKind::BadCredential | FailureKind::NoCredit);
        let subject = Subject::new(client, Some(&target.model).filter(|_| !for_every_model), Some(credential));
        let (health, caller) = (&self.failover.health, self.log.caller);
        let is_limited = failure.kind == FailureKind::RateLimited && failure.blame == Blame::Target;
        let has_key = self.log.origin.as_ref().is_some_and(|origin| origin.caller.key().is_some());
        match failure.retry_after {
            wait if is_limited && has_key && self.log.size.prompt_tokens > LARGE_PROMPT_TOKENS => {
                health.limited(subject, caller, wait.unwrap_or(self.policy.breaker_cooldown));
            }
            Some(wait) if is_limited => health.cool(subject, wait),
            _ => health.failed(subject, failure, caller, 1, self.policy),
        }
    }

    /// For a credential that got a 401 on a request that another then answered, so the request was not the cause.
    fn condemn(&self, client: &UpstreamClient, credential: &Credential) {
        let subject = Subject::new(client, None, Some(credential));
        if credential.is_key() && !credential.renews() {
            return self.failover.health.revoke(subject);
        }
        let failure = Failure { blame: Blame::Target, ..Failure::new(FailureKind::BadCredential, "") };
        self.failover.health.failed(subject, &failure, self.log.caller, 1, self.policy);
    }

    fn note_giving_up(&self, subject: Subject, failure: &Failure) {
        let targets_fault = match failure.kind {
            FailureKind::Transient | FailureKind::UnknownModel | FailureKind::Unreachable => true,
            // A side task's impatience, or a deadline spent elsewhere, says nothing of the target.
            FailureKind::Timeout => self.timeout.is_none() && Instant::now() < self.deadline,
            _ => false,
        };
        if targets_fault && self.log.attempts().last().is_some_and(Attempt::was_called) {
            self.failover.health.failed(subject, failure, self.log.caller, self.policy.breaker_failures, self.policy);
        }
    }

    fn note_answer(
        &self,
        answer: &Answer,
        client: &UpstreamClient,
        target: &Target,
        credential: &Credential,
        started: Instant,
    ) {
        let (health, model) = (&self.failover.health, Some(&target.model));
        health.succeeded(&Subject::new(client, model, Some(credential)), started);
        health.succeeded(&Subject::new(client, None, Some(credential)), started);
        match answer.body {
            Body::Whole(_) => health.succeeded(&Subject::of_model(client, &target.model, self.inbound.api()), started),
            Body::Stream(_) => health.responding(&Subject::of_model(client, &target.model, self.inbound.api())),
        }
    }
}

/// Doubles with each retry. The jitter keeps requests that failed together from returning together.
fn backoff(retries: u32) -> Duration {
    let ceiling = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(retries)).min(MAX_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
