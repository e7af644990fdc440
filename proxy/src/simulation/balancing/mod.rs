//! Limits, queues, strategies and hedges, against a simulated [`fleet`] on a paused clock.

mod fleet;

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use waypost_routing::RouteQuery;

use self::fleet::{Ask, Fleet, Got, Server, ms};
use super::scenario::{millis, one_in, one_of};
use super::{on_a_paused_clock, seeds, tally_seeds};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

fn steady(count: u64, gap: Duration) -> Vec<Ask> {
    (0..count).map(|n| Ask { at: gap * n as u32, ..Ask::default() }).collect()
}

fn limited(limits: Value) -> Server {
    Server { limits, ..Server::default() }
}

fn play(servers: &[Server], route: Value, asks: &[Ask]) -> (Vec<Got>, Vec<fleet::Seen>) {
    fastrand::seed(1);
    on_a_paused_clock(async {
        let fleet = Fleet::start(servers, route, json!({})).await;
        (fleet.run(asks).await.into_iter().flatten().collect(), fleet.seen())
    })
}

fn mean_wait(got: &[Got]) -> Duration {
    assert!(got.iter().all(|got| got.status == StatusCode::OK));
    got.iter().map(|got| got.waited).sum::<Duration>() / got.len() as u32
}

#[test]
fn no_permit_leaks_no_limit_is_passed_and_no_key_starves() {
    let tally = tally_seeds(async |seed| {
        fastrand::seed(seed);
        let (is_faulty, hedge) = (one_in(2), one_in(2));
        let server = |_| {
            let concurrency = fastrand::usize(1..6);
            let limits = one_of([
                json!({}),
                json!({"concurrency": concurrency}),
                json!({"concurrency": concurrency, "rpm": 20}),
            ]);
            let capacity = if limits == json!({}) && is_faulty { concurrency } else { usize::MAX };
            let [fails, stalls] = [30, 10].map(|percent| if is_faulty && one_in(2) { percent } else { 0 });
            Server { first_token: millis(20..200), capacity, fails, stalls, limits }
        };
        let servers: Vec<_> = (0..fastrand::usize(1..=3)).map(server).collect();
        // Key 0 floods, and the others ask once each.
        let flood = (0..fastrand::usize(..60)).map(|_| Ask {
            at: millis(0..one_of([1, 3000, 20_000, 20_000])),
            is_whole: seed % 4 == 0,
            hangs_up_after: one_in(6).then(|| millis(0..1000)),
            ..Ask::default()
        });
        let asks: Vec<_> = (1..4).map(|key| Ask { at: millis(1..3000), key, ..Ask::default() }).chain(flood).collect();
        let route = json!({"strategy": one_of(["ordered", "fastest", "cheapest"]), "hedge": hedge});
        let fleet = Fleet::start(&servers, route, json!({})).await;
        let (got, seen, rows) = (fleet.run(&asks).await, fleet.seen(), fleet.database.rows());

        let runtime = fleet.gateway.runtime();
        let plan = runtime.snapshot.plan_offline(&RouteQuery { model: Some("r"), ..RouteQuery::default() }).unwrap();
        for ((server, seen), target) in servers.iter().zip(&seen).zip(&plan.targets) {
            let load = fleet.gateway.failover.load.status(target);
            assert_eq!((load.in_flight, load.queued, seen.open), (0, 0, 0), "no permit, place or call is left");
            assert!(server.limits["concurrency"].as_u64().is_none_or(|limit| seen.most_open as u64 <= limit));
            let allowed = |at: usize| 20.01 + (seen.calls[at] - seen.calls[0]).as_secs_f64() / 3.0;
            assert!(server.limits["rpm"].is_null() || (0..seen.calls.len()).all(|at| at as f64 + 1.0 <= allowed(at)));
        }
        let calls: usize = seen.iter().map(|seen| seen.calls.len()).sum();
        assert_eq!(rows.iter().map(|row| row.attempts as usize).sum::<usize>(), calls, "the ledger counts every call");
        assert!(got.iter().flatten().all(|got| got.status != StatusCode::TOO_MANY_REQUESTS || got.has_retry_after));
        if !is_faulty {
            // A light key waits for at most two turns of each key. The slowest turn is a wait for `rpm`.
            let turn = if servers.iter().all(|it| it.limits["rpm"] == 20) { ms(3000) } else { ms(480) };
            let is_served =
                |got: &Option<Got>| got.is_some_and(|it| it.status == StatusCode::OK && it.waited <= turn * 6);
            assert!(got[..3].iter().all(is_served), "no key starves: {:?}", &got[..3]);
        }
        // A leaked slot of a configured limit is not in `in_flight`, so fill every slot once more.
        tokio::time::sleep(Duration::from_secs(600)).await;
        let slots: u64 = servers.iter().map(|it| it.limits["concurrency"].as_u64().unwrap_or(0)).sum();
        let again = fleet.run(&steady(slots, Duration::ZERO)).await;
        assert!(is_faulty || again.iter().flatten().all(|got| got.waited <= ms(250)), "every slot is free again");

        let trails: String = rows.iter().filter_map(|row| row.trail.as_deref()).collect();
        let signs = ["queued_ms", "hedge", "rate_limited"].into_iter().filter(|sign| trails.contains(sign));
        signs.map(str::to_owned).collect()
    });
    assert!(seeds() != super::USUAL_SEEDS || (tally.len() == 3 && tally.values().all(|count| *count > 10)));
}

