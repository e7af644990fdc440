//! `x-waypost-tools`: the turn loop, made to look like one chat completion.

use std::collections::BTreeSet;

use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::{Value, json};
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, Inbound, Usage};
use waypost_registry::Completed;

use crate::{
    agent::{Agent, Halt, Step},
    endpoints::respond,
    pipeline::{authenticate::RequestContext, options::RequestOptions},
};

pub(crate) async fn respond(
    admitted: RequestContext,
    inbound: Inbound,
    options: RequestOptions,
    wanted: &str,
) -> Response {
    let (api, streams) = (inbound.api(), inbound.streams());
    let request: Value = serde_json::from_slice(inbound.bytes()).unwrap_or_default();
    if api != Api::Chat || !request.is_object() {
        let message = "x-waypost-tools works on /v1/chat/completions. Other clients get the same tools from /mcp.";
        return respond::error(api, &ApiError::new(StatusCode::BAD_REQUEST, "invalid_header", message));
    }
    let wants_usage = request["stream_options"]["include_usage"] == true;
    let wanted = wanted.split(',').map(str::trim).filter(|name| !name.is_empty());
    let wanted: Vec<_> = wanted.map(|name| if name == "all" { "*" } else { name }).collect();
    let mut steps = match Agent::new(admitted.clone(), options, request, &wanted) {
        Ok(agent) => agent.steps(),
        Err(error) => return respond::error(api, &error),
    };
    if !streams {
        return whole(steps).await;
    }

    let headers = match timeout(admitted.runtime.snapshot.policy.keep_alive, steps.next()).await {
        Ok(Some(Step::End(Err(halt)))) => return halted(halt),
        Ok(Some(Step::Round { headers, .. })) => headers,
        _ => HeaderMap::new(),
    };
    let mut writer = ChunkWriter { id: format!("chatcmpl-{:016x}", fastrand::u64(..)), wants_usage, has_begun: false };
    let events = steps.map(move |step| writer.write(step)).filter(|events| std::future::ready(!events.is_empty()));
    let mut response = respond::events(crate::endpoints::stream::body(api, &admitted, events.boxed()));
    response.headers_mut().extend(headers);
    response
}

async fn whole(mut steps: BoxStream<'static, Step>) -> Response {
    let mut response = Response::default();
    while let Some(step) = steps.next().await {
        match step {
            Step::Round { headers, .. } => *response.headers_mut() = joined(response.headers(), headers),
            Step::Chunk(_) | Step::Tools(_) => {}
            Step::End(Err(halt)) => return halted(halt),
            Step::End(Ok(Completed { body: mut completion, usage, .. })) => {
                completion["usage"] = usage_json(&usage);
                let route = std::mem::replace(&mut response, respond::json(&completion)).into_parts().0.headers;
                response.headers_mut().extend(route);
            }
        }
    }
    response
}

/// The latest round's headers, with the calls and changes of all.
fn joined(earlier: &HeaderMap, mut latest: HeaderMap) -> HeaderMap {
    let both = |name| [earlier.get(name), latest.get(name)].into_iter().flatten().filter_map(|it| it.to_str().ok());
    let calls: usize = both("x-waypost-attempts").filter_map(|count| count.parse::<usize>().ok()).sum();
    let changes: BTreeSet<_> = both("x-waypost-changed").flat_map(|changes| changes.split(", ")).collect();
    let changed = HeaderValue::try_from(Vec::from_iter(changes).join(", ")).ok().filter(|changed| !changed.is_empty());
    latest.insert("x-waypost-attempts", calls.into());
    latest.extend(changed.map(|changed| (HeaderName::from_static("x-waypost-changed"), changed)));
    latest
}

fn halted(Halt { exhausted, headers }: Halt) -> Response {
    let mut response = respond::exhausted(Api::Chat, exhausted);
    response.headers_mut().extend(headers);
    response
}

struct ChunkWriter {
    id: String,
    wants_usage: bool,
    has_begun: bool,
}

impl ChunkWriter {
    fn write(&mut self, step: Step) -> Bytes {
        let mut out = Vec::new();
        match step {
            Step::Chunk(chunk) => self.chunk(chunk, &mut out),
            Step::Tools(_) => {}
            Step::Round { headers, .. } => {
                let route = headers.into_iter().filter_map(|(name, value)| Some((name?, value)));
                crate::endpoints::stream::route_comment(
                    route.filter(|(name, _)| name.as_str().starts_with("x-waypost-")),
                    &mut out,
                );
            }
            Step::End(Err(halt)) => Api::Chat.error_event(&halt.exhausted.error, &mut out),
            Step::End(Ok(Completed { body: completion, usage, .. })) => {
                let (choice, mut delta) = (&completion["choices"][0], json!({}));
                if let Value::Array(mut calls) = choice["message"]["tool_calls"].clone() {
                    let calls_as_objects = calls.iter_mut().filter_map(Value::as_object_mut).enumerate();
                    calls_as_objects.for_each(|(index, call)| _ = call.insert("index".to_owned(), index.into()));
                    delta["tool_calls"] = calls.into();
                }
                let (created, model) = (&completion["created"], &completion["model"]);
                let choices = json!([{"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}]);
                self.chunk(json!({"created": created, "model": model, "choices": choices}), &mut out);
                if self.wants_usage {
                    self.chunk(
                        json!({"created": created, "model": model, "choices": [], "usage": usage_json(&usage)}),
                        &mut out,
                    );
                }
                out.extend_from_slice(b"data: [DONE]\n\n");
            }
        }
        out.into()
    }

    fn chunk(&mut self, mut chunk: Value, out: &mut Vec<u8>) {
        (chunk["id"], chunk["object"]) = (self.id.as_str().into(), "chat.completion.chunk".into());
        if !std::mem::replace(&mut self.has_begun, true) {
            chunk["choices"][0]["delta"]["role"] = "assistant".into();
        }
        out.extend_from_slice(format!("data: {chunk}\n\n").as_bytes());
    }
}

fn usage_json(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.prompt(), "completion_tokens": usage.output, "total_tokens": usage.total(),
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    })
}
