//! The retry rules: what follows each kind of failure at one target.
//!
//! | Failure | What follows |
//! |---|---|
//! | the request is refused | a repaired request, the next target, or an error if no target would differ |
//! | the target has no room, or a 429 shows that | the next target, and then a wait in the queue |
//! | the credential is refused or rate-limited | a refreshed token, the pool's next credential, or a short wait |
//! | a server error, or a dropped connection | a retry with backoff, if the retry budget allows one |
//! | anything else | the next target |
//!
//! To add a rule, extend the `match` in [`TargetCall::retry`]. An arm that yields a wait is retried within the retry
//! limits. An arm that uses `continue` bypasses them, so it must check `may_call` itself.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;
use waypost_auth::Credential;
use waypost_config::Strategy;
use waypost_providers::{Failure, FailureKind, FailureScope, RefusalCause, Repairs};

use super::attempt::{Adjustments, TargetCall};
use super::log::{Attempt, AttemptLog};
use super::{Answer, Body, Run, SHORT_WAIT};
use crate::health::{Permit, Subject, Unavailable};
use crate::plan::Target;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub(super) enum BreakerMode {
    /// Skips the target if its breaker is open. Retries leave one call for each of the targets after it.
    Enforce { targets_after: usize },
    /// Calls the target even if its breaker is open. A cooldown that the provider asked for still holds.
    Ignore,
}

pub(super) enum Outcome {
    Answered(Answer),
    /// The target was skipped without a call.
    Unavailable(Unavailable),
    Failed,
    /// The target has no room now. The request may wait for it.
    Full,
    /// The prompt was too long. This holds the size of the model's context, if the provider reported it.
    Overflowed(Option<u64>),
    /// No other target would take the request either.
    CallersFault,
}

/// A credential that may be used now, with three breakers' permits: the model's, the pair's and the credential's.
type Admission<'a> = (&'a Credential, [Permit; 3]);

impl Run<'_> {
    pub(super) async fn try_target(self, target: &Target, mode: BreakerMode, log: &mut AttemptLog) -> Outcome {
        let Ok(client) = target.client().inspect_err(|failure| log.skip(target, Failure::clone(failure))) else {
            return Outcome::Failed;
        };
        let call = TargetCall { run: self, target, client, rewritten: Ok(None) };
        let (api, token) = (self.input.inbound.api(), self.input.caller_token.as_ref());
        let is_forwarded = || client.api_mode(api, &target.model) == api.api_mode();
        let callers = token.filter(|_| client.is_passthrough()).map(|it| Credential::of_caller(it, is_forwarded()));
        let pool = callers.as_ref().map_or(client.credentials.as_slice(), std::slice::from_ref);
        let mut untried = client.rotation.order(pool, &self.input.pins).into_iter();
        let admission = call.admit(&call.subject(), mode).and_then(|it| call.next_credential(it, &mut untried, mode));
        let admission = match admission {
            Ok(admission) => admission,
            Err(why) => {
                log.skip_unavailable(target, why);
                return Outcome::Unavailable(why);
            }
        };
        let prepared = match &log.callbacks {
            Some(callbacks) => callbacks.prepare(target, &self.input.inbound).await,
            None => Ok(None),
        };
        TargetCall { rewritten: prepared.as_ref().map(Option::as_deref), ..call }
            .retry(admission, untried, mode, log)
            .await
    }
}

