//! Turns a finished record into a ledger entry.

use std::sync::Arc;

use serde_json::Value;
use waypost_providers::FailureKind;
use waypost_registry::store::{Entry, unix_millis};
use waypost_routing::{Attempt, Snapshot, Target};

use super::ledger::Ledger;
use super::record::{Outcome, Record, millis};

const MAX_PROMPT_BYTES: usize = 1 << 20;

impl Ledger {
    /// Leaves what comes from the request's options for the caller to fill in.
    pub(crate) fn entry(&self, record: &Record, snapshot: &Snapshot) -> Entry {
        let (target, attempts) = (record.target(), record.log.attempts());
        let is_plain = match attempts {
            [] => true,
            [only] => {
                record.outcome == Outcome::Answered && only.choice.is_none() && record.provider_request_id().is_none()
            }
            _ => false,
        };
        let attempts_json = || attempts.iter().map(|it| attempt_json(record, it)).collect::<Value>().to_string();
        let prompt = record.prompt.as_ref().map(|body| &body[..body.len().min(MAX_PROMPT_BYTES)]);
        Entry {
            request_id: record.id.to_str().unwrap_or_default().to_owned(),
            unix_millis: unix_millis(),
            key: record.caller.name().into(),
            team: record.caller.team().map(|team| team.name.clone()).unwrap_or_default(),
            route: record.route.clone().unwrap_or_default(),
            task: record.task.clone().unwrap_or_default(),
            api: record.api.name().into(),
            provider: target.map(|target| target.provider.id.clone()).unwrap_or_default(),
            model: target.map(|target| self.model_name(record, target, snapshot)).unwrap_or_default(),
            outcome: record.outcome.name().into(),
            status: record.status.map(|status| status.as_u16()),
            attempts: record.log.calls() as u32,
            trail: (!is_plain).then(attempts_json),
            usage: record.bill.usage,
            estimated: record.bill.estimated,
            cost: record.bill.cost,
            duration_ms: millis(record.started.elapsed()),
            first_token_ms: record.first_token.map(millis),
            prompt: prompt.map(|prompt| String::from_utf8_lossy(prompt).into()),
            ..Entry::default()
        }
    }

    /// Callers can send any model name, and daily totals are kept forever. So only a limited number of the names that
    /// the config and the catalog don't know are stored, and the rest become `other`.
    fn model_name(&self, record: &Record, Target { provider, model, .. }: &Target, snapshot: &Snapshot) -> Arc<str> {
        if provider.knows(model) {
            return model.clone();
        }
        let is_answered = record.status.is_some_and(|status| status.is_success());
        let failure = record.log.outcome().and_then(|attempt| attempt.failure.as_ref());
        let may_exist = failure.is_none_or(|failure| failure.kind != FailureKind::UnknownModel);
        match self.models.get(model) {
            Some(known) => known,
            None if snapshot.names_model(model) => self.models.insert(model),
            None if is_answered => self.models.label(model, true),
            None => self.failed_models.label(model, may_exist),
        }
    }
}

fn attempt_json(record: &Record, attempt: &Attempt) -> Value {
    let mut json = attempt.to_json();
    json["start_ms"] = millis(attempt.started - record.started).into();
    // A provider's error may quote the prompt, so it is stored only if the prompt is.
    if let Some(failure) = attempt.failure.as_ref().filter(|_| record.prompt.is_none()) {
        json["message"] = failure.redacted().into();
    }
    json
}
