//! What each target is doing now: its calls in flight, its limits, the requests that wait for it, and its speed.
//!
//! Every call holds a [`CapacityPermit`] until its answer ends. A target has no room if it is at a limit that the
//! operator [configured], at one that was [learned] from the provider's replies, or if other requests are already in
//! its [queue].

mod configured;
mod failure_rate;
pub(crate) mod latency;
mod learned;
pub(crate) mod permit;
mod queue;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use waypost_auth::Quotas;
use waypost_config::CapacityLimits;
use waypost_providers::{Failure, FailureKind};

use self::{failure_rate::FailureRate, latency::Latency, learned::LearnedLimits};
use self::{permit::CapacityPermit, queue::FairQueue};
use crate::plan::{Target, prefixes::PrefixTable};

/// Callers choose model names, so past this many records the idle ones are dropped.
const MAX_RECORDS: usize = 10_000;
/// How often the head of a queue tries again. Nothing wakes it when room is freed at another replica.
const POLL_SHARED: Duration = Duration::from_millis(25);
const POLL_LOCAL: Duration = Duration::from_millis(250);

/// The load on all targets. It outlives a config reload.
#[derive(Default)]
pub struct Load {
    /// By a target's id, or by the id of a provider that has limits of its own.
    records: DashMap<u64, Arc<TargetLoad>, foldhash::fast::RandomState>,
    pub(crate) prefixes: PrefixTable,
    /// Enforces the configured limits.
    quotas: Option<Arc<Quotas>>,
}

#[derive(Default)]
pub(crate) struct TargetLoad(Mutex<LoadState>);

#[derive(Default)]
pub(crate) struct LoadState {
    pub(crate) in_flight: u32,
    /// How many calls have been started, which also numbers them.
    started: u64,
    /// The prompt tokens of all those calls. It wraps.
    tokens_started: u64,
    learned: LearnedLimits,
    queue: FairQueue,
    failure_rate: FailureRate,
    /// Kept only once a strategy or a hedge has needed it.
    pub(crate) latency: Option<Box<Latency>>,
}

/// Why a target has no room.
#[derive(Clone, Copy)]
pub(crate) struct NoRoom {
    why: &'static str,
    /// The provider as a whole is full, and not only this model.
    is_providers: bool,
    /// `None` while other requests are ahead in the queue. Zero if room may be freed at any moment.
    room_in: Option<Duration>,
}

/// A target's load, for operators.
#[derive(Default, Serialize)]
pub struct LoadStatus {
    pub in_flight: u32,
    pub queued: usize,
    pub limits: CapacityLimits,
    pub provider_limits: CapacityLimits,
    pub learned_limits: CapacityLimits,
    /// The recent time to the first token, or to a whole answer, where it is measured.
    pub latency_ms: Option<u64>,
}

impl LoadStatus {
    /// Whether this process alone has filled the target.
    pub(crate) fn is_full(&self) -> bool {
        let limits = self.limits.min(self.provider_limits).min(self.learned_limits);
        self.queued > 0 || limits.concurrency.is_some_and(|limit| self.in_flight >= limit)
    }
}

impl TargetLoad {
    pub(crate) fn lock(&self) -> MutexGuard<'_, LoadState> {
        self.0.lock()
    }
}

impl LoadState {
    fn check(&mut self, tokens: u64, waiter: Option<&Arc<Notify>>) -> Result<(), NoRoom> {
        if !self.queue.is_next(waiter) {
            return Err(NoRoom { why: "other requests are waiting for it", is_providers: false, room_in: None });
        }
        self.learned.check(self.in_flight, tokens)
    }
}

impl NoRoom {
    fn new(why: &'static str, room_in: Duration) -> Self {
        Self { why, is_providers: false, room_in: Some(room_in) }
    }
}

impl From<NoRoom> for Failure {
    fn from(full: NoRoom) -> Self {
        Self { retry_after: full.room_in, ..Self::new(FailureKind::AtCapacity, full.why) }
    }
}

