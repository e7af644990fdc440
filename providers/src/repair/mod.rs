//! Repairs a request whose provider refused one of its settings by name.
//!
//! A repair edits the body as it is about to be sent, so it works alike for forwarded and translated requests, in any
//! dialect. [`settings`] says what may be touched, [`propose`] reads a refusal, and [`apply`] makes the edits.

mod apply;
mod propose;
mod refusal_text;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Failure;
use crate::prepare::{Prepared, StopSequences};
use crate::request::Inbound;
use crate::wire::json::Index;

/// The most repairs that one request may try at one target.
const MAX_REPAIRS: usize = 8;

/// One change to one setting. These are stored, so a field or an action may be added but never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Repair {
    dialect: String,
    /// Keys joined by dots. `*.KEY` is that key on any message, block or tool.
    path: String,
    action: Action,
    /// If set, the repair applies only to requests whose caller and settings have this fingerprint.
    only_for: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Drop,
    Rename(String),
    AtMost(serde_json::Number),
    AtLeast(serde_json::Number),
    /// Replaces one effort level with another.
    Replace {
        from: String,
        to: String,
    },
    /// Adaptive thinking in place of a budget.
    AdaptiveThinking,
    /// A thinking budget in place of adaptive thinking.
    BudgetThinking,
}

/// Which later requests a successful repair is reused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// None: the refusal was about this request's own value, or quoted the request.
    Request,
    /// The same caller's, with the same settings: the refusal may depend on them, or its wording is unknown.
    Caller,
    /// All requests to the model: the provider said clearly what it accepts.
    Model,
}

/// The request that is being repaired.
#[derive(Clone, Copy)]
pub struct RepairContext<'a> {
    pub inbound: &'a Inbound,
    /// A hash that identifies the caller.
    pub caller_hash: u64,
    /// A budget relies on the output limit, so the limit must not be dropped or raised.
    pub keeps_limit: bool,
}

/// The repairs for one request at one target: those known beforehand, and those found from its own refusals.
#[derive(Clone, Default)]
pub struct Repairs {
    known: Vec<Repair>,
    found: Vec<Found>,
}

#[derive(Clone)]
struct Found {
    repair: Repair,
    scope: Scope,
    fingerprint: u64,
}

