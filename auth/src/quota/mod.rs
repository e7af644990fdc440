//! Limits and budgets: reserve before a call, settle after it.
//!
//! A request is let in if the most that it and those in flight can cost passes the budget by no more than an ordinary
//! call. One that is kept out only by those in flight waits for them, since they rarely cost their most. One that is
//! alone is let in while any money is left, and routing lowers its output limit to fit.
//!
//! Each process keeps [`books`] for every key. Alone, they decide. Among replicas the coordinator decides, and each
//! process keeps telling it its own totals and holds, so a coordinator that lost everything is soon right again. A
//! [`lease`] in the database covers what has not reached the ledger yet.

pub(crate) mod key_quota;
pub(crate) mod lease;
pub(crate) mod limits;
pub(crate) mod recovery;
pub(crate) mod reservation;
pub(crate) mod state;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use futures_util::{StreamExt, stream};
use tokio::{sync::mpsc, time::sleep};
use waypost_registry::store::{Coordinator, Database, Money, Period, Purpose, ReportKind, WriterId};

use waypost_registry::Key;

use crate::quota::{
    key_quota::{Account, Stores},
    limits::{Allowance, Denial, limits_of},
    recovery::Recovery,
    reservation::{Need, Reservation},
};

const HEARTBEAT: Duration = Duration::from_secs(1);
const READ_LEDGER_EVERY: Duration = Duration::from_secs(10);
const REPORTS_AT_ONCE: usize = 64;
const WRITES_AT_ONCE: usize = 2;

pub struct Accounts {
    /// Only the operator makes keys, so callers cannot grow this.
    by_name: DashMap<Arc<str>, Arc<Account>>,
    stores: Stores,
}

impl Accounts {
    /// The future keeps the books and the stores in step, and never ends.
    pub fn new(
        writer: WriterId,
        database: Option<Arc<dyn Database>>,
        coordinator: Option<Arc<dyn Coordinator>>,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let ((due, reports), (outgrown, leases)) = (mpsc::channel(4096), mpsc::channel(4096));
        let stores = Stores { writer, database, coordinator, due, outgrown };
        let accounts = Arc::new(Self { by_name: DashMap::new(), stores });
        let running = accounts.clone();
        (accounts, async move { _ = tokio::join!(running.keep_in_step(reports), running.keep_leases(leases)) })
    }

    fn unreserved(&self, key: &Key) -> Reservation {
        let known = self.by_name.get(&key.name).map(|account| account.clone());
        Reservation::empty(known.unwrap_or_else(|| {
            let new = Account::new(key.name.clone(), self.stores.clone());
            self.by_name.entry(key.name.clone()).or_insert(Arc::new(new)).clone()
        }))
    }

    pub async fn reserve(&self, key: &Key, need: Need) -> Result<(Reservation, Allowance), Denial> {
        let mut reservation = self.unreserved(key);
        let allowance = reservation.claim(limits_of(&key.grant), need, Purpose::Request).await?;
        Ok((reservation, allowance))
    }

    /// For a call on behalf of a request that is in, and has [made way](Reservation::make_way).
    pub async fn reserve_aside(&self, key: &Key, need: Need) -> Result<Reservation, Denial> {
        let mut reservation = self.unreserved(key);
        if key.grant.budget.is_some() {
            reservation.claim(limits_of(&key.grant), need, Purpose::Renewal).await?;
        }
        Ok(reservation)
    }

    /// For work that comes before a reservation. It takes nothing.
    pub async fn peek(&self, key: &Key, need: Need) -> Result<(), Denial> {
        self.unreserved(key).claim(limits_of(&key.grant), need, Purpose::Peek).await.map(drop)
    }

    /// The budget of each key that this process has served, as of its last request.
    pub fn budgets(&self) -> Vec<(Arc<str>, Money, Period)> {
        let budget =
            |account: &Account| account.books().limits.budget.map(|(it, period)| (account.name.clone(), it, period));
        self.by_name.iter().filter_map(|account| budget(&account)).collect()
    }

    /// Books what dead processes left. A start waits for it, so that a budget is right from the first request.
    pub async fn recover(&self) {
        Recovery::default().check(&self.stores).await.ok();
    }

    /// For a process that stops, once its ledger is written.
    pub async fn close(&self) {
        self.refund_crash_charges().await.ok();
        let close = |account: Arc<Account>| async move { _ = account.close_lease().await };
        tokio::join!(self.report_all(), stream::iter(self.leased()).for_each_concurrent(WRITES_AT_ONCE, close));
    }

    fn leased(&self) -> Vec<Arc<Account>> {
        self.by_name.iter().filter(|account| account.books().lease.exists).map(|account| account.clone()).collect()
    }

    /// Tells the coordinator all that it has not heard.
    async fn report_all(&self) {
        report_each(self.active()).await;
    }

    fn active(&self) -> Vec<Arc<Account>> {
        self.by_name.iter().filter(|account| account.books().is_active()).map(|account| account.clone()).collect()
    }

    async fn keep_in_step(&self, mut due: mpsc::Receiver<Arc<Account>>) {
        let on_demand = async {
            let mut accounts = Vec::new();
            while due.recv_many(&mut accounts, REPORTS_AT_ONCE).await > 0 {
                report_each(std::mem::take(&mut accounts)).await;
            }
        };
        let heartbeat = async {
            while self.stores.coordinator.is_some() {
                sleep(HEARTBEAT).await;
                self.report_all().await;
            }
        };
        let audit = async {
            loop {
                sleep(READ_LEDGER_EVERY).await;
                for account in self.active() {
                    account.catch_up().await.ok();
                }
            }
        };
        tokio::join!(on_demand, heartbeat, audit);
    }

    async fn keep_leases(&self, mut outgrown: mpsc::Receiver<Arc<Account>>) {
        let growing = async {
            while let Some(account) = outgrown.recv().await {
                if account.books().has_outgrown_lease() {
                    account.sync_lease().await.ok();
                }
            }
        };
        let trimming = async {
            loop {
                sleep(lease::TRIM_EVERY).await;
                let trim = |account: Arc<Account>| async move { _ = account.trim_lease().await };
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

async fn report_each(accounts: Vec<Arc<Account>>) {
    stream::iter(accounts)
        .for_each_concurrent(REPORTS_AT_ONCE, |account| async move { account.report(ReportKind::Routine).await })
        .await;
}
