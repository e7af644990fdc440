//! `x-waypost-tools`: runs the tool loop, and answers as if it were one chat completion.

use std::future::ready;

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use http::StatusCode;
use serde_json::Value;
use waypost_providers::{Api, ApiError, ChatStreamWriter, Inbound, chat_usage};
use waypost_registry::Completed;

use super::stream;
use crate::agent::{Agent, Step};
use crate::pipeline::output::{Output, OutputBody, merge_headers};
use crate::pipeline::{call::ModelCall, context::RequestContext, error::CallError};

pub(super) fn run(call: Box<ModelCall>, inbound: Inbound) -> BoxFuture<'static, Result<Output, CallError>> {
    Box::pin(answer(call.discard(), inbound))
}

async fn answer(mut context: RequestContext, inbound: Inbound) -> Result<Output, CallError> {
    let (api, wanted) = (inbound.api(), context.options.tools.take().unwrap_or_default());
    let request: Value = serde_json::from_slice(inbound.bytes()).unwrap_or_default();
    if api != Api::Chat || !request.is_object() {
        let message = "x-waypost-tools works on /v1/chat/completions. Other clients get the same tools from /mcp.";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_header", message).into());
    }
    let mut writer = ChatStreamWriter::new(request["stream_options"]["include_usage"] == true);
    let wanted = wanted.split(',').map(str::trim).filter(|name| !name.is_empty());
    let wanted: Vec<_> = wanted.map(|name| if name == "all" { "*" } else { name }).collect();
    let mut steps = Agent::new(context, request, &wanted)?.steps();
    if !inbound.streams() {
        return whole(steps).await;
    }

    let headers = match steps.next().await {
        Some(Step::End(Err(failure))) => return Err(failure),
        Some(Step::Round { headers, .. }) => headers,
        _ => Vec::new(),
    };
    let events = steps.map(move |step| write(step, &mut writer)).filter(|events| ready(!events.is_empty()));
    Ok(Output { headers, body: OutputBody::Events(events.boxed()) })
}

async fn whole(mut steps: BoxStream<'static, Step>) -> Result<Output, CallError> {
    let (mut headers, mut body) = (Vec::new(), Bytes::new());
    while let Some(step) = steps.next().await {
        match step {
            Step::Round { headers: latest, .. } => headers = merge_headers(&headers, latest),
            Step::Chunk(_) | Step::Tools(_) => {}
            Step::End(outcome) => {
                let Completed { body: mut completion, usage, .. } = outcome?;
                completion["usage"] = chat_usage(usage);
                body = completion.to_string().into();
            }
        }
    }
    Ok(Output { headers, body: OutputBody::Json(body) })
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