impl Repairs {
    pub fn new(known: Vec<Repair>) -> Self {
        Self { known, found: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty() && self.found.is_empty()
    }

    /// Edits the body and records each change. Returns any stop sequences that Waypost must now apply itself.
    pub fn apply(&self, context: RepairContext<'_>, prepared: &mut Prepared) -> Option<StopSequences> {
        prepared.batches.iter_mut().for_each(|batch| drop(self.apply(context, batch)));
        let (body, mut index) = (prepared.body.clone(), Index::default());
        let root = index.read(str::from_utf8(&body).ok()?).ok()?;
        let holds = |repair: &&Repair| {
            repair.dialect == prepared.reader.dialect.name()
                && repair.only_for.is_none_or(|it| it == settings::fingerprint(root, &repair.path, context.caller_hash))
        };
        let repairs: Vec<_> = self.known.iter().filter(holds).chain(self.found.iter().map(|it| &it.repair)).collect();
        let applied = apply::apply(root, &repairs, context)?;
        for change in applied.changes {
            // If a setting was already changed during preparation, report only the value that is finally sent.
            let name = change.split_once('=').map_or(change.trim_start_matches("dropped:"), |(name, _)| name);
            prepared.changes.retain(|earlier| earlier.split_once('=').is_none_or(|(earlier, _)| earlier != name));
            if !prepared.changes.contains(&change) {
                prepared.changes.push(change);
            }
        }
        prepared.body = applied.body.into();
        applied.stops
    }

    /// Adds a repair for this refusal, if one can be found. `prepared` must be the request without any repairs.
    pub fn extended(&self, context: RepairContext<'_>, mut prepared: Prepared, failure: &Failure) -> Option<Self> {
        if self.found.len() == MAX_REPAIRS || context.inbound.api().media().is_some() {
            return None;
        }
        let original_body = prepared.body.clone();
        self.apply(context, &mut prepared);
        let sent_body = std::mem::replace(&mut prepared.body, original_body.clone());
        let (mut index, mut original_index) = (Index::default(), Index::default());
        let sent = index.read(str::from_utf8(&sent_body).ok()?).ok()?;
        let original = original_index.read(str::from_utf8(&original_body).ok()?).ok()?;

        let is_chat = prepared.path == "/chat/completions";
        let refusal = refusal_text::RefusalText::of(failure);
        let mut proposals = propose::propose(&refusal, sent, is_chat).into_iter().map(|(path, action, scope)| {
            (Repair { dialect: prepared.reader.dialect.name().to_owned(), path, action, only_for: None }, scope)
        });
        let risks_budget = |repair: &Repair| {
            context.keeps_limit && matches!(repair.action, Action::Rename(_)) && !refusal.wants_other_limit_name()
        };
        let (repair, mut scope) =
            proposals.find(|(repair, _)| !risks_budget(repair) && apply::apply(sent, &[repair], context).is_some())?;

        let mut extended = self.clone();
        for earlier in &mut extended.found {
            // If the refusal still names a dropped setting, it is unclear which change was needed, so trust both less.
            if earlier.repair.action == Action::Drop && refusal.position(settings::key(&earlier.repair.path)).is_some()
            {
                earlier.scope = earlier.scope.min(Scope::Caller);
                scope = scope.min(Scope::Caller);
            }
            // Don't remember an earlier repair of this setting if it is now dropped, or if its bound was refused too.
            let was_bound = matches!(earlier.repair.action, Action::AtMost(_) | Action::AtLeast(_));
            if earlier.repair.path == repair.path && (was_bound || repair.action == Action::Drop) {
                earlier.scope = Scope::Request;
            }
        }
        let fingerprint = settings::fingerprint(original, &repair.path, context.caller_hash);
        extended.found.push(Found { repair, scope, fingerprint });
        // Combined with earlier repairs, the new one may change nothing, and a retry would only be refused again.
        extended.apply(context, &mut prepared);
        (prepared.body != sent_body).then_some(extended)
    }

    /// Whether the latest repair changes a reasoning setting.
    pub fn last_changes_reasoning(&self) -> bool {
        self.found.last().is_some_and(|found| settings::Kind::of(settings::key(&found.repair.path)).is_reasoning())
    }

    /// The repairs to remember for later requests. Call this after the repaired request has succeeded.
    pub fn into_learned(self) -> Vec<Repair> {
        let to_stored = |Found { repair, scope, fingerprint }| match scope {
            Scope::Request => None,
            Scope::Caller => Some(Repair { only_for: Some(fingerprint), ..repair }),
            Scope::Model => Some(repair),
        };
        self.found.into_iter().filter_map(to_stored).collect()
    }
}

impl Repair {
    /// The name that `x-waypost-changed` uses.
    pub fn setting(&self) -> String {
        settings::public_name(&self.path)
    }

    pub fn dialect(&self) -> &str {
        &self.dialect
    }

    pub fn is_for_one_caller(&self) -> bool {
        self.only_for.is_some()
    }
}

/// Describes what the repair does to its setting.
impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_stop = settings::Kind::of(settings::key(&self.path)) == settings::Kind::Stop;
        match &self.action {
            Action::Drop if is_stop => f.write_str("applied by Waypost"),
            Action::Drop => f.write_str("dropped"),
            Action::Rename(name) => write!(f, "sent as {name}"),
            Action::AtMost(bound) => write!(f, "at most {bound}"),
            Action::AtLeast(bound) => write!(f, "at least {bound}"),
            Action::Replace { from, to } => write!(f, "{to} in place of {from}"),
            Action::AdaptiveThinking => f.write_str("adaptive in place of a budget"),
            Action::BudgetThinking => f.write_str("a budget in place of adaptive"),
        }
    }
}
