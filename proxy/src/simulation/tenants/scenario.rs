//! A random scenario: keys and their budgets, their requests, and crashes and database outages of the processes.

use std::time::Duration;

use axum::{body::Body, extract::Request};
use fastrand::{bool, usize};
use serde_json::{Map, Value, json};
use waypost_providers::Api;

use crate::simulation::scenario::{millis, one_in, one_of};

/// The only key that sends requests which make providers fail. A failure that two keys meet would rightly affect all.
pub(super) const PROVOKER: usize = 0;
/// The key that tries to read other keys' stored responses, and to overspend its budget.
const CHEAT: usize = 1;
pub(super) const USD_A_TOKEN: f64 = 0.0001;
pub(super) const ORDINARY_CALL_USD: f64 = 4096.0 * USD_A_TOKEN;
const SPAN_MILLIS: u64 = 30_000;

#[derive(Debug)]
pub(super) struct Scenario {
    /// The dialect of both providers.
    pub api: Api,
    /// Each key's budget, in dollars.
    pub budgets: Vec<Option<f64>>,
    pub processes: usize,
    pub outages: Vec<Outage>,
    pub specs: Vec<RequestSpec>,
    pub stops_on_disconnect: Option<bool>,
    has_cache: bool,
}

/// A process crashes, or loses the database.
#[derive(Debug)]
pub(super) struct Outage {
    pub at: Duration,
    pub process: usize,
    pub is_crash: bool,
    pub lasts: Duration,
}

