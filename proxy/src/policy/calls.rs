//! Judges the tool calls in one answer.

use http::StatusCode;
use serde_json::Value;
use waypost_providers::{ApiError, WholeAnswer};

use crate::{hooks::Hooks, pipeline::context::RequestContext};

const MAX_CALLS: usize = 256;
const NOT_RUN: &str = "This call was not run, because another call in the same turn was blocked. Make it again if you \
                       still need it.";

pub(super) enum Judgement {
    Allowed,
    /// The answer with the arguments that the hooks changed.
    Changed(WholeAnswer),
    Blocked(Blocked),
}

pub(super) struct Blocked {
    /// What the model is told of each call. None of them is run, since the later ones may rely on the blocked one.
    pub(super) errors: Vec<String>,
    /// The first call that was blocked, and why.
    pub(super) first: usize,
    pub(super) refusal: ApiError,
}

/// Fails if a hook does.
pub(super) async fn judge(context: &RequestContext, answer: &WholeAnswer) -> Result<Judgement, ApiError> {
    let (calls, origin, tools) = (answer.calls(), context.origin(), &context.runtime.client_tools);
    if calls.len() > MAX_CALLS {
        let message = format!("The model made over {MAX_CALLS} tool calls at once, which is more than hooks check.");
        return Err(ApiError::new(StatusCode::BAD_GATEWAY, "tool_blocked", message));
    }
    let hooks = Hooks { registries: &context.runtime.registries, origin: &origin };
    let (mut changes, mut errors, mut first_refusal) = (Vec::new(), Vec::new(), None);
    for (at, call) in calls.iter().enumerate() {
        let mut about: Value = tools.describe(call);
        let refusal = match hooks.judge_call(&context.gateway.telemetry, &mut about).await {
            Ok(approvals) if approvals.is_empty() => {
                changes.push(tools.changed(call, &about["args"]));
                errors.push(NOT_RUN.to_owned());
                continue;
            }
            // There is no way to ask the person behind a client.
            Ok(approvals) => ApiError::new(StatusCode::FORBIDDEN, "tool_blocked", approvals.join("\n")),
            Err(refusal) if refusal.status.is_client_error() => refusal,
            Err(failure) => return Err(failure),
        };
        let (id, name) = (context.id.to_str().ok(), format!("{:.64}", call.name));
        tracing::info!(id, name, caller = context.caller.name(), status = "blocked", "client tool");
        hooks.report_call(&about, "blocked", 0, || Err(refusal.clone()));
        errors.push(format!("This call was blocked by policy, and was not run: {}", refusal.message));
        first_refusal.get_or_insert((at, refusal));
    }
    Ok(match first_refusal {
        Some((first, refusal)) => Judgement::Blocked(Blocked { errors, first, refusal }),
        None if changes.iter().any(Option::is_some) => Judgement::Changed(answer.with_arguments(changes)?),
        None => Judgement::Allowed,
    })
}
