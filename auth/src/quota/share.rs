//! A request's share of one account's quota: acquiring, renewing and settling it.

use std::{mem, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use waypost_registry::store::{Claim, Decision, Hold, LimitExceeded, Limits, Money, Purpose};

use crate::quota::key_quota::KeyQuota;
use crate::quota::limits::{QuotaError, RateLimits, as_of_now};
use crate::quota::{accounts::Holder, reservation::QuotaRequest};

const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(320);
const LEASE_WAIT: Duration = Duration::from_millis(500);
/// How long to wait for a concurrency slot. A client's next request can reach the coordinator before the release.
const RELEASE_LAG: Duration = Duration::from_millis(50);

/// Dropping a share releases it, so cancellation can't leak quota.
pub(super) struct AccountShare {
    quota: Arc<KeyQuota>,
    hold: Option<Hold>,
    /// Keeps the request's concurrency slot after `release_budget` has released its first hold.
    slot: Option<Hold>,
    claimed_tokens: u64,
    /// The request to repeat before each further call. `None` if the account has no budget.
    renewal: Option<QuotaRequest>,
    /// The remaining budget as of the last claim.
    left: Money,
    paid: Money,
    used: (u64, Money),
}

impl AccountShare {
    pub(super) fn empty(quota: Arc<KeyQuota>) -> Self {
        let (left, paid) = (Money(0), Money(0));
        Self { quota, hold: None, slot: None, claimed_tokens: 0, renewal: None, left, paid, used: (0, Money(0)) }
    }

    /// The remaining budget, if the next call could cost more than that.
    pub(super) fn budget_left_if_short(&self) -> Option<Money> {
        self.renewal.filter(|request| request.max_cost > self.left).map(|_| self.left)
    }

    /// Frees the concurrency slot of a request whose client has left. Its budget stays reserved.
    pub(super) fn free_slot(&mut self) {
        if let Some(hold) = self.hold.filter(|hold| hold.takes_slot) {
            let money = Hold { id: fastrand::u64(..), takes_slot: false, ..hold };
            self.quota.state().hold(*self.hold.insert(money));
            self.quota.settle(Some(hold), 0, Money(0));
        }
        if self.slot.is_some() {
            self.quota.settle(self.slot.take(), 0, Money(0));
        }
    }

    /// Settles the cost so far and releases the hold until `renew`, so that the request's side calls don't wait for it.
    pub(super) fn release_budget(&mut self, cost_so_far: Money) {
        if self.renewal.is_none() {
            return;
        }
        if self.hold.is_some_and(|hold| hold.takes_slot) {
            let slot = Hold { id: fastrand::u64(..), takes_slot: true, ..Hold::default() };
            self.quota.state().hold(*self.slot.insert(slot));
        }
        self.quota.settle(self.hold.take(), 0, cost_so_far - mem::replace(&mut self.paid, cost_so_far));
    }

    pub(super) fn needs_renewal(&self, cost_so_far: Money) -> bool {
        self.renewal.is_some() && (self.hold.is_none() || cost_so_far != self.paid)
    }

    /// A hold covers one paid call. Before the next, this settles the cost so far and claims a new hold.
    pub(super) async fn renew(&mut self, cost_so_far: Money) -> Result<(), QuotaError> {
        let Some(request) = self.renewal.filter(|_| self.needs_renewal(cost_so_far)) else {
            return Ok(());
        };
        self.release_budget(cost_so_far);
        let limits = self.quota.state().limits;
        // Boxed, so that this rare path does not enlarge every request's future.
        Box::pin(self.claim(limits, request, Purpose::Renewal)).await.map(drop)
    }

    /// Records the request's final usage. If it exceeds this process's [budget lease](super::lease), returns a future
    /// that updates the lease. Await it, since the background update may come after the client's next request.
    pub(super) fn settle(mut self, tokens: u64, cost: Money) -> Option<BoxFuture<'static, ()>> {
        self.used = (tokens, cost - self.paid);
        let quota = self.renewal.map(|_| self.quota.clone());
        drop(self);
        let quota = quota.filter(|quota| quota.state().has_outgrown_lease())?;
        Some(Box::pin(async move { _ = timeout(LEASE_WAIT, quota.sync_lease()).await }))
    }

    pub(super) async fn claim(
        &mut self,
        limits: Limits,
        request: QuotaRequest,
        purpose: Purpose,
    ) -> Result<RateLimits, QuotaError> {
        let (quota, started, mut wait) = (&self.quota, Instant::now(), FIRST_WAIT);
        let takes_slot = purpose == Purpose::Request;
        let tokens = if takes_slot { request.tokens } else { 0 };
        loop {
            let (key, writer, limits) = (quota.name.clone(), quota.stores.writer, as_of_now(limits));
            let (cost, crash_cost) = match limits.budget.filter(|_| request.max_cost > Money(0)) {
                Some((budget, _)) => {
                    let overrun = quota.state().overrun;
                    let cost = request.max_cost.max(overrun).min(budget + request.ordinary_cost);
                    (cost, request.crash_cost.max(overrun).min(cost))
                }
                None => Default::default(),
            };
            let hold = Hold { id: fastrand::u64(..), takes_slot, cost, crash_cost };
            let margin = (request.max_cost.min(cost) - request.ordinary_cost).max(Money(0));
            let claim = Claim { key, limits, writer, hold, margin, tokens, purpose };
            let Decision { exceeded, rate_status, left } =
                quota.decide(&claim, &request).await.map_err(QuotaError::Unknown)?;
            let rate_limits = RateLimits { limits, rate_status };
            let Some(exceeded) = exceeded else {
                self.hold = (purpose != Purpose::Peek).then_some(hold);
                self.claimed_tokens += tokens;
                (self.renewal, self.left) = (limits.budget.map(|_| request), left);
                return Ok(rate_limits);
            };
            let max_wait = match exceeded {
                LimitExceeded::Unsettled | LimitExceeded::Unseeded => request.max_wait,
                LimitExceeded::Concurrency if quota.stores.coordinator.is_some() => RELEASE_LAG.min(request.max_wait),
                _ => Duration::ZERO,
            };
            let waiter = quota.waiters.try_acquire();
            if started.elapsed() >= max_wait || waiter.is_err() {
                return Err(QuotaError::Exceeded { exceeded, rate_limits, tokens, holder: Holder::of(&quota.name).0 });
            }
            sleep(wait.mul_f64(0.5 + fastrand::f64())).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }
}

impl Drop for AccountShare {
    fn drop(&mut self) {
        let (tokens, cost) = self.used;
        if self.hold.is_some() || self.used != (self.claimed_tokens, Money(0)) {
            let correction = i64::try_from(tokens).unwrap_or(i64::MAX).saturating_sub_unsigned(self.claimed_tokens);
            self.quota.settle(self.hold, correction, cost);
        }
        if self.slot.is_some() {
            self.quota.settle(self.slot, 0, Money(0));
        }
    }
}
