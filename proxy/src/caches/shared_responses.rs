//! The response cache's second level, in the coordinator, which lets one replica answer from another's entry.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::{runtime::Handle, sync::Semaphore};
use waypost_config::CacheSettings;
use waypost_registry::store::{Coordinator, Money};
use waypost_routing::Plan;

use super::responses::{CacheEntry, CacheKey};

const FORMAT_VERSION: u32 = 1;
/// Quota checks use the same connection, and would wait behind a larger answer.
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_WRITES: usize = 32;

/// An entry is this as one line of JSON, and then the answer.
#[derive(Deserialize, Serialize)]
struct Head {
    version: u32,
    target: u64,
    changes: Vec<String>,
    cost: Money,
}

#[derive(Clone)]
pub(crate) struct SharedResponses {
    coordinator: Arc<dyn Coordinator>,
    writes: Arc<Semaphore>,
}

/// These entries outlive a reload, so their key also covers the settings that shape a target's answer.
pub(crate) fn shared_key(key: &CacheKey, plan: &Plan) -> CacheKey {
    let mut hash = Sha256::new_with_prefix(key);
    for target in &plan.targets {
        hash.update(format!("{:?}", (target.base_url(), target.info.defaults, target.provider.extra_body())));
    }
    hash.finalize().into()
}

impl SharedResponses {
    pub(crate) fn new(coordinator: Arc<dyn Coordinator>) -> Self {
        Self { coordinator, writes: Arc::new(Semaphore::new(MAX_WRITES)) }
    }

    /// An outage, or an entry that can't be read, is a miss.
    pub(crate) async fn get(&self, key: &CacheKey, plan: &Plan) -> Option<CacheEntry> {
        let mut head = Bytes::from(self.coordinator.answer(key).await.ok()??);
        let bytes = head.split_off(head.iter().position(|byte| *byte == b'\n')? + 1);
        let head = serde_json::from_slice(&head).ok().filter(|head: &Head| head.version == FORMAT_VERSION)?;
        let target = plan.targets.iter().find(|target| target.stable_id() == head.target)?.clone();
        Some(CacheEntry { target, changes: head.changes.into_iter().map(Into::into).collect(), cost: head.cost, bytes })
    }

    /// Writes in the background. With too many writes under way, the entry is left out.
    pub(crate) fn put(&self, key: CacheKey, entry: &CacheEntry, settings: &CacheSettings) {
        let permit = self.writes.clone().try_acquire_owned().ok().filter(|_| entry.bytes.len() <= MAX_ANSWER_BYTES);
        let Some((permit, runtime)) = permit.zip(Handle::try_current().ok()) else { return };
        let changes = entry.changes.iter().map(ToString::to_string).collect();
        let head = Head { version: FORMAT_VERSION, target: entry.target.stable_id(), changes, cost: entry.cost };
        let Ok(head) = serde_json::to_vec(&head) else { return };
        let (stored, coordinator) = ([&head[..], b"\n", &entry.bytes].concat(), self.coordinator.clone());
        let CacheSettings { ttl, max_bytes, .. } = *settings;
        runtime.spawn(async move {
            coordinator.put_answer(&key, &stored, ttl, max_bytes).await.ok();
            drop(permit);
        });
    }
}
