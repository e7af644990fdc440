//! Observable metrics, which are read from the gateway's state at collection time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use opentelemetry::KeyValue;
use waypost_registry::Caller;
use waypost_registry::store::{Money, StoreError};
use waypost_routing::Target;

use crate::{agent::tools, gateway::Gateway, telemetry::metrics::labels};

const READ_BUDGETS_EVERY: Duration = Duration::from_secs(10);
const MAX_BUDGETS: usize = 500;

type Reading = (f64, Vec<KeyValue>);
type Reader = Box<dyn Fn(&Gateway) -> Vec<Reading> + Send + Sync>;
/// A target's values, each with a `kind` label if it needs one.
type Values = Vec<(f64, Option<&'static str>)>;
/// A key, its budget, and what it has spent.
type Budget = (Arc<str>, Money, Money);

/// Registers the gauges, and then refreshes the budget readings forever.
pub(super) async fn watch(gateway: Arc<Gateway>) {
    let gauge = |name, about, read: Reader| {
        let (meter, gateway) = (&gateway.telemetry.meter, Arc::downgrade(&gateway));
        let gauge = meter.f64_observable_gauge(name).with_description(about).with_callback(move |observer| {
            gateway
                .upgrade()
                .iter()
                .flat_map(|it| read(it))
                .for_each(|(value, labels)| observer.observe(value, &labels));
        });
        gauge.build();
    };
    gauge("waypost.target.up", "1 for each target of a chain, or 0 while it is being skipped", of_targets(is_up));
    gauge(
        "waypost.target.calls",
        "Each target's calls in flight, and the requests that wait for it",
        of_targets(calls),
    );
    gauge(
        "waypost.target.learned_limit",
        "The limits that a target's replies have revealed",
        of_targets(learned_limits),
    );
    gauge("waypost.credentials", "Each provider's credentials, by state", Box::new(credentials));
    gauge("waypost.plugin.tools", "The tools that each plugin offers now", Box::new(plugin_tools));
    let backlog =
        |gateway: &Gateway| gateway.ledger.iter().map(|ledger| (ledger.unwritten() as f64, Vec::new())).collect();
    gauge("waypost.ledger.backlog", "Ledger entries that wait to be written", Box::new(backlog));
    let buffered = |gateway: &Gateway| vec![(gateway.memory.used() as f64, Vec::new())];
    gauge("waypost.buffered.bytes", "The memory that request bodies and replies hold", Box::new(buffered));
    let tasks = tokio::runtime::Handle::current().metrics();
    gauge(
        "waypost.tasks",
        "Tasks that are alive",
        Box::new(move |_| vec![(tasks.num_alive_tasks() as f64, Vec::new())]),
    );
    let failover = gateway.failover.clone();
    (gateway.telemetry.meter.u64_observable_counter("waypost.retries.refused"))
        .with_description("Retries and resumes that the retry budget refused")
        .with_callback(move |observer| observer.observe(failover.retries_refused(), &[]))
        .build();
    let memory = gateway.memory.clone();
    (gateway.telemetry.meter.u64_observable_counter("waypost.memory.refusals"))
        .with_description("Request bodies and replies that did not fit in the memory budget")
        .with_callback(move |observer| observer.observe(memory.refusals(), &[]))
        .build();

    let budgets = Arc::<ArcSwap<Vec<Budget>>>::default();
    let of_budgets = |amount: fn(&Budget) -> Money| {
        let budgets = budgets.clone();
        let reading = move |budget: &Budget| (amount(budget).usd(), vec![KeyValue::new("key", budget.0.clone())]);
        Box::new(move |_: &Gateway| budgets.load().iter().map(reading).collect())
    };
    gauge("waypost.budget.limit.usd", "Each key's budget, in US dollars", of_budgets(|budget| budget.1));
    gauge("waypost.budget.spent.usd", "What all replicas have spent of it", of_budgets(|budget| budget.2));
    loop {
        if let Ok(read) = read_budgets(&gateway).await {
            budgets.store(Arc::new(read));
        }
        tokio::time::sleep(READ_BUDGETS_EVERY).await;
    }
}

async fn read_budgets(gateway: &Gateway) -> Result<Vec<Budget>, StoreError> {
    let (runtime, issued) = (gateway.runtime(), gateway.cluster.issued.load_full());
    let keys = runtime.keys.named().chain(issued.iter().flat_map(|issued| issued.named()));
    let budgeted = keys.filter_map(|key| Some((key.name.clone(), waypost_auth::limits_of(&key.grant).budget?)));
    let teams =
        runtime.keys.teams(issued.as_deref()).map(|team| waypost_auth::Account::of_team(&team.name, &team.settings));
    let budgeted = teams.filter_map(|account| Some((account.name, account.limits.budget?))).chain(budgeted);
    let mut budgets = Vec::new();
    for (name, (budget, period)) in budgeted.take(MAX_BUDGETS).collect::<Vec<_>>() {
        let spent = gateway.stores.database()?.spending(&name, period.first).await?;
        budgets.push((name, budget, spent.into_iter().map(|(_, spent)| spent).sum()));
    }
    Ok(budgets)
}

/// Reads each target of the config's chains once.
fn of_targets(read: fn(&Gateway, &Target) -> Values) -> Reader {
    Box::new(move |gateway| {
        let (runtime, mut seen, mut readings) = (gateway.runtime(), HashSet::new(), Vec::new());
        let chains = runtime.snapshot.chains();
        let plans = chains.iter().filter_map(|chain| runtime.snapshot.plan_offline(&chain.query()));
        for target in plans.flat_map(|plan| plan.targets) {
            let names = [target.provider.id.clone(), target.model.clone(), target.provider.endpoint_label.clone()];
            if seen.insert(names.clone()) {
                let reading =
                    |(value, kind): (f64, Option<_>)| (value, labels(&names, kind.map(|it| ("kind", it)).as_slice()));
                readings.extend(read(gateway, &target).into_iter().map(reading));
            }
        }
        readings
    })
}

fn is_up(gateway: &Gateway, target: &Target) -> Values {
    let is_up = target.client().is_ok() && gateway.failover.health.unavailable_for(target).is_none();
    vec![(u8::from(is_up).into(), None)]
}

fn calls(gateway: &Gateway, target: &Target) -> Values {
    let load = gateway.failover.load.status(target);
    vec![(load.in_flight.into(), Some("in_flight")), (load.queued as f64, Some("queued"))]
}

fn learned_limits(gateway: &Gateway, target: &Target) -> Values {
    let learned = gateway.failover.load.status(target).learned_limits;
    let limits = [("concurrency", learned.concurrency), ("rpm", learned.rpm), ("tpm", learned.tpm)];
    limits.into_iter().filter_map(|(kind, limit)| Some((limit?.into(), Some(kind)))).collect()
}

fn credentials(gateway: &Gateway) -> Vec<Reading> {
    let (runtime, statuses, mut readings) = (gateway.runtime(), gateway.failover.health.statuses(), Vec::new());
    for provider in runtime.snapshot.providers().filter(|provider| provider.is_set_up()) {
        let state = |label: &Arc<str>| {
            let own = statuses.iter().filter(|it| it.provider == *provider.id && it.credential.as_ref() == Some(label));
            let worst = own.map(|it| (it.revoked, it.resting_seconds > 0)).max().unwrap_or_default();
            if worst.0 {
                "revoked"
            } else if worst.1 {
                "cooling"
            } else {
                "ready"
            }
        };
        let states: Vec<_> =
            provider.client.iter().flat_map(|client| &client.credentials).map(|it| state(&it.label)).collect();
        readings.extend(["ready", "cooling", "revoked"].map(|state| {
            let count = states.iter().filter(|other| **other == state).count();
            (count as f64, labels(std::slice::from_ref(&provider.id), &[("state", state)]))
        }));
    }
    readings
}

fn plugin_tools(gateway: &Gateway) -> Vec<Reading> {
    let registries = &gateway.runtime().registries;
    let offers = tools::granted(registries, &Caller::Operator);
    let plugins: HashSet<_> =
        registries.tool_providers.names().filter_map(|it| registries.tool_providers.plugin_of(it)).collect();
    let count = |plugin: &Arc<str>| offers.values().filter(|offer| offer.plugin == *plugin).count() as f64;
    plugins.into_iter().map(|plugin| (count(plugin), vec![KeyValue::new("plugin", plugin.clone())])).collect()
}
