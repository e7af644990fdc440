//! Reports each call's start and outcome to its target's load record.

use waypost_providers::{Failure, FailureKind, FailureScope};

use super::{SHORT_WAIT, attempt::TargetCall, log::Attempt};
use crate::load::latency::{CACHE_TTL, CallShape};
use crate::load::permit::CapacityPermit;

/// About the lowest limit on tokens a minute that providers set. A larger prompt can cause a 429 by itself.
const LARGE_PROMPT_TOKENS: u64 = 20_000;

impl TargetCall<'_> {
    /// Only the calls of a strategy or a hedged route are timed, so that other routes don't pay for it.
    pub(super) fn start_measuring(self, permit: &CapacityPermit, prompt_tokens: u64) {
        let (input, table) = (self.run.input, &self.run.failover.load.prefixes);
        let mut shape = CallShape { streams: input.inbound.streams(), prompt_tokens, cached_tokens: 0 };
        if let Some(prefixes) = &input.plan.prefixes {
            shape.cached_tokens = table.cached_tokens(prefixes, self.target.stable_id(), CACHE_TTL);
            table.insert(prefixes, self.target.stable_id());
        } else if !input.plan.route.hedge {
            return;
        }
        permit.measure(shape);
    }

    pub(super) fn record_load(self, attempt: &mut Attempt, prompt_tokens: u64) {
        let Some(permit) = attempt.capacity() else { return };
        let Some(failure) = &attempt.failure else { return permit.answered() };
        let suspect = (failure.scope == FailureScope::Unclear).then_some(self.run.input.caller_hash);
        let wait = failure.retry_after.unwrap_or_default();
        if self.is_targets_fault(failure) && failure.scope != FailureScope::Request {
            attempt.fails_often = permit.failed(suspect);
        } else if failure.kind == FailureKind::RateLimited
            && failure.scope == FailureScope::Target
            && wait <= SHORT_WAIT
            && self.client.has_one_account()
            && !self.may_have_caused_limit(prompt_tokens)
        {
            attempt.was_crowded_out = permit.rate_limited(wait);
        }
    }

    /// Whether a key's own prompt is large enough to explain a 429, which must then not slow other keys.
    pub(super) fn may_have_caused_limit(self, prompt_tokens: u64) -> bool {
        let has_key = self.run.input.origin.as_ref().is_some_and(|origin| origin.caller.key().is_some());
        has_key && prompt_tokens > LARGE_PROMPT_TOKENS
    }

    pub(super) fn is_targets_fault(self, failure: &Failure) -> bool {
        match failure.kind {
            FailureKind::Transient | FailureKind::UnknownModel | FailureKind::Unreachable => true,
            // A side task's own short timeout, or a deadline that other targets used up, does not show an outage.
            FailureKind::Timeout => {
                self.run.input.plan.timeout.is_none() && tokio::time::Instant::now() < self.run.deadline
            }
            _ => false,
        }
    }
}
