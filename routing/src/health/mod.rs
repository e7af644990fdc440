//! Tracks the health of each target and credential from the results of recent calls.
//!
//! Three things stop calls:
//!
//! - **A circuit [breaker]** opens after consecutive failures, or when many recent calls have failed. Failover may
//!   ignore it if no other target is left.
//! - **A cooldown** is a wait that the provider asked for, which failover obeys. If two overlap, the later end wins.
//!   Quotas are often restored early, so a long cooldown lets an occasional probe through.
//! - **A revocation** disables a pool's refused key until it is replaced or reset, or succeeds as a last resort.
//!
//! [`Health`] also remembers the [repairs] that each model needs.
//!
//! Only something that has failed has a record, so checking a healthy target takes a few lookups and no lock.

mod breaker;
pub(crate) mod notice;
pub(crate) mod repairs;

use std::sync::{Arc, Weak};
use std::time::Duration;

use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, time::Instant};
use waypost_auth::Credential;
use waypost_config::RoutingSettings;
use waypost_providers::{Api, Failure, FailureKind, FailureScope, Operation};

use crate::health::breaker::{Breaker, Threshold};
use crate::{health::notice::Notice, health::repairs::LearnedRepairs, plan::Target, upstream::client::UpstreamClient};

/// Callers choose model names, so the records must be capped.
const MAX_RECORDS: u64 = 10_000;
const MAX_COOLDOWN: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The longest that a server error's `Retry-After` keeps a breaker open.
const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(300);
const COOLDOWN_PROBE_GAP: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Health {
    records: Cache<Subject, Arc<HealthRecord>, foldhash::fast::RandomState>,
    repairs: Arc<LearnedRepairs>,
    listener: Option<mpsc::Sender<Notice>>,
}

/// What a record is about: a model at an endpoint, a credential there, or that credential with that model.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Subject {
    /// The provider's id and its URL.
    scope: Arc<str>,
    pub model: Option<Arc<str>>,
    /// Set for APIs other than chat, which get their own breakers: a model that can't embed may still chat.
    #[serde(default)]
    api: Option<Arc<str>>,
    /// The credential's id and label.
    credential: Option<(u64, Arc<str>)>,
}

impl Subject {
    pub(crate) fn new(client: &UpstreamClient, model: Option<&Arc<str>>, credential: Option<&Credential>) -> Self {
        let credential = credential.map(|credential| (credential.id(), credential.label.clone()));
        Self { scope: client.scope.clone(), model: model.cloned(), api: None, credential }
    }

    pub(crate) fn of_model(client: &UpstreamClient, model: &Arc<str>, api: Api) -> Self {
        let api =
            (!matches!(api.operation(), Operation::Conversation | Operation::CountTokens)).then(|| api.name().into());
        Self { api, ..Self::new(client, Some(model), None) }
    }

    pub fn credential_id(&self) -> Option<u64> {
        self.credential.as_ref().map(|(id, _)| *id)
    }

    /// Whether the subject belongs to `provider`. `None` matches every provider.
    pub fn is_at(&self, provider: Option<&str>) -> bool {
        provider.is_none_or(|id| self.provider() == id)
    }

    fn provider(&self) -> &str {
        self.scope.rsplit_once(' ').map_or("", |(id, _)| id)
    }
}

struct HealthRecord(Mutex<State>);

struct State {
    cause: FailureKind,
    failed_at: Instant,
    breaker: Breaker,
    /// Each is alive while a probe is in flight: the shared one at index 0, and the suspect caller's at 1.
    probing: [Weak<()>; 2],
    revoked: bool,
    /// Until then, a success does not close the breaker. It was opened by a failure rate, so successes are expected.
    held_until: Option<Instant>,
    cooldown: Option<Cooldown>,
}

#[derive(Clone, Copy)]
struct Cooldown {
    until: Instant,
    next_probe: Instant,
}

/// Why a call should not be made now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unavailable {
    pub(crate) cause: FailureKind,
    pub(crate) wait: Duration,
    pub(crate) is_cooldown: bool,
}

/// A circuit breaker's permit to call. Its clones are shared by one request's retries.
#[derive(Clone, Default)]
pub(crate) struct Permit {
    /// Set for the single trial call that a half-open breaker allows. Once it is dropped, another may be made.
    _probe: Option<Arc<()>>,
}

