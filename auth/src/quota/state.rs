//! One key's in-memory quota state: its rate buckets, holds and spending.

use std::collections::{BTreeMap, HashMap};
use std::{mem, num::NonZeroU32, sync::Arc, time::Duration};

use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter, clock::Clock, middleware::StateInformationMiddleware};
use tokio::time::Instant;
use waypost_registry::store::{
    Claim, Day, Decision, Hold, LimitExceeded, Limits, Money, Period, Purpose, RateLimitStatus, Report, ReportKind,
    StoreError, WriterId, unix_millis,
};

use crate::quota::lease::{Lease, LeaseAmounts};
use crate::quota::limits::{MINUTE, as_of_now, refill_time};

/// Unreported releases beyond this are dropped, and their holds expire at the coordinator.
const MAX_UNREPORTED: usize = 4096;
/// Each call that stays within its hold shrinks `overrun` by 1/32.
const OVERRUN_DECAY: i64 = 32;

pub(super) struct QuotaState {
    pub(super) limits: Limits,
    requests: Option<RateLimiter<NotKeyed, InMemoryState, TokioClock, StateInformationMiddleware>>,
    requests_full_at: Instant,
    /// A separate token bucket, because `governor` can't refund tokens when an estimate is corrected.
    tokens_full_at: Instant,
    holds: HashMap<u64, Hold>,
    held: Money,
    likely: Money,
    /// The cost of a recent call that exceeded its hold, such as by an unexpected fee. New holds are at least this.
    pub(super) overrun: Money,
    pub(super) lease: Lease,
    /// The last budget that a hold was placed on. The lease needs it even after a reload removes the budget.
    leased_budget: Option<(Money, Period)>,
    held_elsewhere: Money,
    slots: u32,
    spent_here: BTreeMap<Day, Money>,
    spent_elsewhere: Option<(Period, Money)>,
    /// When the stores were last asked for a period's spending, and how that went.
    pub(super) seeding: Option<(Instant, Result<(), StoreError>)>,
    released: Vec<Hold>,
    token_correction: i64,
    report_due: bool,
    used_at: Instant,
}

impl Default for QuotaState {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            limits: Limits::default(),
            requests: None,
            requests_full_at: now,
            tokens_full_at: now,
            holds: HashMap::new(),
            held: Money(0),
            likely: Money(0),
            overrun: Money(0),
            lease: Lease::default(),
            leased_budget: None,
            held_elsewhere: Money(0),
            slots: 0,
            spent_here: BTreeMap::new(),
            spent_elsewhere: None,
            seeding: None,
            released: Vec::new(),
            token_correction: 0,
            report_due: false,
            used_at: now,
        }
    }
}

impl QuotaState {
    pub(super) fn is_seeded(&self, period: Period) -> bool {
        self.spent_elsewhere.is_some_and(|(known, _)| known == period)
    }

    pub(super) fn set_other_writers(&mut self, period: Period, spent_elsewhere: Money, held_elsewhere: Money) {
        (self.spent_elsewhere, self.held_elsewhere) = (Some((period, spent_elsewhere)), held_elsewhere);
    }

    pub(super) fn raise_spent_here(&mut self, period: Period, recorded: Money) {
        let missing = (recorded - self.spent_here_in(period)).max(Money(0));
        *self.spent_here.entry(period.first).or_default() += missing;
    }

    /// Decides a claim from memory. Returns `None` if the database must be read or the lease written first.
    pub(super) fn decide_if_leased(&mut self, claim: &Claim, ledger_is_failing: bool) -> Option<Decision> {
        let Some((_, period)) = claim.limits.budget else { return Some(self.decide(claim)) };
        let is_known = !ledger_is_failing && self.is_seeded(period) && self.is_leased(claim, true);
        let verdict = is_known.then(|| self.decide(claim));
        verdict.filter(|verdict| verdict.exceeded != Some(LimitExceeded::Unsettled))
    }

    /// Decides a claim without a coordinator, and takes its quota if it is granted.
    pub(super) fn decide(&mut self, claim: &Claim) -> Decision {
        let exceeded = self.exceeded(claim);
        if exceeded.is_some() || claim.purpose == Purpose::Peek {
            return self.verdict(claim, exceeded);
        }
        // The request rate is checked last, because `governor` can't refund a request.
        let now = self.used_at;
        if claim.purpose == Purpose::Request && !self.take_request(now) {
            return self.verdict(claim, Some(LimitExceeded::Requests));
        }
        self.tokens_full_at = now + self.tokens_full_in(claim.tokens, now);
        self.hold(claim.hold);
        self.lease.note_call(self.likely, self.held);
        self.verdict(claim, None)
    }

