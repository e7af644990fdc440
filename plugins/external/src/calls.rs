//! The calls that one process has yet to answer.
//!
//! A call keeps its place until it is answered, even after its caller has given up. So a plugin that falls behind is
//! sent no more than it has room for, and one that hangs is noticed whether or not anyone still waits.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::{Instant, timeout_at},
};
use waypost_registry::{HookPoint, Origin};

use crate::error::CallError;

/// Each lane has this many places, and a long message takes several.
const PLACES: usize = 512;
const PLACE_BYTES: usize = 64 << 10;
/// So that one long request whose hook hangs does not fill the lane.
const MAX_PLACES_A_HOOK: u32 = PLACES as u32 / 8;
/// A process with so many hooks late is restarted. Until then a caller with so many skips its optional hooks.
pub(crate) const MAX_LATE_HOOKS: usize = 4;

/// A full lane holds up no other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Hooks,
    Observers,
    Work,
}

/// A part of an answer that comes before its end, and the way to acknowledge it.
pub(crate) type Piece = (Value, oneshot::Sender<Value>);

#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) lane: Lane,
    /// `None` for a call that serves no one caller, such as the fetch of a credential.
    pub(crate) origin: Option<Origin>,
    /// Each piece starts it again.
    pub(crate) timeout: Duration,
    pub(crate) pieces: Option<mpsc::Sender<Piece>>,
    /// The hook being called, if any, to name it in the log.
    pub(crate) hook: Option<HookPoint>,
}

struct Pending {
    method: &'static str,
    terms: Terms,
    deadline: Instant,
    answer: oneshot::Sender<Result<Value, CallError>>,
    _places: OwnedSemaphorePermit,
}

pub(crate) struct Calls {
    pending: Mutex<HashMap<u64, Pending>>,
    last_id: AtomicU64,
    lanes: [Arc<Semaphore>; 3],
    outbox: mpsc::Sender<Vec<u8>>,
}

impl Calls {
    /// Also gives the lines to write to the process.
    pub(crate) fn new() -> (Arc<Self>, mpsc::Receiver<Vec<u8>>) {
        let (outbox, lines) = mpsc::channel(4 * PLACES);
        let lanes = std::array::from_fn(|_| Arc::new(Semaphore::new(PLACES)));
        (Arc::new(Self { pending: Mutex::default(), last_id: 0.into(), lanes, outbox }), lines)
    }

    pub(crate) async fn call(
        &self,
        method: &'static str,
        params: impl Serialize,
        terms: Terms,
    ) -> Result<Value, CallError> {
        let (late, mut deadline) = (CallError::Timeout(terms.timeout), Instant::now() + terms.timeout);
        let (id, line, places) = self.request(method, params);
        let places = if terms.lane == Lane::Hooks { places.min(MAX_PLACES_A_HOOK) } else { places };
        let places = timeout_at(deadline, self.lanes[terms.lane as usize].clone().acquire_many_owned(places)).await;
        let places = places.map_err(|_| late.clone())?.map_err(|_| ended())?;
        let (answer, mut answered) = oneshot::channel();
        self.send(id, line, Pending { method, terms, deadline, answer, _places: places })?;
        let _cancel = Cancel(self, id);
        loop {
            if let Ok(answer) = timeout_at(deadline, &mut answered).await {
                return answer.unwrap_or_else(|_| Err(ended()));
            }
            deadline = self.pending().get(&id).map(|it| it.deadline).filter(|it| *it > deadline).ok_or(late.clone())?;
        }
    }

    /// For a call whose answer nobody wants. Says whether there was room for it.
    pub(crate) fn tell(&self, method: &'static str, params: impl Serialize, terms: Terms) -> bool {
        let (id, line, places) = self.request(method, params);
        let Ok(places) = self.lanes[terms.lane as usize].clone().try_acquire_many_owned(places) else { return false };
        let (deadline, answer) = (Instant::now() + terms.timeout, oneshot::channel().0);
        self.send(id, line, Pending { method, terms, deadline, answer, _places: places }).is_ok()
    }

    /// The ids of the calls in this lane that have been past their time for so long.
    pub(crate) fn overdue(&self, lane: Lane, by: Duration) -> Vec<u64> {
        let (now, pending) = (Instant::now(), self.pending());
        let overdue = pending.iter().filter(|(_, call)| call.terms.lane == lane && call.deadline + by <= now);
        overdue.map(|(id, _)| *id).collect()
    }

    pub(crate) fn late_hooks_of(&self, owner: &str) -> usize {
        let (now, pending) = (Instant::now(), self.pending());
        let late = pending.values().filter(|call| call.terms.lane == Lane::Hooks && call.deadline <= now);
        late.filter(|call| call.terms.origin.as_ref().is_some_and(|origin| origin.caller.owner() == owner)).count()
    }

    /// The terms and the deadline of a call that is still open.
    pub(crate) fn open(&self, id: u64) -> Option<(Terms, Instant)> {
        self.pending().get(&id).map(|call| (call.terms.clone(), call.deadline))
    }

    /// The name of the hook that an open call runs, or else its method.
    pub(crate) fn name_of(&self, id: u64) -> Option<String> {
        self.pending().get(&id).map(|call| call.terms.hook.map_or(call.method.to_owned(), HookPoint::name))
    }

    pub(crate) fn extend(&self, id: u64) {
        self.pending().entry(id).and_modify(|call| call.deadline = Instant::now() + call.terms.timeout);
    }

    /// Says whether there was such a call.
    pub(crate) fn settle(&self, id: u64, outcome: Result<Value, CallError>) -> bool {
        let mut pending = self.pending();
        let Some(call) = pending.remove(&id) else { return false };
        // Observers may take their turns one by one, so the wait in line does not count against them.
        if call.terms.lane == Lane::Observers {
            let in_line = pending.values_mut().filter(|other| other.terms.lane == Lane::Observers);
            let deadline = Instant::now() + call.terms.timeout;
            in_line.for_each(|other| other.deadline = other.deadline.max(deadline));
        }
        _ = call.answer.send(outcome);
        true
    }

    pub(crate) async fn reply(&self, message: &Value) {
        _ = self.outbox.send(line(message)).await;
    }

    pub(crate) fn close(&self, why: &str) {
        let mut pending = self.pending();
        self.lanes.iter().for_each(|lane| lane.close());
        pending.drain().for_each(|(_, call)| _ = call.answer.send(Err(CallError::Down(why.to_owned()))));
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
        let places = line.len().div_ceil(PLACE_BYTES).min(PLACES) as u32;
        (id, line, places)
    }

    fn send(&self, id: u64, line: Vec<u8>, call: Pending) -> Result<(), CallError> {
        let mut pending = self.pending();
        if self.lanes[call.terms.lane as usize].is_closed() {
            return Err(ended());
        }
        self.outbox.try_send(line).map_err(|_| CallError::Stalled)?;
        pending.insert(id, call);
        Ok(())
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<u64, Pending>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells the plugin when a caller leaves before the answer.
struct Cancel<'a>(&'a Calls, u64);

impl Drop for Cancel<'_> {
    fn drop(&mut self) {
        let Self(calls, id) = self;
        if calls.pending().contains_key(id) {
            _ = calls.outbox.try_send(line(&json!({"jsonrpc": "2.0", "method": "cancel", "params": {"id": id}})));
        }
    }
}

fn ended() -> CallError {
    CallError::Down("it has ended".to_owned())
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    // A client's own JSON is passed on as it was written, perhaps over many lines.
    if line.contains(&b'\n') || line.contains(&b'\r') {
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    line.push(b'\n');
    line
}