/// One record, for operators.
#[derive(Serialize)]
pub struct HealthStatus {
    pub provider: String,
    pub endpoint: Arc<str>,
    pub model: Option<Arc<str>>,
    pub credential: Option<Arc<str>>,
    pub cause: &'static str,
    pub failures: u32,
    pub resting_seconds: u64,
    /// The credential is not used until it is replaced or reset.
    pub revoked: bool,
    /// The failures came from one caller, so other callers are still sent here.
    pub one_caller: bool,
}

impl HealthStatus {
    fn of(subject: &Subject, record: &HealthRecord) -> Self {
        let state = record.0.lock();
        let until = state.unavailable_until();
        Self {
            provider: subject.provider().to_owned(),
            endpoint: subject.scope.clone(),
            model: subject.model.clone(),
            credential: subject.credential.as_ref().map(|(_, label)| label.clone()),
            cause: state.cause.name(),
            failures: state.breaker.worst().failures,
            resting_seconds: until.map_or(0, |until| (until - Instant::now()).as_secs()),
            revoked: state.revoked,
            one_caller: state.breaker.is_for_one_caller() && !state.revoked && state.cooldown.is_none(),
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        let records = Cache::builder().max_capacity(MAX_RECORDS).eviction_policy(EvictionPolicy::lru());
        let records = records.build_with_hasher(Default::default());
        Self { records, repairs: Arc::default(), listener: None }
    }
}

impl Health {
    pub fn statuses(&self) -> Vec<HealthStatus> {
        self.records.iter().map(|(subject, record)| HealthStatus::of(&subject, &record)).collect()
    }

    /// The failures of a target and its credentials since their last success, whether or not it is being skipped.
    pub fn statuses_for(&self, target: &Target) -> Vec<HealthStatus> {
        let Ok(client) = target.client() else { return Vec::new() };
        let model = Some(&target.model);
        let of_credentials = client.credentials.iter().flat_map(|it| [(model, Some(it)), (None, Some(it))]);
        let subjects = [(model, None)].into_iter().chain(of_credentials);
        let subjects = subjects.map(|(model, credential)| Subject::new(client, model, credential));
        subjects.filter_map(|subject| Some(HealthStatus::of(&subject, &*self.records.get(&subject)?))).collect()
    }

    /// Why a target is being skipped, and for how long. Unlike `admit`, this does not use up the probe.
    pub fn unavailable_for(&self, target: &Target) -> Option<(FailureKind, Duration)> {
        let (client, now) = (target.client().ok()?, Instant::now());
        let block = |model, credential| {
            let record = self.records.get(&Subject::new(client, model, credential))?;
            let state = record.0.lock();
            let until = state.unavailable_until().filter(|until| now < *until);
            Some((if state.revoked { MAX_COOLDOWN } else { until? - now }, state.cause))
        };
        let (model, longest) = (Some(&target.model), |one: Option<(Duration, _)>, other: Option<_>| {
            one.into_iter().chain(other).max_by_key(|block| block.0)
        });
        let of_credentials = client.credentials.iter().map(|it| longest(block(model, Some(it)), block(None, Some(it))));
        let soonest = of_credentials.min_by_key(|block| block.map(|(wait, _)| wait)).flatten();
        longest(block(model, None), soonest).map(|(wait, cause)| (cause, wait))
    }

    pub(crate) fn admit(&self, subject: &Subject, caller_hash: u64) -> Result<Permit, Unavailable> {
        let Some(record) = self.records.get(subject) else { return Ok(Permit::default()) };
        let (mut state, now) = (record.0.lock(), Instant::now());
        let cause = state.cause;
        if state.revoked {
            return Err(Unavailable { cause, wait: MAX_COOLDOWN, is_cooldown: false });
        }
        if let Some(cooldown) = state.cooldown.as_mut().filter(|cooldown| now < cooldown.until) {
            if now < cooldown.next_probe {
                let wait = cooldown.until - now;
                return Err(Unavailable { cause: FailureKind::RateLimited, wait, is_cooldown: true });
            }
            cooldown.next_probe = now + COOLDOWN_PROBE_GAP;
        }
        let probe = usize::from(state.breaker.suspects(caller_hash));
        match state.breaker.for_caller(caller_hash).open_until {
            None => Ok(Permit::default()),
            Some(until) if now < until || state.probing[probe].strong_count() > 0 => {
                Err(Unavailable { cause, wait: until - now, is_cooldown: false })
            }
            Some(_) => {
                let in_flight = Arc::new(());
                state.probing[probe] = Arc::downgrade(&in_flight);
                Ok(Permit { _probe: Some(in_flight) })
            }
        }
    }

