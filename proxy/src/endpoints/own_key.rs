//! `/v1/key`: a caller's own limits and spending.

use axum::response::Response;
use http::HeaderMap;
use serde_json::json;
use waypost_auth::{Account, Holder, limits_of};
use waypost_registry::store::Limits;

use super::admin::{AdminError, fields::joined, flush_ledger, spending::Spending};
use super::respond;
use crate::pipeline::context::{RequestContext, RequestOptions};

const LOOKUPS_A_MINUTE: u32 = 600;

pub(super) async fn describe(mut context: RequestContext, headers: HeaderMap) -> Result<Response, AdminError> {
    context.options = RequestOptions::read(&headers).map_err(Box::new)?;
    let mut own = json!({"name": context.caller.name(), "user": context.user()});
    let Some(key) = context.caller.key() else { return Ok(respond::json(&own)) };
    // It reads the database, so it has a rate limit. That is its own, so that a key at its limits can still ask.
    let (name, limits) =
        (format!("lookups:{}", key.name).into(), Limits { rpm: Some(LOOKUPS_A_MINUTE), ..Limits::default() });
    context.gateway.quotas.reserve_capacity(&name, limits, 0).await.map_err(|refusal| Box::new(refusal.error()))?;
    flush_ledger(&context).await;
    let stores = &context.gateway.stores;
    own = joined(
        joined(own, json!(key.grant)),
        Spending::read(stores, &key.name, limits_of(&key.grant)).await?.to_json(),
    );
    let mut user_budgets = Vec::new();
    for Account { name, limits } in Account::shared_by(key, context.budgeted_user()) {
        let spending = Spending::read(stores, &name, limits).await?.to_json();
        match key.team.as_ref().filter(|_| Holder::of(&name).0 == Holder::Team) {
            Some(team) => own["team"] = joined(joined(json!({"name": team.name}), json!(team.settings)), spending),
            None => user_budgets.push(spending),
        }
    }
    own["user_budgets"] = user_budgets.into();
    Ok(respond::json(&own))
}
