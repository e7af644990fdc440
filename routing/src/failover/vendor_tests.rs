//! Tests of repairs against random vendors, each with its own restrictions and error messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use waypost_config::EFFORTS;
use waypost_providers::Api;
use waypost_registry::{Call, Registries, Reply, Transport};

use super::tests::{compile, input};
use super::*;

use crate::resolve::snapshot::Snapshot;

const HOSTS: [&str; 3] = ["a", "b", "c"];
const SETTINGS: [&str; 6] = ["temperature", "top_p", "seed", "stop", "presence_penalty", "stream_options"];
const WORDINGS: [&str; 8] = [
    "Unsupported parameter: 'NAME' is not supported with this model.",
    "NAME: Extra inputs are not permitted",
    "`NAME` is deprecated for this model.",
    "Unrecognized request argument supplied: NAME",
    "Model m-4.1 does not support parameter NAME.",
    "we no longer have any use for NAME",
    "Das Feld \"NAME\" ist hier verboten",
    "E1042 [NAME]",
];
const LIMIT_WORDINGS: [&str; 4] = [
    "max_tokens is too large: SENT. This model supports at most MOST completion tokens.",
    "max_tokens: SENT > MOST, which is the maximum for m-4.1",
    "Range of max_tokens should be [1, MOST]",
    "max_tokens: nicht mehr als MOST",
];

#[derive(Clone, Debug, Default)]
struct Vendor {
    refused: Vec<&'static str>,
    most_tokens: Option<u64>,
    /// The index in `EFFORTS` of the highest effort that it accepts.
    top_effort: Option<usize>,
    /// No repair can fix these two refusals.
    refuses_tools: bool,
    refuses_all: bool,
    style: usize,
}

impl Vendor {
    fn invent(rng: &mut Rng, may_refuse_all: bool) -> Self {
        Self {
            refused: SETTINGS.into_iter().filter(|_| rng.u8(..3) == 0).collect(),
            most_tokens: rng.bool().then(|| 1024 << rng.u8(..4)),
            top_effort: rng.bool().then(|| rng.usize(3..6)),
            refuses_tools: rng.u8(..3) == 0,
            refuses_all: may_refuse_all && rng.u8(..3) == 0,
            style: rng.usize(..1000),
        }
    }

    fn refusal(&self, body: &Value) -> Option<Value> {
        let error = |message: &str| Some(json!({"error": {"message": message}}));
        if self.refuses_all {
            return error("The moon is in the wrong phase.");
        }
        if let Some(name) = self.refused.iter().find(|name| !body[**name].is_null()) {
            let message = WORDINGS[self.style % WORDINGS.len()].replace("NAME", name);
            return match self.style % 5 {
                0 => Some(json!({"error": {"message": "No.", "param": name}})),
                1 => Some(json!({"detail": [{"loc": ["body", name], "msg": "Extra inputs are not permitted"}]})),
                2 => Some(json!({"message": message})),
                _ => error(&message),
            };
        }
        if let Some((sent, most)) = body["max_tokens"].as_u64().zip(self.most_tokens).filter(|(sent, most)| sent > most)
        {
            let wording = LIMIT_WORDINGS[self.style % LIMIT_WORDINGS.len()];
            return error(&wording.replace("SENT", &sent.to_string()).replace("MOST", &most.to_string()));
        }
        let effort = EFFORTS.iter().position(|level| body["reasoning_effort"] == *level);
        if let Some((sent, top)) = effort.zip(self.top_effort).filter(|(sent, top)| sent > top) {
            return error(&match self.style % 2 {
                0 => format!("reasoning_effort must be one of {:?}", &EFFORTS[2..=top]),
                _ => format!("reasoning_effort can't be {}", EFFORTS[sent]),
            });
        }
        (self.refuses_tools && !body["tools"].is_null()).then(|| error("This model does not support `tools`."))?
    }
}

#[derive(Clone, Default)]
struct Vendors {
    by_host: Arc<HashMap<&'static str, Vendor>>,
    received: Arc<Mutex<Vec<Value>>>,
}

impl Transport for Vendors {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let body: Value = serde_json::from_slice(&call.body).unwrap();
        let text = if body["stop"].is_null() { "one END two" } else { "one " };
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
        let (status, reply) = match self.by_host[call.url.host_str().unwrap()].refusal(&body) {
            Some(refusal) => (StatusCode::BAD_REQUEST, refusal),
            None => (StatusCode::OK, json!({"choices": [choice]})),
        };
        self.received.lock().unwrap().push(body);
        let body = stream::iter([Ok(reply.to_string().into())]).boxed();
        future::ok(Reply { status, headers: HeaderMap::new(), body }).boxed()
    }
}

struct Rig {
    snapshot: Snapshot,
    failover: Failover,
    vendors: Vendors,
}

#[derive(Debug)]
struct Served {
    text: String,
    changes: String,
    /// The request that the answering target got. `calls` counts the calls to that target.
    sent: Value,
    calls: usize,
}

impl Rig {
    fn new(vendors: impl IntoIterator<Item = Vendor>) -> Self {
        let vendors = Vendors { by_host: Arc::new(HOSTS.into_iter().zip(vendors).collect()), ..Vendors::default() };
        let config = "
            providers: {a: {base_url: 'test://a'}, b: {base_url: 'test://b'}, c: {base_url: 'test://c'}}
            routes: {r: [{provider: a, model: m}, {provider: b, model: m}, {provider: c, model: m}]}";
        let snapshot = compile(config, Arc::new(vendors.clone()), Registries::default());
        Self { snapshot, failover: Failover::default(), vendors }
    }

