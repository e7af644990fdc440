//! Applies the rates, concurrency and budgets of a key and its team. Before any call, the most that it can cost is reserved.

use futures_util::{FutureExt, future::BoxFuture};
use http::StatusCode;
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use waypost_auth::{QuotaError, QuotaRequest, Reservation};
use waypost_config::Cost;
use waypost_providers::{Inbound, Operation, Usage};
use waypost_registry::{Key, store::Limits, store::Money};
use waypost_routing::{BudgetShare, Plan, RequestSize, Target, ordinary_cost};

use super::{call::ModelCall, context::RequestContext, error::CallError, vision};

/// An allowance for what a provider adds to a prompt, such as its instructions for tools.
const HIDDEN_PROMPT_TOKENS: u64 = 512;
/// An allowance for searches and other tools that the provider runs. Nothing in the request bounds their cost.
const HOSTED_WORK_USD: f64 = 1.0;

/// A request's reservations. An attempt takes one while it runs, and gives it back with its cost.
#[derive(Default)]
pub(super) struct RequestBudget {
    /// What each attempt needs. `None` for a caller without a key.
    request: Option<QuotaRequest>,
    idle: Mutex<Vec<BudgetShare>>,
}

pub(super) async fn reserve(call: &mut ModelCall, inbound: &Inbound, plan: &Plan) -> Result<RequestBudget, QuotaError> {
    let (context, is_free) = (&call.context, inbound.api().operation() == Operation::CountTokens);
    let Some(key) = context.caller.key().filter(|_| !is_free) else { return Ok(RequestBudget::default()) };
    let (quotas, request) = (&context.gateway.quotas, estimate(context, key, inbound, plan, &call.record.log.size));
    let reservation = if context.options.is_side_call {
        quotas.reserve_for_side_call(key, request).boxed().await?
    } else {
        let (reservation, rate_limits) = quotas.reserve(key, request).boxed().await?;
        call.rate_limits = Some(rate_limits);
        reservation
    };
    Ok(RequestBudget { request: Some(request), idle: Mutex::new(vec![unspent(reservation)]) })
}

/// Fails if the key's budget or request rate is used up. It takes nothing from either.
pub(crate) async fn peek(context: &RequestContext) -> Result<(), QuotaError> {
    let Some(key) = context.caller.key() else { return Ok(()) };
    context.gateway.quotas.peek(key, free_request(context)).await
}

/// Counts a call to a tool, a command or a plugin's route against the key's request rate. It reserves nothing.
pub(crate) async fn count_request(context: &RequestContext) -> Result<(), CallError> {
    let Some(key) = context.caller.key() else { return Ok(()) };
    context.gateway.quotas.reserve(key, free_request(context)).await?;
    Ok(())
}

/// Counts a poll of a job that is already paid for. A key whose budget is spent may still poll, at its usual rate.
pub(crate) async fn count_poll(context: &RequestContext) -> Result<(), CallError> {
    match (count_request(context).await, context.caller.key()) {
        (Err(refusal), Some(key)) if refusal.error.status == StatusCode::PAYMENT_REQUIRED => {
            let rpm = key.grant.rpm.or(key.team.as_ref().and_then(|team| team.settings.rpm));
            let (name, limits) = (format!("polls:{}", key.name).into(), Limits { rpm, ..Limits::default() });
            Ok(context.gateway.quotas.reserve_capacity(&name, limits, 0).await.map(drop)?)
        }
        (counted, _) => counted,
    }
}

impl RequestBudget {
    /// Returns a reservation that covers one more call. If another attempt has the request's own, it makes a new one.
    pub(super) async fn acquire(&self, context: &RequestContext) -> Result<Option<BudgetShare>, QuotaError> {
        let Some((request, key)) = self.request.zip(context.caller.key()) else { return Ok(None) };
        let Some(share) = self.idle.lock().pop() else {
            return Ok(Some(unspent(context.gateway.quotas.reserve_for_side_call(key, request).boxed().await?)));
        };
        // If the renewal fails or is cancelled, the share must still be settled with the request.
        let mut share = scopeguard::guard(share, |share| self.give_back(share));
        let BudgetShare { reservation, spent } = &mut *share;
        reservation.renew(*spent).await?;
        Ok(Some(ScopeGuard::into_inner(share)))
    }

