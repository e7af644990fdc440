//! Hedging: when a call is unusually late, a second one races it, and the loser is cancelled.
//!
//! A request is hedged at most once. The hedge is a single call to the next healthy target, or to the same one if there
//! is no other. It spends the retry budget, and never waits for room.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};
use tokio::time::timeout;

use super::retry::{BreakerMode, Outcome};
use super::{Answer, Body, Run, log::AttemptLog};
use crate::{load::latency::CallShape, plan::Target};

/// Leaves the hedge no calls for retries.
const SINGLE_CALL: BreakerMode = BreakerMode::Enforce { targets_after: u32::MAX as usize / 2 };

impl Run<'_> {
    /// How long a call to this target may take before it is hedged. `None` if it must not be.
    pub(super) fn hedge_delay(self, target: &Target, log: &AttemptLog) -> Option<Duration> {
        let input = self.input;
        if !input.plan.route.hedge || self.resumer.is_some() || log.hedge().is_some() || !self.may_call(1, log) {
            return None;
        }
        if input.inbound.has_side_effects() || !is_stateless(target) {
            return None;
        }
        let shape =
            CallShape { streams: input.inbound.streams(), prompt_tokens: log.size.prompt_tokens, cached_tokens: 0 };
        self.failover.load.of(target).lock().latency.as_ref()?.late_after(shape)
    }

    pub(super) async fn try_hedged(
        self,
        targets: &[Target],
        at: usize,
        delay: Duration,
        log: &mut AttemptLog,
    ) -> Outcome {
        let mut hedge_log = log.for_hedge();
        let (mut outcome, hedge_won) = {
            // The first call's retries leave one call for the hedge, as they do for each later target.
            let mode = BreakerMode::Enforce { targets_after: targets.len() - at };
            let mut first = pin!(self.try_target(&targets[at], mode, log));
            if let Ok(outcome) = timeout(delay, &mut first).await {
                return outcome;
            }
            if !self.failover.retries.withdraw(self.input.caller_hash) {
                return first.await;
            }
            let is_ready = |it: &&Target| {
                is_stateless(it)
                    && self.failover.health.unavailable_for(it).is_none()
                    && !self.failover.load.status(it).is_full()
            };
            let other = targets[at + 1..].iter().find(is_ready).unwrap_or(&targets[at]);
            let second = pin!(self.try_target(other, SINGLE_CALL, &mut hedge_log));
            match select(first, second).await {
                Either::Left((last @ (Outcome::Answered(_) | Outcome::CallersFault), _)) => (last, false),
                Either::Left((failed, second)) => match second.await {
                    answered @ Outcome::Answered(_) => (answered, true),
                    _ => (failed, false),
                },
                Either::Right((answered @ Outcome::Answered(_), _)) => (answered, true),
                Either::Right((_, first)) => (first.await, false),
            }
        };
        let last = log.merge_hedge(hedge_log, hedge_won);
        if let Outcome::Answered(Answer { body: Body::Stream(stream), .. }) = &mut outcome {
            stream.attempt = last;
        }
        outcome
    }
}

/// A target that keeps conversations would keep the loser's turn too, and may have run tools for it.
fn is_stateless(target: &Target) -> bool {
    target.client().is_ok_and(|client| !client.keeps_conversations())
}
