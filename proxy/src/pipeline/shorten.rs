//! A conversation that fits no target: the route's context engine shortens it, before the walk or for another.

use http::StatusCode;
use tokio::time::timeout;
use waypost_providers::{Api, ApiError, FailureKind, Inbound};
use waypost_registry::{Origin, Summary};
use waypost_routing::{Answer, Attempt, AttemptLog, Exhausted, FailoverInput, Plan};

use crate::{
    accounting::record::Record,
    pipeline::{authenticate::RequestContext, options::RequestOptions, vision},
};

/// Sizes are estimates, so the first cut may not be deep enough.
const TRIES: u32 = 2;

/// An engine's own calls are side calls, which are never shortened, so it cannot recurse.
pub(crate) fn may_help(plan: &Plan, options: &RequestOptions, api: Api) -> bool {
    plan.route.context_engine.is_some()
        && !options.is_side_call
        && matches!(api, Api::Chat | Api::Responses | Api::Messages)
}

/// Some servers cut a long prompt in silence, so where every window is known, no refusal is waited for. Gives the
/// change that was made. The size is an estimate, so a prompt that can't be shortened is still tried.
pub(crate) async fn anticipate(
    admitted: &RequestContext,
    plan: &Plan,
    options: &RequestOptions,
    inbound: &mut Inbound,
    trail: &mut AttemptLog,
) -> Option<String> {
    let usable = plan.targets.iter().filter(|target| target.client().is_ok());
    let windows: Option<Vec<_>> = usable.map(|target| target.info.context_length).collect();
    let window = windows?.into_iter().max().filter(|window| inbound.estimate_tokens() > *window)?;
    let engine = plan.route.context_engine.as_deref()?;
    trail.release_budget();
    let shortened = shorten(admitted, options, engine, inbound, for_prompt(window, inbound)).await;
    // The reason may be a provider's error, which may quote the prompt.
    let keeps_prompts = admitted.runtime.settings.ledger.prompts;
    let warn = |why: &String| {
        let why = keeps_prompts.then_some(why);
        tracing::warn!(engine, why, "a prompt that seems to fit no target could not be shortened, and is sent whole");
    };
    let (shorter, change) = shortened.inspect_err(warn).ok()?;
    *inbound = shorter;
    Some(change)
}

/// After an answer, `inbound` is the request that got it.
pub(crate) async fn retry(
    record: &mut Record,
    (plan, options, pins): (&Plan, &RequestOptions, &[u64]),
    inbound: &mut Inbound,
    mut exhausted: Exhausted,
) -> Result<Answer, Exhausted> {
    let Record { admitted, trail, .. } = record;
    let (snapshot, engine) = (&admitted.runtime.snapshot, plan.route.context_engine.as_deref().unwrap_or_default());
    let mut fits = tokens_that_fit(inbound, trail.attempts());
    for _ in 0..TRIES {
        let (before, policy) = (trail.attempts().len(), &snapshot.policy);
        if trail.calls() >= policy.max_attempts as usize {
            break;
        }
        trail.release_budget();
        let (shorter, change) = match shorten(admitted, options, engine, inbound, fits).await {
            Ok(shortened) => shortened,
            Err(why) => {
                exhausted.error.message += &format!(" The context engine `{engine}` could not shorten it: {why}");
                break;
            }
        };
        let described = vision::may_be_needed(snapshot, plan).then(|| vision::described(admitted, options, &shorter));
        let input = FailoverInput { policy, plan, inbound: &shorter, headers: &options.hops, pins, described };
        match admitted.gateway.failover.walk(input, trail).await {
            Ok(mut answer) => {
                answer.changes.push(change.into());
                *inbound = shorter;
                return Ok(answer);
            }
            Err(again) if trail.attempts()[before..].iter().any(overflowed) => {
                (exhausted, fits) = (again, shorter.estimate_tokens() * 2 / 3);
            }
            // The trail still holds the first overflow, but that is no longer why there is no answer.
            Err(again) if again.error.is_overflow() => {
                let message = format!("No target answered the shortened request: {trail}");
                let error = ApiError::new(StatusCode::BAD_GATEWAY, "all_targets_failed", message);
                let error = ApiError { attempts: again.error.attempts, ..error };
                return Err(Exhausted { error, native_body: None, worth_retrying: true });
            }
            Err(again) => return Err(again),
        }
    }
    Err(exhausted)
}

fn overflowed(attempt: &Attempt) -> bool {
    attempt.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Overflow)
}

/// How large a prompt the roomiest target should take, as our estimate counts it.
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

fn for_prompt(window: u64, inbound: &Inbound) -> u64 {
    window - inbound.max_output().unwrap_or(window / 8).min(window / 2)
}

/// The shorter request, and the change as the client is told of it.
async fn shorten(
    admitted: &RequestContext,
    options: &RequestOptions,
    name: &str,
    inbound: &Inbound,
    fits: u64,
) -> Result<(Inbound, String), String> {
    let engines = &admitted.runtime.registries.context_engines;
    let engine = engines.get(name).ok_or("no plugin that is running has an engine of that name")?;
    let passages = inbound.passages();
    let fixed = inbound.estimate_tokens().saturating_sub(passages.iter().map(|passage| passage.tokens).sum());
    let room = fits.saturating_sub(fixed);
    if !matches!(passages.as_slice(), [_, .., last] if last.tokens < room) {
        return Err("the instructions, the tools and the last turn leave no room".to_owned());
    }
    let plugin = engines.plugin_of(name).cloned();
    let origin = Origin { plugin, is_side_call: true, ..options.origin(&admitted.caller) };
    let (host, deadline) = (admitted.gateway.host(), admitted.runtime.snapshot.policy.deadline);
    let summary = timeout(deadline, engine.summarise(&passages, room, &origin, &*host)).await;
    let Summary { replaces, text } = summary.map_err(|_| "it ran out of time")??;
    let shorter =
        inbound.with_summary(replaces, &text).ok_or("its summary must replace some turns, and not the last")?;
    let (shorter, messages) = shorter.map_err(|error| error.message)?;
    Ok((shorter, format!("summarised:{messages}_messages")))
}
