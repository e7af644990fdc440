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
    let mut plan = snapshot.plan(&query).await?;
    plan.timeout = options.timeout.or(plan.timeout);
    if let Some(allowed) = context.caller.key().and_then(|key| key.grant.models.as_deref())
        && options.is_callers_own()
        && !options.has_operators_model
    {
        authorize::check_models(snapshot, allowed, &query, &mut plan).boxed().await?;
    }
    if snapshot.has_passthrough {
        passthrough::exclude_others(context, &mut plan);
    }
    Ok(plan)
}
