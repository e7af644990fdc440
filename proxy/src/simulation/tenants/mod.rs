//! Simulates several keys on one or two processes, which share a database and may crash.
//!
//! The providers are healthy, so any failure that a key sees was caused by another key or by Waypost. Each provider
//! keeps its own bill, and the invariants are judged by what the providers saw.

mod provider;
mod scenario;

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, net::Ipv4Addr, sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::{StreamExt, future::join_all};
use http::StatusCode;
use provider::Providers;
use scenario::{Act, Disconnect, ORDINARY_CALL_USD, PROVOKER, RequestSpec, Scenario, secret_of};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use waypost_config::{Config, Env};
use waypost_registry::Plugin;

use super::{USUAL_SEEDS, database::InMemory, seeds, tally_seeds, upstream::SimPlugin};

use crate::server::handler::{Peer, handle};
use crate::{gateway::Gateway, gateway::runtime::Runtime};

#[derive(Clone)]
struct Process {
    gateway: Arc<Gateway>,
    database: Arc<InMemory>,
    has_crashed: watch::Sender<bool>,
}

struct Fleet {
    scenario: Arc<Scenario>,
    providers: Providers,
    database: InMemory,
    processes: Mutex<BTreeMap<usize, Process>>,
}

/// The response that a client got. It has no status if the client disconnected first, or its process was down.
#[derive(Debug, Default)]
struct Received {
    status: Option<StatusCode>,
    body: String,
}

impl Fleet {
    async fn start(&self, slot: usize) {
        let plugins: [Box<dyn Plugin>; 1] = [Box::new(SimPlugin(Arc::new(self.providers.clone())))];
        let config = Config::from_yaml(&self.scenario.config(), Env::default()).unwrap();
        let mut runtime = Runtime::new(&config, &plugins).await.unwrap();
        let database = Arc::new(self.database.another_connection());
        runtime.stores.database = Some(database.clone());
        let gateway = Gateway::start(runtime).await.unwrap();
        let process = Process { gateway, database, has_crashed: watch::Sender::new(false) };
        self.processes.lock().unwrap().insert(slot, process);
    }

    fn process(&self, slot: usize) -> Option<Process> {
        self.processes.lock().unwrap().get(&slot).cloned()
    }

    /// A process that crashes writes nothing more, and its connections drop.
    async fn crash(&self, slot: usize, down_for: Duration) {
        let Some(process) = self.processes.lock().unwrap().remove(&slot) else { return };
        process.database.is_down.store(true, Relaxed);
        process.has_crashed.send_replace(true);
        sleep(down_for).await;
        self.start(slot).await;
    }

    async fn lose_database(&self, slot: usize, down_for: Duration) {
        let Some(process) = self.process(slot) else { return };
        process.database.is_down.store(true, Relaxed);
        sleep(down_for).await;
        process.database.is_down.store(*process.has_crashed.borrow(), Relaxed);
    }

    async fn send(&self, spec: &RequestSpec) -> Received {
        sleep(spec.at).await;
        let mut got = Received::default();
        let Some(Process { gateway, has_crashed, .. }) = self.process(spec.process) else { return got };
        let exchanging = async {
            let peer = Peer { address: Ipv4Addr::LOCALHOST.into(), is_surplus: false };
            let Ok(response) = handle(gateway, crate::endpoints::routers(), peer, spec.request()).await;
            got.status = Some(response.status());
            let mut pieces = response.into_body().into_data_stream();
            while let Some(piece) = pieces.next().await {
                got.body += str::from_utf8(&piece.unwrap()).unwrap();
                if matches!(spec.disconnect, Disconnect::BeforeUsage) && got.body.contains("call_1") {
                    return;
                }
            }
        };
        let limit = if let Disconnect::After(wait) = spec.disconnect { wait } else { Duration::from_secs(7200) };
        let mut crashed = has_crashed.subscribe();
        tokio::select! {
            biased;
            _ = crashed.wait_for(|has_crashed| *has_crashed) => {}
            _ = timeout(limit, exchanging) => {}
        }
        got
    }
}

