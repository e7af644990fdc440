//! Tracks the JSON-RPC calls that a plugin's process has not answered yet.
//!
//! A call holds its permits until it is answered, even if its caller has given up. This limits how much is sent to a
//! slow plugin, and lets the supervisor notice a hang when nobody is waiting any more.

use std::{collections::HashMap, sync::Arc, sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use waypost_registry::Origin;

use crate::error::CallError;

/// The number of permits for each [`CallKind`]. A large message takes several.
const PERMITS: usize = 512;
const BYTES_PER_PERMIT: usize = 64 << 10;
/// Keeps one large request whose hook hangs from taking all the hooks' permits.
const MAX_PERMITS_PER_HOOK: u32 = PERMITS as u32 / 8;
/// This many overdue hooks restart the process. Until then, a caller with this many skips the optional hooks.
pub(crate) const MAX_LATE_HOOKS: usize = 4;

/// Each kind has its own permits, so a backlog of one kind does not delay the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallKind {
    Hook,
    Observer,
    Other,
}

/// One part of a streamed answer, and the channel on which to acknowledge it.
pub(crate) type Chunk = (Value, oneshot::Sender<Value>);

#[derive(Clone)]
pub(crate) struct CallOptions {
    pub(crate) method: &'static str,
    pub(crate) kind: CallKind,
    /// The caller being served. `None` if there is none, as when a credential is fetched.
    pub(crate) origin: Option<Origin>,
    /// Restarts with each chunk of a streamed answer.
    pub(crate) timeout: Duration,
    pub(crate) chunks: Option<mpsc::Sender<Chunk>>,
    /// What the log calls it: the hook's name, or else the method.
    pub(crate) name: String,
}

impl CallOptions {
    pub(crate) fn new(method: &'static str, kind: CallKind, timeout: Duration) -> Self {
        Self { method, kind, timeout, origin: None, chunks: None, name: method.to_owned() }
    }
}

struct Pending {
    options: CallOptions,
    deadline: Instant,
    answer: oneshot::Sender<Result<Value, CallError>>,
    _permits: OwnedSemaphorePermit,
}

pub(crate) struct Calls {
    pending: Mutex<HashMap<u64, Pending>>,
    last_id: AtomicU64,
    semaphores: [Arc<Semaphore>; 3],
    outbox: mpsc::Sender<Vec<u8>>,
    answered: Notify,
}

impl Calls {
    /// Also returns the queue of lines to write to the process.
    pub(crate) fn new() -> (Arc<Self>, mpsc::Receiver<Vec<u8>>) {
        let (outbox, lines) = mpsc::channel(4 * PERMITS);
        let semaphores = std::array::from_fn(|_| Arc::new(Semaphore::new(PERMITS)));
        (
            Arc::new(Self {
                pending: Mutex::default(),
                last_id: 0.into(),
                semaphores,
                outbox,
                answered: Notify::new(),
            }),
            lines,
        )
    }

    pub(crate) async fn call(&self, options: CallOptions, params: impl Serialize) -> Result<Value, CallError> {
        let (late, mut deadline) = (CallError::Timeout(options.timeout), Instant::now() + options.timeout);
        let (id, line, permits) = self.request(options.method, params);
        let permits = if options.kind == CallKind::Hook { permits.min(MAX_PERMITS_PER_HOOK) } else { permits };
        let semaphore = self.semaphores[options.kind as usize].clone();
        let permits = timeout_at(deadline, semaphore.acquire_many_owned(permits)).await;
        let permits = permits.map_err(|_| late.clone())?.map_err(|_| ended())?;
        let (answer, mut answered) = oneshot::channel();
        self.send(id, line, Pending { options, deadline, answer, _permits: permits })?;
        let _cancel = CancelOnDrop(self, id);
        loop {
            if let Ok(answer) = timeout_at(deadline, &mut answered).await {
                return answer.unwrap_or_else(|_| Err(ended()));
            }
            deadline =
                self.pending.lock().get(&id).map(|it| it.deadline).filter(|it| *it > deadline).ok_or(late.clone())?;
        }
    }

    /// Sends a call without waiting for permits or for the answer. Returns false if the call was dropped.
    pub(crate) fn notify(&self, options: CallOptions, params: impl Serialize) -> bool {
        let (id, line, permits) = self.request(options.method, params);
        let semaphore = self.semaphores[options.kind as usize].clone();
        let Ok(permits) = semaphore.try_acquire_many_owned(permits) else { return false };
        let (deadline, answer) = (Instant::now() + options.timeout, oneshot::channel().0);
        self.send(id, line, Pending { options, deadline, answer, _permits: permits }).is_ok()
    }

