//! The stages of a model call, in order. HTTP, the tool loop, cron, ACP and `ctx.llm` all use them.
//!
//! To add a stage, write a function in a file of its own, and call it from [`stages`]. A stage refuses a request by
//! returning an error. To see or change the answer, it adds a [`ResponseFilter`](filters::ResponseFilter).

mod answer_hooks;
mod attribution;
pub(crate) mod authenticate;
pub(crate) mod authorize;
mod cache;
pub(crate) mod call;
mod callbacks;
pub(crate) mod client_address;
pub(crate) mod context;
mod count_tokens;
mod dispatch;
pub(crate) mod error;
mod filters;
mod hooks;
pub(crate) mod output;
mod passthrough;
pub(crate) mod quota;
pub(crate) mod reply;
pub(crate) mod resolve;
mod select;
mod shorten;
mod span_content;
#[cfg(test)]
mod tests;
mod vision;

use std::sync::Arc;

use futures_util::FutureExt;
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use waypost_providers::{Api, ApiError, Inbound};
use waypost_registry::Completed;
use waypost_routing::{Answer, Plan};

use self::error::{CallError, StageError};
use self::{call::ModelCall, callbacks::Callbacks, context::RequestContext, reply::Reply};

pub(crate) async fn run(mut call: Box<ModelCall>, inbound: Inbound) -> Result<Reply, CallError> {
    call.read_user(&inbound);
    call.start();
    let to_transform = answer_hooks::apply_to(&call.context, &inbound).then(|| Box::new(inbound.clone()));
    let outcome = stages(&mut call, inbound).await;
    let reply = Reply::new(call, outcome).await?;
    match to_transform {
        Some(request) => answer_hooks::run(reply, &request).boxed().await,
        None => Ok(reply),
    }
}

async fn stages(call: &mut ModelCall, mut inbound: Inbound) -> Result<Answer, StageError> {
    let context = call.context.clone();
    let mut plan = resolve::plan(&context, &inbound).await?;
    let (mut observer, mut before_hooks) = (None, None);
    if hooks::apply_to(&context, inbound.api()) {
        before_hooks = inbound.provider_preferences().is_some().then(|| Box::new(inbound.clone()));
        observer = hooks::run(call, &mut inbound, &mut plan).boxed().await?;
    }
    // A hook that rebuilds the body must not lift the caller's restrictions by leaving them out.
    let before_hooks = before_hooks.filter(|_| inbound.provider_preferences().is_none());
    select::apply_preferences(&context, before_hooks.as_deref().unwrap_or(&inbound), &mut plan)?;
    drop(before_hooks);
    authorize::check_body(&context, &inbound, &mut plan).await?;
    call.record_request(&inbound, &plan);
    call.measure(&inbound);
    span_content::capture(call, &inbound);

    // Each of these two may need a round trip to the coordinator.
    let (reserved, affinity) =
        tokio::join!(quota::reserve(call, &inbound, &plan), select::find_affinity(&context, &inbound, &plan));
    call.set_callbacks(Callbacks::new(&context, &plan, reserved?, observer));
    authorize::check_stored_ids(&context, &inbound).await?;

    if context.runtime.cache.is_some()
        && let Some(answer) = cache::look_up(call, &inbound, &plan).boxed().await
    {
        return Ok(answer);
    }
    // Order after the cache lookup, because the cache key includes the targets' order.
    let pins = select::order(call, &inbound, &mut plan, affinity);
    // Only an aggregator understands the object, and routing adds it for one.
    if plan.preferences.is_some() && inbound.provider_preferences().is_some() {
        inbound = inbound.without_provider_preferences()?;
    }
    call.admitted.take().map(|admitted| admitted.send(()));
    Ok(dispatch::send(call, inbound, plan, pins).await?)
}

/// Asks about a job that is already paid for, such as a video. The call goes to the given target and credential, and
/// skips the other stages, so it is served even if the key's budget is spent.
pub(crate) async fn poll_job(
    mut call: Box<ModelCall>,
    inbound: Inbound,
    plan: Plan,
    credential: u64,
) -> Result<Reply, CallError> {
    call.start();
    call.record_request(&inbound, &plan);
    let outcome = match quota::count_poll(&call.context).await {
        Err(refusal) => Err(refusal.into()),
        Ok(()) => dispatch::send(&mut call, inbound, plan, vec![credential]).await.map_err(StageError::from),
    };
    Reply::new(call, outcome).await
}

/// Runs a chat request that Waypost or a plugin makes on a caller's behalf.
pub(crate) async fn chat(context: RequestContext, request: &Value) -> Result<Reply, CallError> {
    let inbound = Inbound::parse(Api::Chat, request.to_string().into(), &HeaderMap::new())?;
    run(ModelCall::new(Api::Chat, Arc::new(context)), inbound).await
}

/// The same as [`chat`], for a request that does not stream.
pub(crate) async fn complete(context: RequestContext, request: &Value) -> Result<Completed, ApiError> {
    let reply = chat(context, request).await.map_err(|failed| failed.error)?;
    let streams = || ApiError::new(StatusCode::BAD_REQUEST, "invalid_type", "`stream` must be false.");
    let body = reply.whole().and_then(|bytes| serde_json::from_slice(bytes).ok()).ok_or_else(streams)?;
    Ok(reply.completed(body))
}
