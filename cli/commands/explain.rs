use serde_json::{Value, json};
use waypost_providers::Api;
use waypost_registry::CommandError;
use waypost_routing::{Ask, Health, Plan, Target, Verdict};

use super::credentials;
use crate::{
    args::{Explain, Format},
    context::{Context, unresolved},
    output,
};

pub(crate) async fn explain(context: &Context, request: &Explain, format: Format) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let (snapshot, health) = (&runtime.snapshot, Health::default());
    // The plan does not depend on the database, so it is shown even while that is down.
    match runtime.stores.notices().await {
        Ok(notices) => notices.into_iter().for_each(|notice| health.adopt(notice)),
        Err(error) => tracing::warn!("what servers have learned of these models can't be read: {error}"),
    }
    let ask = Ask {
        model: Some(&request.model),
        provider: request.provider.as_deref(),
        task: request.task.as_deref(),
        surface: request.surface.as_deref(),
        ..Ask::default()
    };
    let plan = snapshot.plan(&ask).await.map_err(unresolved)?;
    let verdicts = snapshot.verdicts(&ask).await.map_err(unresolved)?;
    if format.json {
        return Ok(output::json(&to_json(&plan, &verdicts, &health))?);
    }

    let level = |verdict: &Verdict| {
        let provider = verdict.provider.as_deref().unwrap_or("-").to_owned();
        [verdict.source.name().to_owned(), outcome(&plan, verdict).to_owned(), provider, verdict.reason.to_owned()]
    };
    output::table(["LEVEL", "VERDICT", "PROVIDER", "WHY"], verdicts.iter().map(level))?;
    output::line("")?;
    let target = |(at, target): (usize, &Target)| {
        let (url, credential) = match target.link() {
            Ok(link) => (link.base_url().to_owned(), credentials(link)),
            Err(failure) => ("-".to_owned(), format!("will be skipped: {failure}")),
        };
        let weight = target.share.map(|share| format!(" (weight {})", share.weight)).unwrap_or_default();
        [format!("{}{weight}", at + 1), target.provider.id.to_string(), target.model.to_string(), url, credential]
    };
    output::table(["TRY", "PROVIDER", "MODEL", "URL", "CREDENTIAL"], plan.targets.iter().enumerate().map(target))?;
    for target in &plan.targets {
        for learned in health.learned_of(target) {
            let (whose, minutes) =
                (if learned.one_caller { " for one caller" } else { "" }, learned.expires_in_seconds / 60);
            let (setting, repair) = (learned.setting, learned.repair);
            output::line(format_args!("Learned of {target}{whose}: {setting} {repair}, for {minutes} more minutes."))?;
        }
    }
    if let Some(timeout) = plan.timeout {
        output::line(format_args!("\nEach attempt may take {timeout:?}."))?;
    }
    Ok(())
}

fn outcome(plan: &Plan, verdict: &Verdict) -> &'static str {
    match verdict.source.cmp(&plan.source) {
        std::cmp::Ordering::Less => "passes",
        std::cmp::Ordering::Equal => "wins",
        std::cmp::Ordering::Greater => "not asked",
    }
}

fn to_json(plan: &Plan, verdicts: &[Verdict], health: &Health) -> Value {
    let level = |verdict: &Verdict| {
        json!({
            "source": verdict.source.name(),
            "verdict": outcome(plan, verdict),
            "provider": verdict.provider,
            "reason": verdict.reason,
        })
    };
    let target = |target: &Target| {
        let link = target.link();
        json!({
            "provider": target.provider.id,
            "model": target.model,
            "base_url": link.ok().map(|link| link.base_url()),
            "api_mode": link.ok().map(|link| link.api_mode(Api::Chat, &target.model)),
            "credential": link.ok().map(credentials),
            "weight": target.share.map(|share| share.weight),
            "learned": health.learned_of(target),
            "problem": link.err().map(|failure| &failure.message),
        })
    };
    json!({
        "source": plan.source.name(),
        "reason": plan.reason,
        "task": plan.task,
        "timeout_seconds": plan.timeout.map(|timeout| timeout.as_secs_f64()),
        "levels": verdicts.iter().map(level).collect::<Value>(),
        "targets": plan.targets.iter().map(target).collect::<Value>(),
    })
}
