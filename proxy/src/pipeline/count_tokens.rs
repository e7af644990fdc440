//! Counting a prompt's tokens. Clients ask often and must not be kept waiting, so an estimate beats a fallback.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::json;
use waypost_config::RoutingSettings;
use waypost_providers::{FailureKind, Inbound};
use waypost_routing::{Answer, AttemptLog, Body, Exhausted, FailoverInput, Plan};

use crate::pipeline::authenticate::RequestContext;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn count(
    admitted: &RequestContext,
    mut plan: Plan,
    inbound: &Inbound,
    headers: &HeaderMap,
    trail: &mut AttemptLog,
) -> Result<Answer, Exhausted> {
    let has_fallbacks = plan.targets.len() > 1;
    let first_usable = plan.targets.iter().position(|target| target.client().is_ok());
    plan.targets.truncate(first_usable.unwrap_or_default() + 1);
    plan.timeout = Some(TIMEOUT);
    let policy = &RoutingSettings { retries: 0, ..admitted.runtime.snapshot.policy.clone() };
    let input = FailoverInput { policy, plan: &plan, inbound, headers, pins: &[], described: None };
    let mut exhausted = match admitted.gateway.counter.walk(input, trail).await {
        Ok(answer) => return Ok(answer),
        Err(exhausted) => exhausted,
    };

    match trail.attempts().last().and_then(|attempt| Some((attempt.failure.as_ref()?, &attempt.target.model))) {
        Some((failure, _)) if failure.kind == FailureKind::Invalid => Err(exhausted),
        // Any other 404 is about the route, which many servers lack.
        Some((failure, model))
            if failure.status == Some(StatusCode::NOT_FOUND)
                && failure.message.contains(&**model)
                && !has_fallbacks =>
        {
            (exhausted.error.status, exhausted.error.code) = (StatusCode::NOT_FOUND, "model_not_found");
            Err(exhausted)
        }
        _ => {
            let bytes = json!({"input_tokens": inbound.estimate_tokens()}).to_string().into();
            Ok(Answer { changes: vec!["estimated:input_tokens".into()], body: Body::Whole(bytes) })
        }
    }
}