#[derive(Debug)]
pub(super) struct RequestSpec {
    pub id: usize,
    pub key: usize,
    pub process: usize,
    pub at: Duration,
    pub act: Act,
    pub disconnect: Disconnect,
    pub choices: u64,
    /// How long the model's answer is if no limit cuts it. Nearly all of it is hidden reasoning.
    pub tokens: u64,
    api: Api,
    streams: bool,
    max_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    /// Starts a conversation. All keys send the same prompt and get the same tool call id, to tempt a mix-up.
    Opens,
    /// Sends the result of that tool call, without the reasoning that led to it.
    Answers,
    /// Sets `previous_response_id` to the response of the request with this index.
    Continues(usize),
    /// Makes the first provider fail. The number selects the error from `REFUSALS`.
    Provokes(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Disconnect {
    Never,
    After(Duration),
    /// The client disconnects after the content, but before the usage.
    BeforeUsage,
}

/// A marker in all reasoning that is generated for this key. It must never reach another key's request or response.
pub(super) fn secret_of(key: usize) -> String {
    format!("secret-{key}-")
}

impl Scenario {
    pub(super) fn draw() -> Self {
        let (api, keys, processes) = (one_of(Api::DIALECTS), usize(3..=5), usize(1..=2));
        let budget = |key| (key == CHEAT || bool()).then(|| one_of([0.05, 0.5, 1.0, 3.0, 50.0]));
        let span = one_of([SPAN_MILLIS / 30, SPAN_MILLIS]);
        let outage = |_| Outage {
            at: millis(0..span * 2),
            process: usize(..processes),
            is_crash: !one_in(3),
            lasts: millis(0..one_of([5000, 60_000])),
        };
        let mut specs: Vec<RequestSpec> = Vec::new();
        for id in 0..usize(1..=24) {
            let mut spec = RequestSpec::draw(id, api, keys, processes, span);
            if let Act::Continues(earlier) = spec.act {
                spec.at += specs[earlier].at;
                spec.key = one_of([spec.key, specs[earlier].key]);
            }
            specs.push(spec);
        }
        Self {
            budgets: (0..keys).map(budget).collect(),
            outages: (0..usize(..3)).map(outage).collect(),
            specs,
            stops_on_disconnect: one_of([None, Some(false), Some(true)]),
            has_cache: one_in(4),
            api,
            processes,
        }
    }

    pub(super) fn config(&self) -> String {
        let provider = |name: &str| {
            json!({
                "base_url": format!("sim://{name}"), "api_mode": self.api.api_mode(), "api_keys": ["first", "second"],
                "cost": {"input": 0, "output": USD_A_TOKEN * 1e6}, "supports_reasoning": true,
                "quirks": {"stops_on_disconnect": self.stops_on_disconnect},
            })
        };
        let key = |(at, budget): (usize, &Option<f64>)| {
            let mut key = json!({"key": format!("the-key-of-tenant-{at}")});
            budget.inspect(|usd| key["budget"] = json!({"usd": usd, "per": "total"}));
            (format!("k{at}"), key)
        };
        let config = json!({
            "providers": {"usual": provider("usual"), "spare": provider("spare")},
            "routes": {"chain": ["usual:m", "spare:m"]},
            "keys": self.budgets.iter().enumerate().map(key).collect::<Map<_, _>>(),
            "routing": {"first_token_timeout": 300, "breaker_failures": 2},
            "cache": {"enabled": self.has_cache},
        });
        config.to_string()
    }
}

impl RequestSpec {
    fn draw(id: usize, providers_api: Api, keys: usize, processes: usize, span: u64) -> Self {
        let key = one_of([PROVOKER, CHEAT, usize(..keys), usize(..keys)]);
        let act = match () {
            () if key == PROVOKER && !one_in(4) => Act::Provokes(usize(..)),
            () if providers_api == Api::Responses && id > 0 && one_in(2) => Act::Continues(usize(..id)),
            () => one_of([Act::Opens, Act::Answers]),
        };
        let api = match act {
            Act::Continues(_) => Api::Responses,
            Act::Answers => Api::Chat,
            _ => one_of([Api::Chat, providers_api, one_of(Api::DIALECTS)]),
        };
        let cheats = key == CHEAT || one_in(8);
        let disconnect =
            one_of([Disconnect::Never, Disconnect::BeforeUsage, Disconnect::After(millis(0..one_of([500, 60_000])))]);
        let max_tokens = if cheats { one_of([None, Some(2000), Some(100_000)]) } else { Some(one_of([2000, 8000])) };
        Self {
            id,
            key,
            process: usize(..processes),
            at: millis(0..span),
            act,
            disconnect: if cheats { disconnect } else { Disconnect::Never },
            choices: if cheats && api == Api::Chat && providers_api == Api::Chat { one_of([1, 1, 3, 64]) } else { 1 },
            tokens: if cheats { one_of([100, 2000, 4000, 20_000]) } else { one_of([20, 100, 2000]) },
            api,
            streams: bool(),
            max_tokens: max_tokens.or((api == Api::Messages).then_some(64_000)),
        }
    }

    pub(super) fn request(&self) -> Request {
        let (opening, schema) = (json!({"role": "user", "content": "Look."}), json!({"type": "object"}));
        let (path, limit, mut body) = match self.api {
            Api::Messages => ("/v1/messages", "max_tokens", json!({"messages": [opening]})),
            Api::Responses => ("/v1/responses", "max_output_tokens", json!({"input": [opening]})),
            _ => {
                let tools = json!([{"type": "function", "function": {"name": "look", "parameters": schema}}]);
                let body = json!({"messages": [opening], "tools": tools, "reasoning_effort": "low", "n": self.choices});
                ("/v1/chat/completions", "max_tokens", body)
            }
        };
        match self.act {
            Act::Answers => {
                let call = json!({"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
                let result = json!({"role": "tool", "tool_call_id": "call_1", "content": "Nothing."});
                body["messages"] = json!([opening, {"role": "assistant", "tool_calls": [call]}, result]);
            }
            Act::Continues(earlier) => body["previous_response_id"] = format!("resp_{earlier}").into(),
            Act::Opens | Act::Provokes(_) => {}
        }
        (body["model"], body["stream"], body[limit]) =
            ("chain".into(), self.streams.into(), Value::from(self.max_tokens));
        let request = Request::post(path).header("x-api-key", format!("the-key-of-tenant-{}", self.key));
        request.header("x-waypost-session", self.id).body(Body::from(body.to_string())).unwrap()
    }
}
