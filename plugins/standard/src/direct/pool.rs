//! Idle connections, by origin. There are never more of them than there were calls at once.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::{Instant, sleep};

use super::connection::Connection;

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    /// Each connection has the time at which it became idle. The newest is last.
    idle: DashMap<Arc<str>, Vec<(Connection, Instant)>, foldhash::fast::RandomState>,
    sweeper: Once,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: DashMap::default(), sweeper: Once::new() }
    }
}

impl Pool {
    pub(super) fn take(&self, origin: &str) -> Option<Connection> {
        loop {
            let (mut connection, _) = self.idle.get_mut(origin)?.pop()?;
            if connection.is_quiet() {
                return Some(connection);
            }
        }
    }

    pub(super) fn put(self: &Arc<Self>, connection: Connection) {
        self.sweeper.call_once(|| _ = tokio::spawn(sweep(Arc::downgrade(self))));
        self.idle.entry(connection.origin.clone()).or_default().push((connection, Instant::now()));
    }
}

/// Drops the connections that have timed out, or that their server has closed.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.retain(|_, idle| {
            idle.retain_mut(|(connection, since)| since.elapsed() < IDLE_TIMEOUT && connection.is_quiet());
            !idle.is_empty()
        });
    }
}
