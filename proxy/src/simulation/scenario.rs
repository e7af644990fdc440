//! A random scenario: providers and their outages, a sequence of config reloads, and the requests.

use std::{ops::Range, time::Duration};

use fastrand::{bool, choice, u8, usize};
use serde_json::{Map, Value, json};
use waypost_providers::Api;

use super::provider::Say;

pub(super) const KEY: &str = "a-key-for-the-simulation-only";
/// Requests, outages and reloads begin within this many milliseconds.
const SPAN: u64 = 40_000;

pub(super) struct Scenario {
    pub providers: Vec<Provider>,
    /// Each version of the config, sorted by the time at which it is loaded.
    pub setups: Vec<Setup>,
    pub specs: Vec<RequestSpec>,
    pub budget_usd: f64,
}

#[derive(Debug)]
pub(super) struct Provider {
    pub api: Api,
    keys: usize,
    takes_prefill: bool,
    /// The periods in which it fails, each with the percentage of calls that fail.
    outages: Vec<(Range<Duration>, u8)>,
}

#[derive(Debug)]
pub(super) struct Setup {
    pub from: Duration,
    /// Providers by their index, and their weights.
    pub route: Vec<(usize, Option<u8>)>,
    pub max_attempts: usize,
    pub deadline: Duration,
    pub resume: bool,
    retries: u8,
    breaker_failures: u8,
}

#[derive(Debug)]
pub(super) struct RequestSpec {
    pub id: usize,
    pub at: Duration,
    pub api: Api,
    pub streams: bool,
    pub is_structured: bool,
    pub session: Option<u8>,
    /// The client's pause after each piece that it reads.
    pub read_delay: Duration,
    pub hangs_up_after: Option<Duration>,
    /// From here on, the answer. Every model gives the same one, so a resumed stream has only one correct result.
    pub thinks: bool,
    pub text: String,
    pub calls: Vec<String>,
}

