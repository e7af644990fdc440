use futures_util::future::{join_all, pending};
use futures_util::{FutureExt, stream::BoxStream};
use tokio::time::{advance, sleep};
use waypost_config::{Budget, Grant, Per};
use waypost_registry::store::{Claim, Day, Decision, Hold, Limits, Period, Report, StoreFuture, unix_millis};

use crate::quota::{limits::period, state::QuotaState, *};

fn one_dollar() -> Grant {
    Grant { budget: Some(Budget { usd: 1.0, per: Per::Total }), ..Grant::default() }
}

fn quotas() -> Arc<Quotas> {
    Quotas::new(1, None, None).0
}

fn key(grant: Grant) -> Key {
    Key::new("k", grant)
}

fn need(tokens: u64, most_usd: f64) -> QuotaRequest {
    let (max_cost, max_wait) = (Money::from_usd(most_usd), Duration::from_secs(120));
    let ordinary_cost = Money::from_usd(0.6);
    QuotaRequest { tokens, max_cost, ordinary_cost, max_wait, fail_open: true, ..QuotaRequest::default() }
}

async fn refusal(quotas: &Quotas, key: &Key, request: QuotaRequest) -> Option<(u16, u64)> {
    let error = quotas.reserve(key, request).await.err()?.error();
    Some((error.status.as_u16(), error.retry_after.unwrap_or_default().as_secs_f64().round() as u64))
}

