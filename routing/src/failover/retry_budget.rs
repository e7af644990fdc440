//! One budget for all retries and resumes, so that an outage can't multiply the traffic.
//!
//! Each request earns a fraction of a retry, and a few more accrue over time, so that a quiet server can retry too. The
//! first call to a target is free, because a fallback adds no load to the target that is failing. A caller that has not
//! retried in the last second may always retry, so that one caller's failures can't starve the others.

use std::{sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed, time::Duration};

use dashmap::DashMap;
use tokio::time::Instant;

const RETRY: u64 = 100;
const MAX_EARNED: u64 = 1000 * RETRY;
const FREE_EVERY: Duration = Duration::from_millis(100);
const MAX_FREE: u64 = 100;
const GUARANTEED_EVERY: Duration = Duration::from_secs(1);

pub(super) struct RetryBudget {
    /// In hundredths of a retry.
    earned: AtomicU64,
    began: Instant,
    /// The tick of `FREE_EVERY` up to which free retries are spent. It may run ahead of the clock by `MAX_FREE`.
    spent_until: AtomicU64,
    /// When each caller last asked to retry. Needs no size limit, because only the operator can create keys.
    last_asked: DashMap<u64, Instant>,
    pub(super) refused: AtomicU64,
}

impl Default for RetryBudget {
    fn default() -> Self {
        let (began, last_asked) = (Instant::now(), DashMap::new());
        Self { earned: 0.into(), began, spent_until: 0.into(), last_asked, refused: 0.into() }
    }
}

impl RetryBudget {
    /// Once the budget is full this only reads, so healthy traffic causes no write contention.
    pub(super) fn deposit(&self, percent: u32) {
        let more = |earned| (earned < MAX_EARNED).then_some(earned + u64::from(percent));
        self.earned.fetch_update(Relaxed, Relaxed, more).ok();
    }

    pub(super) fn withdraw(&self, caller_hash: u64) -> bool {
        let is_rare =
            self.last_asked.insert(caller_hash, Instant::now()).is_none_or(|at| at.elapsed() >= GUARANTEED_EVERY);
        let now = self.began.elapsed().div_duration_f64(FREE_EVERY) as u64;
        let free = |until: u64| Some(until.max(now) + 1).filter(|until| *until <= now + MAX_FREE);
        let is_paid = self.spent_until.fetch_update(Relaxed, Relaxed, free).is_ok()
            || self.earned.fetch_update(Relaxed, Relaxed, |earned| earned.checked_sub(RETRY)).is_ok()
            || is_rare;
        self.refused.fetch_add(u64::from(!is_paid), Relaxed);
        is_paid
    }
}
