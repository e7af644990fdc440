//! Limits and budgets: reserve before a call, settle after it.
//!
//! A request is let in while what is spent, plus the most that those in flight can cost, is under the budget. So
//! spending passes a budget by one request at most, however large a limit the client names. A request that is kept out
//! only by those in flight waits for them, since they rarely cost their most.
//!
//! Each process keeps [`books`] for every key. Alone, they decide. Among replicas the coordinator decides, and each
//! process keeps telling it its own totals and holds, so a coordinator that lost everything is soon right again.

mod account;
mod allowance;
mod books;
mod reservation;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use account::{Account, Stores};
pub use allowance::{Allowance, Denial, limits_of};
use dashmap::DashMap;
use futures_util::{StreamExt, stream};
pub use reservation::{Need, Reservation};
use tokio::sync::mpsc;
use waypost_registry::store::{Coordinator, Database, Money, Period, Purpose, WriterId};

use crate::Key;

const HEARTBEAT: Duration = Duration::from_secs(1);
const READ_LEDGER_EVERY: Duration = Duration::from_secs(10);
const REPORTS_AT_ONCE: usize = 64;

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
        let (sender, due) = mpsc::channel(4096);
        let stores = Stores { writer, database, coordinator, due: sender };
        let accounts = Arc::new(Self { by_name: DashMap::new(), stores });
        (accounts.clone(), accounts.keep_in_step(due))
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
    pub async fn peek(&self, key: &Key, fail_open: bool) -> Result<(), Denial> {
        let need = Need { fail_open, ..Need::default() };
        self.unreserved(key).claim(limits_of(&key.grant), need, Purpose::Peek).await.map(drop)
    }

    /// The budget of each key that this process has served, as of its last request.
    pub fn budgets(&self) -> Vec<(Arc<str>, Money, Period)> {
        let budget =
            |account: &Account| account.books().limits.budget.map(|(it, period)| (account.name.clone(), it, period));
        self.by_name.iter().filter_map(|account| budget(&account)).collect()
    }

    /// Tells the coordinator all that it has not heard.
    pub async fn report_all(&self) {
        report_each(self.active()).await;
    }

    fn active(&self) -> Vec<Arc<Account>> {
        self.by_name.iter().filter(|account| account.books().is_active()).map(|account| account.clone()).collect()
    }

    async fn keep_in_step(self: Arc<Self>, mut due: mpsc::Receiver<Arc<Account>>) {
        let on_demand = async {
            let mut accounts = Vec::new();
            while due.recv_many(&mut accounts, REPORTS_AT_ONCE).await > 0 {
                report_each(std::mem::take(&mut accounts)).await;
            }
        };
        let heartbeat = async {
            while self.stores.coordinator.is_some() {
                tokio::time::sleep(HEARTBEAT).await;
                self.report_all().await;
            }
        };
        let audit = async {
            loop {
                tokio::time::sleep(READ_LEDGER_EVERY).await;
                for account in self.active() {
                    account.catch_up().await.ok();
                }
            }
        };
        tokio::join!(on_demand, heartbeat, audit);
    }
}

async fn report_each(accounts: Vec<Arc<Account>>) {
    stream::iter(accounts).for_each_concurrent(REPORTS_AT_ONCE, |account| async move { account.report().await }).await;
}
