//! Resolves a request to the targets that it may be sent to.

use futures_util::FutureExt;
use waypost_providers::{ApiError, Inbound};
use waypost_routing::{Plan, RouteQuery};

use super::{authorize, context::RequestContext, passthrough};

pub(crate) async fn plan(context: &RequestContext, inbound: &Inbound) -> Result<Plan, ApiError> {
    let (options, snapshot) = (&context.options, &context.runtime.snapshot);
    let query = RouteQuery {
        provider: options.provider.as_deref(),
        task: options.task.as_deref(),
        surface: options.surface.as_deref(),
        no_fallback: options.no_fallback,
        ..RouteQuery::of(inbound)
    };
    let is_callers_choice = options.is_callers_own() && !options.has_operators_model;
    if snapshot.policy.closed_model_list && is_callers_choice {
        snapshot.check_listed(&query)?;
    }
    let mut plan = snapshot.plan(&query).await?;
    plan.timeout = options.timeout.or(plan.timeout);
    if let Some(key) = context.caller.key().filter(|key| is_callers_choice && key.model_lists().next().is_some()) {
        authorize::check_models(snapshot, key, &query, &mut plan).boxed().await?;
    }
    if snapshot.has_passthrough {
        passthrough::exclude_others(context, &mut plan);
    }
    Ok(plan)
}
