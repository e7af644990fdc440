//! The JSON for `/admin/chains`: each target's health.

use serde_json::{Value, json};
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
        "troubles": failover.health.statuses_for(target),
    })
}
