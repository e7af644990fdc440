use serde_json::{Value, json};
use waypost_config::Strategy;
use waypost_providers::Api;
use waypost_registry::CommandError;
use waypost_routing::{Health, LevelResult, Load, Plan, RouteQuery, Target};

use super::credentials;
use crate::context::{Context, unresolved};
use crate::{args::Explain, output};

pub(crate) async fn run(context: &Context, request: &Explain) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let (snapshot, health) = (&runtime.snapshot, Health::default());
    // The plan does not depend on the database, so it is shown even while that is down.
    match runtime.stores.notices().await {
        Ok(notices) => notices.into_iter().for_each(|notice| health.adopt(notice)),
        Err(error) => tracing::warn!("what servers have learned of these models can't be read: {error}"),
    }
    let query = RouteQuery {
        model: Some(&request.model),
        provider: request.provider.as_deref(),
        task: request.task.as_deref(),
        surface: request.surface.as_deref(),
        ..RouteQuery::default()
    };
    let mut plan = snapshot.plan(&query).await.map_err(unresolved)?;
    snapshot.apply_preferences(&mut plan, None).map_err(|error| error.message)?;
    if snapshot.policy.closed_model_list && !snapshot.is_listed(&request.model) {
        output::note("warning: routing.closed_model_list is on and does not have this name, so a caller gets a 404");
    }
    let level_results = snapshot.level_results(&query).await.map_err(unresolved)?;
    if request.format.json {
        return Ok(output::json(&to_json(&plan, &level_results, &health))?);
    }

    let level = |result: &LevelResult| {
        let provider = result.provider.as_deref().unwrap_or("-").to_owned();
        [result.source.name().to_owned(), outcome(&plan, result).to_owned(), provider, result.reason.to_owned()]
    };
    output::table(["LEVEL", "VERDICT", "PROVIDER", "WHY"], level_results.iter().map(level))?;
    output::line("")?;
    let target = |(at, target): (usize, &Target)| {
        let (url, credential) = match target.client() {
            Ok(client) => (client.base_url().to_owned(), credentials(client)),
            Err(failure) => ("-".to_owned(), format!("will be skipped: {failure}")),
        };
        let weight = match (target.share, target.strategy()) {
            (Some(share), Strategy::Ordered) => format!(" (weight {})", share.weight),
            (Some(_), strategy) => format!(" ({})", strategy.name()),
            (None, _) => String::new(),
        };
        [format!("{}{weight}", at + 1), target.provider.id.to_string(), target.model.to_string(), url, credential]
    };
    output::table(["TRY", "PROVIDER", "MODEL", "URL", "CREDENTIAL"], plan.targets.iter().enumerate().map(target))?;
    for target in &plan.targets {
        let load = Load::default().status(target);
        for (whose, limits) in
            [(target.to_string(), load.limits), (target.provider.id.to_string(), load.provider_limits)]
        {
            let named = [("concurrency", limits.concurrency), ("rpm", limits.rpm), ("tpm", limits.tpm)];
            let set: Vec<_> = named.iter().filter_map(|(name, limit)| Some(format!("{name} {}", (*limit)?))).collect();
            if !set.is_empty() {
                output::line(format_args!("Limits of {whose}: {}.", set.join(", ")))?;
            }
        }
        for learned in health.learned_for(target) {
            let whose = if learned.one_caller { " for one caller" } else { "" };
            let (setting, repair, minutes) = (learned.setting, learned.repair, learned.expires_in_seconds / 60);
            output::line(format_args!("Learned of {target}{whose}: {setting} {repair}, for {minutes} more minutes."))?;
        }
    }
    if plan.targets.iter().any(|target| target.strategy() != Strategy::Ordered) {
        output::line(
            "\nA strategy orders its targets anew for each request. /admin/chains shows what it has measured.",
        )?;
    }
    if plan.route.hedge {
        output::line("\nA call that is unusually late is raced by a second one.")?;
    }
    if let Some(timeout) = plan.timeout {
        output::line(format_args!("\nEach attempt may take {timeout:?}."))?;
    }
    Ok(())
}

fn outcome(plan: &Plan, result: &LevelResult) -> &'static str {
    match result.source.cmp(&plan.source) {
        std::cmp::Ordering::Less => "passes",
        std::cmp::Ordering::Equal => "wins",
        std::cmp::Ordering::Greater => "not asked",
    }
}

fn to_json(plan: &Plan, level_results: &[LevelResult], health: &Health) -> Value {
    let level = |result: &LevelResult| {
        json!({
            "source": result.source.name(),
            "verdict": outcome(plan, result),
            "provider": result.provider,
            "reason": result.reason,
        })
    };
    let target = |target: &Target| {
        let (client, load) = (target.client(), Load::default().status(target));
        json!({
            "provider": target.provider.id,
            "model": target.model,
            "base_url": client.ok().map(|client| client.base_url()),
            "api_mode": client.ok().map(|client| client.api_mode(Api::Chat, &target.model)),
            "credential": client.ok().map(credentials),
            "weight": target.share.map(|share| share.weight),
            "strategy": target.strategy().name(),
            "limits": load.limits,
            "provider_limits": load.provider_limits,
            "learned": health.learned_for(target),
            "problem": client.err().map(|failure| &failure.message),
        })
    };
    json!({
        "source": plan.source.name(),
        "reason": plan.reason,
        "task": plan.task,
        "hedge": plan.route.hedge,
        "timeout_seconds": plan.timeout.map(|timeout| timeout.as_secs_f64()),
        "levels": level_results.iter().map(level).collect::<Value>(),
        "targets": plan.targets.iter().map(target).collect::<Value>(),
    })
}
