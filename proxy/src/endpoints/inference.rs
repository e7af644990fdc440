//! The routes that call a model with a JSON request: conversations, completions, token counts and embeddings.

use std::sync::Arc;

use axum::{extract::Request, response::Response};
use futures_util::FutureExt;
use http::request::Parts;
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, Inbound};

use super::{body, paths::PathModel, respond, stream, tool_loop};
use crate::pipeline::{call::ModelCall, context::RequestContext};
use crate::{policy, responses};

pub(super) async fn handle(api: Api, context: RequestContext, request: Request) -> Response {
    let mut call = ModelCall::new(api, Arc::new(context));
    let inbound = match read(api, &mut call, request).await {
        Ok(inbound) => inbound,
        Err(error) => return respond::error(api, call.refuse(error)),
    };
    let (context, streams) = (call.context.clone(), inbound.streams());
    let mut running = match api {
        _ if context.options.tools.is_some() => policy::run(call, inbound, tool_loop::run),
        Api::Responses | Api::ResponsesCompact | Api::ResponsesCount => responses::run(call, inbound).boxed(),
        _ => policy::run(call, inbound, policy::call_model),
    };
    let finished = context.gateway.unless_cut_off(&mut running);
    // A stream's headers wait for its first content, so that they can name the route, and a failure can have its own
    // status. They can't wait longer than `keep_alive`, or the client would time out.
    let finished =
        if streams { timeout(context.runtime.snapshot.policy.keep_alive, finished).await } else { Ok(finished.await) };
    match finished {
        Ok(outcome) => respond::outcome(api, &context, outcome.unwrap_or_else(|cut_off| Err(cut_off.into()))),
        Err(_) => respond::events(stream::body(api, &context, stream::await_events(api, running))),
    }
}

async fn read(api: Api, call: &mut ModelCall, request: Request) -> Result<Inbound, ApiError> {
    let (Parts { headers, extensions, .. }, body) = request.into_parts();
    let limit = call.context.runtime.settings.server.max_body_bytes;
    let (body, permit) = body::read_with_permit(&call.context, &headers, body, limit).await?;
    let mut inbound = Inbound::parse(api, body, &headers)?;
    if let Some(PathModel { name, streams }) = extensions.get() {
        inbound = inbound.with_model(name, *streams, |bytes| permit.attach_to(bytes))?;
    }
    permit.grow(inbound.index_bytes())?;
    call.read_options(&headers)?;
    Ok(inbound)
}
