//! What must hold under any faults. It is judged by what clients and providers saw, not by the gateway's attempt log.

use std::{thread, time::Duration};

use http::StatusCode;
use serde_json::Value;
use waypost_auth::{QuotaError, QuotaRequest};
use waypost_config::{Budget, Grant, Per};
use waypost_providers::Api;
use waypost_registry::Key;
use waypost_registry::store::{Entry, LimitExceeded, Money};

use super::scenario::{RequestSpec, Setup};
use super::upstream::{Fault, ProviderCall};
use super::{Run, client, clients::Exchange};

/// How long a failed call may keep its target out of use: the longest timeout plus the longest cooldown.
const MAX_UNAVAILABLE: Duration = Duration::from_secs(10 + 20);

pub(super) async fn check(run: &Run) {
    let (rows, all_calls) = (run.database.rows(), run.upstream.calls());
    for (spec, exchange) in run.scenario.specs.iter().zip(&run.exchanges) {
        let calls: Vec<_> = all_calls.iter().filter(|call| call.request == spec.id).collect();
        let own_rows: Vec<_> = rows.iter().filter(|row| row.request_id == spec.name()).collect();
        let setup = run.scenario.setup_of(spec);
        let _dump_on_failure = scopeguard::guard((), |()| {
            if thread::panicking() {
                let providers = &run.scenario.providers;
                println!("{providers:?}\n{setup:?}\n{spec:?}\n{calls:?}\n{own_rows:?}\n{}", exchange.body);
            }
        });
        let [row] = own_rows[..] else { panic!("there is one ledger row a request") };
        let case = Case { spec, setup, exchange, calls: &calls, row, events: exchange.events() };
        case.the_ending_is_true();
        case.nothing_is_doubled_or_lost();
        case.a_healthy_target_answers(&all_calls, run.scenario.budget_usd);
        case.the_row_is_true();
        assert!(calls.len() <= setup.max_attempts, "the calls stay within max_attempts");
        assert_eq!(exchange.left_open, 0, "no call outlives its client");
    }
    assert_eq!(rows.len(), run.exchanges.len(), "there is one ledger row a request");
    assert_eq!(run.gateway.memory.used(), 0, "every body is freed");
    every_reservation_settles(run, &rows).await;
}

struct Case<'a> {
    spec: &'a RequestSpec,
    setup: &'a Setup,
    exchange: &'a Exchange,
    calls: &'a [&'a ProviderCall],
    row: &'a Entry,
    events: Vec<Value>,
}