    /// Waits until no call that `matches` is unanswered.
    pub(crate) async fn until_answered(&self, matches: impl Fn(&CallOptions) -> bool) {
        loop {
            let answered = self.answered.notified();
            if !self.pending.lock().values().any(|call| matches(&call.options)) {
                return;
            }
            answered.await;
        }
    }

    /// Returns the ids of this kind's calls that are past their deadline by at least `by`.
    pub(crate) fn overdue(&self, kind: CallKind, by: Duration) -> Vec<u64> {
        let (now, pending) = (Instant::now(), self.pending.lock());
        let overdue = pending.iter().filter(|(_, call)| call.options.kind == kind && call.deadline + by <= now);
        overdue.map(|(id, _)| *id).collect()
    }

    pub(crate) fn late_hooks_of(&self, owner: &str) -> usize {
        let (now, pending) = (Instant::now(), self.pending.lock());
        let late = pending.values().filter(|call| call.options.kind == CallKind::Hook && call.deadline <= now);
        late.filter(|call| call.options.origin.as_ref().is_some_and(|origin| origin.caller.owner() == owner)).count()
    }

    /// Returns the options and the deadline of an unanswered call.
    pub(crate) fn get(&self, id: u64) -> Option<(CallOptions, Instant)> {
        self.pending.lock().get(&id).map(|call| (call.options.clone(), call.deadline))
    }

    pub(crate) fn reset_deadline(&self, id: u64) {
        self.pending.lock().entry(id).and_modify(|call| call.deadline = Instant::now() + call.options.timeout);
    }

    /// Delivers the answer to a call. Returns false if no call with that id is pending.
    pub(crate) fn finish(&self, id: u64, outcome: Result<Value, CallError>) -> bool {
        let mut pending = self.pending.lock();
        let Some(call) = pending.remove(&id) else { return false };
        // A plugin may run observers one at a time, so time spent queued must not count towards their timeout.
        if call.options.kind == CallKind::Observer {
            let queued = pending.values_mut().filter(|other| other.options.kind == CallKind::Observer);
            let deadline = Instant::now() + call.options.timeout;
            queued.for_each(|other| other.deadline = other.deadline.max(deadline));
        }
        _ = call.answer.send(outcome);
        self.answered.notify_waiters();
        true
    }

    pub(crate) async fn reply(&self, message: &Value) {
        _ = self.outbox.send(line(message)).await;
    }

    pub(crate) fn close(&self, why: &str) {
        let mut pending = self.pending.lock();
        self.semaphores.iter().for_each(|semaphore| semaphore.close());
        pending.drain().for_each(|(_, call)| _ = call.answer.send(Err(CallError::Down(why.to_owned()))));
        self.answered.notify_waiters();
    }

    fn request(&self, method: &str, params: impl Serialize) -> (u64, Vec<u8>, u32) {
        #[derive(Serialize)]
        struct Request<'a, P> {
            jsonrpc: &'a str,
            id: u64,
            method: &'a str,
            params: P,
        }
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let line = line(&Request { jsonrpc: "2.0", id, method, params });
        let permits = line.len().div_ceil(BYTES_PER_PERMIT).min(PERMITS) as u32;
        (id, line, permits)
    }

    fn send(&self, id: u64, line: Vec<u8>, call: Pending) -> Result<(), CallError> {
        let mut pending = self.pending.lock();
        if self.semaphores[call.options.kind as usize].is_closed() {
            return Err(ended());
        }
        self.outbox.try_send(line).map_err(|_| CallError::Stalled)?;
        pending.insert(id, call);
        Ok(())
    }
}

/// Sends `cancel` to the plugin if the caller stops waiting before the answer arrives.
struct CancelOnDrop<'a>(&'a Calls, u64);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self(calls, id) = self;
        if calls.pending.lock().contains_key(id) {
            _ = calls.outbox.try_send(line(&json!({"jsonrpc": "2.0", "method": "cancel", "params": {"id": id}})));
        }
    }
}

fn ended() -> CallError {
    CallError::Down("it has ended".to_owned())
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    // A client's JSON is embedded unchanged and may contain line breaks, but a message must be one line.
    if line.contains(&b'\n') || line.contains(&b'\r') {
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    line.push(b'\n');
    line
}
