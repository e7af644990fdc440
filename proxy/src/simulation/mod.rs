//! A deterministic simulation of the whole gateway, with seeded faults on a paused clock.
//!
//! A seed generates a [`scenario`]. Its [`clients`] call the real request handler, which calls a faulty [`upstream`]
//! and writes to an in-memory [`database`]. Then the [`invariants`] are checked against what each side saw. [`tenants`]
//! does the same for several keys, some of them hostile, on processes that crash. [`balancing`] covers limits,
//! queues, strategies and hedges.

mod balancing;
#[path = "../../../providers/src/tests/client.rs"]
#[expect(dead_code, reason = "the dialects' own tests use the rest")]
mod client;
mod clients;
mod database;
mod invariants;
mod outage;
#[path = "../../../providers/src/tests/provider.rs"]
mod provider;
mod scenario;
mod tenants;
pub(crate) mod upstream;

use std::{collections::BTreeMap, env, ops::Range, panic, sync::Arc, time::Duration};

use clients::Exchange;
use database::InMemory;
use futures_util::future::join_all;
use scenario::{Scenario, Setup};
use tokio::time::{sleep, timeout};
use upstream::{SimPlugin, Upstream};
use waypost_config::{Config, Env};
use waypost_providers::Api;
use waypost_registry::Plugin;

use crate::gateway::{Gateway, runtime::Runtime};

const USUAL_SEEDS: Range<u64> = 0..300;

/// The state of a simulation after its last client has finished.
struct Run {
    scenario: Arc<Scenario>,
    gateway: Arc<Gateway>,
    exchanges: Vec<Exchange>,
    upstream: Upstream,
    database: Arc<InMemory>,
}

impl Run {
    async fn of(seed: u64) -> Self {
        // The gateway's own jitter and ids use this generator too, so they repeat as well.
        fastrand::seed(seed);
        let scenario = Arc::new(Scenario::draw());
        let (upstream, database) = (Upstream::new(scenario.clone()), Arc::new(InMemory::flaky()));
        let plugins: [Box<dyn Plugin>; 1] = [Box::new(SimPlugin(Arc::new(upstream.clone())))];
        let runtime = async |setup: &Setup| {
            let config = Config::from_yaml(&scenario.config(setup), Env::default()).unwrap();
            let mut runtime = Runtime::new(&config, &plugins).await.unwrap();
            assert!(runtime.warnings.is_empty(), "{:?}", runtime.warnings);
            runtime.stores.database = Some(database.clone());
            runtime
        };

        let gateway = Gateway::start(runtime(&scenario.setups[0]).await).await.unwrap();
        let reloads = join_all(scenario.setups[1..].iter().map(async |setup| {
            sleep(setup.from).await;
            gateway.reload(Ok(runtime(setup).await));
        }));
        let router = crate::endpoints::routers();
        let clients = join_all(scenario.specs.iter().map(|spec| clients::send(&gateway, &router, &upstream, spec)));
        let (exchanges, _) = tokio::join!(timeout(Duration::from_secs(3600), clients), reloads);
        gateway.ledger.as_ref().unwrap().flush().await;
        Self { exchanges: exchanges.expect("a request never ended"), scenario, gateway, upstream, database }
    }
}

fn on_a_paused_clock<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// `WAYPOST_SEEDS` is one seed, or a range such as `0..100000`.
fn seeds() -> Range<u64> {
    let Ok(seeds) = env::var("WAYPOST_SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("WAYPOST_SEEDS is a number or a range");
    seeds.split_once("..").map_or_else(|| number(&seeds)..number(&seeds) + 1, |(from, to)| number(from)..number(to))
}

/// Runs every seed, and counts the labels that the runs return. If one fails, it says which.
fn tally_seeds(run: impl AsyncFn(u64) -> Vec<String>) -> BTreeMap<String, u64> {
    let mut tally = BTreeMap::new();
    for seed in seeds() {
        let outcomes = panic::catch_unwind(panic::AssertUnwindSafe(|| on_a_paused_clock(run(seed))));
        for outcome in outcomes.unwrap_or_else(|_| panic!("repeat this alone with WAYPOST_SEEDS={seed}")) {
            *tally.entry(outcome).or_default() += 1;
        }
    }
    println!("seeds {:?}: {tally:?}", seeds());
    tally
}

#[test]
fn the_promises_hold() {
    let tally = tally_seeds(async |seed| {
        let run = Run::of(seed).await;
        invariants::check(&run).await;
        let joined = run.exchanges.iter().filter(|exchange| exchange.is_resumed()).map(|_| "joined".to_owned());
        run.database.rows().iter().map(|row| row.outcome.to_string()).chain(joined).collect()
    });
    if seeds() == USUAL_SEEDS {
        assert!(tally.len() == 6 && tally.values().all(|count| *count > 20), "some outcome is hardly ever drawn");
    }
}

#[test]
fn a_seed_repeats() {
    let story = |seed| {
        let rows = on_a_paused_clock(async { Run::of(seed).await.database.rows() });
        rows.into_iter().map(|row| (row.request_id, row.duration_ms, row.trail)).collect::<Vec<_>>()
    };
    (0..10).for_each(|seed| assert_eq!(story(seed), story(seed)));
}