    /// Counts a failure, and opens the breaker after `limit` consecutive ones.
    pub(crate) fn failed(&self, subject: Subject, failure: &Failure, caller: u64, limit: u32, rules: &RoutingSettings) {
        let caller = match failure.scope {
            FailureScope::Target => None,
            FailureScope::Unclear => Some(caller),
            FailureScope::Request => return,
        };
        let threshold = Threshold { failures: limit, cooldown: rules.breaker_cooldown };
        let wait = failure.retry_after.filter(|_| failure.kind == FailureKind::Transient);
        self.update(subject, failure.kind, |state, now| {
            state.breaker.count(caller, threshold, now);
            if let Some(wait) = wait {
                state.breaker.hold_open(caller, now + wait.min(MAX_OUTAGE_WAIT));
            }
        });
    }

    /// Opens the breaker of a target that fails a large share of its calls.
    pub(crate) fn fails_often(&self, subject: Subject, failure: &Failure, caller_hash: u64, rules: &RoutingSettings) {
        self.failed(subject.clone(), failure, caller_hash, 1, rules);
        self.update(subject, failure.kind, |state, _| state.held_until = state.breaker.worst().open_until);
    }

    /// Records a 429 that a large request may have caused alone. It becomes a cooldown once a second caller gets one.
    pub(crate) fn limited(&self, subject: Subject, caller_hash: u64, wait: Duration) {
        let (threshold, mut is_confirmed) = (Threshold { failures: 1, cooldown: wait.min(MAX_COOLDOWN) }, false);
        self.update(subject.clone(), FailureKind::RateLimited, |state, now| {
            is_confirmed = state.breaker.is_for_one_caller() && !state.breaker.suspects(caller_hash);
            state.breaker = Breaker::default();
            if !is_confirmed {
                state.breaker.count(Some(caller_hash), threshold, now);
            }
        });
        if is_confirmed {
            self.start_cooldown(subject, wait);
        }
    }

    pub(crate) fn start_cooldown(&self, subject: Subject, wait: Duration) {
        let wait = wait.min(MAX_COOLDOWN);
        self.publish(Notice::cooling(&subject, wait));
        self.update(subject, FailureKind::RateLimited, |state, now| {
            let until = (now + wait).max(state.cooldown.map_or(now, |cooldown| cooldown.until));
            state.cooldown = Some(Cooldown { until, next_probe: now + COOLDOWN_PROBE_GAP });
        });
    }

    pub(crate) fn revoke(&self, subject: Subject) {
        self.publish(Some(Notice::Revoked { subject: subject.clone() }));
        self.update(subject, FailureKind::BadCredential, |state, _| state.revoked = true);
    }

    /// Closes the breaker when a stream begins. The failure count stays until the stream ends successfully.
    pub(crate) fn stream_started(&self, subject: &Subject) {
        if let Some(record) = self.records.get(subject).filter(|record| !record.0.lock().is_held()) {
            let mut state = record.0.lock();
            state.breaker.close();
            state.probing = Default::default();
        }
    }

    pub(crate) fn succeeded(&self, subject: &Subject, started: Instant) {
        let Some(record) = self.records.get(subject).filter(|record| !record.0.lock().is_held()) else { return };
        let State { cooldown, failed_at, revoked, .. } = *record.0.lock();
        if cooldown.is_none() || failed_at <= started {
            self.records.invalidate(subject);
            let was_shared = revoked || cooldown.is_some_and(|cooldown| started < cooldown.until);
            self.publish(was_shared.then(|| Notice::Recovered { subject: subject.clone() }));
        }
    }

    fn update(&self, subject: Subject, cause: FailureKind, change: impl FnOnce(&mut State, Instant)) {
        let now = Instant::now();
        let clean = State {
            cause,
            failed_at: now,
            breaker: Breaker::default(),
            probing: Default::default(),
            revoked: false,
            held_until: None,
            cooldown: None,
        };
        let record = self.records.get_with(subject, || Arc::new(HealthRecord(Mutex::new(clean))));
        let mut state = record.0.lock();
        (state.cause, state.failed_at) = (cause, now);
        change(&mut state, now);
    }
}

impl State {
    fn is_held(&self) -> bool {
        self.held_until.is_some_and(|until| Instant::now() < until)
    }

    fn unavailable_until(&self) -> Option<Instant> {
        self.breaker.worst().open_until.max(self.cooldown.map(|cooldown| cooldown.until))
    }
}
