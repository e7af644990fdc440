//! The JSON for `/admin/chains` and `/admin/requests`: each target's health, and the latest requests.

use serde_json::{Value, json};
use waypost_registry::store::Entry;
use waypost_routing::{Chain, Failover, Snapshot, Target};

pub(super) async fn chains(snapshot: &Snapshot, failover: &Failover) -> Value {
    let mut chains = Vec::new();
    for chain in snapshot.chains() {
        let kind = match chain {
            Chain::Main => "the main model",
            Chain::Named(_) => "route or alias",
            Chain::Pattern(_) => "pattern",
            Chain::Task(_) => "side task",
            Chain::Subagent => "delegation",
        };
        let (reason, targets) = match snapshot.plan(&chain.query()).await {
            Ok(plan) => (plan.reason.to_owned(), plan.targets.iter().map(|it| target(it, failover)).collect()),
            Err(error) => (error.to_string(), Vec::new()),
        };
        chains.push(json!({"name": chain.name(), "kind": kind, "reason": reason, "targets": targets}));
    }
    json!({"chains": chains})
}

fn target(target: &Target, failover: &Failover) -> Value {
    let (state, cause, seconds) = match (target.client(), failover.health.unavailable_for(target)) {
        (Err(failure), _) => ("unusable", Some(failure.message.as_str()), None),
        (_, Some((cause, wait))) => ("resting", Some(cause.name()), Some(wait.as_secs() + 1)),
        _ => ("ready", None, None),
    };
    let (provider, model) = (&target.provider.id, &target.model);
    json!({
        "provider": provider, "model": model, "endpoint": target.provider.endpoint_label, "state": state, "cause": cause,
        "resting_seconds": seconds, "strategy": target.strategy().name(), "load": failover.load.status(target),
    })
}

pub(super) fn request(entry: &Entry) -> Value {
    let trail: Option<Value> = entry.trail.as_ref().and_then(|trail| serde_json::from_str(trail).ok());
    let attempts = trail.iter().filter_map(Value::as_array).flatten();
    let own = attempts.rev().find(|attempt| attempt["provider"] == *entry.provider && attempt["called"] == true);
    json!({
        "provider_request_id": own.map(|attempt| attempt["request_id"].clone()),
        "id": entry.request_id, "unix_millis": entry.unix_millis, "key": entry.key, "api": entry.api,
        "surface": entry.surface, "task": entry.task, "plugin": entry.plugin, "purpose": entry.purpose,
        "provider": entry.provider, "model": entry.model, "outcome": entry.outcome, "status": entry.status,
        "attempts": entry.attempts, "trail": trail.unwrap_or(json!([])),
        "input_tokens": entry.usage.prompt(), "cache_read_tokens": entry.usage.cache_read,
        "output_tokens": entry.usage.output, "estimated": entry.estimated,
        "cost_usd": entry.cost.map(|cost| cost.usd()),
        "duration_ms": entry.duration_ms, "first_token_ms": entry.first_token_ms,
    })
}