impl<'a> TargetCall<'a> {
    /// Makes attempts until one is answered, or the rules say to leave this target.
    async fn retry(
        self,
        (mut credential, mut permits): Admission<'a>,
        mut untried: impl Iterator<Item = &'a Credential>,
        mode: BreakerMode,
        log: &mut AttemptLog,
    ) -> Outcome {
        let (run, health) = (self.run, &self.run.failover.health);
        let reserved = if let BreakerMode::Enforce { targets_after } = mode { targets_after } else { 0 };
        let known = health.known_repairs(self.client, &self.target.model, run.input.inbound.api());
        let mut adjustments = Adjustments { plain_history: false, repairs: Repairs::new(known) };
        let (mut retries, mut has_refreshed, mut unauthorized) = (self.retries_before_queueing(log), false, Vec::new());
        loop {
            let started = Instant::now();
            let failure = match self.attempt(credential, &adjustments, permits.clone(), log).await {
                Ok(answer) => {
                    unauthorized.into_iter().for_each(|refused| self.revoke(refused));
                    self.record_success(&answer, credential, started, adjustments.repairs);
                    return Outcome::Answered(answer);
                }
                Err(failure) => failure,
            };
            let last = log.attempts().last();
            if last.is_some_and(|attempt| attempt.fails_often) {
                health.fails_often(self.subject(), &failure, run.input.caller_hash, &run.input.policy);
            }
            let was_crowded_out = last.is_some_and(|attempt| attempt.was_crowded_out);
            let may_call = run.may_call(reserved, log);
            let short_backoff = || {
                let wait = failure.retry_after.unwrap_or_default();
                (wait <= SHORT_WAIT).then(|| wait.max(backoff(retries)))
            };
            let wait = match failure.kind {
                FailureKind::Invalid | FailureKind::InvalidHere | FailureKind::InvalidHistory => {
                    let may_repair = may_call && failure.cause() != RefusalCause::ContentPolicy;
                    let output_cap = log.attempts().last().and_then(|attempt| attempt.output_cap);
                    if may_repair && self.adjust(credential, &failure, output_cap, &mut adjustments) {
                        log.mark_last_as_repaired();
                        continue;
                    }
                    return if run.is_final(&failure) { Outcome::CallersFault } else { Outcome::Failed };
                }
                FailureKind::AtCapacity => return Outcome::Full,
                FailureKind::RateLimited if was_crowded_out => {
                    return if run.input.policy.retries > 0 { Outcome::Full } else { Outcome::Failed };
                }
                FailureKind::Overflow => return Outcome::Overflowed(failure.context_tokens.map(u64::from)),
                FailureKind::Unsupported | FailureKind::Unconfigured | FailureKind::OutOfMemory => {
                    return Outcome::Failed;
                }
                FailureKind::RateLimited
                | FailureKind::BadCredential
                | FailureKind::NoCredit
                | FailureKind::Forbidden => {
                    let may_be_stale = matches!(failure.kind, FailureKind::BadCredential | FailureKind::Forbidden);
                    if may_call && may_be_stale && !has_refreshed {
                        has_refreshed = true;
                        if credential.refresh() {
                            continue;
                        }
                    }
                    self.record_credential_failure(credential, &failure, log.size.prompt_tokens);
                    let [models_permit, ..] = &permits;
                    if may_call && let Ok(next) = self.next_credential(models_permit.clone(), &mut untried, mode) {
                        if failure.kind == FailureKind::BadCredential
                            && failure.status == Some(StatusCode::UNAUTHORIZED)
                        {
                            unauthorized.push(credential);
                        }
                        (credential, permits) = next;
                        continue;
                    }
                    let is_temporary =
                        failure.kind == FailureKind::RateLimited && failure.scope != FailureScope::Request;
                    is_temporary.then(short_backoff).flatten()
                }
                // Another target of the tier is as good, and needs no backoff.
                FailureKind::Transient if self.target.strategy() == Strategy::Fastest && self.has_later_peer() => None,
                FailureKind::Transient => short_backoff(),
                FailureKind::UnknownModel | FailureKind::Unreachable | FailureKind::Timeout => None,
            };
            if let Some(wait) = wait.filter(|_| may_call && retries < run.input.policy.retries)
                && run.failover.retries.withdraw(run.input.caller_hash)
                && run.pause(wait).await
            {
                retries += 1;
                continue;
            }
            if log.attempts().last().is_some_and(Attempt::was_called) {
                self.record_target_failure(&failure);
            }
            return Outcome::Failed;
        }
    }

