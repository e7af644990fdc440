//! What a caller's key lets a request do: which targets it may reach, and the most that it can cost.

use std::borrow::Cow;

use http::StatusCode;
use waypost_auth::QuotaRequest;
use waypost_config::Cost;
use waypost_providers::{Api, ApiError, Inbound, Usage};
use waypost_registry::{Key, store::Money};
use waypost_routing::{Plan, RequestSize, RouteQuery, Target, ordinary_cost};

use crate::{
    gateway::runtime::Runtime,
    pipeline::{Refused, authenticate::RequestContext, vision},
};

/// For what a provider adds to a prompt, such as its instructions for tools.
const HIDDEN_PROMPT_TOKENS: u64 = 512;
const MAX_INNER_MODELS: usize = 64;
/// For searches, other tools that the provider runs, and input that it fetches. Nothing in the request bounds them.
const HOSTED_WORK_USD: f64 = 1.0;

/// A fallback that the key may not use is passed over. If it is the target that was asked for, the request is refused.
pub(crate) async fn bar_forbidden(
    runtime: &Runtime,
    key: &Key,
    query: &RouteQuery<'_>,
    plan: &mut Plan,
) -> Result<(), ApiError> {
    let Some(names) = &key.grant.models else { return Ok(()) };
    let allowed = runtime.snapshot.allows(names, query, &plan.targets).await;
    for (at, (target, _)) in plan.targets.iter_mut().zip(allowed).enumerate().filter(|(_, (_, allowed))| !allowed) {
        if at == 0 {
            let granted = if names.is_empty() { "no model".to_owned() } else { names.join(", ") };
            let message = format!("This key may not use {target}. It may use: {granted}.");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "model_not_allowed", message));
        }
        target.exclude("this key may not use it");
    }
    Ok(())
}

/// Holds the models that a request names inside, such as an advisor, to the key's list and budget, and notes their prices.
pub(crate) async fn check_inner_models(
    admitted: &RequestContext,
    api: Api,
    names: &[Cow<'_, str>],
    plan: &mut Plan,
) -> Result<(), ApiError> {
    if names.len() > MAX_INNER_MODELS {
        let message = format!("The request names over {MAX_INNER_MODELS} other models.");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_model", message));
    }
    let grant = admitted.caller.key().map(|key| &key.grant);
    for (at, target) in plan.targets.iter_mut().enumerate() {
        // A translation into another dialect leaves such fields out.
        let is_conversation = matches!(api, Api::Chat | Api::Responses | Api::Messages | Api::CountTokens);
        if !target
            .client()
            .is_ok_and(|client| !is_conversation || client.api_mode(api, &target.model) == api.api_mode())
        {
            continue;
        }
        let inner: Vec<_> = names.iter().map(|name| Target::new(&target.provider, name)).collect();
        target.inner_prices = inner.iter().filter_map(|it| it.prices().map(Cow::into_owned)).collect();
        let allowed = match grant.and_then(|grant| grant.models.as_deref()) {
            Some(granted) => admitted.runtime.snapshot.allows(granted, &RouteQuery::default(), &inner).await,
            None => Vec::new(),
        };
        let forbidden = inner.iter().zip(allowed).find(|(_, is_allowed)| !is_allowed);
        let unpriced =
            inner.iter().find(|it| grant.is_some_and(|grant| grant.budget.is_some()) && it.prices().is_none());
        let (code, inner, why) = match (forbidden, unpriced) {
            (Some((inner, _)), _) => ("model_not_allowed", inner, "this key may not use it"),
            (_, Some(inner)) => ("price_unknown", inner, "its price is unknown, and this key has a budget"),
            _ => continue,
        };
        if at == 0 {
            let message = format!("The request also names {:.200}, but {why}. Leave it out.", inner.to_string());
            return Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
        }
        target.exclude(&format!("the request also names another model, but {why}"));
    }
    Ok(())
}

pub(crate) fn bar_unpriced(key: &Key, inbound: &Inbound, plan: &mut Plan) -> Result<(), ApiError> {
    let is_checked = |target: &Target| key.grant.budget.is_some() && target.client().is_ok();
    for (at, target) in plan.targets.iter_mut().enumerate().filter(|(_, target)| is_checked(target)) {
        let Some(cure) = unpriced(inbound, target) else { continue };
        if at == 0 {
            let message = format!("This key has a budget, and the price of {target} is unknown{cure}.");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "price_unknown", message));
        }
        target.exclude("this key has a budget, and its price is unknown");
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

/// For a request that costs nothing.
pub(crate) fn no_need(admitted: &RequestContext) -> QuotaRequest {
    QuotaRequest {
        max_wait: admitted.runtime.snapshot.policy.first_token_timeout,
        fail_open: admitted.runtime.settings.store.budgets_fail_open,
        ledger_is_failing: admitted.gateway.ledger_fault().is_some(),
        ..QuotaRequest::default()
    }
}

pub(crate) fn need(
    admitted: &RequestContext,
    key: &Key,
    inbound: &Inbound,
    plan: &Plan,
    size: &RequestSize,
) -> QuotaRequest {
    let mut need = QuotaRequest { tokens: size.prompt_tokens, ..no_need(admitted) };
    if key.grant.budget.is_none() {
        return need;
    }
    let is_described = vision::may_be_needed(&admitted.runtime.snapshot, plan);
    let added = HIDDEN_PROMPT_TOKENS + if is_described { vision::most_tokens(inbound) } else { 0 };
    // A token is at least a byte.
    let most_prompt = size.prompt_tokens.max(inbound.bytes().len() as u64) + added;
    let mut least_ordinary: Option<Money> = None;
    for target in plan.targets.iter().filter(|target| target.client().is_ok()) {
        let Some(prices) = target.highest_prices() else { continue };
        let own = max_cost(inbound, most_prompt, size.most_output(target), target, &prices);
        need.max_cost =
            need.max_cost.max(own + size.units_cost(size.most_units, &prices) + size.added_cost(target, &prices));
        need.likely_cost = need.likely_cost.max(size.crash_cost(target, &prices));
        let ordinary = Some(ordinary_cost(&prices) + Money::of_units(size.ordinary_units(), &prices));
        least_ordinary = ordinary.filter(|cost| cost.0 > 0).into_iter().chain(least_ordinary).min();
    }
    if need.max_cost > Money(0) && size.hosted_uses > 0 {
        need.max_cost += Money::from_usd(HOSTED_WORK_USD);
    }
    QuotaRequest { ordinary_cost: least_ordinary.unwrap_or_default(), ..need }
}

/// The dearest way to take a prompt is to keep it in a cache for an hour.
fn max_cost(inbound: &Inbound, mut prompt: u64, output: u64, target: &Target, prices: &Cost) -> Money {
    if !matches!(inbound.api(), Api::Embeddings | Api::Completions) {
        prompt = prompt.min(target.info.context_length.unwrap_or(u64::MAX));
    }
    let usage = match prices.cache_write {
        Some(_) => Usage { cache_write: prompt, cache_write_1h: prompt, output, ..Usage::default() },
        None => Usage { input: prompt, output, ..Usage::default() },
    };
    Money::of(&usage, prices)
}

/// For a call to a tool, a command or a plugin's route. It counts as a request, and holds nothing while it runs.
pub(crate) async fn count_request(admitted: &RequestContext) -> Result<(), Refused> {
    let Some(key) = admitted.caller.key() else { return Ok(()) };
    admitted.gateway.quotas.reserve(key, no_need(admitted)).await?;
    Ok(())
}
