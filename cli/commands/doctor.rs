//! `waypost doctor`: makes one small real call to every target with each of its credentials, and to each store.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use http::HeaderMap;
use serde_json::{Value, json};
use waypost_config::StoreSettings;
use waypost_providers::{
    Api, ApiError, Dialect, Failure, FailureKind, Inbound, ProviderKind,
    media::{Media, MediaOnly},
};
use waypost_proxy::{Runtime, Stores};
use waypost_registry::{CommandError, store::StoreError};
use waypost_routing::{Attempt, Failover, Snapshot, Target};

use super::freshness::{self, Warning};
use crate::{args::Format, context::Context, output};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_PROBES: usize = 8;
const STORE_CURE: &str = "check the address and the password in that URL, and that the server is running";

pub(crate) async fn doctor(context: &Context, format: Format) -> Result<(), CommandError> {
    let Runtime { snapshot, settings, stores, .. } = context.runtime().await?;
    let mut targets = targets(&snapshot).await?;
    let warnings = warnings(context, &targets);
    targets.retain(|(target, chains)| !is_for_media(target, chains));
    let failover = Failover::default();
    let probe = async |(target, chains): &(Target, Vec<String>)| {
        let attempts = failover.probe(&snapshot.policy, target, probe_request(target)?, PROBE_TIMEOUT).await;
        Ok::<_, ApiError>(attempts.into_iter().map(|attempt| (attempt, chains.clone())).collect::<Vec<_>>())
    };
    let probed: Vec<_> = stream::iter(&targets).map(probe).buffered(MAX_CONCURRENT_PROBES).collect().await;
    let findings: Vec<_> = probed.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    let stores = probe_stores(&settings.store, &stores).await;

    if format.json {
        let findings = findings.iter().map(|(attempt, chains)| to_json(attempt, chains));
        output::json(
            &findings.chain(stores.iter().map(store_to_json)).chain(warnings.iter().map(warning_to_json)).collect(),
        )?;
    } else {
        findings.iter().try_for_each(|(attempt, chains)| print(attempt, chains))?;
        stores.iter().try_for_each(print_store)?;
        for Warning { subject, message, cure } in &warnings {
            output::line(format_args!("warn  {subject}\n      {message}\n      cure: {cure}"))?;
        }
    }
    let faults = findings.iter().filter(|(attempt, _)| attempt.failure.is_some()).count();
    match faults + stores.iter().filter(|(_, fault)| fault.is_some()).count() {
        0 => Ok(()),
        faults => Err(format!("{faults} of {} probes failed", findings.len() + stores.len()).into()),
    }
}

fn warnings(context: &Context, targets: &[(Target, Vec<String>)]) -> Vec<Warning> {
    let now = SystemTime::now();
    let updated = context.sources.home.models_file().metadata().and_then(|file| file.modified()).ok();
    let old = waypost_providers::catalog_date().and_then(|date| freshness::old_catalog(date, updated, now));
    targets.iter().filter_map(|(target, _)| freshness::retirement(target, now)).chain(old).collect()
}

/// A warning does not fail the run, since the probes show whether a model still answers.
fn warning_to_json(Warning { subject, message, cure }: &Warning) -> Value {
    json!({"warning": subject, "ok": true, "message": message, "cure": cure})
}

/// The name of a store's URL setting, and the error from probing that store, if any.
type StoreFinding = (&'static str, Option<StoreError>);

async fn probe_stores(settings: &StoreSettings, stores: &Stores) -> Vec<StoreFinding> {
    let mut findings = Vec::new();
    if settings.database_url.is_some() {
        findings.push(("store.database_url", stores.notices().await.err()));
    }
    if let Some(coordinator) = &stores.coordinator {
        findings.push(("store.redis_url", coordinator.probe().await.err()));
    }
    findings
}

fn print_store((setting, fault): &StoreFinding) -> std::io::Result<()> {
    match fault {
        None => output::line(format_args!("ok    {setting}")),
        Some(fault) => output::line(format_args!("FAIL  {setting}\n      {fault}\n      cure: {STORE_CURE}")),
    }
}

fn store_to_json((setting, fault): &StoreFinding) -> Value {
    let (message, cure) = fault.as_ref().map(|fault| (fault.to_string(), STORE_CURE)).unzip();
    json!({"store": setting, "ok": fault.is_none(), "message": message, "cure": cure})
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
    let tasks = [Media::Speech, Media::Transcription, Media::Image, Media::Video].map(Media::registry);
    target.info.cost.as_ref().is_some_and(|cost| cost.unit.is_some())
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

fn print(attempt: &Attempt, chains: &[String]) -> std::io::Result<()> {
    let credential = attempt.credential.as_ref().map(|label| format!(" with {label}")).unwrap_or_default();
    let subject = format!("{}{credential}, in {}", attempt.target, chains.join(", "));
    match &attempt.failure {
        None => output::line(format_args!("ok    {subject} ({} ms)", attempt.elapsed.unwrap_or_default().as_millis())),
        Some(failure) => output::line(format_args!(
            "FAIL  {subject}\n      {}: {failure}\n      cure: {}",
            failure.kind.name(),
            cure(attempt, failure)
        )),
    }
}

fn to_json(attempt: &Attempt, chains: &[String]) -> Value {
    let mut finding = attempt.to_json();
    finding["ok"] = attempt.failure.is_none().into();
    finding["credential"] = attempt.credential.as_deref().into();
    finding["chains"] = chains.into();
    finding["cure"] = attempt.failure.as_ref().map(|failure| cure(attempt, failure)).into();
    finding
}

fn cure(attempt: &Attempt, failure: &Failure) -> String {
    let provider = &attempt.target.provider;
    let (id, url) = (&provider.id, provider.client.as_ref().map_or("its URL", |client| client.base_url()));
    let key_url = provider.spec.key_url.as_ref().map(|url| format!("; keys are at {url}")).unwrap_or_default();
    let check_url = format!("check that {url} is the API's base URL, which often ends in /v1");
    match failure.kind {
        FailureKind::Unconfigured => format!("do as that says, or take the entry out of its chain{key_url}"),
        FailureKind::BadCredential => {
            let source = attempt.credential.as_deref().unwrap_or("its variable or api_key");
            format!("give {id} a valid key in {source}{key_url}")
        }
        FailureKind::NoCredit => format!("add credit to the account at {id}"),
        FailureKind::Forbidden => "get this key access to the model, or choose another model".to_owned(),
        FailureKind::UnknownModel => {
            format!("choose a name from `waypost models --provider {id}`, and {check_url}")
        }
        FailureKind::RateLimited => "wait, or add another key under api_keys".to_owned(),
        FailureKind::Unreachable if provider.spec.kind == ProviderKind::Local => format!("start the server at {url}"),
        FailureKind::Unreachable => {
            format!("check that {url} is right and running; a proxy needs HTTPS_PROXY, and a private CA ssl_ca_cert")
        }
        FailureKind::Timeout => {
            "run this again, since the model may still be loading; or check the server's load".to_owned()
        }
        FailureKind::Overloaded => "raise server.max_buffered_bytes".to_owned(),
        FailureKind::Transient => format!("{check_url}; if it is, try again later"),
        FailureKind::Overflow
        | FailureKind::Invalid
        | FailureKind::Mistranslated
        | FailureKind::Amendable
        | FailureKind::Unsupported => {
            format!("check that this is a chat model, and providers.{id}.api_mode and quirks")
        }
    }
}