#[test]
fn a_burst_is_absorbed_whether_the_limits_are_set_or_learned() {
    let asks: Vec<_> = (0..400).map(|n| Ask { at: ms(n / 40 * 1000), ..Ask::default() }).collect();
    for (limits, most_refused) in [(json!({"concurrency": 8}), 0), (json!({}), 80)] {
        let (got, seen) = play(&vec![Server { capacity: 8, ..limited(limits) }; 2], json!({}), &asks);
        assert!(mean_wait(&got) < ms(500));
        assert!(seen[0].refused + seen[1].refused <= most_refused, "{seen:?}");
    }
}

#[test]
fn a_request_that_gets_no_room_in_time_gets_a_429() {
    let slow = Server { first_token: ms(20_000), ..limited(json!({"concurrency": 1})) };
    let (got, _) = play(&[slow], json!({}), &steady(2, ms(10)));
    assert_eq!((got[1].status, got[1].has_retry_after), (StatusCode::TOO_MANY_REQUESTS, true));
    assert_eq!(got[1].waited.as_secs(), QUEUE_TIMEOUT.as_secs());

    // No wait could end in time, so there is none.
    let (got, seen) = play(&[limited(json!({"rpm": 1}))], json!({}), &steady(2, ms(1000)));
    assert_eq!((got[1].status, got[1].waited.as_secs(), seen[0].calls.len()), (StatusCode::TOO_MANY_REQUESTS, 0, 1));
}

#[test]
fn an_ordered_route_keeps_its_order_and_spills_only_when_full() {
    let servers = [Server { first_token: ms(1000), ..limited(json!({"concurrency": 3})) }, Server::default()];
    let calls = |gap| play(&servers, json!({}), &steady(5, gap)).1.iter().map(|it| it.calls.len()).collect::<Vec<_>>();
    assert_eq!((calls(ms(5000)), calls(ms(1))), (vec![5, 0], vec![3, 2]));
}

#[test]
fn fastest_avoids_a_slow_or_failing_server_and_still_probes_it() {
    for bad in [Server { first_token: ms(2000), ..Server::default() }, Server { fails: 40, ..Server::default() }] {
        for is_whole in [false, true] {
            let asks: Vec<_> = steady(900, ms(60)).into_iter().map(|ask| Ask { is_whole, ..ask }).collect();
            let (got, seen) = play(&[bad.clone(), Server::default()], json!({"strategy": "fastest"}), &asks);
            assert!(mean_wait(&got) < ms(if is_whole { 260 } else { 130 }), "{:?} with {bad:?}", mean_wait(&got));
            assert!(*seen[0].calls.last().unwrap() - seen[1].calls[0] > ms(20_000));
        }
    }
}

#[test]
fn fastest_keeps_a_prefix_at_its_server() {
    let ask = |n: u64| Ask {
        at: ms(n * 40),
        key: n as usize % 3,
        system: format!("{} ", n % 8).repeat(4000),
        ..Ask::default()
    };
    let (_, seen) =
        play(&vec![Server::default(); 4], json!({"strategy": "fastest"}), &(0..160).map(ask).collect::<Vec<_>>());
    assert!(seen.iter().map(|seen| seen.systems.len()).sum::<usize>() <= 12, "at random it would be 32");
}

#[test]
fn a_job_with_one_prefix_is_spread_over_all_servers() {
    let asks = vec![Ask { system: "Example. ".repeat(2000), ..Ask::default() }; 128];
    for route in [json!({"strategy": "fastest"}), json!({"weight": 1})] {
        fastrand::seed(1);
        on_a_paused_clock(async {
            let fleet = Fleet::start(&vec![Server::default(); 4], route, json!({})).await;
            fleet.run(&asks[..1]).await;
            fleet.run(&asks).await;
            assert!(fleet.seen().iter().all(|seen| (16..=48).contains(&seen.calls.len())));
        });
    }
}

#[test]
fn a_high_failure_rate_opens_the_breaker_of_an_ordered_route() {
    let (got, seen) =
        play(&[Server { fails: 40, ..Server::default() }, Server::default()], json!({}), &steady(600, ms(100)));
    assert!(mean_wait(&got) < ms(200) && seen[0].calls.len() < 200, "{:?} {}", mean_wait(&got), seen[0].calls.len());
}

#[test]
fn an_open_breaker_does_not_fail_the_queue_of_the_only_target() {
    let (got, seen) =
        play(&[Server { fails: 40, ..limited(json!({"concurrency": 8})) }], json!({}), &steady(150, ms(1)));
    assert!(got.iter().filter(|got| got.status == StatusCode::OK).count() > 100);
    assert!(seen[0].calls.len() <= 300, "each request is retried at most once");
}

#[test]
fn a_hedge_cuts_the_tail_and_both_calls_are_charged() {
    fastrand::seed(1);
    on_a_paused_clock(async {
        let fleet =
            Fleet::start(&vec![Server { stalls: 3, ..Server::default() }; 2], json!({"hedge": true}), json!({})).await;
        let got: Vec<_> = fleet.run(&steady(600, ms(50))).await.into_iter().flatten().collect();
        assert!(got.iter().filter(|got| got.waited > ms(500)).count() <= 3);
        assert!(fleet.seen().iter().map(|seen| seen.calls.len()).sum::<usize>() <= 648);
        let (hedged, plain): (Vec<_>, Vec<_>) = fleet.database.rows().into_iter().partition(|row| row.attempts == 2);
        assert!(!hedged.is_empty() && hedged.iter().all(|row| row.cost > plain[0].cost && row.estimated));
    });
}
