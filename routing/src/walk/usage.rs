//! What a walk's calls used and cost. Where a provider did work and reported none of it, that is estimated.

use tokio::time::{Instant, timeout_at};
use waypost_providers::{Failure, FailureKind, Usage, estimate_tokens};
use waypost_registry::store::Money;

use super::{Attempt, Trail};

/// A request's size, by our own count.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub prompt_tokens: u64,
    /// Of media.
    pub units: u64,
}

#[derive(Clone, Copy)]
pub struct Used {
    pub usage: Usage,
    pub estimated: bool,
    /// `None` where the price is unknown.
    pub cost: Option<Money>,
}

impl Attempt {
    pub fn used(&self, size: Size) -> Option<Used> {
        let progress = self.progress;
        // A provider that we stopped waiting for has read the prompt. One that failed with no content charges nothing.
        let has_content = progress.committed || progress.content_bytes > 0;
        let did_work = has_content || self.failure.as_ref().is_none_or(|it| it.kind == FailureKind::Timeout);
        if !did_work || !self.was_called() {
            return None;
        }
        let reported = progress.usage.filter(|_| progress.done);
        let usage = reported.unwrap_or_else(|| {
            let usage = progress.usage.unwrap_or(Usage { input: size.prompt_tokens, ..Usage::default() });
            Usage { output: usage.output.max(estimate_tokens(progress.content_bytes)), ..usage }
        });
        let units = if progress.done { progress.units } else { size.units };
        let cost = self.target.prices().map(|prices| Money::of(&usage, &prices) + Money::of_units(units, &prices));
        Some(Used { usage, estimated: reported.is_none(), cost })
    }
}

impl Trail {
    /// Comes before calls that the request pays for and other walks make.
    pub fn make_way(&mut self) {
        let cost = self.cost_so_far();
        self.reservation.iter_mut().for_each(|reservation| reservation.make_way(cost));
    }

    /// Fails, and ends the walk, where the calls so far have left no money for another.
    pub(super) async fn afford_call(&mut self, deadline: Instant) -> Result<(), Failure> {
        let cost = self.cost_so_far();
        let Some(reservation) = &mut self.reservation else { return Ok(()) };
        match timeout_at(deadline, reservation.renew(cost)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(denial)) => Err(Failure::unsupported(&self.denial.insert(Box::new(denial.error())).message)),
            Err(_) => Err(Failure::new(FailureKind::Timeout, "the deadline passed in the wait for the key's budget")),
        }
    }

    fn cost_so_far(&self) -> Money {
        self.attempts.iter().filter_map(|attempt| attempt.used(self.size)?.cost).sum()
    }
}
