//! The order in which a pool's credentials are tried.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use waypost_config::PoolStrategy;

use crate::credentials::credential::Credential;

impl Credential {
    /// Identifies the credential across replicas, and in session affinity pins.
    pub fn id(&self) -> u64 {
        u64::from_be_bytes(self.fingerprint.first_chunk().copied().unwrap_or_default())
    }
}

pub struct Rotation {
    strategy: PoolStrategy,
    next: AtomicUsize,
    /// Calls since the last reload, indexed like the pool.
    uses: Box<[AtomicU64]>,
}

impl Rotation {
    pub fn new(strategy: PoolStrategy, pool: &[Credential]) -> Self {
        Self { strategy, next: AtomicUsize::new(0), uses: pool.iter().map(|_| AtomicU64::new(0)).collect() }
    }

    /// A credential that the conversation is pinned to comes first. A pinned request does not advance the round robin.
    pub fn order<'p>(&self, pool: &'p [Credential], pins: &[u64]) -> Vec<&'p Credential> {
        let mut order: Vec<_> = pool.iter().zip(&self.uses).collect();
        let is_pinned = |credential: &Credential| pins.contains(&credential.id());
        match self.strategy {
            PoolStrategy::FillFirst => {}
            PoolStrategy::RoundRobin => {
                let next = self.next.fetch_add(usize::from(!pool.iter().any(is_pinned)), Relaxed);
                order.rotate_left(next.checked_rem(pool.len()).unwrap_or_default());
            }
            PoolStrategy::LeastUsed => order.sort_by_cached_key(|(_, uses)| uses.load(Relaxed)),
            PoolStrategy::Random => fastrand::shuffle(&mut order),
        }
        order.sort_by_key(|(credential, _)| !is_pinned(credential));
        order.into_iter().map(|(credential, _)| credential).collect()
    }

    pub fn used(&self, pool: &[Credential], credential: &Credential) {
        if let Some((_, uses)) = pool.iter().zip(&self.uses).find(|(other, _)| other.id() == credential.id()) {
            uses.fetch_add(1, Relaxed);
        }
    }
}
