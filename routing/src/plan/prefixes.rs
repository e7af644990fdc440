//! Which prompt prefixes each target has been sent, and so probably has in its cache. Only hashes are kept.
//!
//! The table has a fixed size, and a new entry overwrites whichever one was in its slot. Callers share it, because they
//! share a server's cache too.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{sync::OnceLock, time::Duration};

use foldhash::quality::RandomState;
use tokio::time::Instant;
use waypost_providers::Inbound;

/// 8 MiB in all.
const SLOTS: usize = 1 << 20;
const SHORTEST_STEP_BYTES: usize = 1024;
/// Steps grow with the prompt, so that even the longest has few hashes, and a match is still known to about 3%.
const STEP_DIVISOR: usize = 32;

/// The hashes of a prompt's prefixes, shortest first.
pub(crate) struct Prefixes {
    /// Each hash, with the length of its prefix in bytes.
    hashes: Vec<(u64, usize)>,
    pub(crate) tokens: u64,
}

#[derive(Default)]
pub(crate) struct PrefixTable {
    hasher: RandomState,
    /// Allocated at first use. A slot has 32 bits of a hash, and the second at which it was stored.
    slots: OnceLock<(Box<[AtomicU64]>, Instant)>,
}

impl PrefixTable {
    pub(crate) fn hash(&self, inbound: &Inbound, tokens: u64) -> Prefixes {
        let (mut hashes, mut hash, mut length) = (Vec::new(), 0, 0);
        for text in inbound.prompt_texts() {
            let mut rest = text.as_bytes();
            while !rest.is_empty() {
                let step;
                (step, rest) = rest.split_at(SHORTEST_STEP_BYTES.max(length / STEP_DIVISOR).min(rest.len()));
                let mut hasher = self.hasher.build_hasher();
                hasher.write_u64(hash);
                hasher.write(step);
                (hash, length) = (hasher.finish(), length + step.len());
                hashes.push((hash, length));
            }
        }
        Prefixes { hashes, tokens }
    }

    /// The tokens of the longest prefix that the target was sent within `ttl`.
    pub(crate) fn cached_tokens(&self, prompt: &Prefixes, target_id: u64, ttl: Duration) -> u64 {
        let now = self.seconds();
        let is_stored = |(hash, _): &&(u64, usize)| {
            let (slot, check) = self.slot(hash ^ target_id);
            let entry = slot.load(Relaxed);
            entry >> 32 == check && now.saturating_sub(entry & u64::from(u32::MAX)) <= ttl.as_secs()
        };
        // Each lookup misses the CPU's cache, so find the right group by its first hash, and then search only that.
        let group = prompt.hashes.chunks(8).rfind(|group| group.first().as_ref().is_some_and(is_stored));
        match (group.and_then(|group| group.iter().rfind(is_stored)), prompt.hashes.last()) {
            (Some((_, cached)), Some((_, all))) => prompt.tokens.saturating_mul(*cached as u64) / *all as u64,
            _ => 0,
        }
    }

    pub(crate) fn insert(&self, prompt: &Prefixes, target_id: u64) {
        let now = self.seconds();
        for (hash, _) in &prompt.hashes {
            let (slot, check) = self.slot(hash ^ target_id);
            slot.store(check << 32 | now, Relaxed);
        }
    }

    fn table(&self) -> &(Box<[AtomicU64]>, Instant) {
        self.slots.get_or_init(|| ((0..SLOTS).map(|_| AtomicU64::new(0)).collect(), Instant::now()))
    }

    fn seconds(&self) -> u64 {
        self.table().1.elapsed().as_secs()
    }

    /// The slot for a key, and the bits that show whether the slot holds that key.
    fn slot(&self, key: u64) -> (&AtomicU64, u64) {
        (&self.table().0[key as usize % SLOTS], key >> 32)
    }
}
