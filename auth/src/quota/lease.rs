//! Budget leases, which enforce a budget across crashes and between processes that share a database.
//!
//! The ledger is written only after a call, so a process first writes a [`BudgetLease`] that covers the call. Other
//! processes treat the lease's ceiling as reserved. If the process dies, the lease's estimate is
//! [charged](super::recovery) to the key.
//!
//! A process writes its own lease before it reads the others, so of two that race, at least one sees the other. A busy
//! key's lease has some headroom, so that most of its calls need no write.

use std::time::Duration;

use tokio::time::Instant;
use waypost_registry::store::{BudgetLease, Day, Money, Period, StoreError, unix_millis};

use crate::quota::key_quota::KeyQuota;

/// How often a lease is shrunk to what is in use.
pub(super) const TRIM_EVERY: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A key with this many calls between two trims is busy.
const BUSY_CALLS: u32 = 8;
/// Headroom is at most the remaining budget divided by this, because a crash charges the headroom too.
const MAX_HEADROOM_PARTS: i64 = 100;

/// Amounts as in a [`BudgetLease`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LeaseAmounts {
    pub(super) spent: Money,
    pub(super) estimate: Money,
    pub(super) ceiling: Money,
}

#[derive(Default)]
pub(super) struct Lease {
    /// The period's first day, and the amounts that calls may use in that period without another write.
    usable: Option<(Day, LeaseAmounts)>,
    /// Whether the database may have a row for this lease.
    pub(super) exists: bool,
    written_at: Option<Instant>,
    revision: u64,
    /// Activity in the current trim interval, and in the previous one.
    recent: [Activity; 2],
    syncs_begun: u64,
    last_sync: Option<(u64, Result<(), StoreError>)>,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    calls: u32,
    spent: Money,
    /// The peak total of the holds' estimated costs, and of their maximum costs.
    peak: [Money; 2],
}

impl Lease {
    pub(super) fn covers(&self, period: Period, needed: LeaseAmounts) -> bool {
        self.usable.is_some_and(|(first, usable)| {
            first == period.first && needed.estimate <= usable.estimate && needed.ceiling <= usable.ceiling
        })
    }

    pub(super) fn note_call(&mut self, likely: Money, most: Money) {
        let [now, _] = &mut self.recent;
        (now.calls, now.peak) = (now.calls.saturating_add(1), [now.peak[0].max(likely), now.peak[1].max(most)]);
    }

    pub(super) fn note_spent(&mut self, cost: Money) {
        self.recent[0].spent += cost;
    }

    fn with_headroom(&self, needed: LeaseAmounts, left: Money) -> LeaseAmounts {
        let [now, before] = self.recent;
        if now.calls.max(before.calls) < BUSY_CALLS {
            return needed;
        }
        let (pace, most) = (now.spent.max(before.spent), Money(left.0.max(0) / MAX_HEADROOM_PARTS));
        let raise = |amount: Money, at: usize| {
            let wanted = now.peak[at].max(before.peak[at]) + pace;
            amount + (wanted + wanted - (amount - needed.spent)).clamp(Money(0), most)
        };
        LeaseAmounts { estimate: raise(needed.estimate, 0), ceiling: raise(needed.ceiling, 1), ..needed }
    }
}

impl KeyQuota {
    /// Grows the lease to cover every current hold, then reads other processes' usage. Concurrent callers share a sync.
    pub(super) async fn sync_lease(&self) -> Result<(), StoreError> {
        let begun_before = self.state().lease.syncs_begun;
        let _guard = self.lease_lock.lock().await;
        let round = {
            let lease = &mut self.state().lease;
            if let Some((_, outcome)) = lease.last_sync.as_ref().filter(|(round, _)| *round > begun_before) {
                return outcome.clone();
            }
            lease.syncs_begun += 1;
            lease.syncs_begun
        };
        let outcome = self.write_lease(false).await;
        self.state().lease.last_sync = Some((round, outcome.clone()));
        outcome
    }

    /// Shrinks the lease to what is needed. The write is also the heartbeat that shows that this process is alive.
    pub(super) async fn trim_lease(&self) -> Result<(), StoreError> {
        let _guard = self.lease_lock.lock().await;
        let is_due = {
            let lease = &mut self.state().lease;
            lease.recent = [Activity::default(), lease.recent[0]];
            lease.written_at.is_none_or(|at| at.elapsed() >= HEARTBEAT)
        };
        if is_due && self.remove_settled_lease().await? {
            return Ok(());
        }
        self.write_lease(true).await
    }

