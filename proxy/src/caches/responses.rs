//! Answers kept for a repeat of the same request by the same caller. A reload empties it.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use waypost_config::CacheSettings;
use waypost_providers::Inbound;
use waypost_registry::store::Money;
use waypost_routing::{Plan, Target};

/// One answer may take this part of the whole at most, so that a few cannot push out all others.
const LARGEST_SHARE: usize = 16;
const ENTRY_BYTES: usize = 512;

type CacheKey = [u8; 32];

pub(crate) struct ResponseCache {
    answers: Cache<CacheKey, Arc<CacheEntry>>,
    max_answer_bytes: usize,
}

pub(crate) struct CacheEntry {
    pub(crate) target: Target,
    pub(crate) changes: Vec<Cow<'static, str>>,
    pub(crate) cost: Money,
    /// As the client got it, whole or as events.
    pub(crate) bytes: Bytes,
}

/// An answer on its way to a client, to be kept if it ends well.
pub(crate) struct CacheWriter {
    answers: Cache<CacheKey, Arc<CacheEntry>>,
    question: CacheKey,
    room: usize,
    bytes: Vec<u8>,
}

impl ResponseCache {
    pub(crate) fn new(settings: &CacheSettings) -> Option<Self> {
        let weigh = |_: &_, kept: &Arc<CacheEntry>| u32::try_from(kept.bytes.len() + ENTRY_BYTES).unwrap_or(u32::MAX);
        let answers =
            Cache::builder().max_capacity(settings.max_bytes as u64).weigher(weigh).time_to_live(settings.ttl);
        settings
            .enabled
            .then(|| Self { answers: answers.build(), max_answer_bytes: settings.max_bytes / LARGEST_SHARE })
    }

    /// Headers choose targets too, so the plan is part of the question.
    pub(crate) fn open(&self, caller: &str, inbound: &Inbound, plan: &Plan) -> CacheWriter {
        let mut hash = Sha256::new();
        let usable = plan.targets.iter().filter(|target| target.client().is_ok());
        let targets = usable.flat_map(|target| [&*target.provider.id, &target.model]);
        for part in [caller, plan.task.as_deref().unwrap_or_default()].into_iter().chain(targets) {
            hash.update(part);
            hash.update([0]);
        }
        inbound.question(|bytes| hash.update(bytes));
        let question = hash.finalize().into();
        CacheWriter { answers: self.answers.clone(), question, room: self.max_answer_bytes, bytes: Vec::new() }
    }
}

impl CacheWriter {
    pub(crate) fn find(&self) -> Option<Arc<CacheEntry>> {
        self.answers.get(&self.question)
    }

    /// `None` once the answer is too large to keep.
    pub(crate) fn with(mut self, bytes: &[u8]) -> Option<Self> {
        self.room = self.room.checked_sub(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Some(self)
    }

    pub(crate) fn finish(self, target: &Target, changes: &[Cow<'static, str>], cost: Money) {
        let kept = CacheEntry {
            target: target.clone(),
            changes: changes.into(),
            cost,
            bytes: self.bytes.into_boxed_slice().into(),
        };
        self.answers.insert(self.question, Arc::new(kept));
    }
}
