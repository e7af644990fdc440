//! The memory budget that request bodies and replies share. What does not fit is refused, and never queued.
//!
//! Two rules stop one caller from using it all:
//!
//! - Anything over 1 MiB may fill only three quarters of it, which leaves room for small requests.
//! - A key may hold only as much as it leaves free. So one key gets half at most, a second half of the rest, and so on.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use dashmap::DashMap;
use http::StatusCode;
use waypost_providers::ApiError;

const LARGE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct MemoryBudget(Arc<Totals>);

#[derive(Default)]
struct Totals {
    used: AtomicUsize,
    refusals: AtomicU64,
    /// Needs no size limit, because only the operator can create keys.
    by_key: DashMap<u64, Arc<AtomicUsize>, foldhash::fast::RandomState>,
}

/// One caller's access to the budget.
#[derive(Clone)]
pub struct MemoryShare {
    pub budget: MemoryBudget,
    pub capacity: usize,
    /// `None` for a caller without a key, who may use all of it.
    pub key: Option<u64>,
}

/// The bytes reserved for one body or reply. Dropping the permit frees them.
pub struct MemoryPermit {
    totals: Arc<Totals>,
    capacity: usize,
    used_by_key: Option<Arc<AtomicUsize>>,
    own: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoMemory {
    #[error("needs more memory than one may have")]
    TooLarge,
    #[error("does not fit in the memory that is free")]
    Full,
    #[error("does not fit in this key's share of memory")]
    KeysShare,
}

impl MemoryBudget {
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// How many bodies and replies did not fit.
    pub fn refusals(&self) -> u64 {
        self.0.refusals.load(Relaxed)
    }
}

impl MemoryShare {
    pub fn permit(&self) -> Arc<MemoryPermit> {
        let by_key = &self.budget.0.by_key;
        let known = |key| by_key.get(&key).map(|used| used.clone());
        let used_by_key = self.key.map(|key| known(key).unwrap_or_else(|| by_key.entry(key).or_default().clone()));
        Arc::new(MemoryPermit { totals: self.budget.0.clone(), capacity: self.capacity, used_by_key, own: 0.into() })
    }
}

impl MemoryPermit {
    /// Fails if [`grow`](Self::grow) would fail now, but reserves nothing.
    pub fn check(&self, bytes: usize) -> Result<(), NoMemory> {
        self.fits(bytes).inspect_err(|_| self.count_refusal())
    }

    pub fn grow(&self, bytes: usize) -> Result<(), NoMemory> {
        let take = |used| self.fits_beside(used, bytes).ok().map(|()| used + bytes);
        if let Err(used) = self.totals.used.fetch_update(Relaxed, Relaxed, take) {
            self.count_refusal();
            return self.fits_beside(used, bytes).and(Err(NoMemory::Full));
        }
        self.own.fetch_add(bytes, Relaxed);
        self.used_by_key.iter().for_each(|used| _ = used.fetch_add(bytes, Relaxed));
        Ok(())
    }

    /// Ties this permit to `bytes`, so that it lives as long as any clone or slice of them.
    pub fn attach_to(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Attached { bytes, _permit: self.clone() })
    }

    pub(crate) fn resize(&self, bytes: usize) -> Result<(), NoMemory> {
        let own = self.own.load(Relaxed);
        if bytes > own {
            return self.grow(bytes - own);
        }
        self.release(own - bytes);
        Ok(())
    }

    pub(crate) fn fits(&self, bytes: usize) -> Result<(), NoMemory> {
        self.fits_beside(self.totals.used.load(Relaxed), bytes)
    }

    fn fits_beside(&self, used: usize, bytes: usize) -> Result<(), NoMemory> {
        let own = self.own.load(Relaxed);
        let wanted = own.saturating_add(bytes);
        let ceiling = if wanted > LARGE_BYTES { self.capacity / 4 * 3 } else { self.capacity };
        if wanted > ceiling {
            return Err(NoMemory::TooLarge);
        }
        let free = (ceiling - bytes).checked_sub(used).ok_or(NoMemory::Full)?;
        let Some(used_by_key) = self.used_by_key.as_ref().map(|used| used.load(Relaxed)) else { return Ok(()) };
        // On a quiet server a key must be able to send the largest body that is allowed.
        let is_quiet = used.saturating_sub(own) <= self.capacity / 16;
        if used_by_key + bytes <= free || is_quiet { Ok(()) } else { Err(NoMemory::KeysShare) }
    }

    fn release(&self, bytes: usize) {
        let counters = [&self.own, &self.totals.used].into_iter().chain(self.used_by_key.as_deref());
        counters.for_each(|counter| _ = counter.fetch_sub(bytes, Relaxed));
    }

    fn count_refusal(&self) {
        self.totals.refusals.fetch_add(1, Relaxed);
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        self.release(self.own.load(Relaxed));
    }
}

struct Attached {
    bytes: Bytes,
    _permit: Arc<MemoryPermit>,
}

impl AsRef<[u8]> for Attached {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The error for a request body that does not fit.
impl From<NoMemory> for ApiError {
    fn from(why: NoMemory) -> Self {
        if why != NoMemory::TooLarge {
            return overloaded(&format!("This request's body {why}"), "max_buffered_bytes");
        }
        let message = format!("This request {why}. Send less, or raise server.max_buffered_bytes.");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
    }
}

/// The 503 for load shedding. `setting` names the limit under `server` that was reached.
pub fn overloaded(cause: &str, setting: &str) -> ApiError {
    let message = format!("{cause}. Try again shortly, or raise server.{setting}.");
    let error = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message);
    ApiError { retry_after: Some(Duration::from_secs(1)), ..error }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn greedy_keys_leave_room_for_the_next_and_all_of_it_comes_back() {
        let budget = MemoryBudget::default();
        let take = |key, bytes| {
            let permit = MemoryShare { budget: budget.clone(), capacity: 256 * MIB, key: Some(key) }.permit();
            permit.grow(bytes).map(|()| permit)
        };
        drop(take(0, 190 * MIB).unwrap());
        let mut held = Vec::new();
        for key in 0..4 {
            for bytes in [64 * MIB, 2 * MIB] {
                held.extend(std::iter::from_fn(|| take(key, bytes).ok()));
            }
            assert_eq!(take(key, 2 * MIB).err(), Some(NoMemory::KeysShare));
            assert!(take(9, 2 * MIB).is_ok(), "after {key}");
        }
        drop(held);
        assert_eq!((budget.used(), budget.refusals()), (0, 12));
    }
}
