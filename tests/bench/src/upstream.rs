//! The mock provider. The path's suffix selects the dialect. Under `/flaky`, half of the calls fail in various ways.

use std::{convert::Infallible, io, sync::LazyLock, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpSocket, time::sleep};

pub const TOKENS: usize = 200;
pub const SHORT_ANSWER: &str = "The capital of France is Paris.";
/// In a small request, this marker and a number make the mock wait that many milliseconds before each event.
pub const PACED: &str = "paced:";

type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Clone, Copy)]
enum Dialect {
    OpenAi,
    Anthropic,
}

#[derive(Deserialize)]
struct Params {
    stream: Option<bool>,
}

static OPENAI_EVENTS: LazyLock<Vec<Bytes>> = LazyLock::new(openai_events);
static ANTHROPIC_EVENTS: LazyLock<Vec<Bytes>> = LazyLock::new(anthropic_events);

pub fn token(index: usize) -> String {
    format!(" w{index}")
}

pub async fn serve(port: u16, lifetime: u64) -> anyhow::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let listener = socket.listen(8192)?;
    let accept = async {
        loop {
            let (connection, _) = listener.accept().await?;
            connection.set_nodelay(true)?;
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service_fn(answer)));
        }
    };
    tokio::time::timeout(Duration::from_secs(lifetime), accept).await.unwrap_or(Ok(()))
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    if path.ends_with("/models") {
        return Ok(reply(
            200,
            &json!({"object": "list", "data": [{"id": "gpt-4o-mini", "object": "model", "created": 1, "owned_by": "mock"}]}),
        ));
    }
    let dialect = if path.ends_with("/messages") {
        Dialect::Anthropic
    } else if path.ends_with("/chat/completions") {
        Dialect::OpenAi
    } else {
        return Ok(reply(404, &failure(Dialect::OpenAi, 404)));
    };
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let small = if body.len() < 4096 { String::from_utf8_lossy(&body) } else { "".into() };
    let Ok(params) = serde_json::from_slice::<Params>(&body) else {
        return Ok(reply(400, &failure(dialect, 400)));
    };
    let events: &[Bytes] = match dialect {
        Dialect::OpenAi => &OPENAI_EVENTS,
        Dialect::Anthropic => &ANTHROPIC_EVENTS,
    };
    let first = |count: usize| stream::iter(&events[..count]).map(|event| Ok(event.clone()));
    let (fault, cut) = (path.starts_with("/flaky").then(|| fastrand::u8(..16)), fastrand::usize(..TOKENS));
    let pace = small.split_once(PACED).and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    Ok(match (fault, params.stream == Some(true), pace.map(Duration::from_millis)) {
        (Some(0), ..) => reply(429, &failure(dialect, 429)),
        (Some(1 | 2), ..) => reply(500, &failure(dialect, 500)),
        (Some(3), false, _) => std::future::pending().await,
        (Some(4..8), false, _) => reply(200, &failure(dialect, 529)),
        (Some(3), true, _) => sse(first(cut).chain(stream::pending())),
        (Some(4), true, _) => {
            let name = matches!(dialect, Dialect::Anthropic).then_some("error");
            sse(first(cut).chain(stream::iter([Ok(event(name, &failure(dialect, 529)))])))
        }
        (Some(5), true, _) => sse(first(cut)),
        (Some(6 | 7), true, _) => sse(first(cut).chain(stream::once(async {
            sleep(Duration::from_millis(5)).await;
            Err(io::ErrorKind::ConnectionReset.into())
        }))),
        (_, true, Some(pace)) => sse(first(events.len()).then(move |event| async move {
            sleep(pace).await;
            event
        })),
        (_, true, None) => sse(first(events.len())),
        (_, false, _) => reply(200, &completion(dialect)),
    })
}

fn reply(status: u16, body: &Value) -> Response<Body> {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(Full::from(body.to_string()).map_err(|never| match never {}).boxed_unsync()).unwrap()
}

fn sse(events: impl futures_util::Stream<Item = io::Result<Bytes>> + Send + 'static) -> Response<Body> {
    let body = StreamBody::new(events.map(|event| event.map(Frame::data)));
    Response::builder().header("content-type", "text/event-stream").body(body.boxed_unsync()).unwrap()
}

fn event(name: Option<&str>, data: &Value) -> Bytes {
    match name {
        Some(name) => format!("event: {name}\ndata: {data}\n\n").into(),
        None => format!("data: {data}\n\n").into(),
    }
}

fn failure(dialect: Dialect, status: u16) -> Value {
    let kind = match status {
        400 => "invalid_request_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    let error = json!({"type": kind, "message": format!("mock provider failure {status}")});
    match dialect {
        Dialect::OpenAi => json!({"error": error}),
        Dialect::Anthropic => json!({"type": "error", "error": error}),
    }
}

fn completion(dialect: Dialect) -> Value {
    match dialect {
        Dialect::OpenAi => json!({
            "id": "chatcmpl-mock", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini",
            "choices": [{"index": 0, "finish_reason": "stop", "logprobs": null,
                "message": {"role": "assistant", "content": SHORT_ANSWER, "refusal": null}}],
            "usage": {"prompt_tokens": 20, "completion_tokens": 8, "total_tokens": 28},
        }),
        Dialect::Anthropic => json!({
            "id": "msg_mock", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": SHORT_ANSWER}], "stop_reason": "end_turn", "stop_sequence": null,
            "usage": {"input_tokens": 20, "output_tokens": 8},
        }),
    }
}

fn openai_events() -> Vec<Bytes> {
    let chunk = |choices: Value, usage: Value| {
        event(
            None,
            &json!({
                "id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-mini",
                "system_fingerprint": "fp_mock", "choices": choices, "usage": usage,
            }),
        )
    };
    let delta = |delta: Value, finish: Value| {
        chunk(json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish}]), Value::Null)
    };
    let mut events = vec![delta(json!({"role": "assistant", "content": ""}), Value::Null)];
    events.extend((0..TOKENS).map(|index| delta(json!({"content": token(index)}), Value::Null)));
    events.push(delta(json!({}), json!("stop")));
    events
        .push(chunk(json!([]), json!({"prompt_tokens": 20, "completion_tokens": TOKENS, "total_tokens": 20 + TOKENS})));
    events.push("data: [DONE]\n\n".into());
    events
}

fn anthropic_events() -> Vec<Bytes> {
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": "msg_mock", "type": "message", "role": "assistant",
            "model": "claude-sonnet-4-5", "content": [], "stop_reason": null, "stop_sequence": null,
            "usage": {"input_tokens": 20, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
    ];
    events.extend((0..TOKENS).map(|index| {
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": token(index)}})
    }));
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn", "stop_sequence": null}, "usage": {"output_tokens": TOKENS}}),
        json!({"type": "message_stop"}),
    ]);
    events.iter().map(|data| event(data["type"].as_str(), data)).collect()
}