impl Load {
    pub fn new(quotas: Arc<Quotas>) -> Self {
        Self { quotas: Some(quotas), ..Self::default() }
    }

    pub(crate) fn has_replicas(&self) -> bool {
        self.quotas.as_ref().is_some_and(|quotas| quotas.is_shared())
    }

    pub fn status(&self, target: &Target) -> LoadStatus {
        let (limits, provider_limits) = (target.limits, target.provider.settings.limits);
        let mut status = LoadStatus { limits, provider_limits, ..LoadStatus::default() };
        if let Some(record) = self.records.get(&target.stable_id()) {
            let state = record.lock();
            (status.in_flight, status.queued) = (state.in_flight, state.queue.len());
            status.learned_limits = state.learned.summary();
            status.latency_ms = state.latency.as_ref().and_then(|it| it.typical()).map(|it| it.as_millis() as u64);
        }
        status
    }

    pub(crate) fn of(&self, target: &Target) -> Arc<TargetLoad> {
        self.record(target.stable_id())
    }

    fn record(&self, id: u64) -> Arc<TargetLoad> {
        if let Some(record) = self.records.get(&id) {
            return record.clone();
        }
        if self.records.len() >= MAX_RECORDS {
            self.records.retain(|_, record| Arc::strong_count(record) > 1);
        }
        self.records.entry(id).or_default().clone()
    }

    /// Takes a permit for a call with a prompt of `tokens`, if the target has room now.
    pub(crate) async fn try_acquire(&self, target: &Target, tokens: u64) -> Result<CapacityPermit, NoRoom> {
        self.try_acquire_as(target, tokens, None).await
    }

    async fn try_acquire_as(
        &self,
        target: &Target,
        tokens: u64,
        waiter: Option<&Arc<Notify>>,
    ) -> Result<CapacityPermit, NoRoom> {
        let (load, mut reserved) = (self.of(target), None);
        if target.limits.is_set() || target.provider.settings.limits.is_set() {
            load.lock().check(tokens, waiter)?;
            // Boxed, so that it does not enlarge the future of a call to a target without limits.
            reserved = Some(Box::pin(self.reserve(target, tokens, waiter)).await?);
        }
        CapacityPermit::new(load, tokens, waiter, reserved)
    }

    /// Waits in the queues of all the targets, and returns the index of the first that has room.
    ///
    /// Fails if the queues are full, or if there will be no room by `until`. The error is when to try again.
    pub(crate) async fn wait(
        &self,
        targets: &[&Target],
        tokens: u64,
        caller_hash: u64,
        until: Instant,
    ) -> Result<(usize, CapacityPermit), Duration> {
        let (waiter, mut places) = (Arc::new(Notify::new()), Vec::<queue::Place>::new());
        let poll = if self.has_replicas() { POLL_SHARED } else { POLL_LOCAL };
        loop {
            let (mut queues, mut waits) = (Vec::new(), Vec::new());
            for (at, target) in targets.iter().enumerate() {
                let full = match self.try_acquire_as(target, tokens, Some(&waiter)).await {
                    Ok(permit) => return Ok((at, permit)),
                    Err(full) => full,
                };
                queues.push(self.of(target));
                if full.is_providers {
                    queues.push(self.record(target.provider.stable_id()));
                }
                waits.push(full.room_in);
            }
            places.retain(|place| queues.iter().any(|queue| place.is_in(queue)));
            for queue in queues {
                if !places.iter().any(|place| place.is_in(&queue)) {
                    places.extend(queue::Place::join(queue, caller_hash, &waiter));
                }
            }
            let (now, soonest) = (Instant::now(), waits.iter().map(|it| it.unwrap_or_default()).min());
            let soonest = soonest.unwrap_or_default();
            if places.is_empty() || now + soonest >= until {
                return Err(soonest);
            }
            let retry_at = waits.into_iter().flatten().map(|wait| now + if wait.is_zero() { poll } else { wait });
            timeout_at(retry_at.fold(until, Instant::min), waiter.notified()).await.ok();
        }
    }
}
