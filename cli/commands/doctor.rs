//! `waypost doctor`: makes one small real call to every target with each of its credentials, and to each store.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use http::HeaderMap;
use serde_json::{Value, json};
use waypost_providers::media::{Media, MediaOnly};
use waypost_providers::{Api, ApiError, Dialect, Failure, FailureKind, Inbound, ProviderKind};
use waypost_proxy::Runtime;
use waypost_registry::{CommandError, store::StoreError};
use waypost_routing::{Attempt, Failover, Snapshot, Target};

use crate::{args::Format, context::Context, output};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_PROBES: usize = 8;
const STORE_CURE: &str = "check the address and the password in that URL, and that the server is running";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How many days before a model's retirement the warning starts.
const RETIREMENT_WARNING_DAYS: u32 = 60;
const MAX_CATALOG_AGE_DAYS: u64 = 90;

/// One entry of the report, in both of its forms.
struct Finding {
    text: String,
    json: Value,
}

pub(crate) async fn run(context: &Context, format: Format) -> Result<(), CommandError> {
    let Runtime { snapshot, settings, stores, .. } = context.runtime().await?;
    let mut targets = targets(&snapshot).await?;
    let warnings = warnings(context, &targets);
    targets.retain(|(target, chains)| !is_for_media(target, chains));
    let failover = Failover::default();
    let probe = async |(target, chains): &(Target, Vec<String>)| {
        let attempts = failover.probe(&snapshot.policy, target, probe_request(target)?, PROBE_TIMEOUT).await;
        Ok::<_, ApiError>(attempts.into_iter().map(|attempt| attempt_finding(&attempt, chains)).collect::<Vec<_>>())
    };
    let probed: Vec<_> = stream::iter(&targets).map(probe).buffered(MAX_CONCURRENT_PROBES).collect().await;
    let mut findings: Vec<_> = probed.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    if settings.store.database_url.is_some() {
        findings.push(store_finding("store.database_url", stores.notices().await.err()));
    }
    if let Some(coordinator) = &stores.coordinator {
        findings.push(store_finding("store.redis_url", coordinator.probe().await.err()));
    }
    let probes = findings.len();
    findings.extend(warnings.iter().map(warning_finding));

    if format.json {
        output::json(&findings.iter().map(|finding| finding.json.clone()).collect())?;
    } else {
        findings.iter().try_for_each(|finding| output::line(&finding.text))?;
    }
    match findings.iter().filter(|finding| finding.json["ok"] == false).count() {
        0 => Ok(()),
        faults => Err(format!("{faults} of {probes} probes failed").into()),
    }
}

fn warnings(context: &Context, targets: &[(Target, Vec<String>)]) -> Vec<Warning> {
    let now = SystemTime::now();
    let updated = context.sources.home.models_file().metadata().and_then(|file| file.modified()).ok();
    let old = waypost_providers::catalog_date().and_then(|date| old_catalog(date, updated, now));
    targets.iter().filter_map(|(target, _)| retirement(target, now)).chain(old).collect()
}

/// A warning does not fail the run, since the probes show whether a model still answers.
fn warning_finding(Warning { subject, message, cure }: &Warning) -> Finding {
    let text = format!("warn  {subject}\n      {message}\n      cure: {cure}");
    Finding { text, json: json!({"warning": subject, "ok": true, "message": message, "cure": cure}) }
}

fn store_finding(setting: &str, fault: Option<StoreError>) -> Finding {
    let text = match &fault {
        None => format!("ok    {setting}"),
        Some(fault) => format!("FAIL  {setting}\n      {fault}\n      cure: {STORE_CURE}"),
    };
    let (message, cure) = fault.as_ref().map(|fault| (fault.to_string(), STORE_CURE)).unzip();
    Finding { text, json: json!({"store": setting, "ok": fault.is_none(), "message": message, "cure": cure}) }
}

/// Every distinct target, with the names of the chains that contain it.
async fn targets(snapshot: &Snapshot) -> Result<Vec<(Target, Vec<String>)>, CommandError> {
    let mut targets: Vec<(Target, Vec<String>)> = Vec::new();
    let mut unresolved = None;
    for chain in snapshot.chains() {
        let plan = snapshot.plan(&chain.query()).await.map_err(|error| unresolved = Some(error));
        for target in plan.into_iter().flat_map(|plan| plan.targets) {
            match targets.iter_mut().find(|(known, _)| known.is_same(&target)) {
                Some((_, chains)) => chains.push(chain.name().to_owned()),
                None => targets.push((target, vec![chain.name().to_owned()])),
            }
        }
    }
    let unresolved = unresolved.filter(|_| targets.is_empty());
    unresolved.map_or(Ok(targets), |error| Err(error.into()))
}

/// Media targets are not probed: they would refuse a chat request, and no media request is cheap.
fn is_for_media(target: &Target, chains: &[String]) -> bool {
    let tasks = [Media::Speech, Media::Transcription, Media::Image, Media::Video, Media::Rerank, Media::Moderation]
        .map(Media::registry);
    target.info.cost.as_ref().is_some_and(|cost| cost.unit.is_some())
        || ["rerank", "moderation", "cross-encoder"].iter().any(|word| target.model.contains(word))
        || target.client().is_ok_and(|client| client.main_api_mode() == MediaOnly.name())
        || chains.iter().filter_map(|chain| chain.strip_prefix("aux:")).any(|task| tasks.contains(&task))
}

