//! Tests the ledger's queue through a ten-minute database outage.

use std::{sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};

use waypost_registry::store::Entry;

use super::database::InMemory;

use crate::accounting::ledger::Ledger;

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_in_bytes_and_all_its_room_comes_back() {
    fastrand::seed(0);
    let database = Arc::new(InMemory::flaky());
    let ledger = Ledger::start(database.clone(), 1);
    for outages in 1..=2 {
        database.is_down.store(true, Relaxed);
        let mut taken = 0;
        for _ in 0..100 {
            taken += usize::from(ledger.add(Entry { prompt: Some("x".repeat(1 << 20)), ..Entry::default() }));
            tokio::time::sleep(Duration::from_secs(6)).await;
        }
        database.is_down.store(false, Relaxed);
        ledger.flush().await;
        assert_eq!((taken, database.rows().len()), (63, 63 * outages));
    }
}
