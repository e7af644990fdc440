//! Applies the tool hooks to the tools that a client runs itself.
//!
//! It wraps the pipeline. Before it, the hooks see the client's tool [`results`]. After it, they judge the model's
//! [`calls`]. A call that they block never reaches the client: the model is told why, and asked again.

mod calls;
mod results;
mod rounds;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use waypost_providers::Inbound;
use waypost_registry::HookPoint;

use self::results::transform_results;
use crate::pipeline::{self, call::ModelCall, error::CallError, output::Output};

type Running = BoxFuture<'static, Result<Output, CallError>>;
/// Gets the answer to a request.
type Model = fn(Box<ModelCall>, Inbound) -> Running;

/// The pipeline, as a [`Model`].
pub(crate) fn call_model(call: Box<ModelCall>, inbound: Inbound) -> Running {
    pipeline::run(call, inbound).map_ok(Output::from).boxed()
}

pub(crate) fn run(call: Box<ModelCall>, inbound: Inbound, model: Model) -> Running {
    if call.context.runtime.registries.hooks.is_empty() {
        return model(call, inbound);
    }
    Box::pin(async move {
        let runtime = &call.context.runtime;
        let is_guarded = runtime.has_hook(HookPoint::PreToolCall) || runtime.has_hook(HookPoint::ToolRequest);
        match transform_results(&call.context, inbound).await {
            Ok(inbound) if is_guarded && inbound.api().is_conversation() => rounds::run(call, inbound, model).await,
            Ok(inbound) => model(call, inbound).await,
            Err(refusal) => Err(call.refuse(refusal)),
        }
    })
}
