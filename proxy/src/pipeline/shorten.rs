//! Shortens a conversation that fits none of its targets, with the route's context engine.

use http::StatusCode;
use tokio::time::timeout;
use waypost_providers::{ApiError, FailureKind, Inbound};
use waypost_registry::{Origin, Summary};
use waypost_routing::{Answer, Attempt, Exhausted, FailoverInput};

use super::{call::ModelCall, context::RequestContext};

/// Token counts are estimates, so the first summary may not be short enough.
const MAX_TRIES: u32 = 2;

/// An engine's own calls are side calls. Those are never shortened, so an engine can't recurse.
pub(super) fn applies(context: &RequestContext, input: &FailoverInput) -> bool {
    input.plan.route.context_engine.is_some() && !context.options.is_side_call && input.inbound.api().is_conversation()
}

/// Runs the failover. The prompt is shortened first if it is known to be too long, and again after an overflow.
pub(super) async fn send(call: &mut ModelCall, mut input: FailoverInput) -> Result<Answer, Exhausted> {
    let change = shorten_in_advance(call, &mut input).await;
    let mut answer = match call.context.gateway.failover.run(&input, &mut call.record.log).await {
        Err(exhausted) if exhausted.error.is_overflow() => retry(call, input, exhausted).await?,
        outcome => outcome?,
    };
    answer.changes.extend(change.map(Into::into));
    Ok(answer)
}

/// Some servers silently truncate a long prompt, so when every target's context size is known, we don't wait for an
/// error. The prompt's size is only an estimate, so one that can't be shortened is still sent.
async fn shorten_in_advance(call: &mut ModelCall, input: &mut FailoverInput) -> Option<String> {
    let usable = input.plan.targets.iter().filter(|target| target.client().is_ok());
    let windows: Option<Vec<_>> = usable.map(|target| target.info.context_length).collect();
    let window = windows?.into_iter().max().filter(|window| input.inbound.estimate_tokens() > *window)?;
    let shorter = summarise(call, input, for_prompt(window, &input.inbound)).await.inspect_err(|why| {
        // The reason may be a provider's error, which may quote the prompt.
        let (engine, why) = (engine_name(input), call.record.prompt.is_some().then_some(why));
        tracing::warn!(engine, why, "a prompt that seems to fit no target could not be shortened, and is sent whole");
    });
    let (inbound, change) = shorter.ok()?;
    input.inbound = inbound;
    Some(change)
}

async fn retry(call: &mut ModelCall, input: FailoverInput, mut exhausted: Exhausted) -> Result<Answer, Exhausted> {
    let mut max_tokens = tokens_that_fit(&input.inbound, call.record.log.attempts());
    for _ in 0..MAX_TRIES {
        let before = call.record.log.attempts().len();
        if call.record.log.calls() >= input.policy.max_attempts as usize {
            break;
        }
        let (inbound, change) = match summarise(call, &input, max_tokens).await {
            Ok(shorter) => shorter,
            Err(why) => {
                let engine = engine_name(&input);
                exhausted.error.message += &format!(" The context engine `{engine}` could not shorten it: {why}");
                break;
            }
        };
        let (shorter, log) = (FailoverInput { inbound, ..input.clone() }, &mut call.record.log);
        match call.context.gateway.failover.run(&shorter, log).await {
            Ok(mut answer) => {
                answer.changes.push(change.into());
                return Ok(answer);
            }
            Err(again) if log.attempts()[before..].iter().any(overflowed) => {
                (exhausted, max_tokens) = (again, shorter.inbound.estimate_tokens() * 2 / 3);
            }
            // The log still has the first overflow, but the shortened request failed for another reason.
            Err(again) if again.error.is_overflow() => {
                let message = format!("No target answered the shortened request: {log}");
                let error = ApiError::new(StatusCode::BAD_GATEWAY, "all_targets_failed", message);
                let error = ApiError { attempts: again.error.attempts, ..error };
                return Err(Exhausted { error, native_body: None, is_retryable: true });
            }
            Err(again) => return Err(again),
        }
    }
    Err(exhausted)
}

fn overflowed(attempt: &Attempt) -> bool {
    attempt.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Overflow)
}

/// The largest prompt that any of the overflowed targets should take, scaled from its token count to our estimate.
fn tokens_that_fit(inbound: &Inbound, attempts: &[Attempt]) -> u64 {
    let estimate = inbound.estimate_tokens();
    let at = |attempt: &Attempt| {
        let failure = attempt.failure.as_ref()?;
        let window = failure.context_tokens.map(u64::from).or(attempt.target.info.context_length)?;
        let counted = failure.prompt_tokens.map_or(estimate, u64::from).max(estimate);
        for_prompt(window, inbound).saturating_mul(estimate).checked_div(counted)
    };
    let fits = attempts.iter().filter(|attempt| overflowed(attempt)).filter_map(at).max();
    fits.unwrap_or(estimate / 2).min(estimate - estimate / 10)
}

/// The part of a context window that is left for the prompt, after room for the answer.
fn for_prompt(window: u64, inbound: &Inbound) -> u64 {
    window - inbound.max_output().unwrap_or(window / 8).min(window / 2)
}

fn engine_name(input: &FailoverInput) -> &str {
    input.plan.route.context_engine.as_deref().unwrap_or_default()
}

/// Returns the request with its oldest turns summarised, and the change to report to the client.
async fn summarise(call: &mut ModelCall, input: &FailoverInput, max_tokens: u64) -> Result<(Inbound, String), String> {
    if let Some(callbacks) = &call.callbacks {
        callbacks.budget.release();
        callbacks.forget_described().await;
    }
    let (context, inbound, name) = (&call.context, &input.inbound, engine_name(input));
    let engines = &context.runtime.registries.context_engines;
    let engine = engines.get(name).ok_or("no plugin that is running has an engine of that name")?;
    let passages = inbound.passages();
    let fixed = inbound.estimate_tokens().saturating_sub(passages.iter().map(|passage| passage.tokens).sum());
    let room = max_tokens.saturating_sub(fixed);
    if !matches!(passages.as_slice(), [_, .., last] if last.tokens < room) {
        return Err("the instructions, the tools and the last turn leave no room".to_owned());
    }
    let origin = Origin { plugin: engines.plugin_of(name).cloned(), is_side_call: true, ..context.origin() };
    let host = context.gateway.host();
    let summary = timeout(input.policy.deadline, engine.summarise(&passages, room, &origin, &*host)).await;
    let Summary { replaces, text } = summary.map_err(|_| "it ran out of time")??;
    let shorter =
        inbound.with_summary(replaces, &text).ok_or("its summary must replace some turns, and not the last")?;
    let (shorter, messages) = shorter.map_err(|error| error.message)?;
    call.measure(&shorter);
    Ok((shorter, format!("summarised:{messages}_messages")))
}