    /// Writes the lease again, after another process has removed it.
    pub(super) async fn restore_lease(&self) -> Result<(), StoreError> {
        let _guard = self.lease_lock.lock().await;
        self.state().lease.written_at = None;
        self.write_lease(true).await
    }

    /// Removes the lease at shutdown, unless the ledger still lacks some of its spending.
    pub(super) async fn close_lease(&self) -> Result<(), StoreError> {
        let _guard = self.lease_lock.lock().await;
        self.state().lease.recent = Default::default();
        if self.remove_settled_lease().await? { Ok(()) } else { self.write_lease(true).await }
    }

    async fn write_lease(&self, is_trim: bool) -> Result<(), StoreError> {
        let Some((budget, period)) = self.state().leased_budget() else { return Ok(()) };
        let (cover, grows, revision) = {
            let mut state = self.state();
            let (needed, left) = (state.needed_lease(period), budget - state.spent(period));
            let lease = &mut state.lease;
            let wanted = lease.with_headroom(needed, left);
            let usable = lease.usable.filter(|(first, _)| *first == period.first).map(|(_, usable)| usable);
            let grows =
                needed != LeaseAmounts::default() && !lease.covers(period, if is_trim { wanted } else { needed });
            let is_due = lease.written_at.is_none_or(|at| at.elapsed() >= HEARTBEAT);
            let writes = grows || (is_trim && (is_due || usable != Some(wanted)));
            if writes {
                // Until the write is confirmed, use only what both the old and the new lease cover.
                let lower = |usable: LeaseAmounts| LeaseAmounts {
                    estimate: usable.estimate.min(wanted.estimate),
                    ceiling: usable.ceiling.min(wanted.ceiling),
                    ..usable
                };
                lease.usable = usable.map(|usable| (period.first, lower(usable)));
                (lease.exists, lease.revision) = (true, lease.revision + 1);
            }
            (wanted, grows, writes.then_some(lease.revision))
        };
        if let Some(revision) = revision {
            let LeaseAmounts { spent, estimate, ceiling } = cover;
            let (format, key, writer) = (BudgetLease::FORMAT, self.name.to_string(), self.stores.writer);
            let unix_millis = unix_millis();
            let lease =
                BudgetLease { format, key, writer, budget, period, revision, unix_millis, spent, estimate, ceiling };
            self.database()?.put_lease(&lease, grows).await?;
            self.state().lease.written_at = Some(Instant::now());
        }
        if self.stores.coordinator.is_none() && (grows || !is_trim) {
            self.learn_from_database(period).await?;
        }
        if revision.is_some() {
            self.state().lease.usable = Some((period.first, cover));
        }
        Ok(())
    }

    /// Removes the lease if nothing is in flight and the ledger has all its spending. Returns whether it is gone.
    async fn remove_settled_lease(&self) -> Result<bool, StoreError> {
        let Some((_, period)) = self.state().leased_budget() else { return Ok(true) };
        let is_idle = |needed: LeaseAmounts| needed.ceiling == needed.spent;
        if !is_idle(self.state().needed_lease(period)) {
            return Ok(false);
        }
        let stored = self.database()?.spending(&self.name, period.first).await?;
        let recorded = stored.iter().find(|(writer, _)| *writer == self.stores.writer).map(|(_, spent)| *spent);
        {
            let mut state = self.state();
            let needed = state.needed_lease(period);
            if !is_idle(needed) || recorded.unwrap_or_default() < needed.spent {
                return Ok(false);
            }
            state.lease.usable = None;
        }
        self.database()?.remove_lease(&self.name, self.stores.writer).await?;
        self.state().lease.exists = false;
        Ok(true)
    }

    /// Reads what other processes, including earlier runs, have spent and reserved in the period.
    pub(super) async fn learn_from_database(&self, period: Period) -> Result<(), StoreError> {
        // Read the leases first. A lease is removed only after the ledger has its spending, so this order misses none.
        let leases = self.database()?.leases(Some(&self.name)).await?;
        let stored = self.database()?.spending(&self.name, period.first).await?;
        let others = stored.iter().filter(|(writer, _)| *writer != self.stores.writer);
        let (mut spent, mut held): (Money, _) = (others.map(|(_, spent)| *spent).sum(), Money(0));
        for lease in leases.iter().filter(|lease| lease.writer != self.stores.writer) {
            let mut known = lease.spent;
            if lease.period.first == period.first {
                let recorded = stored.iter().find(|(writer, _)| *writer == lease.writer);
                let recorded = recorded.map_or(Money(0), |(_, spent)| *spent);
                known = known.max(recorded);
                spent += known - recorded;
            }
            held += (lease.ceiling - known).max(Money(0));
        }
        self.state().set_other_writers(period, spent, held);
        Ok(())
    }
}
