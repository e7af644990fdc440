//! Rate limits and budgets, for keys and their [`accounts`]. A request reserves quota before a call, and settles the real usage afterwards.
//!
//! Each reservation places a *hold* on the most that its call can cost. A request is admitted if all the holds together
//! exceed the budget by at most one ordinary call. If only other holds block it, it waits, since calls rarely cost
//! their maximum. With no other holds it is admitted while any money is left, and routing caps its output to fit.
//!
//! Each process keeps a [`state`] for every key, and a single process decides from that. With replicas the coordinator
//! decides. Each process keeps reporting its totals and holds, so a coordinator that loses its data soon recovers. A
//! [`lease`] in the database covers spending that has not reached the ledger yet.

pub(crate) mod accounts;
mod key_quota;
mod lease;
pub(crate) mod limits;
mod recovery;
pub(crate) mod reservation;
mod share;
mod state;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::{sync::mpsc, time::sleep};
use waypost_registry::store::{
    Coordinator, Database, Limits, Money, Period, Purpose, ReportKind, StoreError, WriterId,
};

use waypost_registry::Key;

use crate::quota::accounts::{Account, Holder};
use crate::quota::key_quota::{KeyQuota, Stores};
use crate::quota::limits::{QuotaError, RateLimits, limits_of};
use crate::quota::recovery::Recovery;
use crate::quota::reservation::{QuotaRequest, Reservation};
use crate::quota::share::AccountShare;

const HEARTBEAT: Duration = Duration::from_secs(1);
const READ_LEDGER_EVERY: Duration = Duration::from_secs(10);
const REPORTS_AT_ONCE: usize = 64;
const WRITES_AT_ONCE: usize = 2;
/// Beyond this, an end user who is not in memory yet is refused until idle ones have been dropped.
const MAX_ACCOUNTS: usize = 100_000;

pub struct Quotas {
    /// Only the operator can create keys and teams, and limit targets. Callers name end users, so those are limited.
    by_name: DashMap<Arc<str>, Arc<KeyQuota>>,
    stores: Stores,
}

impl Quotas {
    /// Also returns the background task that syncs with the stores. It never ends.
    pub fn new(
        writer: WriterId,
        database: Option<Arc<dyn Database>>,
        coordinator: Option<Arc<dyn Coordinator>>,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let ((due, reports), (outgrown, leases)) = (mpsc::channel(4096), mpsc::channel(4096));
        let stores = Stores { writer, database, coordinator, due, outgrown };
        let quotas = Arc::new(Self { by_name: DashMap::new(), stores });
        let running = quotas.clone();
        (quotas, async move { _ = tokio::join!(running.sync_stores(reports), running.maintain_leases(leases)) })
    }

    fn quota(&self, name: &Arc<str>) -> Arc<KeyQuota> {
        let known = self.by_name.get(name).map(|quota| quota.clone());
        known.unwrap_or_else(|| {
            let new = KeyQuota::new(name.clone(), self.stores.clone());
            self.by_name.entry(name.clone()).or_insert(Arc::new(new)).clone()
        })
    }

    async fn user_quota(&self, account: &Account, request: &QuotaRequest) -> Result<Arc<KeyQuota>, QuotaError> {
        if !self.by_name.contains_key(&account.name) && self.by_name.len() >= MAX_ACCOUNTS {
            return Err(QuotaError::Unknown(StoreError("too many end users have a budget in use".to_owned())));
        }
        let quota = self.quota(&account.name);
        match quota.restore_own_spending(&account.limits).await {
            Err(error) if !request.fail_open => Err(QuotaError::Unknown(error)),
            _ => Ok(quota),
        }
    }

    /// Claims from every account of the key. If one refuses, the holds on the others are released.
    async fn claim(
        &self,
        key: &Key,
        request: QuotaRequest,
        purpose: Purpose,
    ) -> Result<(Reservation, RateLimits), QuotaError> {
        let applies = |limits: Limits| purpose != Purpose::Renewal || limits.budget.is_some();
        let mut reservation = Reservation { own: AccountShare::empty(self.quota(&key.name)), shared: Vec::new() };
        let (limits, mut rate_limits) = (limits_of(&key.grant), RateLimits::default());
        if applies(limits) {
            rate_limits = reservation.own.claim(limits, request, purpose).await?;
        }
        for account in Account::shared_by(key, request.user) {
            let quota = match Holder::of(&account.name).0 {
                Holder::User => self.user_quota(&account, &request).boxed().await?,
                _ => self.quota(&account.name),
            };
            // An account with no budget still counts what is spent, in case it gets one.
            let mut share = AccountShare::empty(quota);
            if applies(account.limits) {
                rate_limits = rate_limits.or_tighter(share.claim(account.limits, request, purpose).boxed().await?);
            }
            reservation.shared.push(share);
        }
        Ok((reservation, rate_limits))
    }

    pub async fn reserve(&self, key: &Key, request: QuotaRequest) -> Result<(Reservation, RateLimits), QuotaError> {
        self.claim(key, request, Purpose::Request).await
    }

