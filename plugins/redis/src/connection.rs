//! One multiplexed connection. During an outage calls fail at once, and a task in the background reconnects.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures_util::{Stream, StreamExt, stream};
use redis::{Cmd, FromRedisValue, InfoDict, RedisError, RedisResult, aio};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use waypost_registry::store::StoreError;

use crate::address::{Address, connect, probe_write};

const TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(250);
/// A subscriber never writes, so it would not notice a dead connection. It reconnects periodically instead.
const RESUBSCRIBE_EVERY: Duration = Duration::from_secs(300);

pub(crate) struct Connection {
    pub(crate) address: Address,
    state: ArcSwap<State>,
    changing: Mutex<()>,
}

enum State {
    Closed,
    Open(Session),
    Down(StoreError),
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) commands: aio::MultiplexedConnection,
    /// Changes whenever Redis restarts or fails over.
    pub(crate) run_id: Arc<str>,
}

impl Connection {
    pub(crate) fn new(url: &str) -> Result<Arc<Self>, StoreError> {
        let address = Address::parse(url)?;
        Ok(Arc::new(Self { address, state: ArcSwap::from_pointee(State::Closed), changing: Mutex::default() }))
    }

    pub(crate) async fn query<T: FromRedisValue + Send>(self: &Arc<Self>, command: Cmd) -> Result<T, StoreError> {
        let command = &command;
        self.with(|mut session| async move { command.query_async(&mut session.commands).await }).await
    }

    /// Runs `call`. A broken connection may only have been closed while idle, so the call is retried on a new one.
    pub(crate) async fn with<T, F>(self: &Arc<Self>, call: impl Fn(Session) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut state = self.state.load_full();
        for _ in 0..3 {
            match &*state {
                State::Down(error) => return Err(error.clone()),
                State::Closed => {}
                State::Open(session) => match call(session.clone()).await {
                    Err(error) if is_broken(&error) => {}
                    outcome => return outcome.map_err(store_error),
                },
            }
            state = self.replace(state).await;
        }
        Err(StoreError("Redis keeps dropping the connection".to_owned()))
    }

    async fn replace(self: &Arc<Self>, broken: Arc<State>) -> Arc<State> {
        let _guard = self.changing.lock().await;
        if Arc::ptr_eq(&self.state.load(), &broken) {
            let state = self.connect().await.map(State::Open).unwrap_or_else(|error| {
                tracing::error!("Redis is out of reach, so limits are each replica's own for now: {error}");
                tokio::spawn(self.clone().reconnect());
                State::Down(error)
            });
            self.state.store(Arc::new(state));
        }
        self.state.load_full()
    }

    async fn reconnect(self: Arc<Self>) {
        while Arc::strong_count(&self) > 1 {
            sleep(RETRY_EVERY).await;
            if let Ok(session) = self.connect().await {
                tracing::info!("Redis is back");
                return self.state.store(Arc::new(State::Open(session)));
            }
        }
    }

    async fn connect(&self) -> Result<Session, StoreError> {
        let mut commands = connect(&self.address.primary().await?, TIMEOUT).await.map_err(store_error)?;
        // Test a write, since a read-only server is of no use.
        probe_write(&mut commands).await.map_err(store_error)?;
        // Some hosts forbid INFO. A restart is then noticed only if it loses everything.
        let info: Option<InfoDict> = redis::cmd("INFO").arg("server").query_async(&mut commands).await.ok();
        let run_id: String = info.and_then(|info| info.get("run_id")).unwrap_or_default();
        Ok(Session { commands, run_id: run_id.into() })
    }

    pub(crate) fn listen(&self, channel: String) -> impl Stream<Item = String> + use<> {
        let subscribe = |(address, channel): (Address, String)| async move {
            let mut subscriber = address.primary().await.ok()?.get_async_pubsub().await.ok()?;
            subscriber.subscribe(channel).await.ok()?;
            Some(subscriber.into_on_message().take_until(sleep(RESUBSCRIBE_EVERY)))
        };
        let attempts = stream::repeat((self.address.clone(), channel)).filter_map(move |to| async move {
            let messages = timeout(TIMEOUT, subscribe(to)).await.ok().flatten();
            if messages.is_none() {
                sleep(RETRY_EVERY).await;
            }
            messages
        });
        attempts.flatten().filter_map(|message| async move { message.get_payload().ok() })
    }
}

/// Whether to reconnect. `READONLY` means that a failover has turned this server into a replica.
fn is_broken(error: &RedisError) -> bool {
    error.is_unrecoverable_error() || error.is_io_error() || error.is_timeout() || error.code() == Some("READONLY")
}

fn store_error(error: RedisError) -> StoreError {
    StoreError(error.to_string())
}
