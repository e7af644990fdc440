//! A request's reservation: its share of each account that it draws on.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use waypost_registry::store::Money;

use crate::quota::{accounts::UserId, limits::QuotaError, share::AccountShare};

/// A request's estimated usage, and the settings for reserving it.
#[derive(Clone, Copy, Default)]
pub struct QuotaRequest {
    pub tokens: u64,
    pub max_cost: Money,
    /// What the key is charged if this process dies during the call.
    pub crash_cost: Money,
    /// The cost of an ordinary call, which is the most by which this one may exceed the budget.
    pub ordinary_cost: Money,
    /// How long the request may wait for other reservations to settle.
    pub max_wait: Duration,
    /// The end user, if the request names one and a budget for users applies.
    pub user: Option<UserId>,
    pub fail_open: bool,
    pub ledger_is_failing: bool,
}

/// Dropping a reservation releases it, so cancellation can't leak quota.
pub struct Reservation {
    pub(super) own: AccountShare,
    /// Of the end user's and the team's accounts. For most keys it is empty, and so allocates nothing.
    pub(super) shared: Vec<AccountShare>,
}

impl Reservation {
    fn shares(&mut self) -> impl Iterator<Item = &mut AccountShare> {
        [&mut self.own].into_iter().chain(&mut self.shared)
    }

    /// The smallest remaining budget, if the next call could cost more than that.
    pub fn budget_left_if_short(&self) -> Option<Money> {
        [&self.own].into_iter().chain(&self.shared).filter_map(AccountShare::budget_left_if_short).min()
    }

    /// Frees the concurrency slots of a request whose client has left. Its budgets stay reserved.
    pub fn free_slot(&mut self) {
        self.shares().for_each(AccountShare::free_slot);
    }

    /// Settles the cost so far and releases the holds until `renew`, so that the request's side calls don't wait.
    pub fn release_budget(&mut self, cost_so_far: Money) {
        self.shares().for_each(|share| share.release_budget(cost_so_far));
    }

    /// A hold covers one paid call. Before the next, this settles the cost so far and claims new holds.
    pub async fn renew(&mut self, cost_so_far: Money) -> Result<(), QuotaError> {
        if !self.shares().any(|share| share.needs_renewal(cost_so_far)) {
            return Ok(());
        }
        // Release all first, so that no request waits for one account while it holds a later one.
        self.release_budget(cost_so_far);
        self.own.renew(cost_so_far).await?;
        for share in &mut self.shared {
            share.renew(cost_so_far).await?;
        }
        Ok(())
    }

    /// Records the request's final usage. If it exceeds one of this process's budget leases, returns a future that
    /// updates them. Await it, since the background update may come after the client's next request.
    pub fn settle(self, tokens: u64, cost: Money) -> Option<BoxFuture<'static, ()>> {
        let shares = [self.own].into_iter().chain(self.shared);
        let writes: Vec<_> = shares.filter_map(|share| share.settle(tokens, cost)).collect();
        (!writes.is_empty()).then(|| join_all(writes).map(drop).boxed())
    }
}
