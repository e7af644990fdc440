mod mock;
mod waypost;

use std::time::Duration;

pub(crate) use mock::{Mock, Reply, Seen, chunk, dead_url, finish, text, usage_chunk};
use serde_json::{Value, json};
pub(crate) use waypost::{Answer, Home, Waypost};

pub(crate) fn chat(model: &str, stream: bool) -> Value {
    json!({"model": model, "stream": stream, "messages": [{"role": "user", "content": "hi"}]})
}

pub(crate) fn roles(request: &Value) -> Vec<&str> {
    request["messages"].as_array().unwrap().iter().map(|message| message["role"].as_str().unwrap()).collect()
}

/// Polls until a condition in another process holds. The long timeout only keeps a broken build from hanging.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1500 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never saw: {what}");
}

/// Providers `a`, `b` and `c` at the mock, with `a` as the main one and `b` as its fallback.
pub(crate) const CHAIN: &str = "
model: {provider: a, default: ma}
providers:
  a: {base_url: '${MOCK}/a/v1', api_key: key-of-provider-a}
  b: {base_url: '${MOCK}/b/v1', api_key: key-of-provider-b}
  c: {base_url: '${MOCK}/c/v1', default_model: mc}
fallback_providers:
  - {provider: b, model: mb}
";
