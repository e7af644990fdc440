//! A lease that lets one process at a time do something, such as run a job. It expires if its holder dies.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use waypost_registry::store::StoreError;

use crate::documents::{self, Store, expiring};

const TTL: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Shorter than `TTL`, so that the holder gives up before another process can take over, despite some clock skew.
const TRUSTED_FOR: Duration = Duration::from_secs(12);

pub struct Lease {
    pub id: String,
    store: Store,
    collection: &'static str,
    name: String,
    taken: Instant,
}

impl Lease {
    pub async fn take(store: &Store, collection: &'static str, name: &str) -> Result<Option<Self>, StoreError> {
        let (id, taken) = (format!("{:016x}", fastrand::u64(..)), Instant::now());
        let is_ours = store.create(collection, &expiring(name, &id, TTL)).await?;
        Ok(is_ours.then(|| Self { id, store: store.clone(), collection, name: name.to_owned(), taken }))
    }

    /// Keeps renewing the lease, and returns only if it is lost.
    pub async fn keep(&self) {
        keep(self.taken, || self.renew()).await;
    }

    /// If the release fails, the lease simply expires.
    pub async fn release(self) {
        if self.is_held().await.unwrap_or(false) {
            self.store.delete(self.collection, &self.name).await.ok();
        }
    }

    async fn renew(&self) -> Result<bool, StoreError> {
        let is_held = self.is_held().await?;
        if is_held {
            self.store.put(self.collection, &expiring(&self.name, &self.id, TTL)).await?;
        }
        Ok(is_held)
    }

    async fn is_held(&self) -> Result<bool, StoreError> {
        Ok(documents::get::<String>(&self.store, self.collection, &self.name)
            .await?
            .is_some_and(|holder| holder == self.id))
    }
}

async fn keep<F: Future<Output = Result<bool, StoreError>>>(mut renewed: Instant, renew: impl Fn() -> F) {
    loop {
        let attempt = async {
            sleep(RENEW_EVERY).await;
            (Instant::now(), renew().await)
        };
        match timeout_at(renewed + TRUSTED_FOR, attempt).await {
            Ok((asked, Ok(true))) => renewed = asked,
            Ok((_, Err(_))) => {}
            Ok((_, Ok(false))) | Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_short_outage_is_ridden_out_and_a_long_one_lets_go_in_time() {
        let start = Instant::now();
        let renew = || match start.elapsed().as_secs() {
            10..=16 | 61.. => ready(Err(StoreError("down".into()))),
            _ => ready(Ok(true)),
        };
        keep(start, renew).await;
        assert_eq!(start.elapsed(), Duration::from_secs(60) + TRUSTED_FOR);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_database_or_another_holder_ends_it() {
        let start = Instant::now();
        keep(start, pending).await;
        keep(Instant::now(), || ready(Ok(false))).await;
        assert_eq!(start.elapsed(), TRUSTED_FOR + RENEW_EVERY);
    }
}
