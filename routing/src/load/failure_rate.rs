//! How many of a target's latest calls failed. It finds a target that fails often, but seldom several times in a row.

use std::time::Duration;

use tokio::time::Instant;

/// Of the last 32 calls.
const TOO_MANY_FAILURES: u32 = 10;
const FORGET_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct FailureRate {
    /// One bit for each call, with the latest in the lowest. A set bit is a failure.
    outcomes: u32,
    failed_at: Option<Instant>,
}

impl FailureRate {
    pub(super) fn succeeded(&mut self) {
        self.outcomes <<= 1;
    }

    /// Returns whether the rate is now too high. Failures with no success between them are left to the usual breaker.
    pub(super) fn failed(&mut self) -> bool {
        if self.failed_at.replace(Instant::now()).is_some_and(|at| at.elapsed() >= FORGET_AFTER) {
            self.outcomes = 0;
        }
        self.outcomes = self.outcomes << 1 | 1;
        let runs_of_failures = (self.outcomes & !(self.outcomes >> 1)).count_ones();
        self.outcomes.count_ones() >= TOO_MANY_FAILURES && runs_of_failures > 2
    }
}