    /// A retry that found no room comes back here from the queue, and must not start its count again.
    fn retries_before_queueing(self, log: &AttemptLog) -> u32 {
        let is_transient = |it: &&Attempt| it.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Transient);
        let own = log.attempts().iter().filter(|it| it.was_called() && it.target.is_same(self.target));
        if log.awaited_permit.is_some() { own.filter(is_transient).count() as u32 } else { 0 }
    }

    fn has_later_peer(self) -> bool {
        let later = self.run.input.plan.targets.iter().skip_while(|target| !target.is_same(self.target)).nth(1);
        later.is_some_and(|next| self.target.shares_with(next) && next.client().is_ok())
    }

    fn subject(self) -> Subject {
        Subject::of_model(self.client, &self.target.model, self.run.input.inbound.api())
    }

    fn admit(self, subject: &Subject, mode: BreakerMode) -> Result<Permit, Unavailable> {
        match (self.run.failover.health.admit(subject, self.run.input.caller_hash), mode) {
            (Err(why), BreakerMode::Ignore) if !why.is_cooldown => Ok(Permit::default()),
            (admitted, _) => admitted,
        }
    }

    /// The next credential that may be used. If there is none, the error is that of the one that is free soonest.
    fn next_credential(
        self,
        models_permit: Permit,
        untried: &mut impl Iterator<Item = &'a Credential>,
        mode: BreakerMode,
    ) -> Result<Admission<'a>, Unavailable> {
        let mut soonest = Unavailable { cause: FailureKind::Unconfigured, wait: Duration::MAX, is_cooldown: true };
        for credential in untried {
            let admit = |model| self.admit(&Subject::new(self.client, model, Some(credential)), mode);
            match admit(Some(&self.target.model)).and_then(|with_model| Ok((with_model, admit(None)?))) {
                Ok((with_model, alone)) => return Ok((credential, [models_permit, with_model, alone])),
                Err(why) if why.wait < soonest.wait => soonest = why,
                Err(_) => {}
            }
        }
        Err(soonest)
    }

    fn record_credential_failure(self, credential: &Credential, failure: &Failure, prompt_tokens: u64) {
        let (health, input) = (&self.run.failover.health, self.run.input);
        let for_every_model = matches!(failure.kind, FailureKind::BadCredential | FailureKind::NoCredit);
        let subject =
            Subject::new(self.client, Some(&self.target.model).filter(|_| !for_every_model), Some(credential));
        let is_limited = failure.kind == FailureKind::RateLimited && failure.scope == FailureScope::Target;
        match failure.retry_after {
            wait if is_limited && self.may_have_caused_limit(prompt_tokens) => {
                health.limited(subject, input.caller_hash, wait.unwrap_or(input.policy.breaker_cooldown));
            }
            Some(wait) if is_limited => health.start_cooldown(subject, wait),
            _ => health.failed(subject, failure, input.caller_hash, 1, &input.policy),
        }
    }

    /// For a credential that got a 401 on a request that another credential then answered. The request was therefore
    /// not the cause. A credential that can renew itself only has its breaker opened.
    fn revoke(self, credential: &Credential) {
        let (health, input) = (&self.run.failover.health, self.run.input);
        let subject = Subject::new(self.client, None, Some(credential));
        if credential.is_key() && !credential.renews() {
            return health.revoke(subject);
        }
        let failure = Failure { scope: FailureScope::Target, ..Failure::new(FailureKind::BadCredential, "") };
        health.failed(subject, &failure, input.caller_hash, 1, &input.policy);
    }

    fn record_target_failure(self, failure: &Failure) {
        let Run { failover, input, .. } = self.run;
        if self.is_targets_fault(failure) {
            failover.health.failed(
                self.subject(),
                failure,
                input.caller_hash,
                input.policy.breaker_failures,
                &input.policy,
            );
        }
    }

    fn record_success(self, answer: &Answer, credential: &Credential, started: Instant, repairs: Repairs) {
        let (health, subject) = (&self.run.failover.health, self.subject());
        health.succeeded(&Subject::new(self.client, Some(&self.target.model), Some(credential)), started);
        health.succeeded(&Subject::new(self.client, None, Some(credential)), started);
        match answer.body {
            Body::Whole(_) => health.succeeded(&subject, started),
            Body::Stream(_) => health.stream_started(&subject),
        }
        health.learn(subject, repairs.into_learned());
    }
}

/// Doubles with each retry. The jitter keeps requests that failed together from retrying together.
fn backoff(retries: u32) -> Duration {
    let ceiling = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(retries)).min(MAX_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
