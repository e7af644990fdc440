//! What a request used and cost, over all of its attempts.

use waypost_providers::{Operation, Usage};
use waypost_registry::store::Money;
use waypost_routing::{Attempt, AttemptCost};

use super::record::{CacheResult, Record};

#[derive(Clone, Copy)]
pub(crate) struct Bill {
    pub(crate) usage: Usage,
    pub(crate) estimated: bool,
    /// The sum of the known costs. `None` if tokens were used and none of their prices is known.
    pub(crate) cost: Option<Money>,
    /// How much more the request would have cost without the prompt cache or the response cache.
    pub(crate) saved: Money,
}

impl Default for Bill {
    fn default() -> Self {
        Self { usage: Usage::default(), estimated: false, cost: Some(Money(0)), saved: Money(0) }
    }
}

impl Bill {
    /// The attempt log must be closed first.
    pub(crate) fn of(record: &Record) -> Self {
        let mut bill = Self::default();
        if let CacheResult::Hit(entry) = &record.cache {
            bill.saved = entry.cost;
        }
        for attempt in record.log.attempts() {
            if let Some(used) = record.cost_of(attempt) {
                bill.add(attempt, used);
            }
        }
        bill
    }

    fn add(&mut self, attempt: &Attempt, AttemptCost { usage, estimated, cost }: AttemptCost) {
        if usage.cache_read > 0
            && let Some(prices) = attempt.target.prices()
        {
            let uncached = Usage { input: usage.input.saturating_add(usage.cache_read), cache_read: 0, ..usage };
            self.saved = Money::of(&uncached, &prices) - Money::of(&usage, &prices);
        }
        self.usage.add(&usage);
        self.estimated |= estimated;
        let so_far = self.cost.filter(|cost| cost.0 > 0);
        self.cost = cost.map(|cost| cost + so_far.unwrap_or_default()).or(so_far);
    }
}

impl Record {
    /// The attempt's cost. A request that only counts tokens has none.
    pub(crate) fn cost_of(&self, attempt: &Attempt) -> Option<AttemptCost> {
        attempt.cost.filter(|_| self.api.operation() != Operation::CountTokens)
    }
}
