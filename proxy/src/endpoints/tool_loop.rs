//! `x-waypost-tools`: runs the tool loop, and answers as if it were one chat completion.

use std::{collections::BTreeSet, future::ready};

use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, ChatStreamWriter, Inbound, chat_usage};
use waypost_registry::Completed;

use super::{respond, stream};
use crate::agent::{Agent, Step};
use crate::pipeline::context::RequestContext;
use crate::pipeline::reply::{ATTEMPTS, CHANGED};

pub(super) async fn handle(mut context: RequestContext, inbound: Inbound) -> Response {
    let (api, wanted) = (inbound.api(), context.options.tools.take().unwrap_or_default());
    let request: Value = serde_json::from_slice(inbound.bytes()).unwrap_or_default();
    if api != Api::Chat || !request.is_object() {
        let message = "x-waypost-tools works on /v1/chat/completions. Other clients get the same tools from /mcp.";
        return respond::error(api, ApiError::new(StatusCode::BAD_REQUEST, "invalid_header", message));
    }
    let mut writer = ChatStreamWriter::new(request["stream_options"]["include_usage"] == true);
    let wanted = wanted.split(',').map(str::trim).filter(|name| !name.is_empty());
    let wanted: Vec<_> = wanted.map(|name| if name == "all" { "*" } else { name }).collect();
    let mut steps = match Agent::new(context.clone(), request, &wanted) {
        Ok(agent) => agent.steps(),
        Err(error) => return respond::error(api, error),
    };
    if !inbound.streams() {
        return whole(steps).await;
    }

    let headers = match timeout(context.runtime.snapshot.policy.keep_alive, steps.next()).await {
        Ok(Some(Step::End(Err(failure)))) => return respond::error(api, failure),
        Ok(Some(Step::Round { headers, .. })) => headers,
        _ => Vec::new(),
    };
    let events = steps.map(move |step| write(step, &mut writer)).filter(|events| ready(!events.is_empty()));
    let mut response = respond::events(stream::body(api, &context, events.boxed()));
    response.headers_mut().extend(headers);
    response
}

async fn whole(mut steps: BoxStream<'static, Step>) -> Response {
    let (mut response, mut route) = (Response::default(), HeaderMap::new());
    while let Some(step) = steps.next().await {
        match step {
            Step::Round { headers, .. } => route = merge_rounds(&route, headers.into_iter().collect()),
            Step::Chunk(_) | Step::Tools(_) => {}
            Step::End(Err(failure)) => return respond::error(Api::Chat, failure),
            Step::End(Ok(Completed { body: mut completion, usage, .. })) => {
                completion["usage"] = chat_usage(usage);
                response = respond::json(&completion);
            }
        }
    }
    response.headers_mut().extend(route);
    response
}

/// Returns the latest round's headers, with the attempts and changes of all rounds.
fn merge_rounds(earlier: &HeaderMap, mut latest: HeaderMap) -> HeaderMap {
    let both = |name| [earlier.get(&name), latest.get(&name)].into_iter().flatten().filter_map(|it| it.to_str().ok());
    let calls: usize = both(ATTEMPTS).filter_map(|count| count.parse::<usize>().ok()).sum();
    let changes: BTreeSet<_> = both(CHANGED).flat_map(|changes| changes.split(", ")).collect();
    let changed = HeaderValue::try_from(Vec::from_iter(changes).join(", ")).ok().filter(|changed| !changed.is_empty());
    latest.insert(ATTEMPTS, calls.into());
    latest.extend(changed.map(|changed| (CHANGED, changed)));
    latest
}

fn write(step: Step, writer: &mut ChatStreamWriter) -> Bytes {
    let mut out = Vec::new();
    match step {
        Step::Chunk(delta) => writer.write(delta, &mut out),
        Step::Tools(_) => {}
        Step::Round { headers, .. } => stream::route_comment(&headers, &mut out),
        Step::End(Err(failure)) => Api::Chat.error_event(&failure.error, &mut out),
        Step::End(Ok(Completed { body, usage, .. })) => writer.finish(&body, usage, &mut out),
    }
    out.into()
}