pub(super) fn millis(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

pub(super) fn one_in(odds: u8) -> bool {
    u8(..odds) == 0
}

pub(super) fn one_of<T, const N: usize>(options: [T; N]) -> T {
    choice(options).unwrap()
}

impl Scenario {
    pub(super) fn draw() -> Self {
        let providers: Vec<_> = (0..usize(1..=4)).map(|_| Provider::draw()).collect();
        // Requests come at even milliseconds and reloads at odd ones, so each request's config is unambiguous.
        let reloads = (0..usize(..3)).map(|_| millis(0..SPAN / 2) * 2 + Duration::from_millis(1));
        let mut starts: Vec<_> = reloads.chain([Duration::ZERO]).collect();
        starts.sort();
        starts.dedup();
        let span = one_of([SPAN / 40, SPAN]);
        Self {
            setups: starts.into_iter().map(|from| Setup::draw(from, providers.len())).collect(),
            specs: (0..usize(1..=12)).map(|id| RequestSpec::draw(id, millis(0..span / 2) * 2)).collect(),
            budget_usd: one_of([0.004, 0.02, 100.0, 100.0]),
            providers,
        }
    }

    pub(super) fn setup_of(&self, spec: &RequestSpec) -> &Setup {
        self.setups.iter().rfind(|setup| setup.from <= spec.at).unwrap()
    }

    pub(super) fn config(&self, setup: &Setup) -> String {
        let provider = |(at, provider): (usize, &Provider)| {
            let entry = json!({
                "base_url": format!("sim://p{at}"),
                "api_mode": provider.api.api_mode(),
                "api_keys": (0..provider.keys).map(|key| format!("secret-{at}-{key}")).collect::<Value>(),
                "request_timeout_seconds": 10,
                "supports_prefill": provider.takes_prefill,
                "cost": {"input": 1, "output": 2 + at},
            });
            (format!("p{at}"), entry)
        };
        let target = |(at, weight): &(usize, _)| json!({"provider": format!("p{at}"), "model": "m", "weight": weight});
        let config = json!({
            "providers": self.providers.iter().enumerate().map(provider).collect::<Map<_, _>>(),
            "routes": {"chain": setup.route.iter().map(target).collect::<Value>()},
            "keys": {"caller": {"key": KEY, "budget": {"usd": self.budget_usd, "per": "total"}}},
            "routing": {
                "resume": setup.resume,
                "retries": setup.retries,
                "max_attempts": setup.max_attempts,
                "deadline": setup.deadline.as_secs(),
                "breaker_failures": setup.breaker_failures,
                "breaker_cooldown": 1,
                "first_token_timeout": 10,
                "idle_timeout": 5,
                "keep_alive": 2,
            },
        });
        config.to_string()
    }
}

impl Provider {
    fn draw() -> Self {
        let outage = |_| {
            let from = millis(0..SPAN);
            (from..from + millis(100..10_000), 100)
        };
        let outages = match u8(..4) {
            0 => Vec::new(),
            1 => (0..6).map(outage).collect(),
            _ => vec![(Duration::ZERO..Duration::MAX, one_of([30, 60, 100]))],
        };
        Self { api: one_of(Api::DIALECTS), keys: usize(1..=3), takes_prefill: bool(), outages }
    }

    pub(super) fn fails_at(&self, now: Duration) -> bool {
        self.outages.iter().any(|(outage, percent)| outage.contains(&now) && u8(..100) < *percent)
    }
}

impl Setup {
    fn draw(from: Duration, providers: usize) -> Self {
        let is_weighted = one_in(3);
        let mut route: Vec<_> = (0..providers).map(|at| (at, is_weighted.then(|| u8(..4)))).collect();
        fastrand::shuffle(&mut route);
        route.truncate(one_of([2, 4, 4]));
        Self {
            from,
            route,
            max_attempts: one_of([1, 2, 3, 4, 6, 12, 12, 12]),
            deadline: Duration::from_secs(one_of([12, 600, 600, 600])),
            resume: !one_in(3),
            retries: u8(..3),
            breaker_failures: u8(1..=3),
        }
    }
}

impl RequestSpec {
    fn draw(id: usize, at: Duration) -> Self {
        // Each word has its own first letter, so the overlap at which a resumed stream is joined is unambiguous.
        let word =
            |initial| format!("{initial}{}{}", one_of(["x", "ord", "é\"\\", "你好🙂"]), one_of([" ", " ", ".\n\n"]));
        let calls: Vec<_> = (0..one_of([0, 0, 1, 2])).map(|n| json!({"n": n, "to": "Zoë"}).to_string()).collect();
        let words = if !calls.is_empty() && bool() { 0 } else { usize(1..20) };
        Self {
            id,
            at,
            api: one_of(Api::DIALECTS),
            streams: !one_in(4),
            is_structured: one_in(10),
            session: bool().then(|| u8(..2)),
            read_delay: if one_in(8) { millis(0..7000) } else { Duration::ZERO },
            hangs_up_after: one_in(6).then(|| millis(0..one_of([500, 8000]))),
            thinks: one_in(4),
            text: ('A'..).take(words).map(word).collect(),
            calls,
        }
    }

    pub(super) fn name(&self) -> String {
        format!("request-{}", self.id)
    }

    /// The parts of the answer, with `text` as its text.
    pub(super) fn says<'a>(&'a self, text: &'a str) -> Vec<Say<'a>> {
        let (head, tail) = text.split_at(text.floor_char_boundary(usize(..=text.len())));
        let texts = [head, tail].into_iter().filter(|text| !text.is_empty()).map(Say::Text);
        let calls = self.calls.iter().zip(["call_1", "call_2"]).map(|(arguments, id)| Say::Call(id, "look", arguments));
        self.thinks.then_some(Say::Thought("Let me see.", "signature")).into_iter().chain(texts).chain(calls).collect()
    }
}
