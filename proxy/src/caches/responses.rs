//! The response cache. It answers a repeat of the same request by the same caller. A config reload empties it.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use waypost_auth::CallerToken;
use waypost_config::CacheSettings;
use waypost_providers::Inbound;
use waypost_registry::store::Money;
use waypost_routing::{Plan, Target};

/// One answer may fill at most a sixteenth of the cache, so that a few large ones can't evict all the others.
const MAX_SHARE: usize = 16;
const ENTRY_OVERHEAD_BYTES: usize = 512;

pub(crate) type CacheKey = [u8; 32];

#[derive(Clone)]
pub(crate) struct ResponseCache {
    pub(crate) entries: Cache<CacheKey, Arc<CacheEntry>>,
    pub(crate) max_answer_bytes: usize,
}

pub(crate) struct CacheEntry {
    pub(crate) target: Target,
    pub(crate) changes: Vec<Cow<'static, str>>,
    pub(crate) cost: Money,
    /// The body as the client got it, whole or as events.
    pub(crate) bytes: Bytes,
}

impl ResponseCache {
    /// Returns `None` if the cache is switched off.
    pub(crate) fn new(settings: &CacheSettings) -> Option<Self> {
        let weigh =
            |_: &_, it: &Arc<CacheEntry>| u32::try_from(it.bytes.len() + ENTRY_OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let builder =
            Cache::builder().max_capacity(settings.max_bytes as u64).weigher(weigh).time_to_live(settings.ttl);
        settings.enabled.then(|| Self { entries: builder.build(), max_answer_bytes: settings.max_bytes / MAX_SHARE })
    }
}

/// The key includes the plan's targets, because headers can send the same body to other models.
pub(crate) fn cache_key(caller: &str, token: Option<&CallerToken>, inbound: &Inbound, plan: &Plan) -> CacheKey {
    let mut hash = Sha256::new();
    let usable = plan.targets.iter().filter(|target| target.client().is_ok());
    let targets = usable.flat_map(|target| [&*target.provider.id, &target.model]);
    for part in [caller, plan.task.as_deref().unwrap_or_default()].into_iter().chain(targets) {
        hash.update(part);
        hash.update([0]);
    }
    token.into_iter().for_each(|token| token.feed_hash(|bytes| hash.update(bytes)));
    inbound.hash_cache_key(|bytes| hash.update(bytes));
    hash.finalize().into()
}