    /// The first limit that the claim would exceed. This takes no quota.
    pub(super) fn exceeded(&mut self, claim: &Claim) -> Option<LimitExceeded> {
        let now = self.apply_limits(claim.limits);
        let Limits { rpm, tpm, concurrency, .. } = claim.limits;
        let (left, held) = (self.left(claim), self.held + self.held_elsewhere);
        let is_new = claim.purpose == Purpose::Request;
        let is_too_soon = |rpm: u32| self.requests_full_at - now + refill_time(1, rpm.into()) > MINUTE;
        if left.is_some_and(|left| left <= Money(0)) {
            Some(LimitExceeded::Budget)
        } else if claim.purpose == Purpose::Peek {
            rpm.is_some_and(is_too_soon).then_some(LimitExceeded::Requests)
        } else if is_new && concurrency.is_some_and(|cap| self.slots >= cap) {
            Some(LimitExceeded::Concurrency)
        } else if is_new && tpm.is_some_and(|tpm| self.tokens_full_in(claim.tokens.min(tpm), now) > MINUTE) {
            Some(LimitExceeded::Tokens)
        } else {
            left.is_some_and(|left| held > Money(0) && left <= held + claim.margin).then_some(LimitExceeded::Unsettled)
        }
    }

    pub(super) fn verdict(&self, claim: &Claim, exceeded: Option<LimitExceeded>) -> Decision {
        Decision { exceeded, rate_status: self.rate_status(self.used_at), left: self.left(claim).unwrap_or_default() }
    }

    fn left(&self, claim: &Claim) -> Option<Money> {
        claim.limits.budget.map(|(budget, period)| budget - self.spent(period))
    }

    fn tokens_full_in(&self, more: u64, now: Instant) -> Duration {
        self.tokens_full_at - now + self.limits.tpm.map_or(Duration::ZERO, |tpm| refill_time(more, tpm))
    }

    /// Mirrors the coordinator's verdict, so that this process can decide alone during an outage.
    pub(super) fn apply_verdict(&mut self, claim: &Claim, verdict: Decision) {
        let now = self.apply_limits(claim.limits);
        self.spent_elsewhere = None;
        if verdict.exceeded.is_none() && claim.purpose == Purpose::Request {
            self.take_request(now);
        }
        if verdict.exceeded.is_none() && claim.purpose != Purpose::Peek {
            self.hold(claim.hold);
            self.lease.note_call(self.likely, self.held);
        }
        self.requests_full_at = now + verdict.rate_status.requests_full_in;
        self.tokens_full_at = now + verdict.rate_status.tokens_full_in;
    }

    pub(super) fn settle(&mut self, hold: Option<Hold>, token_correction: i64, cost: Money) {
        let now = self.apply_limits(self.limits);
        if let Some(hold) = hold {
            self.release(hold);
            if hold.cost > Money(0) && cost > Money(0) {
                self.overrun =
                    if cost > hold.cost { cost } else { self.overrun - Money(self.overrun.0 / OVERRUN_DECAY) };
            }
        }
        self.lease.note_spent(cost);
        *self.spent_here.entry(Day::of(unix_millis())).or_default() += cost;
        if let Some(tpm) = self.limits.tpm {
            let (full_in, change) = (self.tokens_full_at - now, refill_time(token_correction.unsigned_abs(), tpm));
            self.tokens_full_at =
                now + if token_correction < 0 { full_in.saturating_sub(change) } else { full_in + change };
        }
    }

    /// Queues a release and a token correction for the coordinator. Returns whether a report must be scheduled.
    pub(super) fn queue_report(&mut self, released: Option<Hold>, token_correction: i64) -> bool {
        if (Limits { rpm: None, ..self.limits }) == Limits::default() {
            return false;
        }
        self.queue_releases(released);
        self.token_correction = self.token_correction.saturating_add(token_correction);
        !mem::replace(&mut self.report_due, true)
    }

    pub(super) fn queue_releases(&mut self, released: impl IntoIterator<Item = Hold>) {
        self.released.extend(released);
        self.released.truncate(MAX_UNREPORTED);
    }

    /// A call is charged to the period in which it ends, which may have begun since the last request.
    pub(super) fn present_limits(&self) -> Limits {
        as_of_now(self.limits)
    }

    /// An idle key needs no syncing: after a minute its buckets are full, and the ledger has its spending.
    pub(super) fn is_active(&self) -> bool {
        let has_changes = !self.holds.is_empty() || !self.released.is_empty();
        self.limits != Limits::default() && (has_changes || self.used_at.elapsed() < MINUTE)
    }

