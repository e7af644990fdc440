//! In-process mock providers that speak OpenAI chat. The URL's host selects the behaviour.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};
use waypost_providers::Failure;
use waypost_registry::{Call, Reply, Transport, TransportBuilder, TransportOptions};

const PAUSE_PER_WORD: Duration = Duration::from_millis(30);

#[derive(Default)]
pub(crate) struct Simulated {
    failed_last: AtomicBool,
}

impl TransportBuilder for Simulated {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(Arc::new(Self::default()))
    }
}

impl Transport for Simulated {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let is_slow = matches!(call.url.host_str(), Some("busy" | "cloud"));
        let thinking = Duration::from_millis(fastrand::u64(30..if is_slow { 700 } else { 90 }));
        tokio::time::sleep(thinking).map(move |()| Ok(self.answer(&call))).boxed()
    }
}

impl Simulated {
    fn answer(&self, call: &Call) -> Reply {
        let name = call.url.host_str().unwrap_or_default();
        if !call.url.path().ends_with("/chat/completions") {
            return whole(StatusCode::NOT_FOUND, &json!({"error": {"message": "simulated providers only chat"}}));
        }
        if name == "flaky" && !self.failed_last.fetch_not(Ordering::Relaxed) {
            return whole(StatusCode::SERVICE_UNAVAILABLE, &json!({"error": {"message": "simulated outage"}}));
        }
        if name == "busy" && fastrand::u8(..3) > 0 {
            let mut reply =
                whole(StatusCode::TOO_MANY_REQUESTS, &json!({"error": {"message": "simulated rate limit"}}));
            reply.headers.insert(RETRY_AFTER, HeaderValue::from_static("20"));
            return reply;
        }
        if name == "cloud" && fastrand::u8(..5) == 0 {
            return whole(StatusCode::INTERNAL_SERVER_ERROR, &json!({"error": {"message": "simulated fault"}}));
        }
        let text = format!("This is a simulated answer from simulated-{name}. No real model wrote it.");
        if serde_json::from_slice::<Value>(&call.body).is_ok_and(|body| body["stream"] == true) {
            return streamed(&text);
        }
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
        whole(StatusCode::OK, &completion("chat.completion", &choice))
    }
}

fn completion(object: &str, choice: &Value) -> Value {
    json!({"id": "chatcmpl-simulated", "object": object, "created": 0, "model": "simulated", "choices": [choice]})
}

fn whole(status: StatusCode, body: &Value) -> Reply {
    let body = stream::iter([Ok(Bytes::from(body.to_string()))]).boxed();
    Reply { status, headers: content_type("application/json"), body }
}

fn streamed(text: &str) -> Reply {
    let event = |delta: Value, finish_reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        format!("data: {}\n\n", completion("chat.completion.chunk", &choice))
    };
    let mut events = vec![event(json!({"role": "assistant"}), None)];
    events.extend(text.split_inclusive(' ').map(|word| event(json!({"content": word}), None)));
    events.push(event(json!({}), Some("stop")) + "data: [DONE]\n\n");
    let body = stream::iter(events).then(|event| tokio::time::sleep(PAUSE_PER_WORD).map(|()| Ok(event.into())));
    Reply { status: StatusCode::OK, headers: content_type("text/event-stream"), body: body.boxed() }
}

fn content_type(value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(value))])
}
