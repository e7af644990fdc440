//! The circuit breaker of one target or credential.
//!
//! It opens after consecutive failures. When its wait is over it lets a single probe through, and each failed probe
//! doubles the wait.
//!
//! One request can cause many kinds of failure, such as a 500 on a bad image. While only one caller has had such a
//! failure, the breaker opens for that caller alone. It opens for everybody once a second caller fails too, or on a
//! failure that no request can cause. Probes follow the same rule, so one caller can't block a recovered target.

use std::time::Duration;

use tokio::time::Instant;

const MAX_DOUBLINGS: u32 = 4;

#[derive(Default)]
pub(super) struct Breaker {
    shared: Circuit,
    /// The only caller that has failed since `shared` last counted a failure, with that caller's own circuit.
    suspect: Option<(u64, Circuit)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Circuit {
    pub(super) failures: u32,
    pub(super) open_until: Option<Instant>,
}

/// When a breaker opens, and for how long at first.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    pub(super) failures: u32,
    pub(super) cooldown: Duration,
}

impl Breaker {
    /// The state that applies to this caller.
    pub(super) fn for_caller(&self, caller_hash: u64) -> Circuit {
        if self.suspects(caller_hash) { self.worst() } else { self.shared }
    }

    /// The worse of the shared state and the suspect's.
    pub(super) fn worst(&self) -> Circuit {
        let own = self.suspect.map(|(_, own)| own).unwrap_or_default();
        Circuit {
            failures: own.failures.max(self.shared.failures),
            open_until: own.open_until.max(self.shared.open_until),
        }
    }

    pub(super) fn suspects(&self, caller_hash: u64) -> bool {
        self.suspect.is_some_and(|(suspect, _)| suspect == caller_hash)
    }

    /// Whether its failures so far count against one caller only.
    pub(super) fn is_for_one_caller(&self) -> bool {
        self.suspect.is_some() && self.shared.open_until.is_none()
    }

    /// Counts a failure. `caller_hash` is `None` for a failure that no request can cause.
    pub(super) fn count(&mut self, caller_hash: Option<u64>, threshold: Threshold, now: Instant) {
        let shared = self.shared;
        // The shared circuit is already counting failures, from two callers or from the target itself.
        let is_confirmed = (1..threshold.failures).contains(&shared.failures);
        match (caller_hash, &mut self.suspect) {
            (Some(_), _) if shared.is_open(now) => {}
            (Some(caller_hash), Some((suspect, own))) if *suspect == caller_hash => own.count(threshold, now),
            (Some(caller_hash), None) if !is_confirmed => {
                self.suspect.insert((caller_hash, shared)).1.count(threshold, now);
            }
            _ => {
                // The suspect's failures count toward the threshold, but must not lengthen everybody's wait.
                let own =
                    self.suspect.take().map_or(0, |(_, own)| own.failures.min(threshold.failures.saturating_sub(1)));
                self.shared.failures = shared.failures.max(own);
                self.shared.count(threshold, now);
            }
        }
    }

    /// Applies a provider's `Retry-After` to the circuit that the latest failure counted against.
    pub(super) fn hold_open(&mut self, caller_hash: Option<u64>, until: Instant) {
        let circuit = match &mut self.suspect {
            Some((suspect, own)) if Some(*suspect) == caller_hash => own,
            _ if caller_hash.is_none() => &mut self.shared,
            // One caller's failure must not lengthen everybody's wait.
            _ => return,
        };
        circuit.open_until = circuit.open_until.max(Some(until));
    }

    /// Lets calls through again, but keeps the failure count.
    pub(super) fn close(&mut self) {
        self.shared.open_until = None;
        self.suspect.iter_mut().for_each(|(_, own)| own.open_until = None);
    }
}

impl Circuit {
    fn is_open(&self, now: Instant) -> bool {
        self.open_until.is_some_and(|until| now < until)
    }

    fn count(&mut self, threshold: Threshold, now: Instant) {
        // Calls that were already in flight when the circuit opened are not counted.
        if !self.is_open(now) {
            self.failures = self.failures.saturating_add(1);
        }
        let doublings = self.failures.checked_sub(threshold.failures);
        let until = doublings.map(|doublings| now + threshold.cooldown * (1 << doublings.min(MAX_DOUBLINGS)));
        self.open_until = until.or(self.open_until.filter(|until| now < *until));
    }
}
