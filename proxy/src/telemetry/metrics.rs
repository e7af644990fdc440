//! The counters and histograms that requests update.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dashmap::DashMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, BoundHistogram, BoundUpDownCounter, Counter, Histogram, Meter};
use waypost_routing::{Attempt, Snapshot, Target};

use crate::accounting::record::{Outcome, Record};
use crate::{accounting::labels::LabelSet, telemetry::traces::operation};

/// The SDK's own limit for an instrument. Past it, the SDK counts all new label sets as one.
const MAX_SERIES: usize = 2000;
/// The buckets of the GenAI conventions, with two more for long generations.
const SECONDS: [f64; 16] =
    [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 163.84, 327.68];
const SHORT_SECONDS: [f64; 12] = [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];
const TOKEN_KINDS: [&str; 5] = ["input", "cache_read", "cache_write", "output", "reasoning"];

pub(crate) struct Metrics {
    requests: Counter<u64>,
    attempts: Counter<u64>,
    fallbacks: Counter<u64>,
    rescued: Counter<u64>,
    resumes: Counter<u64>,
    choices: Counter<u64>,
    hedges: Counter<u64>,
    refusals: Counter<u64>,
    tokens: Counter<u64>,
    cost: Counter<f64>,
    savings: Counter<f64>,
    cache_lookups: Counter<u64>,
    reloads: Counter<u64>,
    pub(crate) ledger_lost: BoundCounter<u64>,
    pub(crate) in_flight: BoundUpDownCounter<i64>,
    duration: Histogram<f64>,
    first_token: Histogram<f64>,
    queue_time: Histogram<f64>,
    overhead: BoundHistogram<f64>,
    plugin_calls: Histogram<f64>,
    series: DashMap<Names, Arc<Series>, foldhash::fast::RandomState>,
    models: LabelSet<100>,
    keys: LabelSet<100>,
    plugin_names: LabelSet<100>,
}

