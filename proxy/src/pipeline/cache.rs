//! Answers from the response cache, and fills it on a miss.

use std::sync::Arc;

use bytes::Bytes;
use waypost_config::CacheSettings;
use waypost_providers::{ApiError, Inbound, Operation};
use waypost_routing::{Answer, Body, Plan};

use super::filters::{AnswerCopy, ResponseFilter};
use super::{call::ModelCall, dispatch};
use crate::accounting::record::{CacheResult, Outcome, Record};
use crate::caches::responses::{CacheEntry, CacheKey, ResponseCache, cache_key};
use crate::caches::shared_responses::{SharedResponses, shared_key};

pub(super) async fn look_up(call: &mut ModelCall, inbound: &Inbound, plan: &Plan) -> Option<Answer> {
    let (context, cache) = (&call.context, call.context.runtime.cache.as_ref()?);
    let is_cacheable =
        !matches!(inbound.api().operation(), Operation::CountTokens | Operation::Compaction | Operation::Media);
    // A target that remembers the session must see every turn of it.
    if !is_cacheable || context.options.no_store || dispatch::conversation_header(context, plan).is_some() {
        return None;
    }
    // People who share a key must not share what their own subscriptions paid for.
    let token = context.options.passthrough.as_ref().filter(|_| plan.targets.iter().any(|it| it.is_passthrough()));
    let key = cache_key(context.caller.owner(), token.map(|it| &*it.token), inbound, plan);
    let shared = context.gateway.shared_responses.as_ref().filter(|_| context.runtime.settings.cache.shared);
    let shared = shared.map(|shared| (shared, shared_key(&key, plan)));
    let entry = match (cache.entries.get(&key), &shared) {
        _ if context.options.no_cache => None,
        (None, Some((shared, key))) => shared.get(key, plan).await.map(Arc::new),
        (local, _) => local,
    };
    let Some((bytes, entry)) = entry.and_then(|entry| Some((inbound.replay(&entry.bytes)?, entry))) else {
        call.record.cache = CacheResult::Miss;
        call.filters.add(CacheWriter {
            cache: cache.clone(),
            key,
            shared: shared.map(|(shared, key)| (shared.clone(), key, context.runtime.settings.cache.clone())),
            copy: AnswerCopy::new(context, cache.max_answer_bytes),
        });
        return None;
    };
    let changes = entry.changes.clone();
    call.record.cache = CacheResult::Hit(entry);
    Some(Answer { changes, body: Body::Whole(bytes) })
}

struct CacheWriter {
    cache: ResponseCache,
    key: CacheKey,
    shared: Option<(SharedResponses, CacheKey, CacheSettings)>,
    copy: AnswerCopy,
}

impl ResponseFilter for CacheWriter {
    fn filter(&mut self, bytes: Bytes, _: bool, _: &Record) -> Result<Bytes, ApiError> {
        self.copy.push(&bytes);
        Ok(bytes)
    }

    fn finish(self: Box<Self>, record: &Record) {
        // A resumed answer is not cached, because it is the work of two models.
        let is_clean = record.outcome == Outcome::Answered && record.log.resumes().next().is_none();
        if let Some((bytes, target)) = self.copy.bytes.zip(record.target().cloned()).filter(|_| is_clean) {
            let (changes, cost) = (record.changes.clone(), record.bill.cost.unwrap_or_default());
            let entry = CacheEntry { target, changes, cost, bytes: bytes.into_boxed_slice().into() };
            self.shared.iter().for_each(|(shared, key, settings)| shared.put(*key, &entry, settings));
            self.cache.entries.insert(self.key, Arc::new(entry));
        }
    }
}
