//! Finds requests in the ledger.

use serde_json::{Value, json};
use waypost_registry::store::{Entry, EntryQuery, Page};

use super::{AdminError, fields::joined, invalid, paging};
use crate::cluster::Stores;

const OUTCOMES: [&str; 6] = ["ok", "cached", "refused", "failed", "broken", "cancelled"];

pub fn query(parameters: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<EntryQuery, AdminError> {
    let mut query = EntryQuery::default();
    let EntryQuery { request_id, key, team, user, outcome, page, .. } = &mut query;
    let filters = &mut [("id", request_id), ("key", key), ("team", team), ("user", user), ("outcome", outcome)];
    *page = paging::read(parameters, filters)?;
    if query.outcome.as_deref().is_some_and(|outcome| !OUTCOMES.contains(&outcome)) {
        return Err(invalid(format!("outcome: expected one of {}", OUTCOMES.join(", "))));
    }
    Ok(query)
}

/// One page, newest first. It has no prompts, but a provider's error may quote one.
pub async fn search(stores: &Stores, query: EntryQuery, sees_prompts: bool) -> Result<Value, AdminError> {
    let page = query.page;
    let rows = stores.database()?.entries(&EntryQuery { page: paging::with_one_more(page), ..query }).await?;
    Ok(paging::to_json("requests", &rows, page, |(_, entry)| describe(entry, sees_prompts)))
}

/// The latest call with this id, and under `earlier` the others, such as a tool loop's rounds.
pub async fn show(stores: &Stores, id: &str, team: Option<&str>, sees_prompts: bool) -> Result<Value, AdminError> {
    let all = EntryQuery { request_id: Some(id.to_owned()), team: team.map(str::to_owned), ..EntryQuery::default() };
    let latest = EntryQuery { with_prompts: sees_prompts, page: Page { limit: 1, ..all.page }, ..all.clone() };
    let latest = stores.database()?.entries(&latest).await?.pop();
    let (position, latest) = latest.ok_or_else(|| AdminError::UnknownRequest(id.to_owned()))?;
    let earlier =
        stores.database()?.entries(&EntryQuery { page: Page { before: Some(position), ..all.page }, ..all }).await?;
    let earlier: Value = earlier.iter().map(|(_, entry)| describe(entry, sees_prompts)).collect();
    Ok(joined(describe(&latest, sees_prompts), json!({"prompt": latest.prompt, "earlier": earlier})))
}

fn describe(entry: &Entry, sees_prompts: bool) -> Value {
    let mut trail: Vec<Value> =
        entry.trail.as_ref().and_then(|trail| serde_json::from_str(trail).ok()).unwrap_or_default();
    if !sees_prompts {
        trail.iter_mut().filter_map(|attempt| attempt.get_mut("message")).for_each(|message| *message = Value::Null);
    }
    let own = trail.iter().rev().find(|attempt| attempt["provider"] == *entry.provider && attempt["called"] == true);
    let tags: Vec<_> = entry.tags.split(',').filter(|tag| !tag.is_empty()).collect();
    json!({
        "provider_request_id": own.map(|attempt| &attempt["request_id"]),
        "id": entry.request_id, "unix_millis": entry.unix_millis, "key": entry.key, "api": entry.api,
        "team": entry.team, "route": entry.route, "user": entry.user, "tags": tags,
        "surface": entry.surface, "task": entry.task, "plugin": entry.plugin, "purpose": entry.purpose,
        "provider": entry.provider, "model": entry.model, "outcome": entry.outcome, "status": entry.status,
        "attempts": entry.attempts, "trail": trail,
        "input_tokens": entry.usage.prompt(), "cache_read_tokens": entry.usage.cache_read,
        "output_tokens": entry.usage.output, "estimated": entry.estimated,
        "cost_usd": entry.cost.map(|cost| cost.usd()),
        "duration_ms": entry.duration_ms, "first_token_ms": entry.first_token_ms,
    })
}