/// Runs one seed, checks the invariants, and returns labels of what happened, for the coverage tally.
async fn run(seed: u64) -> Vec<String> {
    fastrand::seed(seed);
    let scenario = Arc::new(Scenario::draw());
    let providers = Providers::new(scenario.clone());
    let fleet =
        Fleet { scenario: scenario.clone(), providers, database: InMemory::slow(), processes: Mutex::default() };
    for slot in 0..scenario.processes {
        fleet.start(slot).await;
    }
    let outages = join_all(scenario.outages.iter().map(async |outage| {
        sleep(outage.at).await;
        match outage.is_crash {
            true => fleet.crash(outage.process, outage.lasts).await,
            false => fleet.lose_database(outage.process, outage.lasts).await,
        }
    }));
    let (answers, _) = tokio::join!(join_all(scenario.specs.iter().map(|spec| fleet.send(spec))), outages);
    // Wait until abandoned streams have been read to their ends, and crashed processes' leases have been charged.
    sleep(Duration::from_secs(170)).await;

    let _dump_on_failure = scopeguard::guard((), |()| {
        if std::thread::panicking() {
            println!("{scenario:#?}\n{:#?}\n{:#?}", fleet.providers.calls(), fleet.database.rows());
        }
    });
    no_data_crosses_keys(&fleet, &answers);
    no_key_diverts_anothers_traffic(&fleet, &answers);
    no_budget_is_passed(&fleet);

    let (rows, calls) = (fleet.database.rows(), fleet.providers.calls());
    let crashes =
        rows.iter().filter(|row| row.request_id.starts_with("crash")).map(|_| "booked after a crash".to_owned());
    let refunds = rows.iter().filter(|row| row.request_id.starts_with("refund")).map(|_| "refunded".to_owned());
    let recalls = calls.iter().filter(|call| call.body.contains("secret-")).map(|_| "reasoning put back".to_owned());
    let continued = calls.iter().filter(|call| call.body.contains("resp_")).map(|_| "response continued".to_owned());
    let diverted = calls.iter().filter(|call| call.is_fallback).map(|_| "fell back".to_owned());
    let statuses =
        answers.iter().filter_map(|got| got.status).filter(|it| matches!(it.as_u16(), 200 | 400 | 402 | 503));
    statuses
        .map(|it| it.as_u16().to_string())
        .chain(crashes)
        .chain(refunds)
        .chain(recalls)
        .chain(continued)
        .chain(diverted)
        .collect()
}

fn no_data_crosses_keys(fleet: &Fleet, answers: &[Received]) {
    let Scenario { specs, budgets, .. } = &*fleet.scenario;
    let calls = fleet.providers.calls();
    let sent = calls.iter().map(|call| (&specs[call.request], &call.body));
    for (spec, text) in sent.chain(specs.iter().zip(answers.iter().map(|got| &got.body))) {
        for other in (0..budgets.len()).filter(|other| *other != spec.key) {
            assert!(!text.contains(&secret_of(other)), "key {other}'s reasoning reached request {}", spec.id);
        }
    }
    for spec in calls.iter().map(|call| &specs[call.request]) {
        if let Act::Continues(earlier) = spec.act {
            assert_eq!(specs[earlier].key, spec.key, "request {} continued another key's response", spec.id);
        }
    }
}

fn no_key_diverts_anothers_traffic(fleet: &Fleet, answers: &[Received]) {
    let Scenario { specs, budgets, .. } = &*fleet.scenario;
    for call in fleet.providers.calls().iter().filter(|call| specs[call.request].key != PROVOKER) {
        assert!(!call.is_fallback && call.has_first_credential, "request {} was diverted", call.request);
    }
    for (spec, got) in specs.iter().zip(answers).filter(|(spec, _)| spec.key != PROVOKER && budgets[spec.key].is_none())
    {
        let may_fail = matches!(spec.act, Act::Continues(_)) || spec.choices > 1;
        assert!(may_fail || got.status.is_none_or(|status| status.is_success()), "request {} got {got:?}", spec.id);
    }
    for process in fleet.processes.lock().unwrap().values() {
        assert!(process.gateway.failover.health.statuses().iter().all(|it| !it.revoked), "a credential was revoked");
        assert_eq!(process.gateway.memory.used(), 0, "every body is freed");
    }
}

fn no_budget_is_passed(fleet: &Fleet) {
    let (rows, calls) = (fleet.database.rows(), fleet.providers.calls());
    for (key, budget) in fleet.scenario.budgets.iter().enumerate() {
        let Some(budget) = budget else { continue };
        let own = calls.iter().filter(|call| fleet.scenario.specs[call.request].key == key);
        let billed: f64 = own.map(|call| call.billed_usd).sum();
        assert!(billed <= budget + ORDINARY_CALL_USD + 1e-6, "key {key} was billed ${billed} on a budget of ${budget}");
        let own = rows.iter().filter(|row| *row.key == format!("k{key}"));
        let booked: f64 = own.map(|row| row.cost.unwrap().usd()).sum();
        assert!(booked >= billed - 1e-6, "key {key} was billed ${billed}, and the ledger has ${booked}");
    }
    if !fleet.scenario.outages.iter().any(|outage| outage.is_crash) {
        let estimates = rows.iter().filter(|row| !row.request_id.starts_with("req_"));
        assert_eq!(estimates.map(|row| row.cost.unwrap().0).sum::<i64>(), 0, "a process that was cut off pays once");
    }
    assert!(!fleet.database.has_leases(), "every lease is settled or booked");
}

#[test]
fn keys_are_kept_apart_and_within_their_budgets() {
    let tally = tally_seeds(run);
    if seeds() == USUAL_SEEDS {
        assert!(tally.len() == 9 && tally.values().all(|count| *count > 2), "some outcome is hardly drawn: {tally:?}");
    }
}
