//! What a caller's key lets a request do: which targets it may reach, and the most that it can cost.

use http::StatusCode;
use waypost_auth::Need;
use waypost_providers::{Api, ApiError, Inbound, Usage};
use waypost_registry::{Key, store::Money};
use waypost_routing::{Ask, Link, Plan, Target};

use crate::{Runtime, admit::Admitted, turn::Refused, vision};

/// For what a provider adds to a prompt, such as its instructions for tools.
const HIDDEN_PROMPT_TOKENS: u64 = 512;
/// Where neither the client nor the model's metadata limits the output.
const UNLIMITED_OUTPUT_TOKENS: u64 = 128_000;
/// Longer than most answers, yet short enough that a crash does not empty the budget of a client that asks for all.
const LIKELY_OUTPUT_TOKENS: u64 = 4096;

/// A fallback that the key may not use is passed over. If it is the target that was asked for, the request is refused.
pub(crate) async fn bar_forbidden(
    runtime: &Runtime,
    key: &Key,
    ask: &Ask<'_>,
    plan: &mut Plan,
) -> Result<(), ApiError> {
    let Some(names) = &key.grant.models else { return Ok(()) };
    let allowed = runtime.snapshot.allows(names, ask, &plan.targets).await;
    for (at, (target, _)) in plan.targets.iter_mut().zip(allowed).enumerate().filter(|(_, (_, allowed))| !allowed) {
        if at == 0 {
            let granted = if names.is_empty() { "no model".to_owned() } else { names.join(", ") };
            let message = format!("This key may not use {target}. It may use: {granted}.");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "model_not_allowed", message));
        }
        target.bar("this key may not use it");
    }
    Ok(())
}

pub(crate) fn bar_unpriced(key: &Key, inbound: &Inbound, plan: &mut Plan) -> Result<(), ApiError> {
    let is_checked = |target: &Target| key.grant.budget.is_some() && target.link().is_ok();
    for (at, target) in plan.targets.iter_mut().enumerate().filter(|(_, target)| is_checked(target)) {
        let Some(cure) = unpriced(inbound, target) else { continue };
        if at == 0 {
            let message = format!("This key has a budget, and the price of {target} is unknown{cure}.");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "price_unknown", message));
        }
        target.bar("this key has a budget, and its price is unknown");
    }
    Ok(())
}

/// Where this request's price at a target is unknown, the end of a sentence that says so.
fn unpriced(inbound: &Inbound, target: &Target) -> Option<String> {
    let setting = || format!("providers.{}.models.{}.cost", target.provider.id, target.model);
    let Some(prices) = target.prices() else {
        return Some(format!(". The operator can run `waypost models update`, or set {}", setting()));
    };
    let is_free = prices.input == 0.0 && prices.output == 0.0 && prices.unit.is_none_or(|usd| usd == 0.0);
    match inbound.api() {
        _ if is_free => None,
        // Few media replies count tokens, so a price for tokens alone would make them all but free.
        Api::Media(_) => prices.unit.is_none().then(|| {
            format!(
                " for media. The operator can set {}.unit; for a model that charges by the token, to 0 beside `input` \
                 and `output`",
                setting()
            )
        }),
        _ if prices.input == 0.0 && prices.output == 0.0 => {
            Some(format!(" for tokens. The operator can set `input` and `output` in {}", setting()))
        }
        _ => inbound.unpriced_option().map(|field| format!(" with `{field}` set so. Leave that field out")),
    }
}

pub(crate) fn need(runtime: &Runtime, key: &Key, inbound: &Inbound, plan: &Plan, tokens: u64) -> Need {
    let usable = plan.targets.iter().filter(|target| key.grant.budget.is_some() && target.link().is_ok());
    let is_described = key.grant.budget.is_some() && vision::may_be_needed(&runtime.snapshot, plan);
    let added = HIDDEN_PROMPT_TOKENS + if is_described { vision::most_tokens(inbound) } else { 0 };
    // A token is at least a byte.
    let most_prompt = tokens.max(inbound.bytes().len() as u64) + added;
    let most_costs = usable.clone().filter_map(|target| most_cost(inbound, most_prompt, target));
    Need {
        tokens,
        most_cost: most_costs.max().unwrap_or_default(),
        likely_cost: usable.filter_map(|target| likely_cost(inbound, tokens, target)).max().unwrap_or_default(),
        patience: runtime.snapshot.policy.first_token_timeout,
        fail_open: runtime.settings.store.budgets_fail_open,
    }
}

/// The dearest way to take a prompt is to keep it in a cache for an hour.
fn most_cost(inbound: &Inbound, mut prompt: u64, target: &Target) -> Option<Money> {
    let (info, prices) = (&target.info, target.prices()?);
    if !matches!(inbound.api(), Api::Embeddings | Api::Completions) {
        prompt = prompt.min(info.context_length.unwrap_or(u64::MAX));
    }
    let output = Usage { output: most_output(inbound, target).saturating_mul(inbound.choices()), ..Usage::default() };
    let tokens = match prices.cache_write {
        Some(_) => Money::of(&Usage { cache_write: prompt, cache_write_1h: prompt, ..output }, &prices),
        None => Money::of(&Usage { input: prompt, ..output }, &prices),
    };
    Some(tokens + Money::of_units(inbound.units(), &prices))
}

fn likely_cost(inbound: &Inbound, estimate: u64, target: &Target) -> Option<Money> {
    let prices = target.prices()?;
    let output = most_output(inbound, target).min(LIKELY_OUTPUT_TOKENS).saturating_mul(inbound.choices());
    let usage = Usage { input: estimate, output, ..Usage::default() };
    Some(Money::of(&usage, &prices) + Money::of_units(inbound.units(), &prices))
}

/// Of each choice.
fn most_output(inbound: &Inbound, target: &Target) -> u64 {
    let limit = target.info.max_output_tokens.or(target.info.context_length);
    let asked = inbound.max_output().filter(|_| target.link().is_ok_and(Link::sends_output_limit));
    asked.into_iter().chain(limit).min().unwrap_or(UNLIMITED_OUTPUT_TOKENS)
}

/// For a call to a tool, a command or a plugin's route. It counts as a request, and holds nothing while it runs.
pub(crate) async fn count_request(admitted: &Admitted) -> Result<(), Refused> {
    let Some(key) = admitted.caller.key() else { return Ok(()) };
    let Runtime { snapshot, settings, .. } = &*admitted.runtime;
    let (patience, fail_open) = (snapshot.policy.first_token_timeout, settings.store.budgets_fail_open);
    admitted.gateway.accounts.reserve(key, Need { patience, fail_open, ..Need::default() }).await?;
    Ok(())
}