    pub(super) fn give_back(&self, share: BudgetShare) {
        self.idle.lock().push(share);
    }

    /// Releases the reserved money until the next attempt, so that a side call does not wait for its own request.
    pub(super) fn release(&self) {
        self.idle.lock().iter_mut().for_each(|share| share.reservation.release_budget(share.spent));
    }

    /// `tokens` is what all attempts used. Returns a write of the budget lease, if one is due.
    pub(super) fn settle(&self, mut tokens: u64) -> Option<BoxFuture<'static, ()>> {
        let settle = |share: BudgetShare| share.reservation.settle(std::mem::take(&mut tokens), share.spent);
        self.idle.lock().drain(..).map(settle).fold(None, |earlier, write| write.or(earlier))
    }
}

fn unspent(reservation: Reservation) -> BudgetShare {
    BudgetShare { reservation, spent: Money(0) }
}

fn free_request(context: &RequestContext) -> QuotaRequest {
    QuotaRequest {
        max_wait: context.runtime.snapshot.policy.first_token_timeout,
        user: context.budgeted_user(),
        fail_open: context.runtime.settings.store.budgets_fail_open,
        ledger_is_failing: context.gateway.ledger_fault().is_some(),
        ..QuotaRequest::default()
    }
}

/// Takes the highest cost over all of the plan's targets, since any of them may be the one that answers.
fn estimate(context: &RequestContext, key: &Key, inbound: &Inbound, plan: &Plan, size: &RequestSize) -> QuotaRequest {
    let mut request = QuotaRequest { tokens: size.prompt_tokens, ..free_request(context) };
    if !key.has_budget() {
        return request;
    }
    let is_described = vision::may_be_needed(&context.runtime.snapshot, plan);
    let added = HIDDEN_PROMPT_TOKENS + if is_described { vision::most_tokens(inbound) } else { 0 };
    // The upper bound is one token for each byte.
    let most_prompt = size.prompt_tokens.max(inbound.bytes().len() as u64) + added;
    let mut least_ordinary: Option<Money> = None;
    for target in plan.targets.iter().filter(|target| target.client().is_ok()) {
        let Some(prices) = target.highest_prices() else { continue };
        let own = max_cost(inbound, most_prompt, size.most_output(target), target, &prices);
        request.max_cost =
            request.max_cost.max(own + size.units_cost(size.most_units, &prices) + size.added_cost(target, &prices));
        request.crash_cost = request.crash_cost.max(size.crash_cost(target, &prices));
        let ordinary = Some(ordinary_cost(&prices) + Money::of_units(size.ordinary_units(), &prices));
        least_ordinary = ordinary.filter(|cost| cost.0 > 0).into_iter().chain(least_ordinary).min();
    }
    if request.max_cost > Money(0) && size.hosted_uses > 0 {
        request.max_cost += Money::from_usd(HOSTED_WORK_USD);
    }
    QuotaRequest { ordinary_cost: least_ordinary.unwrap_or_default(), ..request }
}

/// Prices the prompt as a one-hour cache write, which is the most expensive way for a provider to bill it.
fn max_cost(inbound: &Inbound, mut prompt: u64, output: u64, target: &Target, prices: &Cost) -> Money {
    if !matches!(inbound.api().operation(), Operation::Embeddings | Operation::Completion) {
        prompt = prompt.min(target.info.context_length.unwrap_or(u64::MAX));
    }
    let usage = match prices.cache_write {
        Some(_) => Usage { cache_write: prompt, cache_write_1h: prompt, output, ..Usage::default() },
        None => Usage { input: prompt, output, ..Usage::default() },
    };
    Money::of(&usage, prices)
}