/// Provider, model, endpoint, key, task and API.
type Names = ([Arc<str>; 5], &'static str);

/// The instruments for one set of labels. Each is bound at first use, to avoid a costly label lookup at every update.
#[derive(Default)]
struct Series {
    requests: [OnceLock<BoundCounter<u64>>; Outcome::COUNT],
    good_attempts: OnceLock<BoundCounter<u64>>,
    tokens: [OnceLock<BoundCounter<u64>>; TOKEN_KINDS.len()],
    cost: OnceLock<BoundCounter<f64>>,
    savings: [OnceLock<BoundCounter<f64>>; 2],
    duration: OnceLock<BoundHistogram<f64>>,
    first_token: OnceLock<BoundHistogram<f64>>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let dollars = |name, about| meter.f64_counter(name).with_description(about).build();
        let seconds = |name, about, buckets: &[f64]| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(buckets.into()).build()
        };
        let in_flight = meter.i64_up_down_counter("waypost.requests.in_flight").with_description("Requests under way");
        let metrics = Self {
            requests: counter("waypost.requests", "Requests for a model, by how they ended"),
            attempts: counter("waypost.attempts", "Calls to providers, by how they ended"),
            fallbacks: counter("waypost.fallbacks", "Moves from a target to the next, by the reason for leaving"),
            rescued: counter("waypost.rescued", "Requests that were answered after an attempt failed or was skipped"),
            resumes: counter("waypost.resumes", "Attempts that took up a broken stream, by how they ended"),
            choices: counter("waypost.choices", "Requests for which a target was put first, by the reason"),
            hedges: counter("waypost.hedges", "Calls that raced a late one, by whether they won"),
            queue_time: seconds("waypost.queue.duration", "How long requests that found no room waited", &SECONDS),
            refusals: counter("waypost.refusals", "Requests turned away, by the error's code"),
            tokens: counter("waypost.tokens", "Tokens used, by kind; reasoning is also part of output"),
            cost: dollars("waypost.cost.usd", "What calls cost, in US dollars"),
            savings: dollars("waypost.cache.savings.usd", "What the prompt and response caches saved, in US dollars"),
            cache_lookups: counter("waypost.cache.lookups", "Look-ups in the response cache, by result"),
            reloads: counter("waypost.config.reloads", "Reloads of the config, by whether they took effect"),
            ledger_lost: counter("waypost.ledger.lost", "Ledger entries dropped because the queue was full").bind(&[]),
            in_flight: in_flight.build().bind(&[]),
            duration: seconds(
                "gen_ai.server.request.duration",
                "From an answered request's arrival to its last byte",
                &SECONDS,
            ),
            first_token: seconds(
                "gen_ai.server.time_to_first_token",
                "From a stream's arrival to its first content",
                &SECONDS,
            ),
            overhead: seconds("waypost.overhead", "From having a request's body to calling a provider", &SHORT_SECONDS)
                .bind(&[]),
            plugin_calls: seconds(
                "waypost.plugin.call.duration",
                "Tool calls, and hooks that are waited for",
                &SHORT_SECONDS[4..],
            ),
            series: DashMap::default(),
            models: LabelSet::default(),
            keys: LabelSet::default(),
            plugin_names: LabelSet::default(),
        };
        // Start these at zero, because Prometheus sees no increase in a series whose first sample is 1.
        metrics.ledger_lost.add(0);
        metrics.reloads.add(0, &[KeyValue::new("outcome", "failed")]);
        metrics
    }

    pub(crate) fn reloaded(&self, took_effect: bool) {
        self.reloads.add(1, &[KeyValue::new("outcome", if took_effect { "ok" } else { "failed" })]);
    }

    pub(crate) fn plugin_called(&self, kind: &'static str, name: &str, outcome: &'static str, took: Duration) {
        let name = KeyValue::new("name", self.plugin_names.label(name, true));
        self.plugin_calls
            .record(took.as_secs_f64(), &[KeyValue::new("kind", kind), name, KeyValue::new("outcome", outcome)]);
    }

    pub(crate) fn count(&self, record: &Record, snapshot: &Snapshot) {
        let is_answered = matches!(record.outcome, Outcome::Answered | Outcome::Cached);
        let [provider, model, endpoint] =
            record.target().map(|target| self.names(snapshot, target, is_answered)).unwrap_or_default();
        let key = self.keys.label(record.caller.name(), true);
        let names = ([provider, model, endpoint, key, record.task.clone().unwrap_or_default()], record.api.name());
        let series = self.series(&names);
        let labels = |count: usize, more: &[(&'static str, &'static str)]| labels(&names.0[..count], more);

        let requests = || self.requests.bind(&labels(5, &[("api", names.1), ("outcome", record.outcome.name())]));
        series.requests[record.outcome as usize].get_or_init(requests).add(1);
        self.count_failures(record, snapshot);
        self.count_balancing(record, snapshot);
        if let Some(code) = record.error_code.filter(|_| record.outcome == Outcome::Refused) {
            self.refusals.add(1, &[KeyValue::new("key", names.0[3].clone()), KeyValue::new("reason", code)]);
        }
        if let Some(result) = record.cache.name() {
            self.cache_lookups.add(1, &[KeyValue::new("result", result)]);
        }

        if record.log.attempts().last().is_some_and(|attempt| attempt.outcome() == "ok") {
            series.good_attempts.get_or_init(|| self.attempts.bind(&labels(3, &[("outcome", "ok")]))).add(1);
        }
        let of_operation = || labels(3, &[("gen_ai.operation.name", operation(record.api))]);
        if record.outcome == Outcome::Answered {
            series
                .duration
                .get_or_init(|| self.duration.bind(&of_operation()))
                .record(record.started.elapsed().as_secs_f64());
        }
        if let Some(first_token) = record.first_token {
            series.first_token.get_or_init(|| self.first_token.bind(&of_operation())).record(first_token.as_secs_f64());
        }
        if let Some(first) = record.log.attempts().first() {
            self.overhead.record((first.started - record.read_at).as_secs_f64());
        }

        let usage = record.bill.usage;
        let counts = [usage.input, usage.cache_read, usage.cache_write, usage.output, usage.reasoning];
        for ((kind, bound), count) in
            TOKEN_KINDS.into_iter().zip(&series.tokens).zip(counts).filter(|(_, count)| *count > 0)
        {
            bound.get_or_init(|| self.tokens.bind(&labels(5, &[("kind", kind)]))).add(count);
        }
        if let Some(cost) = record.bill.cost.filter(|cost| cost.0 > 0) {
            series.cost.get_or_init(|| self.cost.bind(&labels(5, &[]))).add(cost.usd());
        }
        if record.bill.saved.0 > 0 {
            let (at, cache) = if record.outcome == Outcome::Cached { (0, "response") } else { (1, "prompt") };
            series.savings[at]
                .get_or_init(|| self.savings.bind(&labels(5, &[("cache", cache)])))
                .add(record.bill.saved.usd());
        }
    }

    fn count_failures(&self, record: &Record, snapshot: &Snapshot) {
        let attempts = record.log.attempts();
        let is_hedge_loser = |attempt: &Attempt| attempt.failure.is_none() && record.log.hedge().is_some();
        for (at, attempt) in attempts.iter().enumerate().filter(|(_, attempt)| attempt.outcome() != "ok") {
            let names = self.names(snapshot, &attempt.target, false);
            if !is_hedge_loser(attempt)
                && attempts.get(at + 1).is_some_and(|next| !next.target.is_same(&attempt.target))
            {
                self.fallbacks.add(1, &labels(&names, &[("reason", attempt.outcome())]));
            }
            if attempt.was_called() {
                self.attempts.add(1, &labels(&names, &[("outcome", attempt.outcome())]));
            }
        }
        for attempt in record.log.resumes() {
            self.resumes
                .add(1, &labels(&self.names(snapshot, &attempt.target, true), &[("outcome", attempt.outcome())]));
        }
        if let ([earlier @ .., last], Outcome::Answered) = (attempts, record.outcome)
            && !earlier.iter().all(is_hedge_loser)
        {
            self.rescued.add(1, &labels(&self.names(snapshot, &last.target, true), &[]));
        }
    }

    fn count_balancing(&self, record: &Record, snapshot: &Snapshot) {
        let log = &record.log;
        for (attempt, choice) in log.attempts().iter().filter_map(|attempt| Some((attempt, attempt.choice?))) {
            let names = self.names(snapshot, &attempt.target, false);
            self.choices.add(1, &labels(&names, &[("reason", choice)]));
        }
        if let Some(hedge) = log.hedge() {
            let outcome = if hedge.progress.committed { "won" } else { "lost" };
            self.hedges.add(1, &labels(&self.names(snapshot, &hedge.target, false), &[("outcome", outcome)]));
        }
        if !log.queued.is_zero() {
            self.queue_time.record(log.queued.as_secs_f64(), &[KeyValue::new("outcome", record.outcome.name())]);
        }
    }

    fn series(&self, names: &Names) -> Arc<Series> {
        if let Some(known) = self.series.get(names) {
            return known.clone();
        }
        if self.series.len() < MAX_SERIES {
            self.series.entry(names.clone()).or_default().clone()
        } else {
            Arc::default()
        }
    }

    /// To bound cardinality, a model that neither config nor catalog knows gets a label only once it has answered.
    fn names(&self, snapshot: &Snapshot, target: &Target, answered: bool) -> [Arc<str>; 3] {
        let Target { provider, model, .. } = target;
        let known = provider.knows(model).then(|| model.clone()).or_else(|| self.models.get(model));
        let label = known.unwrap_or_else(|| match snapshot.names_model(model) {
            true => self.models.insert(model),
            false => self.models.label(model, answered),
        });
        [provider.id.clone(), label, provider.endpoint_label.clone()]
    }
}

/// `names` is a prefix of [provider, model, endpoint, key, task].
pub(crate) fn labels(names: &[Arc<str>], more: &[(&'static str, &'static str)]) -> Vec<KeyValue> {
    let named = ["gen_ai.provider.name", "gen_ai.request.model", "endpoint", "key", "task"].into_iter().zip(names);
    let named = named.filter(|(_, name)| !name.is_empty()).map(|(label, name)| KeyValue::new(label, name.clone()));
    named.chain(more.iter().map(|&(label, value)| KeyValue::new(label, value))).collect()
}
