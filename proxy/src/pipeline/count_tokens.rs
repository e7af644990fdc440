//! Counts a prompt's tokens. Clients ask often and wait for the result, so only the first usable target is asked, once.
//! If it can't count, Waypost answers with its own estimate.

use std::time::Duration;

use http::StatusCode;
use waypost_providers::FailureKind;
use waypost_routing::{Answer, AttemptLog, Body, Exhausted, Failover, FailoverInput};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn send(
    failover: &Failover,
    mut input: FailoverInput,
    log: &mut AttemptLog,
) -> Result<Answer, Exhausted> {
    let has_fallbacks = input.plan.targets.len() > 1;
    let first_usable = input.plan.targets.iter().position(|target| target.client().is_ok());
    input.plan.targets.truncate(first_usable.unwrap_or_default() + 1);
    (input.plan.timeout, input.policy.retries) = (Some(TIMEOUT), 0);
    input.pins.clear();
    let mut exhausted = match failover.run(&input, log).await {
        Ok(answer) => return Ok(answer),
        Err(exhausted) => exhausted,
    };

    match log.attempts().last().and_then(|attempt| Some((attempt.failure.as_ref()?, &attempt.target.model))) {
        Some((failure, _)) if failure.kind == FailureKind::Invalid => Err(exhausted),
        // A 404 that does not name the model means that the provider has no such route, which is common.
        Some((failure, model))
            if failure.status == Some(StatusCode::NOT_FOUND)
                && failure.message.contains(&**model)
                && !has_fallbacks =>
        {
            (exhausted.error.status, exhausted.error.code) = (StatusCode::NOT_FOUND, "model_not_found");
            Err(exhausted)
        }
        _ => {
            let bytes = input.inbound.api().count_body(input.inbound.estimate_tokens());
            Ok(Answer { changes: vec!["estimated:input_tokens".into()], body: Body::Whole(bytes) })
        }
    }
}