    async fn ask(&self, api: Api, body: &Value, caller: u64) -> Option<Served> {
        let input = input(&self.snapshot, api, body.to_string(), caller).await;
        let mut log = AttemptLog::default();
        let answer = self.failover.run(&input, &mut log).await.ok()?;
        let mut text = Vec::new();
        match answer.body {
            Body::Whole(bytes) => text.extend(bytes),
            Body::Stream(mut stream) => {
                while let Some(events) = stream.next(&mut log).await {
                    text.extend(events);
                }
            }
        }
        let answered = &log.outcome().unwrap().target;
        Some(Served {
            text: String::from_utf8(text).unwrap(),
            changes: answer.changes.join(", "),
            sent: self.vendors.received.lock().unwrap().pop().unwrap(),
            calls: log.attempts().iter().filter(|attempt| attempt.target.is_same(answered)).count(),
        })
    }
}

fn invent_request(rng: &mut Rng) -> (Api, Value) {
    let (schema, effort) = (json!({"type": "object", "properties": {}}), EFFORTS[rng.usize(2..7)]);
    let (api, own) = match rng.bool() {
        true => {
            let tools = json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]);
            let own = json!({"stop": ["END"], "seed": 7, "presence_penalty": 0.5, "reasoning_effort": effort, "tools": tools});
            (Api::Chat, own)
        }
        false => {
            let tools = json!([{"name": "f", "input_schema": schema}]);
            (Api::Messages, json!({"stop_sequences": ["END"], "output_config": {"effort": effort}, "tools": tools}))
        }
    };
    let (messages, limit) = (json!([{"role": "user", "content": "Hi"}]), rng.u64(2000..20_000));
    let mut body = json!({"model": "r", "messages": messages, "max_tokens": limit, "stream": rng.bool()});
    let shared = json!({"temperature": 0.3, "top_p": 0.9});
    for (key, value) in [own, shared].iter().flat_map(|fields| fields.as_object().unwrap()).filter(|_| rng.u8(..3) > 0)
    {
        body[key] = value.clone();
    }
    (api, body)
}

#[tokio::test(start_paused = true)]
async fn a_request_that_any_vendor_can_serve_is_answered_and_every_change_is_named() {
    let mut repaired = 0;
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        // Failover stops after two unrecognized refusals, so only one vendor may refuse everything.
        let odd = rng.usize(..3);
        let vendors = [0, 1, 2].map(|at| Vendor::invent(rng, at == odd));
        let (rig, lenient) = (Rig::new(vendors.clone()), Rig::new([Vendor::default()]));
        for caller in 0..3 {
            let (api, body) = invent_request(rng);
            let story = format!("seed {seed}: {vendors:?}\n{body}");
            let can_serve = |it: &Vendor| !it.refuses_all && (!it.refuses_tools || body["tools"].is_null());
            let served = rig.ask(api, &body, caller).await;
            assert_eq!(served.is_some(), vendors.iter().any(can_serve), "{story}");
            let Some(served) = served else { continue };
            repaired += usize::from(served.calls > 1);

            let (wanted, vendor) =
                (lenient.ask(api, &body, caller).await.unwrap().sent, vendors.iter().find(|it| can_serve(it)));
            for (key, value) in wanted.as_object().unwrap() {
                let is_changed = served.sent[key] != *value;
                let is_route_or_alias = served.changes.split([':', '=', ',', ' ']).any(|word| word == key);
                assert_eq!(is_changed, is_route_or_alias, "{key}: {served:?}\n{story}");
                let is_refused = vendor.unwrap().refusal(&json!({key: value})).is_some();
                assert_eq!(is_changed, is_refused, "only what is refused changes: {key}: {served:?}\n{story}");
            }
            for kept in ["tools", "reasoning_effort", "max_tokens"] {
                assert_eq!(served.sent[kept].is_null(), wanted[kept].is_null(), "{kept}: {served:?}\n{story}");
            }
            assert_eq!(served.text.contains("two"), wanted["stop"].is_null(), "{served:?}\n{story}");

            let again = rig.ask(api, &body, caller).await.unwrap();
            assert_eq!((again.calls, &again.sent), (1, &served.sent), "it is remembered: {story}");
        }
    }
    assert!(repaired > 150, "{repaired}");
}

#[tokio::test(start_paused = true)]
async fn a_learned_repair_applies_to_every_caller_until_it_expires() {
    let rig = Rig::new([Vendor { refused: vec!["top_p"], style: 8, ..Vendor::default() }]);
    let body = json!({"model": "r", "messages": [], "top_p": 0.5});
    let calls = async |caller| rig.ask(Api::Chat, &body, caller).await.unwrap().calls;
    assert_eq!([calls(0).await, calls(1).await], [2, 1]);
    assert_eq!(rig.failover.health.learned()[0].setting, "top_p");
    tokio::time::sleep(Duration::from_secs(3601)).await;
    assert!(rig.failover.health.learned().is_empty());
    assert_eq!(calls(1).await, 2);
}
