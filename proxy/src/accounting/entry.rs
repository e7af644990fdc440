//! A finished record, as metrics, a log line and a ledger entry.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use waypost_providers::{Api, FailureKind};
use waypost_registry::store::{Entry, unix_millis};
use waypost_routing::{Attempt, Source, Target};

use crate::{
    accounting::{
        ledger::Ledger,
        record::{Outcome, Record},
    },
    telemetry::alerts,
};

const MAX_PROMPT_BYTES: usize = 1 << 20;

impl Record {
    pub(crate) fn write(&self) {
        let gateway = &self.admitted.gateway;
        gateway.telemetry.metrics.count(self);
        if let Some(span) = &self.span {
            gateway.telemetry.traces.finish(span, self);
        }
        self.log();
        alerts::after_request(self);
        if let Some(ledger) = gateway.ledger.as_ref().filter(|_| self.api != Api::CountTokens)
            && !ledger.add(self.entry(ledger))
        {
            gateway.telemetry.metrics.ledger_lost.add(1);
        }
    }

    fn log(&self) {
        let usage = Some(self.bill.usage).filter(|usage| usage.total() > 0);
        tracing::info!(
            id = self.admitted.id.to_str().ok(),
            api = self.api.name(),
            caller = self.admitted.caller.name(),
            outcome = self.outcome.name(),
            status = self.status.map(|status| status.as_u16()),
            stream = self.streams,
            task = self.task.as_deref(),
            source = self.source.map(Source::name),
            ms = millis(self.started.elapsed()),
            input_tokens = usage.map(|usage| usage.prompt()),
            output_tokens = usage.map(|usage| usage.output),
            estimated = self.bill.estimated.then_some(true),
            cost_usd = self.bill.cost.filter(|cost| cost.0 > 0).map(|cost| cost.usd()),
            provider_request_id = self.provider_request_id(),
            changed = self.changed(),
            error = self.error_code.or(self.refusal),
            attempts = if self.keeps_prompts() { self.trail.to_string() } else { format!("{:#}", self.trail) },
            "request"
        );
    }

    /// A provider's error may quote the prompt, so its words are kept only where prompts are.
    fn keeps_prompts(&self) -> bool {
        self.admitted.runtime.settings.ledger.prompts
    }

    /// Callers can spell any name, and daily totals are kept for good, so only so many of theirs are kept.
    fn model_name(&self, Target { provider, model, .. }: &Target, ledger: &Ledger) -> Arc<str> {
        if provider.knows(model) {
            return model.clone();
        }
        let is_answered = self.status.is_some_and(|status| status.is_success());
        let failure = self.last_asked().and_then(|attempt| attempt.failure.as_ref());
        let may_exist = failure.is_none_or(|failure| failure.kind != FailureKind::UnknownModel);
        match ledger.models.get(model) {
            Some(known) => known,
            None if self.admitted.runtime.snapshot.names_model(model) => ledger.models.keep(model),
            None if is_answered => ledger.models.label(model, true),
            None => ledger.failed_models.label(model, may_exist),
        }
    }

    fn entry(&self, ledger: &Ledger) -> Entry {
        let (target, attempts) = (self.target(), self.trail.attempts());
        let model = target.map(|target| self.model_name(target, ledger));
        let is_plain = attempts.is_empty()
            || (attempts.len() == 1 && self.outcome == Outcome::Answered && self.provider_request_id().is_none());
        let prompt =
            self.prompt.as_ref().map(|body| String::from_utf8_lossy(&body[..body.len().min(MAX_PROMPT_BYTES)]));
        Entry {
            request_id: self.admitted.id.to_str().unwrap_or_default().to_owned(),
            unix_millis: unix_millis(),
            key: self.admitted.caller.name().into(),
            surface: self.surface.as_ref().map(|name| ledger.surfaces.label(name, true)).unwrap_or_default(),
            task: self.task.clone().unwrap_or_default(),
            plugin: self.plugin.clone().unwrap_or_default(),
            purpose: format!("{:.200}", self.purpose),
            api: self.api.name().into(),
            provider: target.map(|target| target.provider.id.clone()).unwrap_or_default(),
            model: model.unwrap_or_default(),
            outcome: self.outcome.name().into(),
            status: self.status.map(|status| status.as_u16()),
            attempts: self.trail.calls() as u32,
            trail: (!is_plain).then(|| attempts.iter().map(|it| self.attempt_json(it)).collect::<Value>().to_string()),
            usage: self.bill.usage,
            estimated: self.bill.estimated,
            cost: self.bill.cost,
            duration_ms: millis(self.started.elapsed()),
            first_token_ms: self.first_token.map(millis),
            prompt: prompt.map(Into::into),
        }
    }

    fn attempt_json(&self, attempt: &Attempt) -> Value {
        let mut json = attempt.to_json();
        json["start_ms"] = millis(attempt.started - self.started).into();
        if let Some(failure) = attempt.failure.as_ref().filter(|_| !self.keeps_prompts()) {
            json["message"] = failure.redacted().into();
        }
        json
    }
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
