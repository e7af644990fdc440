//! One call's permit, and what the call's outcome teaches about its target.

use std::{sync::Arc, time::Duration};

use http::HeaderMap;
use tokio::sync::Notify;
use waypost_providers::classify::allowances;

use super::{NoRoom, TargetLoad, configured::Reserved, latency::CallShape};

/// Counts one call against its target's limits until it is dropped.
pub(crate) struct CapacityPermit {
    load: Arc<TargetLoad>,
    /// The call's number at its target.
    number: u64,
    /// The target's `tokens_started`, with this call's.
    tokens_started: u64,
    had_company: bool,
    /// What the call counts against `tpm`.
    pub(crate) tokens: u64,
    reserved: Option<Box<Reserved>>,
}

impl CapacityPermit {
    pub(super) fn new(
        load: Arc<TargetLoad>,
        tokens: u64,
        waiter: Option<&Arc<Notify>>,
        reserved: Option<Box<Reserved>>,
    ) -> Result<Self, NoRoom> {
        let mut state = load.lock();
        state.check(tokens, waiter)?;
        state.learned.take(tokens);
        (state.in_flight, state.started) = (state.in_flight + 1, state.started + 1);
        state.tokens_started = state.tokens_started.wrapping_add(tokens);
        let (number, tokens_started, had_company) = (state.started, state.tokens_started, state.in_flight > 1);
        drop(state);
        Ok(Self { load, number, tokens_started, had_company, tokens, reserved })
    }

    /// Starts to time the call.
    pub(crate) fn measure(&self, shape: CallShape) {
        self.load.lock().latency.get_or_insert_default().started(self.number, shape);
    }

    pub(crate) fn read_rate_limits(&self, headers: &HeaderMap) {
        let allowances: Vec<_> = allowances(headers).collect();
        if !allowances.is_empty() {
            let mut state = self.load.lock();
            let later = [state.started - self.number, state.tokens_started.wrapping_sub(self.tokens_started)];
            state.learned.read(allowances.into_iter(), later);
        }
    }

    /// The answer has begun.
    pub(crate) fn answered(&self) {
        let mut state = self.load.lock();
        state.failure_rate.succeeded();
        if let Some(latency) = &mut state.latency {
            latency.answered(self.number);
        }
    }

    /// Returns whether the target now fails too often. `suspect` is the caller, if its request may have been the cause.
    pub(crate) fn failed(&self, suspect: Option<u64>) -> bool {
        let mut state = self.load.lock();
        if let Some(latency) = &mut state.latency {
            latency.failed(self.number, suspect);
        }
        state.failure_rate.failed(suspect)
    }

    /// Records a 429. Returns whether other calls may have caused it, in which case a concurrency limit is learned.
    pub(crate) fn rate_limited(&self, retry_after: Duration) -> bool {
        let mut state = self.load.lock();
        let others = state.in_flight - 1;
        let is_crowded = others > 0 || self.had_company;
        if is_crowded {
            state.learned.refused(others, retry_after);
        }
        is_crowded
    }
}

impl Drop for CapacityPermit {
    fn drop(&mut self) {
        if let Some(reserved) = self.reserved.take() {
            reserved.release(self.tokens);
        }
        let mut state = self.load.lock();
        state.in_flight -= 1;
        if let Some(latency) = &mut state.latency {
            latency.abandoned(self.number);
        }
        state.queue.wake_head();
    }
}
