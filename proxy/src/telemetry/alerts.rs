//! Raises alerts for the operator: an exhausted chain, a dead credential, or a budget that runs low or out.

use std::{collections::BTreeSet, time::Duration};

use waypost_auth::{Holder, Quotas};
use waypost_providers::FailureKind::*;
use waypost_registry::store::{Database, Day, Money, Period, unix_millis};
use waypost_registry::{Alert, Registries};
use waypost_routing::Attempt;

use crate::accounting::record::{Outcome, Record};

const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn after_request(record: &Record, registries: &Registries) {
    if !registries.alert_listeners.is_empty() {
        let attempts = record.log.attempts();
        let exhausted = (record.outcome == Outcome::Failed).then(|| exhausted(attempts)).flatten();
        dead_credentials(attempts).chain(exhausted).for_each(|alert| raise(registries, &alert));
    }
}

pub(crate) async fn check_budgets(quotas: &Quotas, database: &dyn Database, registries: &Registries) {
    for (key, budget, period) in quotas.budgets() {
        let Ok(spent) = database.spending(&key, period.first).await else { break };
        let spent = spent.into_iter().map(|(_, spent)| spent).sum();
        if let Some(alert) = nearly_spent(&key, spent, budget, period) {
            raise(registries, &alert);
        }
    }
}

fn raise(registries: &Registries, alert: &Alert) {
    registries.alert_listeners.iter().for_each(|(_, listener)| listener.raise(alert));
}

/// The subject names only providers, because callers choose model names. A caller's own errors raise no alert.
fn exhausted(attempts: &[Attempt]) -> Option<Alert> {
    let kinds = || attempts.iter().filter_map(|attempt| Some(attempt.failure.as_ref()?.kind));
    let is_outage =
        kinds().any(|it| matches!(it, Transient | RateLimited | Unreachable | Timeout | BadCredential | NoCredit));
    if !is_outage || kinds().any(|kind| matches!(kind, Invalid | Overflow)) {
        return None;
    }
    let usable = attempts.iter().filter(|attempt| attempt.target.client().is_ok());
    let providers: BTreeSet<_> = usable.map(|attempt| &*attempt.target.provider.id).collect();
    let line = |attempt: &Attempt| format!("{:.100} {}", attempt.target.to_string(), attempt.outcome());
    let mut lines: Vec<_> = attempts.iter().map(line).collect();
    lines.dedup();
    Some(Alert {
        subject: format!("chain {}", Vec::from_iter(providers).join(" ")),
        text: format!("No target of a chain answered: {}.", lines.join("; ")),
        resolve_after: HOUR,
    })
}

/// Only a credential's last attempt counts, since a refused token may have been refreshed and then accepted.
fn dead_credentials(attempts: &[Attempt]) -> impl Iterator<Item = Alert> {
    attempts.iter().enumerate().filter(|(_, it)| !it.target.is_passthrough()).filter_map(|(at, attempt)| {
        let (provider, label, id) = (&attempt.target.provider.id, attempt.credential.as_ref()?, attempt.credential_id?);
        let trouble = match attempt.failure.as_ref()?.kind {
            BadCredential => "was refused. Replace it, or log in again",
            NoCredit => "has no credit. Add some, or replace it",
            _ => return None,
        };
        let is_same = |later: &Attempt| later.credential_id == Some(id) && later.target.provider.id == *provider;
        (!attempts[at + 1..].iter().any(is_same)).then(|| Alert {
            subject: format!("credential {provider} {id:x}"),
            text: format!("The credential {label} of {provider} {trouble}."),
            resolve_after: DAY,
        })
    })
}

/// Running out has a subject of its own, so that the earlier warning does not silence it.
fn nearly_spent(account: &str, spent: Money, budget: Money, period: Period) -> Option<Alert> {
    let days_left = period.end.map_or(3650, |end| end.0 - Day::of(unix_millis()).0);
    let is_near = spent > Money(0) && spent.0 >= budget.0 - budget.0 / 5;
    let (holder, name) = Holder::of(account);
    let kind = if holder == Holder::Team { "team" } else { "key" };
    let (subject, effect) = if spent >= budget { ("spent", " Its requests are now refused.") } else { ("budget", "") };
    (is_near && days_left > 0).then(|| Alert {
        subject: format!("{subject} {account} {} {}", budget.0, period.first.0),
        text: format!("The {kind} {name} has spent ${:.2} of its budget of ${:.2}.{effect}", spent.usd(), budget.usd()),
        resolve_after: DAY * days_left.unsigned_abs(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_alerts_from_80_percent_and_only_in_its_period() {
        let Day(today) = Day::of(unix_millis());
        let period = |end| Period { per: waypost_config::Per::Day, first: Day(0), end };
        let alert = |spent, end| nearly_spent("k", Money(spent), Money(100), period(end));
        assert!(alert(79, None).is_none() && alert(80, None).is_some());
        assert_ne!(alert(99, None).unwrap().subject, alert(100, None).unwrap().subject);
        assert!(alert(80, Some(Day(today))).is_none());
    }
}
