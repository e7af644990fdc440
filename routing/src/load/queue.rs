//! The queue of the requests that wait for one target. Callers take turns, however many requests each has waiting.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::Notify;

use super::TargetLoad;

const MAX_WAITING: usize = 1024;
/// Even a full queue takes this many requests of each caller, so that one caller can't shut out the others.
const GUARANTEED_EACH: usize = 16;

/// A round, in which each caller has at most one request, and then the order of arrival.
type Position = (u64, u64);

#[derive(Default)]
pub(super) struct FairQueue {
    waiting: BTreeMap<Position, Arc<Notify>>,
    callers: HashMap<u64, CallerTurns>,
    arrivals: u64,
}

#[derive(Default)]
struct CallerTurns {
    waiting: usize,
    last_round: u64,
}

/// A request's place in one queue. Dropping it leaves the queue.
pub(super) struct Place {
    load: Arc<TargetLoad>,
    caller_hash: u64,
    position: Position,
}

impl FairQueue {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Whether nobody is ahead of `waiter`. `None` is a request that has not queued.
    pub(super) fn is_next(&self, waiter: Option<&Arc<Notify>>) -> bool {
        self.waiting.first_key_value().is_none_or(|(_, head)| waiter.is_some_and(|waiter| Arc::ptr_eq(head, waiter)))
    }

    pub(super) fn wake_head(&self) {
        if let Some((_, head)) = self.waiting.first_key_value() {
            head.notify_one();
        }
    }
}

impl Place {
    /// `None` if the queue is full.
    pub(super) fn join(load: Arc<TargetLoad>, caller_hash: u64, waiter: &Arc<Notify>) -> Option<Self> {
        let mut state = load.lock();
        let queue = &mut state.queue;
        let turns = queue.callers.entry(caller_hash).or_default();
        if queue.waiting.len() >= MAX_WAITING && turns.waiting >= GUARANTEED_EACH {
            return None;
        }
        let current_round = queue.waiting.first_key_value().map_or(0, |((round, _), _)| *round);
        *turns = CallerTurns { waiting: turns.waiting + 1, last_round: turns.last_round.max(current_round) + 1 };
        queue.arrivals += 1;
        let position = (turns.last_round, queue.arrivals);
        queue.waiting.insert(position, waiter.clone());
        // Room may have been freed since the request last looked.
        if queue.waiting.len() == 1 {
            queue.wake_head();
        }
        drop(state);
        Some(Self { load, caller_hash, position })
    }

    pub(super) fn is_in(&self, load: &Arc<TargetLoad>) -> bool {
        Arc::ptr_eq(&self.load, load)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let queue = &mut self.load.lock().queue;
        queue.waiting.remove(&self.position);
        let turns = queue.callers.entry(self.caller_hash).or_default();
        turns.waiting = turns.waiting.saturating_sub(1);
        if turns.waiting == 0 {
            queue.callers.remove(&self.caller_hash);
        }
        queue.wake_head();
    }
}
