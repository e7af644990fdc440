//! Checks what the caller's key may reach: models, prices, and things that are stored at a provider.
//!
//! If the key may not use the plan's first target, the request is refused. A fallback that it may not use is skipped.

use std::borrow::Cow;

use futures_util::FutureExt;
use http::StatusCode;
use waypost_providers::{Api, ApiError, Inbound, Operation};
use waypost_registry::Key;
use waypost_routing::{Plan, RouteQuery, Snapshot, Target};

use super::context::RequestContext;

const MAX_INNER_MODELS: usize = 64;

/// Applies the `models` lists of the key and of its team.
pub(super) async fn check_models(
    snapshot: &Snapshot,
    key: &Key,
    query: &RouteQuery<'_>,
    plan: &mut Plan,
) -> Result<(), ApiError> {
    for (list, names) in key.model_lists().enumerate() {
        let who = if list == 0 && key.grant.models.is_some() { "This key" } else { "This key's team" };
        let allowed = snapshot.allows(names, query, &plan.targets).await;
        for (at, (target, _)) in plan.targets.iter_mut().zip(allowed).enumerate().filter(|(_, (_, allowed))| !allowed) {
            if at == 0 {
                let asked =
                    plan.route.name.as_ref().map_or_else(|| target.to_string(), |it| format!("the route `{it}`"));
                let granted = if names.is_empty() { "no model".to_owned() } else { names.join(", ") };
                let message = format!("{who} may not use {asked}. It may use: {granted}.");
                return Err(ApiError::new(StatusCode::FORBIDDEN, "model_not_allowed", message));
            }
            target.exclude("this key may not use it");
        }
    }
    Ok(())
}

/// Whether each target is in both the key's list of models and its team's.
pub(crate) async fn allowed(
    snapshot: &Snapshot,
    key: Option<&Key>,
    query: &RouteQuery<'_>,
    targets: &[Target],
) -> Vec<bool> {
    let mut allowed = vec![true; targets.len()];
    for names in key.map(|key| key.model_lists().collect::<Vec<_>>()).unwrap_or_default() {
        let by_list = snapshot.allows(names, query, targets).await;
        allowed.iter_mut().zip(by_list).for_each(|(is_allowed, by_list)| *is_allowed &= by_list);
    }
    allowed
}

/// The checks that depend on the whole body, and not only on the model that it names.
pub(super) async fn check_body(context: &RequestContext, inbound: &Inbound, plan: &mut Plan) -> Result<(), ApiError> {
    if let Some(key) = context.caller.key() {
        check_prices(key, inbound, plan)?;
    }
    let inner = inbound.inner_models();
    if inner.is_empty() { Ok(()) } else { check_inner_models(context, inbound.api(), &inner, plan).boxed().await }
}

/// A key may name only ids that its own requests stored at a provider, or was granted. The operator may name any.
pub(super) async fn check_stored_ids(context: &RequestContext, inbound: &Inbound) -> Result<(), ApiError> {
    let named = context.caller.key().map(|_| inbound.stored_ids()).unwrap_or_default();
    if named.is_empty() { Ok(()) } else { context.gateway.stored_ids.check(&context.caller, named).boxed().await }
}

/// A request can name other models for the provider to call, such as an advisor. This applies the key's `models` list
/// and budget to them, and records their prices in the plan.
async fn check_inner_models(
    context: &RequestContext,
    api: Api,
    names: &[Cow<'_, str>],
    plan: &mut Plan,
) -> Result<(), ApiError> {
    if names.len() > MAX_INNER_MODELS {
        let message = format!("The request names over {MAX_INNER_MODELS} other models.");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_model", message));
    }
    let key = context.caller.key();
    for (at, target) in plan.targets.iter_mut().enumerate() {
        // Only a forwarded request can reach an inner model, because translation drops those fields.
        let is_conversation = matches!(api.operation(), Operation::Conversation | Operation::CountTokens);
        if !target
            .client()
            .is_ok_and(|client| !is_conversation || client.api_mode(api, &target.model) == api.api_mode())
        {
            continue;
        }
        let inner: Vec<_> = names.iter().map(|name| Target::new(&target.provider, name)).collect();
        target.inner_prices = inner.iter().filter_map(|it| it.prices().map(Cow::into_owned)).collect();
        let allowed = allowed(&context.runtime.snapshot, key, &RouteQuery::default(), &inner).await;
        let forbidden = inner.iter().zip(allowed).find(|(_, is_allowed)| !is_allowed);
        let unpriced = inner.iter().find(|it| key.is_some_and(Key::has_budget) && it.prices().is_none());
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

/// A key with a budget may use only targets whose price for this request is known.
fn check_prices(key: &Key, inbound: &Inbound, plan: &mut Plan) -> Result<(), ApiError> {
    let is_checked = |target: &Target| key.has_budget() && target.client().is_ok();
    for (at, target) in plan.targets.iter_mut().enumerate().filter(|(_, target)| is_checked(target)) {
        let Some(hint) = unpriced(inbound, target) else { continue };
        if at == 0 {
            let message = format!("This key has a budget, and the price of {target} is unknown{hint}.");
            return Err(ApiError::new(StatusCode::FORBIDDEN, "price_unknown", message));
        }
        target.exclude("this key has a budget, and its price is unknown");
    }
    Ok(())
}

/// If this request's price at the target is unknown, returns the end of the error message, which says how to fix it.
fn unpriced(inbound: &Inbound, target: &Target) -> Option<String> {
    let setting = || format!("providers.{}.models.{}.cost", target.provider.id, target.model);
    let Some(prices) = target.prices() else {
        return Some(format!(". The operator can run `waypost models update`, or set {}", setting()));
    };
    let is_free = prices.input == 0.0 && prices.output == 0.0 && prices.unit.is_none_or(|usd| usd == 0.0);
    match inbound.api() {
        _ if is_free => None,
        Api::Media(media) if media.scores_text() => None,
        // Few media replies report tokens, so with token prices alone most calls would be booked as free.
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
