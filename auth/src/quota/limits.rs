//! A key's limits, and the headers and errors that report them to a caller.

use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};
use jiff::{Timestamp, tz::Offset};
use waypost_config::{Budget, Grant, Per};
use waypost_providers::ApiError;
use waypost_registry::store::{Day, LimitExceeded, Limits, Money, Period, RateLimitStatus, StoreError, unix_millis};

use crate::quota::accounts::Holder;

pub(super) const MINUTE: Duration = Duration::from_secs(60);
/// Caps how long a key is rate-limited, however many tokens a provider reports.
const LONGEST_REFILL: Duration = Duration::from_secs(24 * 60 * 60);
const SOON: Duration = Duration::from_secs(1);

const REQUEST_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("x-ratelimit-limit-requests"),
    HeaderName::from_static("x-ratelimit-remaining-requests"),
    HeaderName::from_static("x-ratelimit-reset-requests"),
];
const TOKEN_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("x-ratelimit-limit-tokens"),
    HeaderName::from_static("x-ratelimit-remaining-tokens"),
    HeaderName::from_static("x-ratelimit-reset-tokens"),
];

/// A grant's limits, with its budget set to the current period.
pub fn limits_of(grant: &Grant) -> Limits {
    let budget = |Budget { usd, per }| (Money::from_usd(usd), period(per, unix_millis()));
    let Grant { rpm, tpm, concurrency, .. } = *grant;
    Limits { rpm, tpm: tpm.map(u64::from), concurrency, budget: grant.budget.map(budget) }
}

/// Moves the budget on to the current period.
pub(super) fn as_of_now(limits: Limits) -> Limits {
    Limits { budget: limits.budget.map(|(budget, Period { per, .. })| (budget, period(per, unix_millis()))), ..limits }
}

pub(super) fn period(per: Per, unix_millis: i64) -> Period {
    let Day(today) = Day::of(unix_millis);
    let (first, days) = match per {
        Per::Total => return Period { per, first: Day(0), end: None },
        Per::Day => (today, 1),
        // Day 0 was a Thursday.
        Per::Week => (today - (today + 3).rem_euclid(7), 7),
        Per::Month => {
            let date = Offset::UTC.to_datetime(Timestamp::from_millisecond(unix_millis).unwrap_or_default()).date();
            (today + 1 - i32::from(date.day()), date.days_in_month().into())
        }
    };
    Period { per, first: Day(first), end: Some(Day(first + days)) }
}

/// How long a token bucket takes to regain `amount`.
pub(super) fn refill_time(amount: u64, per_minute: u64) -> Duration {
    let nanos = MINUTE.as_nanos() * u128::from(amount) / u128::from(per_minute.max(1));
    Duration::from_nanos_u128(nanos.min(LONGEST_REFILL.as_nanos()))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RateLimits {
    pub(super) limits: Limits,
    pub(super) rate_status: RateLimitStatus,
}

/// What is left in a token bucket of size `limit`.
fn remaining(limit: u64, full_in: Duration) -> u64 {
    (MINUTE.saturating_sub(full_in).as_secs_f64() / 60.0 * limit as f64 + 1e-3) as u64
}

impl RateLimits {
    /// For requests and for tokens, whichever of the two has less left.
    pub(super) fn or_tighter(mut self, other: Self) -> Self {
        let requests =
            |it: &Self| it.limits.rpm.map_or(u64::MAX, |rpm| remaining(rpm.into(), it.rate_status.requests_full_in));
        let tokens = |it: &Self| it.limits.tpm.map_or(u64::MAX, |tpm| remaining(tpm, it.rate_status.tokens_full_in));
        if requests(&other) < requests(&self) {
            (self.limits.rpm, self.rate_status.requests_full_in) =
                (other.limits.rpm, other.rate_status.requests_full_in);
        }
        if tokens(&other) < tokens(&self) {
            (self.limits.tpm, self.rate_status.tokens_full_in) = (other.limits.tpm, other.rate_status.tokens_full_in);
        }
        self
    }

    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> + use<> {
        let of = |names: [HeaderName; 3], limit: Option<u64>, full_in: Duration| {
            let limit = limit?;
            let reset = format!("{}s", full_in.as_millis() as f64 / 1000.0).try_into().ok()?;
            Some(names.into_iter().zip([limit.into(), remaining(limit, full_in).into(), reset]))
        };
        let requests = of(REQUEST_HEADERS, self.limits.rpm.map(u64::from), self.rate_status.requests_full_in);
        [requests, of(TOKEN_HEADERS, self.limits.tpm, self.rate_status.tokens_full_in)].into_iter().flatten().flatten()
    }
}

#[derive(Debug)]
pub enum QuotaError {
    Exceeded {
        exceeded: LimitExceeded,
        rate_limits: RateLimits,
        tokens: u64,
        holder: Holder,
    },
    /// The key has a budget, and its spending can't be read or recorded.
    Unknown(StoreError),
}

impl QuotaError {
    pub fn rate_limits(&self) -> Option<RateLimits> {
        if let Self::Exceeded { rate_limits, .. } = self { Some(*rate_limits) } else { None }
    }

    pub fn error(&self) -> ApiError {
        let Self::Exceeded { exceeded, rate_limits: RateLimits { limits, rate_status }, tokens, holder } = *self else {
            let message =
                "This key's spending cannot be checked or recorded, since a store is failing. Try again shortly.";
            let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "budget_unavailable", message);
            return ApiError { retry_after: Some(SOON), ..error };
        };
        let who = match holder {
            Holder::Key => "This key",
            Holder::User => "This end user",
            Holder::Team => "This key's team",
        };
        let room_in = |full_in: Duration, amount, limit| (full_in + refill_time(amount, limit)).saturating_sub(MINUTE);
        let (rpm, tpm) = (limits.rpm.map_or(0, u64::from), limits.tpm.unwrap_or_default());
        let (message, wait) = match exceeded {
            LimitExceeded::Budget => return spent(who, limits),
            LimitExceeded::Requests => {
                (format!("{who} may make {rpm} requests a minute."), room_in(rate_status.requests_full_in, 1, rpm))
            }
            LimitExceeded::Tokens => (
                format!("{who} may use {tpm} tokens a minute, and has too few left for this request's {tokens} or so."),
                room_in(rate_status.tokens_full_in, tokens.min(tpm), tpm),
            ),
            LimitExceeded::Concurrency => {
                (format!("{who} may have {} requests in flight.", limits.concurrency.unwrap_or_default()), SOON)
            }
            LimitExceeded::Unsettled | LimitExceeded::Unseeded => {
                (format!("{who} has requests in flight that may use up what is left of its budget."), SOON)
            }
        };
        let error = ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message);
        ApiError { retry_after: Some(wait.max(Duration::from_millis(1))), ..error }
    }
}

/// A 402 rather than a 429, because SDKs retry a 429 and a spent budget won't recover that soon.
fn spent(who: &str, limits: Limits) -> ApiError {
    let (usd, end) = limits.budget.map_or((0.0, None), |(budget, period)| (budget.usd(), period.end));
    let renewal = end.and_then(|Day(day)| Timestamp::from_millisecond(i64::from(day) * Day::MILLIS).ok());
    let hint = renewal.map_or("Ask the operator to raise it.".to_owned(), |at| format!("It renews at {at}."));
    let message = format!("{who} has spent its budget of ${usd}. {hint}");
    let retry_after = renewal.map(|at| at.duration_since(Timestamp::now()).unsigned_abs());
    ApiError { retry_after, ..ApiError::new(StatusCode::PAYMENT_REQUIRED, "budget_exceeded", message) }
}
