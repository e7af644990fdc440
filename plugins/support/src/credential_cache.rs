//! Caches a credential that is looked up on first use, and again shortly before it expires.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio::{runtime, sync::oneshot, task};
use waypost_providers::{Failure, FailureKind};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_LIFE: Duration = Duration::from_secs(3600);
const RENEWAL_MARGIN: Duration = Duration::from_secs(240);
/// How long a failure is cached, and the least time between revocations, so that a burst causes one lookup.
const PAUSE: Duration = Duration::from_secs(5);

pub struct CredentialCache<T> {
    state: Mutex<State<T>>,
    lookup_lock: tokio::sync::Mutex<()>,
}

struct State<T> {
    cached: Option<Cached<T>>,
    revoked_at: Option<Instant>,
}

struct Cached<T> {
    outcome: Result<T, Failure>,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T> Default for CredentialCache<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { cached: None, revoked_at: None }), lookup_lock: tokio::sync::Mutex::default() }
    }
}

impl<T: Clone + Send + 'static> CredentialCache<T> {
    /// `look_up` returns the credential and its lifetime. Only one lookup runs at a time.
    pub async fn get<F>(&self, look_up: impl FnOnce() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<(T, Duration), Failure>> + Send + 'static,
    {
        if let Some(outcome) = self.current() {
            return outcome;
        }
        let _guard = self.lookup_lock.lock().await;
        if let Some(outcome) = self.current() {
            return outcome;
        }
        // Other requests keep using the old credential during the lookup.
        if let Some(cached) = &mut self.state.lock().cached {
            cached.renew_at = cached.expires_at.min(Instant::now() + LOOKUP_TIMEOUT + PAUSE);
        }
        let (outcome, life, margin) = match run_on_own_thread(look_up()).await {
            Ok((credential, life)) => (Ok(credential), life.min(MAX_LIFE), RENEWAL_MARGIN.min(life / 2)),
            Err(failure) => match self.current() {
                Some(still_valid) => return still_valid,
                None => (Err(failure), PAUSE, Duration::ZERO),
            },
        };
        let expires_at = Instant::now() + life;
        self.state.lock().cached = Some(Cached { outcome: outcome.clone(), renew_at: expires_at - margin, expires_at });
        outcome
    }

    /// Like [`get`](Self::get), but renews in the background. The caller waits only if no credential is still valid.
    pub async fn get_detached<F>(self: &Arc<Self>, look_up: impl FnOnce() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<(T, Duration), Failure>> + Send + 'static,
    {
        if let Some(outcome) = self.current() {
            return outcome;
        }
        let (cache, look_up) = (self.clone(), look_up());
        let renewal = task::spawn(async move { cache.get(|| look_up).await });
        match self.valid() {
            Some(credential) => Ok(credential),
            None => renewal.await.unwrap_or_else(|_| Err(Failure::transient("the look-up of credentials broke off"))),
        }
    }

    /// The credential in use, unless it has expired.
    pub fn valid(&self) -> Option<T> {
        self.state.lock().cached.as_ref().filter(|cached| Instant::now() < cached.expires_at)?.outcome.clone().ok()
    }

    /// Drops a credential that the provider refused. Returns whether the next one may differ.
    pub fn invalidate(&self) -> bool {
        let mut state = self.state.lock();
        if state.cached.as_ref().is_some_and(|cached| cached.outcome.is_err()) {
            return false;
        }
        if state.revoked_at.is_none_or(|at| at.elapsed() >= PAUSE) {
            *state = State { cached: None, revoked_at: Some(Instant::now()) };
        }
        true
    }

    fn current(&self) -> Option<Result<T, Failure>> {
        self.state
            .lock()
            .cached
            .as_ref()
            .filter(|cached| Instant::now() < cached.renew_at)
            .map(|cached| cached.outcome.clone())
    }
}

/// Credential libraries block on files and certificates, and leave background tasks behind. So each lookup gets its own
/// thread and runtime, which end with it.
async fn run_on_own_thread<T: Send + 'static>(
    look_up: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Result<T, Failure> {
    let (_wanted, abandoned) = oneshot::channel::<()>();
    let thread = task::spawn_blocking(move || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().ok()?;
        match runtime.block_on(select(abandoned, pin!(look_up))) {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => Some(outcome),
        }
    });
    let why = match timeout(LOOKUP_TIMEOUT, thread).await {
        Ok(Ok(Some(outcome))) => return outcome,
        Ok(_) => "broke off",
        Err(_) => "timed out",
    };
    Err(Failure::new(FailureKind::Unreachable, format!("the look-up of credentials {why}")))
}

#[cfg(test)]
mod tests {
    use std::future::{Ready, pending, ready};

    use futures_util::future::join_all;
    use tokio::{join, time::advance};

    use super::*;

    type Lookup = Ready<Result<(u32, Duration), Failure>>;

    fn token(value: u32) -> impl FnOnce() -> Lookup {
        move || ready(Ok((value, Duration::from_secs(600))))
    }

    fn outage() -> Lookup {
        ready(Err(Failure::transient("down")))
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_shares_one_look_up_and_one_revocation() {
        let cache = CredentialCache::default();
        let tokens = join_all((0..50).map(|value| cache.get(token(value)))).await;
        assert!(tokens.into_iter().all(|token| token.unwrap() == 0));
        for value in [1, 2] {
            assert!(cache.invalidate());
            assert_eq!(cache.get(token(value)).await.unwrap(), 1);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn renews_early_and_rides_out_a_failed_renewal() {
        let cache = CredentialCache::default();
        cache.get(token(1)).await.unwrap();
        advance(Duration::from_secs(400)).await;
        assert_eq!(cache.get(outage).await.unwrap(), 1);
        advance(Duration::from_secs(30)).await;
        assert_eq!(cache.get(token(2)).await.unwrap(), 2);
        advance(Duration::from_secs(600)).await;
        assert_eq!(cache.get(outage).await.unwrap_err().message, "down");
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_look_up_fails_and_is_not_repeated_at_once() {
        let cache = CredentialCache::default();
        let (hung, ()) = join!(cache.get(pending), advance(LOOKUP_TIMEOUT));
        assert_eq!(hung.unwrap_err().kind, FailureKind::Unreachable);
        assert!(cache.get(token(1)).await.is_err() && !cache.invalidate());
        advance(PAUSE).await;
        assert_eq!(cache.get(token(1)).await.unwrap(), 1);
    }
}
