//! Decides one key's claims, and keeps its quota state in sync with the coordinator and the database.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use scopeguard::ScopeGuard;
use tokio::sync::{OnceCell, Semaphore, mpsc};
use tokio::time::{Instant, timeout};
use waypost_registry::store::{
    Claim, Coordinator, Database, Decision, Hold, LimitExceeded, Limits, Money, Purpose, Report, ReportKind,
    StoreError, WriterId,
};

use crate::quota::{accounts::Holder, reservation::QuotaRequest, state::QuotaState};

const MAX_WAITING: usize = 512;
/// A coordinator also records the spending, so with one a request waits only this long for its lease to be written.
const SHARED_LEASE_TIMEOUT: Duration = Duration::from_millis(500);

type Spending = Vec<(WriterId, Money)>;

#[derive(Clone)]
pub(super) struct Stores {
    pub(super) writer: WriterId,
    pub(super) database: Option<Arc<dyn Database>>,
    pub(super) coordinator: Option<Arc<dyn Coordinator>>,
    /// Keys to report to the coordinator. If the queue is full, the report waits for the next heartbeat.
    pub(super) due: mpsc::Sender<Arc<KeyQuota>>,
    /// Keys that have spent more than their lease covers. It is rewritten, so that a crash does not lose the excess.
    pub(super) outgrown: mpsc::Sender<Arc<KeyQuota>>,
}

pub(super) struct KeyQuota {
    pub(super) name: Arc<str>,
    pub(super) stores: Stores,
    pub(super) waiters: Semaphore,
    state: Mutex<QuotaState>,
    /// Held across a call to a store, so that reports stay in order and a burst of requests causes one lookup.
    store_lock: tokio::sync::Mutex<()>,
    pub(super) lease_lock: tokio::sync::Mutex<()>,
    restored: OnceCell<()>,
}