    /// Reserves only budget, for an admitted request that has [released its own](Reservation::release_budget).
    pub async fn reserve_for_side_call(&self, key: &Key, request: QuotaRequest) -> Result<Reservation, QuotaError> {
        Ok(self.claim(key, request, Purpose::Renewal).await?.0)
    }

    /// Reserves one call under other limits than a key's, without waiting. `name` must have a `:`, as no key's has.
    pub async fn reserve_capacity(
        &self,
        name: &Arc<str>,
        limits: Limits,
        tokens: u64,
    ) -> Result<Reservation, QuotaError> {
        let mut own = AccountShare::empty(self.quota(name));
        own.claim(limits, QuotaRequest { tokens, ..QuotaRequest::default() }, Purpose::Request).await?;
        Ok(Reservation { own, shared: Vec::new() })
    }

    /// Whether other replicas draw on the same quotas.
    pub fn is_shared(&self) -> bool {
        self.stores.coordinator.is_some()
    }

    /// Checks the budget and the request rate without reserving, for work that comes before the reservation.
    pub async fn peek(&self, key: &Key, request: QuotaRequest) -> Result<(), QuotaError> {
        self.claim(key, request, Purpose::Peek).await.map(drop)
    }

    /// The budget of each key and team that this process has served, as of its last request.
    pub fn budgets(&self) -> Vec<(Arc<str>, Money, Period)> {
        let budget =
            |quota: &KeyQuota| quota.state().limits.budget.map(|(it, period)| (quota.name.clone(), it, period));
        self.by_name.iter().filter(|quota| !quota.is_users()).filter_map(|quota| budget(&quota)).collect()
    }

    /// Charges the leases of dead processes. Startup waits for this, so that budgets are right from the first request.
    pub async fn recover(&self) {
        Recovery::default().check(&self.stores).await.ok();
    }

    /// Call at shutdown, after the ledger has been flushed.
    pub async fn close(&self) {
        self.refund_crash_charges().await.ok();
        let close = |quota: Arc<KeyQuota>| async move { _ = quota.close_lease().await };
        tokio::join!(
            report_each(self.active()),
            stream::iter(self.leased()).for_each_concurrent(WRITES_AT_ONCE, close)
        );
    }

    /// With no lease left, the ledger has all that the user spent, so the account can be restored from there.
    fn drop_idle_users(&self) {
        let is_idle = |quota: &Arc<KeyQuota>| {
            let state = quota.state();
            Arc::strong_count(quota) == 1 && !state.is_active() && !state.lease.exists
        };
        self.by_name.retain(|_, quota| !(quota.is_users() && is_idle(quota)));
    }

    fn leased(&self) -> Vec<Arc<KeyQuota>> {
        self.by_name.iter().filter(|quota| quota.state().lease.exists).map(|quota| quota.clone()).collect()
    }

    fn active(&self) -> Vec<Arc<KeyQuota>> {
        self.by_name.iter().filter(|quota| quota.state().is_active()).map(|quota| quota.clone()).collect()
    }

    async fn sync_stores(&self, mut due: mpsc::Receiver<Arc<KeyQuota>>) {
        let on_demand = async {
            let mut quotas = Vec::new();
            while due.recv_many(&mut quotas, REPORTS_AT_ONCE).await > 0 {
                report_each(std::mem::take(&mut quotas)).await;
            }
        };
        let heartbeat = async {
            while self.stores.coordinator.is_some() {
                sleep(HEARTBEAT).await;
                report_each(self.active()).await;
            }
        };
        let audit = async {
            loop {
                sleep(READ_LEDGER_EVERY).await;
                for quota in self.active() {
                    quota.catch_up().await.ok();
                }
                self.drop_idle_users();
            }
        };
        tokio::join!(on_demand, heartbeat, audit);
    }

    async fn maintain_leases(&self, mut outgrown: mpsc::Receiver<Arc<KeyQuota>>) {
        let growing = async {
            while let Some(quota) = outgrown.recv().await {
                if quota.state().has_outgrown_lease() {
                    quota.sync_lease().await.ok();
                }
            }
        };
        let trimming = async {
            loop {
                sleep(lease::TRIM_EVERY).await;
                let trim = |quota: Arc<KeyQuota>| async move { _ = quota.trim_lease().await };
                stream::iter(self.leased()).for_each_concurrent(WRITES_AT_ONCE, trim).await;
            }
        };
        let recovering = async {
            let mut recovery = Recovery::default();
            loop {
                recovery.check(&self.stores).await.ok();
                self.refund_crash_charges().await.ok();
                sleep(recovery::CHECK_EVERY).await;
            }
        };
        tokio::join!(growing, trimming, recovering);
    }
}

async fn report_each(quotas: Vec<Arc<KeyQuota>>) {
    stream::iter(quotas)
        .for_each_concurrent(REPORTS_AT_ONCE, |quota| async move { _ = quota.report(ReportKind::Routine).await })
        .await;
}