impl Case<'_> {
    fn looks_answered(&self) -> bool {
        let has = |kind: &str| self.events.iter().any(|event| event["type"] == kind);
        match self.spec.api {
            _ if !self.spec.streams => self.exchange.status == Some(StatusCode::OK),
            Api::Messages => has("message_stop"),
            Api::Responses => has("response.completed"),
            _ => self.exchange.body.contains("data: [DONE]"),
        }
    }

    fn looks_failed(&self) -> bool {
        let is_error = |event: &Value| event["error"].is_object() || event["type"] == "response.failed";
        self.exchange.status.is_some_and(|status| !status.is_success()) || self.events.last().is_some_and(is_error)
    }

    fn the_ending_is_true(&self) {
        if !self.exchange.hung_up {
            assert_ne!(self.looks_answered(), self.looks_failed(), "it ends as an answer or as an error");
        }
    }

    fn nothing_is_doubled_or_lost(&self) {
        let RequestSpec { api, streams, text, calls, .. } = self.spec;
        if !self.looks_answered() {
            let so_far: String = self.events.iter().filter_map(text_in).collect();
            assert!(text.starts_with(&so_far), "no text is doubled or lost: {so_far:?}");
            return;
        }
        let body = match streams {
            true => client::assemble(*api, &self.events),
            false => serde_json::from_str(&self.exchange.body).unwrap(),
        };
        let seen = client::read(*api, &body);
        assert_eq!(&seen.text, text, "what looks like a success has the whole text, once");
        let seen_calls: Vec<_> = seen.calls.iter().map(|(.., arguments)| arguments.to_string()).collect();
        assert_eq!(&seen_calls, calls, "what looks like a success has each tool call, once");
    }

    fn a_healthy_target_answers(&self, all_calls: &[ProviderCall], budget_usd: f64) {
        let Self { spec, setup, exchange, calls, .. } = self;
        let wasted = calls.iter().rev().skip(1).find(|call| call.fault.is_none());
        assert!(wasted.is_none(), "a good answer is not thrown away");
        if self.looks_answered() || exchange.hung_up || exchange.took >= setup.deadline {
            return;
        }
        assert!(calls.last().is_none_or(|call| call.fault.is_some()), "a good answer reaches the client");
        let is_unrecorded = exchange.body.contains("cannot be checked or recorded");
        let is_over_budget = is_unrecorded || (budget_usd < 1.0 && exchange.body.contains("budget"));
        let has_broken = exchange.body.contains("broke off");
        // Failover reserves an attempt for each target, so only a low `max_attempts` or a broken stream can skip one.
        let is_capped = calls.len() == setup.max_attempts && (setup.max_attempts < setup.route.len() || has_broken);
        let mut refusers = calls.iter().filter(|call| call.fault == Some(Fault::Status(400))).map(|call| call.provider);
        let is_callers_fault = refusers.next().is_some_and(|first| refusers.any(|other| other != first)) && !has_broken;
        if is_over_budget || is_capped || is_callers_fault || (has_broken && !setup.resume) {
            return;
        }
        let lately = spec.at.saturating_sub(MAX_UNAVAILABLE)..=spec.at + exchange.took;
        for (provider, _) in &setup.route {
            let failed =
                |call: &ProviderCall| call.provider == *provider && call.fault.is_some() && lately.contains(&call.at);
            assert!(all_calls.iter().any(failed), "a healthy target answers: p{provider} was not asked");
        }
    }

    fn the_row_is_true(&self) {
        let Self { row, calls, exchange, .. } = self;
        assert_eq!(row.attempts as usize, calls.len(), "the ledger counts every call");
        // A client that hung up may have missed an answer that the provider did complete.
        if !exchange.hung_up {
            assert_eq!(&*row.outcome == "ok", self.looks_answered(), "the ledger and the client agree");
        }
        let has_usage = exchange.took < self.setup.deadline && calls.last().is_some_and(|call| call.fault.is_none());
        if self.looks_answered() && has_usage {
            // A whole reply reports a prompt of 1010 tokens.
            let least = if exchange.is_resumed() { 1011 } else { 1010 };
            assert!(row.usage.prompt() >= least, "every attempt that gave content is charged");
        }
    }
}

fn text_in(event: &Value) -> Option<&str> {
    match event["type"].as_str() {
        Some("response.output_text.delta") => event["delta"].as_str(),
        Some("content_block_start") => event["content_block"]["text"].as_str(),
        Some(_) => event["delta"]["text"].as_str(),
        None => event["choices"][0]["delta"]["content"].as_str(),
    }
}

/// Probes with a concurrency of 1, which fails if a reservation leaked, and with budgets at and just over the spending.
async fn every_reservation_settles(run: &Run, rows: &[Entry]) {
    let shortage_with = async |budget: Money| {
        let budget = Some(Budget { usd: budget.usd(), per: Per::Total });
        let key = Key::new("caller", Grant { budget, concurrency: Some(1), ..Grant::default() });
        match run.gateway.quotas.reserve(&key, QuotaRequest::default()).await {
            Err(QuotaError::Exceeded { exceeded, .. }) => Some(exceeded),
            other => other.map(|_| None).unwrap(),
        }
    };
    let spent: Money = rows.iter().map(|row| row.cost.unwrap()).sum();
    assert_eq!(shortage_with(spent + Money(1)).await, None, "every reservation settles, for no more than its row");
    assert_eq!(shortage_with(spent).await, Some(LimitExceeded::Budget), "every reservation settles, for no less");
}
