//! What a response filter can do to a stream.

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream};
use serde_json::json;
use waypost_config::{Config, Env};
use waypost_providers::Failure;
use waypost_registry::{Call, Caller, Transport};

use super::{context::request_id, filters::ResponseFilter, *};
use crate::accounting::record::Record;
use crate::gateway::{Gateway, runtime::Runtime};
use crate::simulation::upstream::SimPlugin;

/// Streams "one", "two" and "three".
struct Counting;

impl Transport for Counting {
    fn send(&self, _: Call) -> BoxFuture<'_, Result<waypost_registry::Reply, Failure>> {
        let choices = ["one", "two", "three"].map(|word| json!({"delta": {"content": word}}));
        let choices = choices.into_iter().chain([json!({"delta": {}, "finish_reason": "stop"})]);
        let body = stream::iter(choices).map(|it| Ok(format!("data: {}\n\n", json!({"choices": [it]})).into())).boxed();
        async { Ok(waypost_registry::Reply { status: StatusCode::OK, headers: HeaderMap::new(), body }) }.boxed()
    }
}

impl<F: FnMut(String, bool) -> Result<String, ApiError> + Send + Sync> ResponseFilter for F {
    fn filter(&mut self, bytes: Bytes, is_last: bool, _: &Record) -> Result<Bytes, ApiError> {
        self(String::from_utf8(bytes.into()).unwrap(), is_last).map(Bytes::from)
    }
}

/// Returns the pieces that the client gets, and the recorded outcome.
async fn filtered(filter: impl ResponseFilter + 'static) -> (Vec<String>, &'static str) {
    let config = Config::from_yaml("model: {base_url: 'sim://a', default: m}", Env::default()).unwrap();
    let runtime = Runtime::new(&config, &[Box::new(SimPlugin(Arc::new(Counting)))]).await.unwrap();
    let gateway = Gateway::start(runtime).await.unwrap();
    let (runtime, headers, options) = (gateway.runtime(), HeaderMap::new(), Default::default());
    let context = RequestContext { gateway, runtime, caller: Caller::Operator, id: request_id(&headers), options };
    let mut call = ModelCall::new(Api::Chat, Arc::new(context));
    call.filters.add(filter);
    let inbound = Inbound::parse(Api::Chat, r#"{"stream": true, "messages": []}"#.into(), &headers).unwrap();
    let (mut reply, mut pieces) = (run(call, inbound).await.ok().unwrap(), Vec::new());
    while let Some(bytes) = reply.next().await {
        pieces.push(String::from_utf8(bytes.into()).unwrap());
    }
    (pieces, reply.record().outcome.name())
}

#[tokio::test(start_paused = true)]
async fn a_filter_can_hold_and_replace_events() {
    let mut held = String::new();
    let (pieces, outcome) = filtered(move |events: String, is_last| {
        held += &events.replace("two", "2");
        Ok(if is_last { held.clone() } else { String::new() })
    })
    .await;
    assert_eq!((pieces.len(), outcome), (1, "ok"));
    assert!(["one", "\"2\"", "three", "[DONE]"].iter().all(|it| pieces[0].contains(it)), "{pieces:?}");
}

#[tokio::test(start_paused = true)]
async fn a_filter_can_end_a_stream_with_an_error() {
    let error = ApiError::new(StatusCode::FORBIDDEN, "blocked", "Not that.");
    let (pieces, outcome) =
        filtered(move |events: String, _| if events.contains("two") { Err(error.clone()) } else { Ok(events) }).await;
    assert_eq!((pieces.len(), outcome), (2, "broken"));
    assert!(pieces[0].contains("one") && pieces[1].contains("Not that.") && !pieces[1].contains("two"), "{pieces:?}");
}
