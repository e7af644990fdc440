//! Per-conversation state for hooks. A session ends when it has been idle, or when the process stops.

use std::{mem, sync::Arc, sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed, time::Duration};

use moka::sync::Cache;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use waypost_providers::ids::stable_hash;
use waypost_registry::{HookPoint, Origin, Registries};

use crate::hooks::Hooks;

const MAX_BYTES: u64 = 64 << 20;
const SESSION_BYTES: usize = 1024;
const MAX_INJECTED_BYTES: usize = 64 << 10;

pub(crate) struct Sessions {
    /// Keyed by owner and hashed session id. The owner is not hashed, so a chosen id can't collide across owners.
    known: Cache<(String, u64), Arc<Mutex<Session>>>,
    was_injected: AtomicBool,
}

pub(crate) struct Session {
    origin: Origin,
    seen_at: Instant,
    /// The latest request's model. `None` until the session's first request.
    pub(crate) model: Option<Arc<str>>,
    /// The text that was added to the user's last message. Each tool round of that turn must get it again.
    pub(crate) context: String,
    /// Injected messages, which are added when the next turn starts.
    pub(crate) injected: String,
}

impl Default for Sessions {
    fn default() -> Self {
        let weigh = |_: &_, session: &Arc<Mutex<Session>>| {
            let session = session.lock();
            u32::try_from(SESSION_BYTES + session.context.len() + session.injected.len()).unwrap_or(u32::MAX)
        };
        Self { known: Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).build(), was_injected: false.into() }
    }
}

impl Sessions {
    pub(crate) fn may_hold_messages(&self) -> bool {
        self.was_injected.load(Relaxed)
    }

    pub(crate) fn inject(&self, origin: &Origin, role: &str, content: &str) -> bool {
        self.was_injected.store(true, Relaxed);
        origin.session.is_some()
            && self.update(origin, 0, |session| {
                let fits = session.injected.len() + content.len() <= MAX_INJECTED_BYTES;
                if fits {
                    let label = if role == "user" { String::new() } else { format!("[{role:.32}] ") };
                    session.injected.extend([&label, content, "\n\n"]);
                }
                fits
            })
    }

    pub(crate) fn take_injected(&self, origin: &Origin) -> String {
        if origin.session.is_none() {
            return String::new();
        }
        self.update(origin, 0, |session| mem::take(&mut session.injected)).trim_end().to_owned()
    }

    /// Finds or creates the session, and applies `change`. With no session id, the conversation's `hint` is the key.
    pub(crate) fn update<T>(&self, origin: &Origin, hint: u64, change: impl FnOnce(&mut Session) -> T) -> T {
        let id = origin.session.as_deref().map_or(hint, |id| stable_hash(&[id]));
        let key = (origin.caller.owner().to_owned(), id);
        let session = self.known.get_with_by_ref(&key, || {
            let (origin, seen_at) =
                (Origin { plugin: None, in_request_hook: false, depth: 0, ..origin.clone() }, Instant::now());
            Arc::new(Mutex::new(Session {
                origin,
                seen_at,
                model: None,
                context: String::new(),
                injected: String::new(),
            }))
        });
        let outcome = {
            let mut session = session.lock();
            session.seen_at = Instant::now();
            change(&mut session)
        };
        // Insert it again, so that the cache recomputes its weight.
        self.known.insert(key, session);
        outcome
    }

    pub(crate) fn end_idle(&self, registries: &Registries, idle: Duration, reason: &str) {
        for (key, session) in self.known.iter().filter(|(_, session)| session.lock().seen_at.elapsed() >= idle) {
            self.known.invalidate(&*key);
            let mut session = session.lock();
            if let Some(model) = mem::take(&mut session.model).filter(|_| session.origin.session.is_some()) {
                let arguments = || json!({"model": model, "completed": true, "interrupted": false, "reason": reason});
                Hooks { registries, origin: &session.origin }.notify(HookPoint::OnSessionEnd, arguments);
            }
        }
    }
}
