//! How many of a target's latest calls failed. It finds a target that fails often, but seldom several times in a row.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

const WINDOW: u64 = 32;
const TOO_MANY_FAILURES: usize = 10;
const FORGET_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct FailureRate {
    calls: u64,
    /// Those among the last `WINDOW` calls, oldest first.
    failures: VecDeque<Failed>,
}

struct Failed {
    call: u64,
    at: Instant,
    suspect: Option<u64>,
}

impl FailureRate {
    pub(super) fn succeeded(&mut self) {
        self.calls += 1;
    }

    /// Returns whether the rate is now too high. `suspect` is the caller, if its request may have been the cause.
    pub(super) fn failed(&mut self, suspect: Option<u64>) -> bool {
        self.calls += 1;
        self.failures.retain(|it| self.calls - it.call < WINDOW && it.at.elapsed() < FORGET_AFTER);
        self.failures.push_back(Failed { call: self.calls, at: Instant::now(), suspect });

        // Failures that one key provokes must not open the breaker for others. So no other caller counts for more
        // than this one.
        let count = |suspect| self.failures.iter().filter(|it| it.suspect == suspect).count();
        let most_of_another = self.failures.iter().filter_map(|it| it.suspect).map(|it| count(Some(it))).max();
        let excess = most_of_another.unwrap_or(0).saturating_sub(count(suspect));
        // An unbroken run is an outage, which the usual breaker handles, and which one success ends.
        let pairs = self.failures.iter().zip(self.failures.iter().skip(1));
        let gaps = pairs.filter(|(one, next)| next.call > one.call + 1).count();
        self.failures.len() - excess >= TOO_MANY_FAILURES && gaps >= 2
    }
}