fn probe_request(target: &Target) -> Result<Inbound, ApiError> {
    let (api, body) = match target.model.contains("embed") {
        true => (Api::Embeddings, json!({"input": "ping"})),
        false => (Api::Chat, json!({"messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16})),
    };
    Inbound::parse(api, body.to_string().into(), &HeaderMap::new())
}

fn attempt_finding(attempt: &Attempt, chains: &[String]) -> Finding {
    let credential = attempt.credential.as_ref().map(|label| format!(" with {label}")).unwrap_or_default();
    let subject = format!("{}{credential}, in {}", attempt.target, chains.join(", "));
    let fault = attempt.failure.as_ref().map(|failure| (failure, cure(attempt, failure)));
    let text = match &fault {
        None => format!("ok    {subject} ({} ms)", attempt.elapsed.unwrap_or_default().as_millis()),
        Some((failure, cure)) => {
            format!("FAIL  {subject}\n      {}: {failure}\n      cure: {cure}", failure.kind.name())
        }
    };
    let mut json = attempt.to_json();
    json["ok"] = fault.is_none().into();
    json["credential"] = attempt.credential.as_deref().into();
    json["chains"] = chains.into();
    json["cure"] = fault.map(|(_, cure)| cure).into();
    Finding { text, json }
}

fn cure(attempt: &Attempt, failure: &Failure) -> String {
    use FailureKind::*;
    let provider = &attempt.target.provider;
    let (id, url) = (&provider.id, provider.client.as_ref().map_or("its URL", |client| client.base_url()));
    let key_url = provider.spec.key_url.as_ref().map(|url| format!("; keys are at {url}")).unwrap_or_default();
    let check_url = format!("check that {url} is the API's base URL, which often ends in /v1");
    match failure.kind {
        Unconfigured => format!("do as that says, or take the entry out of its chain{key_url}"),
        BadCredential => {
            let source = attempt.credential.as_deref().unwrap_or("its variable or api_key");
            format!("give {id} a valid key in {source}{key_url}")
        }
        NoCredit => format!("add credit to the account at {id}"),
        Forbidden => "get this key access to the model, or choose another model".to_owned(),
        UnknownModel => format!("choose a name from `waypost models --provider {id}`, and {check_url}"),
        RateLimited | AtCapacity => "wait, or add another key under api_keys".to_owned(),
        Unreachable if provider.spec.kind == ProviderKind::Local => format!("start the server at {url}"),
        Unreachable => {
            format!("check that {url} is right and running; a proxy needs HTTPS_PROXY, and a private CA ssl_ca_cert")
        }
        Timeout => "run this again, since the model may still be loading; or check the server's load".to_owned(),
        OutOfMemory => "raise server.max_buffered_bytes".to_owned(),
        Transient => format!("{check_url}; if it is, try again later"),
        Overflow | Invalid | InvalidHere | InvalidHistory | Unsupported => {
            format!("check that this is a chat model, and providers.{id}.api_mode and quirks")
        }
    }
}

struct Warning {
    subject: String,
    message: String,
    cure: String,
}

fn retirement(target: &Target, now: SystemTime) -> Option<Warning> {
    let provider = &target.provider;
    let day = provider.spec.retirement(&target.model).filter(|day| *day < now + DAY * RETIREMENT_WARNING_DAYS)?;
    let verb = if day <= now { "was retired" } else { "will be retired" };
    Some(Warning {
        subject: target.to_string(),
        message: format!("{} {verb} on {}", target.model, provider.spec.retirements.get(&*target.model)?),
        cure: format!("choose a newer model from `waypost models --provider {}`", provider.id),
    })
}

/// `updated` is when `models.json` was written. That file overrides the built-in catalog, so its age is used instead.
fn old_catalog(built_in: SystemTime, updated: Option<SystemTime>, now: SystemTime) -> Option<Warning> {
    let days = now.duration_since(updated.unwrap_or(built_in)).ok()?.as_secs() / DAY.as_secs();
    let source = if updated.is_some() { "models.json" } else { "the built-in catalog" };
    (days > MAX_CATALOG_AGE_DAYS).then(|| Warning {
        subject: "catalog".to_owned(),
        message: format!("the prices and limits in {source} are {days} days old"),
        cure: "run `waypost models update`, and upgrade Waypost for newer default models".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_of_the_figures_in_use_is_what_counts() {
        let day = |number| SystemTime::UNIX_EPOCH + DAY * number;
        let message = |built_in, updated: Option<u32>| {
            old_catalog(day(built_in), updated.map(day), day(200)).map(|it| it.message)
        };
        assert_eq!(message(150, None), None);
        assert_eq!(message(0, Some(150)), None);
        assert_eq!(message(0, None).unwrap(), "the prices and limits in the built-in catalog are 200 days old");
        assert_eq!(message(150, Some(100)).unwrap(), "the prices and limits in models.json are 100 days old");
    }
}
