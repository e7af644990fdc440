//! What one process knows of one key.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::StateInformationMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::Instant;
use waypost_registry::store::{
    Claim, Day, Hold, Limits, Money, Period, Purpose, Report, Shortage, Standing, StoreError, Verdict, WriterId,
    unix_millis,
};

use super::allowance::{MINUTE, as_of_now, refill_time};

/// Past this, a release that could not be reported is left to lapse.
const MAX_UNREPORTED: usize = 4096;

pub(super) struct Books {
    pub(super) limits: Limits,
    requests: Option<RateLimiter<NotKeyed, InMemoryState, TokioClock, StateInformationMiddleware>>,
    requests_full_at: Instant,
    /// governor gives no refunds, so tokens have a bucket of their own that can be corrected.
    tokens_full_at: Instant,
    holds: HashMap<u64, Hold>,
    held: Money,
    places: u32,
    spent_here: BTreeMap<Day, Money>,
    spent_elsewhere: Option<(Period, Money)>,
    /// When the stores were last asked for a period's spending, and how that went.
    pub(super) seeding: Option<(Instant, Result<(), StoreError>)>,
    released: Vec<Hold>,
    token_correction: i64,
    report_due: bool,
    used_at: Instant,
}

impl Default for Books {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            limits: Limits::default(),
            requests: None,
            requests_full_at: now,
            tokens_full_at: now,
            holds: HashMap::new(),
            held: Money(0),
            places: 0,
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

impl Books {
    pub(super) fn knows(&self, period: Period) -> bool {
        self.spent_elsewhere.is_some_and(|(known, _)| known == period)
    }

    pub(super) fn learn(&mut self, period: Period, spent_elsewhere: Money) {
        self.spent_elsewhere = Some((period, spent_elsewhere));
    }

    /// Decides a claim alone.
    pub(super) fn judge(&mut self, claim: &Claim) -> Verdict {
        let now = self.open(claim.limits);
        let Limits { tpm, concurrency, budget, .. } = claim.limits;
        let left = budget.map(|(budget, period)| budget - self.spent(period));
        let tokens_full_in =
            |tokens| self.tokens_full_at - now + tpm.map_or(Duration::ZERO, |it| refill_time(tokens, it));

        let is_new = claim.purpose == Purpose::Request;
        let shortage = if left.is_some_and(|left| left <= Money(0)) {
            Some(Shortage::Budget)
        } else if claim.purpose == Purpose::Peek {
            let is_too_soon = |rpm: u32| self.requests_full_at - now + refill_time(1, rpm.into()) > MINUTE;
            claim.limits.rpm.is_some_and(is_too_soon).then_some(Shortage::Requests)
        } else if is_new && concurrency.is_some_and(|cap| self.places >= cap) {
            Some(Shortage::Concurrency)
        } else if is_new && tpm.is_some_and(|tpm| tokens_full_in(claim.tokens.min(tpm)) > MINUTE) {
            Some(Shortage::Tokens)
        } else if left.is_some_and(|left| left <= self.held) {
            Some(Shortage::Unsettled)
        } else {
            // Last, since what it takes can't be given back.
            let tokens_full_at = now + tokens_full_in(claim.tokens);
            let granted = !is_new || self.take_request(now);
            if granted {
                self.tokens_full_at = tokens_full_at;
                self.hold(claim.hold);
            }
            (!granted).then_some(Shortage::Requests)
        };
        Verdict { shortage, standing: self.standing(now) }
    }

    /// Keeps in step with the coordinator's decision, ready to decide alone.
    pub(super) fn follow(&mut self, claim: &Claim, verdict: Verdict) -> Verdict {
        let now = self.open(claim.limits);
        self.spent_elsewhere = None;
        if verdict.shortage.is_none() && claim.purpose == Purpose::Request {
            self.take_request(now);
        }
        if verdict.shortage.is_none() && claim.purpose != Purpose::Peek {
            self.hold(claim.hold);
        }
        self.requests_full_at = now + verdict.standing.requests_full_in;
        self.tokens_full_at = now + verdict.standing.tokens_full_in;
        verdict
    }

    pub(super) fn settle(&mut self, hold: Option<Hold>, token_correction: i64, cost: Money) {
        let now = self.open(self.limits);
        if let Some(held) = hold.and_then(|hold| self.holds.remove(&hold.id)) {
            self.held = self.held - held.cost;
            self.places -= u32::from(held.is_place);
        }
        *self.spent_here.entry(Day::of(unix_millis())).or_default() += cost;
        if let Some(tpm) = self.limits.tpm {
            let (full_in, change) = (self.tokens_full_at - now, refill_time(token_correction.unsigned_abs(), tpm));
            self.tokens_full_at =
                now + if token_correction < 0 { full_in.saturating_sub(change) } else { full_in + change };
        }
    }

    /// Notes what the coordinator must hear, and says whether a report has yet to be asked for.
    pub(super) fn owe_report(&mut self, released: Option<Hold>, token_correction: i64) -> bool {
        if (Limits { rpm: None, ..self.limits }) == Limits::default() {
            return false;
        }
        self.unreported(released);
        self.token_correction = self.token_correction.saturating_add(token_correction);
        !mem::replace(&mut self.report_due, true)
    }

    pub(super) fn unreported(&mut self, released: impl IntoIterator<Item = Hold>) {
        self.released.extend(released);
        self.released.truncate(MAX_UNREPORTED);
    }

    /// A call is paid for in the period that it ends in, which may have seen no request here yet.
    pub(super) fn present_limits(&self) -> Limits {
        as_of_now(self.limits)
    }

    /// After a quiet minute its rates have refilled, and the ledger has its spending.
    pub(super) fn is_active(&self) -> bool {
        let has_news = !self.holds.is_empty() || !self.released.is_empty();
        self.limits != Limits::default() && (has_news || self.used_at.elapsed() < MINUTE)
    }

    pub(super) fn report(&mut self, key: &Arc<str>, writer: WriterId, limits: Limits) -> Report {
        self.report_due = false;
        Report {
            key: key.clone(),
            limits,
            writer,
            spent: limits.budget.map_or(Money(0), |(_, period)| self.spent_here_in(period)),
            stored: None,
            live: self.holds.values().copied().collect(),
            released: mem::take(&mut self.released),
            token_correction: mem::take(&mut self.token_correction),
            standing: self.standing(Instant::now()),
        }
    }

    /// Takes up the key's limits, which a reload may have changed, and gives the time.
    pub(super) fn open(&mut self, limits: Limits) -> Instant {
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
        self.places += u32::from(hold.is_place);
    }

    fn standing(&self, now: Instant) -> Standing {
        Standing { requests_full_in: self.requests_full_at - now, tokens_full_in: self.tokens_full_at - now }
    }

    fn spent(&self, period: Period) -> Money {
        let elsewhere = self.spent_elsewhere.filter(|(known, _)| *known == period).map(|(_, spent)| spent);
        self.spent_here_in(period) + elsewhere.unwrap_or_default()
    }

    fn spent_here_in(&self, period: Period) -> Money {
        let days =
            self.spent_here.range(period.first..).take_while(|(day, _)| period.end.is_none_or(|end| **day < end));
        days.map(|(_, spent)| *spent).sum()
    }
}

/// Time since an origin, by the clock that tests can pause.
#[derive(Clone)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
