//! Simulated model servers with a speed, a capacity and a failure rate, and the clients that call them.

use std::sync::{Arc, Mutex};
use std::{collections::HashSet, net::Ipv4Addr, time::Duration};

use axum::{body::Body, extract::Request};
use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, StatusCode};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep, timeout};
use waypost_config::{Config, Env};
use waypost_providers::{Api, Failure};
use waypost_registry::{Call, Plugin, Reply, Transport};

use crate::gateway::{Gateway, runtime::Runtime};
use crate::server::handler::{Peer, handle};
use crate::simulation::provider::{self, Say};
use crate::simulation::{database::InMemory, upstream::SimPlugin};

pub(super) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Debug)]
pub(super) struct Server {
    pub first_token: Duration,
    /// It answers 429 to more calls than this at once.
    pub capacity: usize,
    /// The percentages of calls that fail, and that take 40 times as long.
    pub fails: u8,
    pub stalls: u8,
    /// Its `limits` in the config.
    pub limits: Value,
}

impl Default for Server {
    fn default() -> Self {
        Self { first_token: ms(100), capacity: usize::MAX, fails: 0, stalls: 0, limits: json!({}) }
    }
}

/// What one server saw.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    pub calls: Vec<Instant>,
    pub refused: usize,
    pub open: usize,
    pub most_open: usize,
    pub systems: HashSet<String>,
}

struct Servers(Vec<Server>, Arc<Mutex<Vec<Seen>>>);

impl Transport for Servers {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let at: usize = call.url.host_str().unwrap()[1..].parse().unwrap();
        let (server, request) = (&self.0[at], serde_json::from_slice::<Value>(&call.body).unwrap());
        let reply = |status, body| Reply { status, headers: HeaderMap::new(), body };
        let error = move |status| reply(status, stream::iter([Ok(r#"{"error": {"message": "No."}}"#.into())]).boxed());
        let seen = &mut self.1.lock().unwrap()[at];
        seen.calls.push(Instant::now());
        if seen.open >= server.capacity {
            seen.refused += 1;
            return sleep(ms(2)).map(move |()| Ok(error(StatusCode::TOO_MANY_REQUESTS))).boxed();
        }
        seen.systems.insert(request["messages"][0]["content"].to_string());
        (seen.open, seen.most_open) = (seen.open + 1, seen.most_open.max(seen.open + 1));
        let open = scopeguard::guard(self.1.clone(), move |seen| seen.lock().unwrap()[at].open -= 1);
        let wait = server.first_token.mul_f64(0.8 + 0.4 * fastrand::f64());
        if fastrand::u8(..100) < server.fails {
            return sleep(wait * 5).map(move |()| Ok((error(StatusCode::INTERNAL_SERVER_ERROR), open).0)).boxed();
        }
        let wait = if fastrand::u8(..100) < server.stalls { wait * 40 } else { wait };
        let mut head = provider::reply(Api::Chat, request["stream"] == true, &[Say::Text("Yes.")], false);
        let tail = head.split_off(head.len() - 4);
        // The slot is freed just before the last bytes, as a server's is.
        let tail = sleep(wait * 2).map(move |()| Ok((tail.into(), open).0));
        let body = stream::once(sleep(wait).map(|()| Ok(head.into()))).chain(stream::once(tail));
        async move { Ok(reply(StatusCode::OK, body.boxed())) }.boxed()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ask {
    pub at: Duration,
    pub key: usize,
    pub is_whole: bool,
    pub system: String,
    pub hangs_up_after: Option<Duration>,
}

/// How a request ended, if its client stayed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Got {
    pub status: StatusCode,
    /// The time to the response's headers, which come with the first token.
    pub waited: Duration,
    pub has_retry_after: bool,
}

pub(super) struct Fleet {
    pub gateway: Arc<Gateway>,
    pub database: Arc<InMemory>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Fleet {
    /// `route` has the route's own settings, and `weight` for its targets. A server's limits go on it or its provider.
    pub(super) async fn start(servers: &[Server], mut route: Value, mut routing: Value) -> Self {
        let weight = route.as_object_mut().unwrap().remove("weight");
        let (mut providers, mut targets) = (Map::new(), Vec::new());
        for (at, server) in servers.iter().enumerate() {
            let mut provider = json!({"base_url": format!("sim://p{at}"), "cost": {"input": 1, "output": 1}});
            let mut target = json!({"provider": format!("p{at}"), "model": "m", "weight": weight});
            for (name, limit) in server.limits.as_object().unwrap() {
                (if fastrand::bool() { &mut provider } else { &mut target })["limits"][name] = limit.clone();
            }
            providers.insert(format!("p{at}"), provider);
            targets.push(target);
        }
        (route["targets"], routing["keep_alive"]) = (targets.into(), 3600.into());
        let key = |at| (format!("k{at}"), json!({"key": format!("key-{at}"), "budget": {"usd": 1e6, "per": "total"}}));
        let keys: Map<_, _> = (0..4).map(key).collect();
        let config = json!({"providers": providers, "routes": {"r": route}, "keys": keys, "routing": routing});

        let (seen, database) = (Arc::new(Mutex::new(vec![Seen::default(); servers.len()])), Arc::<InMemory>::default());
        let plugins: [Box<dyn Plugin>; 1] = [Box::new(SimPlugin(Arc::new(Servers(servers.to_vec(), seen.clone()))))];
        let config = Config::from_yaml(&config.to_string(), Env::default()).unwrap();
        let mut runtime = Runtime::new(&config, &plugins).await.unwrap();
        runtime.stores.database = Some(database.clone());
        Self { gateway: Gateway::start(runtime).await.unwrap(), database, seen }
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub(super) async fn run(&self, asks: &[Ask]) -> Vec<Option<Got>> {
        let router = crate::endpoints::routers();
        let clients = asks.iter().cloned().enumerate().map(|(number, ask)| {
            let (gateway, router) = (self.gateway.clone(), router.clone());
            let messages =
                json!([{"role": "system", "content": ask.system}, {"role": "user", "content": number.to_string()}]);
            let body = json!({"model": "r", "stream": !ask.is_whole, "messages": messages, "max_tokens": 50});
            let request =
                Request::post("/v1/chat/completions").header("authorization", format!("Bearer key-{}", ask.key));
            let exchange = async move {
                let (began, peer) = (Instant::now(), Peer { address: Ipv4Addr::LOCALHOST.into(), is_surplus: false });
                let Ok(response) =
                    handle(gateway, router, peer, request.body(Body::from(body.to_string())).unwrap()).await;
                let has_retry_after = response.headers().contains_key("retry-after");
                let got = Got { status: response.status(), waited: began.elapsed(), has_retry_after };
                response.into_body().into_data_stream().count().await;
                got
            };
            tokio::spawn(async move {
                sleep(ask.at).await;
                timeout(ask.hangs_up_after.unwrap_or(Duration::MAX), exchange).await.ok()
            })
        });
        let got = join_all(clients).await.into_iter().map(Result::unwrap).collect();
        // An abandoned stream is read a little longer, for its usage.
        sleep(Duration::from_secs(6)).await;
        self.gateway.ledger.as_ref().unwrap().flush().await;
        got
    }
}