    pub(super) fn report(&mut self, key: &Arc<str>, writer: WriterId, limits: Limits) -> Report {
        self.report_due = false;
        Report {
            key: key.clone(),
            limits,
            writer,
            kind: ReportKind::Routine,
            spent: limits.budget.map_or(Money(0), |(_, period)| self.spent_here_in(period)),
            stored: None,
            live: self.holds.values().copied().collect(),
            released: mem::take(&mut self.released),
            token_correction: mem::take(&mut self.token_correction),
            rate_status: self.rate_status(Instant::now()),
        }
    }

    /// Applies the key's limits, which a reload may have changed, and returns the current time.
    pub(super) fn apply_limits(&mut self, limits: Limits) -> Instant {
        self.used_at = Instant::now();
        if limits.rpm != self.limits.rpm {
            let limiter = |rpm| RateLimiter::direct_with_clock(Quota::per_minute(rpm), TokioClock(self.used_at));
            self.requests = limits.rpm.and_then(NonZeroU32::new).map(|rpm| limiter(rpm).with_middleware());
        }
        self.limits = limits;
        self.used_at
    }

    fn take_request(&mut self, now: Instant) -> bool {
        let (Some(limiter), Some(rpm)) = (&self.requests, self.limits.rpm) else { return true };
        let outcome = limiter.check();
        let full_in = match &outcome {
            Ok(state) => refill_time(rpm.saturating_sub(state.remaining_burst_capacity()).into(), rpm.into()),
            Err(denied) => denied.wait_time_from(limiter.clock().now()) + MINUTE - refill_time(1, rpm.into()),
        };
        self.requests_full_at = now + full_in;
        outcome.is_ok()
    }

    pub(super) fn hold(&mut self, hold: Hold) {
        self.holds.insert(hold.id, hold);
        self.held += hold.cost;
        self.likely += hold.crash_cost;
        self.slots += u32::from(hold.takes_slot);
        self.leased_budget = self.limits.budget.or(self.leased_budget);
    }

    pub(super) fn release(&mut self, hold: Hold) {
        if self.holds.remove(&hold.id).is_some() {
            (self.held, self.likely) = (self.held - hold.cost, self.likely - hold.crash_cost);
            self.slots -= u32::from(hold.takes_slot);
        }
    }

    pub(super) fn leased_budget(&self) -> Option<(Money, Period)> {
        as_of_now(Limits { budget: self.limits.budget.or(self.leased_budget), ..self.limits }).budget
    }

    pub(super) fn needed_lease(&self, period: Period) -> LeaseAmounts {
        let spent = self.spent_here_in(period);
        LeaseAmounts { spent, estimate: spent + self.likely, ceiling: spent + self.held }
    }

    /// Whether the lease covers all holds. `is_new` means that the claim's own hold has not been added yet.
    pub(super) fn is_leased(&self, claim: &Claim, is_new: bool) -> bool {
        let Some((_, period)) = claim.limits.budget.filter(|_| claim.hold.cost > Money(0)) else { return true };
        let (spent, more) = (self.spent_here_in(period), if is_new { claim.hold } else { Hold::default() });
        let (estimate, ceiling) = (spent + self.likely + more.crash_cost, spent + self.held + more.cost);
        self.lease.covers(period, LeaseAmounts { spent, estimate, ceiling })
    }

    pub(super) fn has_outgrown_lease(&self) -> bool {
        self.limits.budget.filter(|_| self.lease.exists).is_some_and(|(_, period)| {
            let spent = self.spent_here_in(period);
            !self.lease.covers(period, LeaseAmounts { spent, estimate: spent, ceiling: spent })
        })
    }

    pub(super) fn is_held_elsewhere(&self) -> bool {
        self.held_elsewhere > Money(0)
    }

    fn rate_status(&self, now: Instant) -> RateLimitStatus {
        RateLimitStatus { requests_full_in: self.requests_full_at - now, tokens_full_in: self.tokens_full_at - now }
    }

    pub(super) fn spent(&self, period: Period) -> Money {
        let elsewhere = self.spent_elsewhere.filter(|(known, _)| *known == period).map(|(_, spent)| spent);
        self.spent_here_in(period) + elsewhere.unwrap_or_default()
    }

    fn spent_here_in(&self, period: Period) -> Money {
        let days =
            self.spent_here.range(period.first..).take_while(|(day, _)| period.end.is_none_or(|end| **day < end));
        days.map(|(_, spent)| *spent).sum()
    }
}

/// Lets `governor` use Tokio's clock, which tests can pause.
#[derive(Clone)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