#[tokio::test(start_paused = true)]
async fn a_request_rate_refills_and_says_when() {
    let (quotas, key) = (quotas(), key(Grant { rpm: Some(3), ..Grant::default() }));
    for remaining in ["2", "1", "0"] {
        let (_, rate_limits) = quotas.reserve(&key, need(0, 0.0)).await.unwrap();
        assert_eq!(rate_limits.headers().nth(1).unwrap().1, remaining);
    }
    advance(Duration::from_secs(5)).await;
    assert_eq!(refusal(&quotas, &key, need(0, 0.0)).await, Some((429, 15)));
    advance(Duration::from_secs(15)).await;
    assert_eq!(refusal(&quotas, &key, need(0, 0.0)).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_token_rate_is_corrected_to_what_was_used() {
    let (quotas, key) = (quotas(), key(Grant { tpm: Some(600), ..Grant::default() }));
    let (guess, _) = quotas.reserve(&key, need(500, 0.0)).await.unwrap();
    assert_eq!(refusal(&quotas, &key, need(200, 0.0)).await, Some((429, 10)));
    guess.settle(100, Money(0));
    quotas.reserve(&key, need(200, 0.0)).await.unwrap().0.settle(1100, Money(0));
    assert_eq!(refusal(&quotas, &key, need(10, 0.0)).await, Some((429, 61)));

    // A prompt larger than the whole rate passes once the bucket is full.
    advance(Duration::from_secs(120)).await;
    assert_eq!(refusal(&quotas, &key, need(9000, 0.0)).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_reservation_frees_its_slot() {
    let (quotas, key) = (quotas(), key(Grant { concurrency: Some(1), ..Grant::default() }));
    let first = quotas.reserve(&key, need(0, 0.0)).await.unwrap();
    assert_eq!(refusal(&quotas, &key, need(0, 0.0)).await, Some((429, 1)));
    drop(first);
    assert_eq!(refusal(&quotas, &key, need(0, 0.0)).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_burst_with_huge_limits_is_served_until_the_money_is_gone() {
    let (quotas, key) = (quotas(), key(one_dollar()));
    let request = async || {
        let (reservation, _) = quotas.reserve(&key, need(0, 9.6)).await.map_err(|denial| denial.error().status)?;
        sleep(Duration::from_secs(2)).await;
        reservation.settle(0, Money::from_usd(0.3));
        Ok(())
    };
    let outcomes: Vec<Result<(), http::StatusCode>> = join_all((0..20).map(|_| request())).await;
    assert_eq!(outcomes.iter().flatten().count(), 4);
    assert!(outcomes.iter().filter_map(|outcome| outcome.err()).all(|status| status == 402));
}

#[tokio::test(start_paused = true)]
async fn a_renewal_pays_once_waits_its_turn_and_is_no_new_request() {
    let (quotas, key) = (quotas(), key(Grant { rpm: Some(2), ..one_dollar() }));
    let (mut first, _) = quotas.reserve(&key, need(0, 0.6)).await.unwrap();
    let (second, _) = quotas.reserve(&key, need(0, 0.6)).await.unwrap();
    assert!(first.renew(Money(0)).now_or_never().is_some_and(|renewed| renewed.is_ok()));
    assert!(first.renew(Money::from_usd(0.5)).now_or_never().is_none(), "the second may take the rest");

    second.settle(0, Money::from_usd(0.4));
    first.renew(Money::from_usd(0.5)).await.unwrap();
    first.settle(0, Money::from_usd(0.59));
    advance(Duration::from_secs(30)).await;
    let (mut last, _) = quotas.reserve(&key, need(0, 0.6)).await.unwrap();
    assert_eq!(last.renew(Money::from_usd(0.01)).await.unwrap_err().error().status, 402);
}

#[tokio::test(start_paused = true)]
async fn a_request_keeps_one_slot_whatever_calls_it_makes() {
    let (quotas, key) = (quotas(), key(Grant { concurrency: Some(2), ..one_dollar() }));
    let (mut first, _) = quotas.reserve(&key, need(0, 0.1)).await.unwrap();
    first.release_budget(Money(0));
    let asides = join_all((0..4).map(|_| quotas.reserve_for_side_call(&key, need(0, 0.1)))).now_or_never().unwrap();
    assert!(asides.iter().all(Result::is_ok));
    let _second = quotas.reserve(&key, need(0, 0.1)).await.unwrap();
    assert_eq!(refusal(&quotas, &key, need(0, 0.1)).await, Some((429, 1)));

    first.renew(Money(0)).now_or_never().unwrap().unwrap();
    assert_eq!(refusal(&quotas, &key, need(0, 0.1)).await, Some((429, 1)));
    drop(first);
    assert_eq!(refusal(&quotas, &key, need(0, 0.1)).await, None);
}

#[tokio::test(start_paused = true)]
async fn releasing_a_budget_settles_the_cost_so_far() {
    let (quotas, key) = (quotas(), key(one_dollar()));
    let (mut request, _) = quotas.reserve(&key, need(0, 1.0)).await.unwrap();
    request.release_budget(Money::from_usd(1.0));
    assert_eq!(refusal(&quotas, &key, need(0, 0.1)).await, Some((402, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_ends_after_midnight_is_reported_for_the_new_day() {
    let (mut state, yesterday) = (QuotaState::default(), period(Per::Day, unix_millis() - Day::MILLIS));
    state.limits = Limits { budget: Some((Money(100), yesterday)), ..Limits::default() };
    state.settle(None, 0, Money(7));
    let report = state.report(&"k".into(), 1, state.present_limits());
    assert_eq!((report.spent, report.limits.budget.map(|(_, period)| period.first)), (Money(7), yesterday.end));
}

#[tokio::test(start_paused = true)]
async fn a_release_that_was_not_heard_is_reported_however_long_the_outage() {
    let mut state = QuotaState::default();
    state.limits.concurrency = Some(1);
    state.queue_releases([Hold::default()]);
    advance(Duration::from_secs(3600)).await;
    assert!(state.is_active());
    assert_eq!(state.report(&"k".into(), 1, state.limits).released.len(), 1);
    assert!(!state.is_active());
}

/// A coordinator that never answers.
struct Stalled;

impl Coordinator for Stalled {
    fn reserve<'a>(&'a self, _: &'a Claim) -> StoreFuture<'a, Decision> {
        pending().boxed()
    }

    fn report<'a>(&'a self, _: &'a Report) -> StoreFuture<'a, ()> {
        pending().boxed()
    }

    fn remember(&self, _: u64, _: u64, _: Duration) -> StoreFuture<'_, ()> {
        pending().boxed()
    }

    fn recall<'a>(&'a self, _: &'a [u64]) -> StoreFuture<'a, Vec<Option<u64>>> {
        pending().boxed()
    }

    fn put_answer<'a>(&'a self, _: &'a [u8], _: &'a [u8], _: Duration, _: usize) -> StoreFuture<'a, ()> {
        pending().boxed()
    }

    fn answer<'a>(&'a self, _: &'a [u8]) -> StoreFuture<'a, Option<Vec<u8>>> {
        pending().boxed()
    }

    fn publish<'a>(&'a self, _: &'a str) -> StoreFuture<'a, ()> {
        pending().boxed()
    }

    fn subscribe(&self) -> BoxStream<'static, String> {
        stream::pending().boxed()
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_first_claim_is_released_if_it_is_cancelled_before_its_verdict() {
    let (quotas, _) = Quotas::new(1, None, Some(Arc::new(Stalled)));
    let key = key(Grant { concurrency: Some(1), ..Grant::default() });
    assert!(quotas.reserve(&key, need(0, 0.0)).now_or_never().is_none());
    let report = quotas.active()[0].state().report(&key.name, 1, limits_of(&key.grant));
    assert_eq!(report.released.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_budget_whose_spending_is_unknown_fails_closed() {
    let key = key(Grant { budget: Some(Budget { usd: 1.0, per: Per::Day }), ..Grant::default() });
    let closed = QuotaRequest { fail_open: false, ..need(0, 0.1) };
    assert_eq!(refusal(&quotas(), &key, closed).now_or_never(), Some(Some((503, 1))));
}

#[test]
fn a_monthly_period_is_a_calendar_month() {
    let millis = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let Period { first, end, .. } = period(Per::Month, millis("2028-02-29T23:59:59Z"));
    assert_eq!((first, end), (Day::of(millis("2028-02-01T00:00Z")), Some(Day::of(millis("2028-03-01T00:00Z")))));
}

#[test]
fn a_week_runs_from_monday_to_sunday() {
    let millis = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let (monday, next) = (Day::of(millis("2026-12-28T00:00Z")), Day::of(millis("2027-01-04T00:00Z")));
    for time in ["2026-12-28T00:00Z", "2027-01-03T23:59:59Z"] {
        assert_eq!(period(Per::Week, millis(time)), Period { per: Per::Week, first: monday, end: Some(next) });
    }
}

#[tokio::test(start_paused = true)]
async fn an_end_users_quota_is_dropped_once_it_is_idle_and_a_keys_is_kept() {
    let (quotas, key) = (quotas(), key(Grant { user_budget: one_dollar().budget, ..Grant::default() }));
    let request = QuotaRequest { user: Some(accounts::UserId::of("ana")), ..need(0, 0.0) };
    let reservation = quotas.reserve(&key, request).await.unwrap();
    advance(Duration::from_secs(120)).await;
    quotas.drop_idle_users();
    assert_eq!(quotas.by_name.len(), 2);
    drop(reservation);
    advance(Duration::from_secs(120)).await;
    quotas.drop_idle_users();
    assert!(quotas.by_name.len() == 1 && quotas.by_name.contains_key("k"));
}