impl KeyQuota {
    pub(super) fn new(name: Arc<str>, stores: Stores) -> Self {
        Self {
            name,
            stores,
            waiters: Semaphore::new(MAX_WAITING),
            state: Mutex::default(),
            store_lock: Default::default(),
            lease_lock: Default::default(),
            restored: OnceCell::new(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, QuotaState> {
        self.state.lock()
    }

    pub(super) fn is_users(&self) -> bool {
        Holder::of(&self.name).0 == Holder::User
    }

    /// Reads back what this process has spent, once. An end user's quota is dropped while idle, and its total with it.
    pub(super) async fn restore_own_spending(&self, limits: &Limits) -> Result<(), StoreError> {
        let Some((_, period)) = limits.budget else { return Ok(()) };
        let restore = async || {
            let own = self.stored(limits).await?.into_iter().find(|(writer, _)| *writer == self.stores.writer);
            self.state().raise_spent_here(period, own.map_or(Money(0), |(_, spent)| spent));
            Ok(())
        };
        self.restored.get_or_try_init(restore).await.copied()
    }

    /// Grants or refuses a claim. Fails if the key has a budget and its spending can't be read or recorded.
    pub(super) async fn decide(self: &Arc<Self>, claim: &Claim, asked: &QuotaRequest) -> Result<Decision, StoreError> {
        let Some(coordinator) = self.stores.coordinator.as_deref().filter(|_| claim.limits != Limits::default()) else {
            return self.decide_locally(claim, asked).await;
        };
        self.state().apply_limits(claim.limits);
        // The coordinator may grant a claim whose call is cancelled or lost, so release the hold in that case.
        let in_doubt = scopeguard::guard(claim.hold, |hold| self.settle(Some(hold), 0, Money(0)));
        match self.reserve_shared(coordinator, claim).await {
            Ok(verdict) => {
                self.state().apply_verdict(claim, verdict);
                if verdict.exceeded.is_none() && !asked.ledger_is_failing && !self.state().is_leased(claim, false) {
                    timeout(SHARED_LEASE_TIMEOUT, self.sync_lease()).await.ok();
                }
                ScopeGuard::into_inner(in_doubt);
                Ok(verdict)
            }
            Err(error) if claim.limits.budget.is_some() && !asked.fail_open => Err(error),
            Err(_) => {
                drop(in_doubt);
                self.decide_locally(claim, asked).await
            }
        }
    }

    async fn decide_locally(self: &Arc<Self>, claim: &Claim, request: &QuotaRequest) -> Result<Decision, StoreError> {
        if let Some(verdict) = self.state().decide_if_leased(claim, request.ledger_is_failing) {
            return Ok(verdict);
        }
        // Boxed, so that this slow path does not enlarge every request's future.
        Box::pin(async {
            let tolerate = |outcome: Result<(), _>| if request.fail_open { Ok(()) } else { outcome };
            tolerate(self.seed(&claim.limits).await)?;
            let exceeded = self.state().exceeded(claim);
            match exceeded {
                // Other processes may have shrunk their leases since we last read them.
                Some(LimitExceeded::Unsettled) if self.state().is_held_elsewhere() => {
                    tolerate(self.sync_lease().await)?
                }
                Some(_) => {}
                None if request.ledger_is_failing => {
                    tolerate(Err(StoreError("the ledger cannot be written".to_owned())))?
                }
                None if claim.purpose == Purpose::Peek => {}
                None => {
                    self.state().hold(claim.hold);
                    let tentative = scopeguard::guard(claim.hold, |hold| self.state().release(hold));
                    tolerate(self.sync_lease().await)?;
                    let mut state = self.state();
                    state.release(ScopeGuard::into_inner(tentative));
                    return Ok(state.decide(claim));
                }
            }
            let mut state = self.state();
            // A refusal stands even if the state has changed meanwhile, because no lease covers this claim.
            Ok(if exceeded.is_some() { state.verdict(claim, exceeded) } else { state.decide(claim) })
        })
        .await
    }

    pub(super) fn settle(self: &Arc<Self>, hold: Option<Hold>, token_correction: i64, cost: Money) {
        let mut state = self.state();
        state.settle(hold, token_correction, cost);
        if self.stores.coordinator.is_some() && state.queue_report(hold, token_correction) {
            self.stores.due.try_send(self.clone()).ok();
        }
        if state.has_outgrown_lease() {
            self.stores.outgrown.try_send(self.clone()).ok();
        }
    }

    pub(super) async fn report(&self, kind: ReportKind) -> Result<(), StoreError> {
        let Some(coordinator) = self.stores.coordinator.as_deref() else { return Ok(()) };
        let _guard = self.store_lock.lock().await;
        let limits = self.state().present_limits();
        self.send(coordinator, kind, limits, None).await
    }

    /// Picks up spending that only the ledger has, such as that of a process which lost the coordinator and stopped.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        let limits = self.state().present_limits();
        let Some((_, period)) = limits.budget else { return Ok(()) };
        let Some(coordinator) = self.stores.coordinator.as_deref() else {
            let _guard = self.lease_lock.lock().await;
            return self.learn_from_database(period).await;
        };
        let stored = self.stored(&limits).await?;
        let _guard = self.store_lock.lock().await;
        self.send(coordinator, ReportKind::Routine, limits, Some(stored)).await
    }

    async fn send(
        &self,
        coordinator: &dyn Coordinator,
        kind: ReportKind,
        limits: Limits,
        stored: Option<Spending>,
    ) -> Result<(), StoreError> {
        let report = Report { kind, stored, ..self.state().report(&self.name, self.stores.writer, limits) };
        let unsent = scopeguard::guard(report, |report| self.state().queue_releases(report.released));
        coordinator.report(&unsent).await?;
        ScopeGuard::into_inner(unsent);
        Ok(())
    }

    async fn reserve_shared(&self, coordinator: &dyn Coordinator, claim: &Claim) -> Result<Decision, StoreError> {
        let verdict = coordinator.reserve(claim).await?;
        if verdict.exceeded != Some(LimitExceeded::Unseeded) {
            return Ok(verdict);
        }
        let seeding = async {
            let stored = self.stored(&claim.limits).await?;
            self.send(coordinator, ReportKind::Routine, claim.limits, Some(stored)).await
        };
        self.seed_once(seeding).await?;
        coordinator.reserve(claim).await
    }

    async fn seed(&self, limits: &Limits) -> Result<(), StoreError> {
        let Some((_, period)) = limits.budget.filter(|(_, period)| !self.state().is_seeded(*period)) else {
            return Ok(());
        };
        self.seed_once(self.learn_from_database(period)).await
    }

    /// Loads a period's spending once for concurrent callers. Those that waited for the lock share the result.
    async fn seed_once(&self, seeding: impl Future<Output = Result<(), StoreError>>) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        let _guard = self.store_lock.lock().await;
        if let Some((_, outcome)) = self.state().seeding.clone().filter(|(at, _)| *at > asked_at) {
            return outcome;
        }
        let outcome = seeding.await;
        self.state().seeding = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn stored(&self, limits: &Limits) -> Result<Spending, StoreError> {
        let Some((_, period)) = limits.budget else { return Ok(Vec::new()) };
        self.database()?.spending(&self.name, period.first).await
    }

    pub(super) fn database(&self) -> Result<&dyn Database, StoreError> {
        self.stores.database.as_deref().ok_or_else(|| StoreError("there is no ledger".to_owned()))
    }
}
