//! A simulated client, which sends one request and records the response.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{body::Body, extract::Request};
use futures_util::StreamExt;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use waypost_providers::Api;

use super::scenario::{KEY, RequestSpec};
use super::{client::history_field, upstream::Upstream};

use crate::endpoints::Routers;
use crate::gateway::Gateway;
use crate::server::handler::{Peer, handle};

#[derive(Default)]
pub(super) struct Exchange {
    pub status: Option<StatusCode>,
    pub body: String,
    pub took: Duration,
    pub hung_up: bool,
    /// How many of the request's provider calls were still open after it ended.
    pub left_open: usize,
}

impl Exchange {
    pub(super) fn is_resumed(&self) -> bool {
        self.body.lines().any(|line| line.starts_with(": resumed "))
    }

    pub(super) fn events(&self) -> Vec<Value> {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }
}

pub(super) async fn send(
    gateway: &Arc<Gateway>,
    router: &Routers,
    upstream: &Upstream,
    spec: &RequestSpec,
) -> Exchange {
    sleep(spec.at).await;
    let (began, mut exchange) = (Instant::now(), Exchange::default());
    let exchanging = async {
        let peer = Peer { address: Ipv4Addr::LOCALHOST.into(), is_surplus: false };
        let Ok(response) = handle(gateway.clone(), router.clone(), peer, request(spec)).await;
        exchange.status = Some(response.status());
        let mut pieces = response.into_body().into_data_stream();
        while let Some(piece) = pieces.next().await {
            let piece = piece.unwrap();
            exchange.body += str::from_utf8(&piece).unwrap();
            // A keep-alive is too small to fill a socket's buffer, so even a slow reader puts no backpressure on it.
            if !piece.starts_with(b": keep-alive") {
                sleep(spec.read_delay).await;
            }
        }
    };
    let hung_up = timeout(spec.hangs_up_after.unwrap_or(Duration::MAX), exchanging).await.is_err();
    let took = began.elapsed();
    // The gateway reads an abandoned stream for up to five more seconds, to get its usage.
    sleep(if hung_up && spec.streams { Duration::from_millis(5001) } else { Duration::ZERO }).await;
    let left_open =
        upstream.calls().iter().filter(|call| call.request == spec.id && call.connection.strong_count() > 0).count();
    Exchange { took, hung_up, left_open, ..exchange }
}

fn request(spec: &RequestSpec) -> Request {
    let schema = json!({"type": "object"});
    let format = json!({"type": "json_schema", "name": "answer", "schema": schema});
    let (path, limit, tool, (format_field, format)) = match spec.api {
        Api::Messages => (
            "/v1/messages",
            "max_tokens",
            json!({"name": "look", "input_schema": schema}),
            ("output_config", json!({"format": format})),
        ),
        Api::Responses => (
            "/v1/responses",
            "max_output_tokens",
            json!({"type": "function", "name": "look", "parameters": schema}),
            ("text", json!({"format": format})),
        ),
        _ => (
            "/v1/chat/completions",
            "max_tokens",
            json!({"type": "function", "function": {"name": "look", "parameters": schema}}),
            ("response_format", json!({"type": "json_schema", "json_schema": format})),
        ),
    };
    let mut body = json!({"model": "chain", "stream": spec.streams, limit: 500, "tools": [tool]});
    body[history_field(spec.api)] = json!([{"role": "user", "content": spec.name()}]);
    if spec.is_structured {
        body[format_field] = format;
    }
    let mut request = Request::post(path).header("x-api-key", KEY).header("x-request-id", spec.name());
    if let Some(session) = spec.session {
        request = request.header("x-waypost-session", u16::from(session));
    }
    request.body(Body::from(body.to_string())).unwrap()
}
