//! The repairs that have worked for each provider and model, so that the next request needs no second call.
//!
//! They expire, because vendors lift restrictions and a repaired request would never find that out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{sync::Arc, time::Duration};

use moka::{policy::EvictionPolicy, sync::Cache};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use waypost_providers::{Api, Repair};
use waypost_registry::store::unix_millis;

use crate::health::{Health, Subject};
use crate::{health::notice::Notice, plan::Target, upstream::client::UpstreamClient};

const LIFETIME: Duration = Duration::from_secs(60 * 60);
/// Callers choose the names of models and settings, so both are capped.
const MAX_MODELS: u64 = 1000;
const MAX_REPAIRS: usize = 32;
/// Above this, repairs are no longer shared, because every process reads the shared ones once a second.
const MAX_SHARED_MODELS: u64 = 200;
/// The format version of [`Notice::Learned`]. Notices with another version are ignored.
pub(super) const VERSION: u32 = 1;

type Remembered = Arc<[(Repair, Instant)]>;

pub(super) struct LearnedRepairs {
    /// Lets requests skip the lookup until the first repair is learned.
    is_used: AtomicBool,
    by_model: Cache<Subject, Remembered, foldhash::fast::RandomState>,
}

/// A change to a request that got past a provider's refusal, as it is saved and sent to other replicas.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct StoredRepair {
    pub repair: Repair,
    pub until_unix_millis: i64,
}

/// A learned repair, as operators see it.
#[derive(Serialize)]
pub struct Learned {
    pub provider: String,
    pub model: Option<Arc<str>>,
    pub api_mode: String,
    pub setting: String,
    pub repair: String,
    /// The repair applies only to the caller that was refused, and only with the same settings.
    pub one_caller: bool,
    pub expires_in_seconds: u64,
}

impl Default for LearnedRepairs {
    fn default() -> Self {
        let by_model = Cache::builder().max_capacity(MAX_MODELS).eviction_policy(EvictionPolicy::lru());
        Self { is_used: AtomicBool::new(false), by_model: by_model.build_with_hasher(Default::default()) }
    }
}

impl LearnedRepairs {
    pub(super) fn forget(&self, provider: Option<&str>) {
        let cleared = self.by_model.iter().filter(|(subject, _)| subject.is_at(provider));
        cleared.for_each(|(subject, _)| self.by_model.invalidate(&*subject));
    }

    pub(super) fn adopt(&self, subject: Subject, repairs: Vec<StoredRepair>) {
        let (now, unix_now) = (Instant::now(), unix_millis());
        let unexpired = |StoredRepair { repair, until_unix_millis }| {
            let left = Duration::from_millis(until_unix_millis.saturating_sub(unix_now).try_into().ok()?);
            Some((repair, now + left.min(LIFETIME)))
        };
        self.add(subject, repairs.into_iter().filter_map(unexpired).collect());
    }

    fn add(&self, subject: Subject, new: Vec<(Repair, Instant)>) -> Remembered {
        self.is_used.store(true, Ordering::Relaxed);
        let entry = self.by_model.entry(subject).and_upsert_with(|known| {
            let mut all = known.map(|known| known.value().to_vec()).unwrap_or_default();
            all.retain(|(repair, until)| Instant::now() < *until && new.iter().all(|(other, _)| other != repair));
            all.extend(new);
            while all.len() > MAX_REPAIRS {
                // Evict repairs that apply to one caller first.
                all.remove(all.iter().position(|(repair, _)| repair.is_for_one_caller()).unwrap_or(0));
            }
            all.into()
        });
        entry.into_value()
    }
}

impl Health {
    /// All the learned repairs that have not expired.
    pub fn learned(&self) -> Vec<Learned> {
        self.learned_where(|_| true)
    }

    pub fn learned_for(&self, target: &Target) -> Vec<Learned> {
        let Ok(client) = target.client() else { return Vec::new() };
        self.learned_where(|subject| subject.scope == client.scope && subject.model.as_ref() == Some(&target.model))
    }

    fn learned_where(&self, is_wanted: impl Fn(&Subject) -> bool) -> Vec<Learned> {
        let (now, mut learned) = (Instant::now(), Vec::new());
        for (subject, repairs) in self.repairs.by_model.iter().filter(|(subject, _)| is_wanted(subject)) {
            learned.extend(repairs.iter().filter(|(_, until)| now < *until).map(|(repair, until)| Learned {
                provider: subject.provider().to_owned(),
                model: subject.model.clone(),
                api_mode: repair.dialect().to_owned(),
                setting: repair.setting(),
                repair: repair.to_string(),
                one_caller: repair.is_for_one_caller(),
                expires_in_seconds: (*until - now).as_secs(),
            }));
        }
        learned
    }

    pub(crate) fn known_repairs(&self, client: &UpstreamClient, model: &Arc<str>, api: Api) -> Vec<Repair> {
        if !self.repairs.is_used.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let Some(repairs) = self.repairs.by_model.get(&Subject::of_model(client, model, api)) else {
            return Vec::new();
        };
        let now = Instant::now();
        repairs.iter().filter(|(_, until)| now < *until).map(|(repair, _)| repair.clone()).collect()
    }

    pub(crate) fn learn(&self, subject: Subject, repairs: Vec<Repair>) {
        if repairs.is_empty() {
            return;
        }
        let (now, unix_now) = (Instant::now(), unix_millis());
        let all = self.repairs.add(subject.clone(), repairs.into_iter().map(|it| (it, now + LIFETIME)).collect());
        let shared = |(repair, until): &(Repair, Instant)| StoredRepair {
            repair: repair.clone(),
            until_unix_millis: unix_now.saturating_add((*until - now).as_millis() as i64),
        };
        let notice = Notice::Learned { version: VERSION, subject, repairs: all.iter().map(shared).collect() };
        self.publish(Some(notice).filter(|_| self.repairs.by_model.entry_count() <= MAX_SHARED_MODELS));
    }
}
