//! Works out an attempt's usage and cost. Work that a provider did but did not report is estimated.

use waypost_config::Cost;
use waypost_providers::{Charges, FailureKind, Usage, estimate_tokens};
use waypost_registry::store::Money;

use crate::cost::size::{ORDINARY_TOKENS, RequestSize};
use crate::{failover::log::Attempt, plan::Target};

/// An assumed output speed, higher than that of any expensive model.
const TOKENS_A_SECOND: f64 = 200.0;
const FEW_BYTES: u64 = 64;
const BYTES_SPOKEN_A_SECOND: u64 = 20;
/// Audio and image tokens cost about this many times as much as text.
const MEDIA_PRICE_FACTOR: u64 = 10;

#[derive(Clone, Copy)]
pub struct AttemptCost {
    pub usage: Usage,
    pub estimated: bool,
    /// `None` where the price is unknown.
    pub cost: Option<Money>,
}

impl Attempt {
    pub(super) fn estimate_cost(&self, size: &RequestSize) -> Option<AttemptCost> {
        let progress = &self.progress;
        // A provider that failed with no content charges nothing.
        if !self.was_called() || !(progress.committed || progress.content_bytes > 0 || self.was_abandoned()) {
            return None;
        }
        // Some servers report 0 for counts that they don't track.
        let is_credible = |usage: &Usage| match usage.total() {
            0 => progress.content_bytes == 0,
            _ => usage.output > 0 || progress.content_bytes <= FEW_BYTES,
        };
        let reported = progress.usage.filter(|usage| progress.done && is_credible(usage));
        let usage = reported.unwrap_or_else(|| self.estimate(size));
        let mut charges = usage.charges;
        if charges.reported > 0 && progress.done {
            let cost = Money(charges.reported.try_into().unwrap_or(i64::MAX));
            return Some(AttemptCost { usage, estimated: false, cost: Some(cost) });
        }
        charges.fees = charges.fees.max(progress.fees);
        if charges.fees == 0 && (size.always_searches || (size.hosted_uses > 0 && self.was_abandoned())) {
            charges.add_tool_uses("search", 1);
        }
        let units = match reported {
            Some(_) => progress.units,
            None if !progress.done => size.units,
            // A transcript shows that its recording was at least long enough to say it.
            None => progress.units.max(size.most_units.min(progress.content_bytes / BYTES_SPOKEN_A_SECOND)),
        };
        let prices = self.target.prices();
        let is_free = prices.as_deref() == Some(&Cost::default());
        let has_extras = !is_free && (charges != Charges::default() || size.has_unlisted_price);
        let has_unlisted_variant =
            size.variant.as_ref().zip(prices.as_ref()).is_some_and(|(it, prices)| it.price(prices).1);
        let cost = prices.map(|prices| {
            let listed = Money::of(&usage, &prices) + size.units_cost(units, &prices);
            if has_extras { with_extras(listed, &charges, &prices, &self.target) } else { listed }
        });
        Some(AttemptCost { usage, estimated: reported.is_none() || has_extras || has_unlisted_variant, cost })
    }

    /// What counts against the target's `tpm`. A cautious estimate is right for a budget, but would stall other keys.
    pub(super) fn tokens_used(&self) -> u64 {
        let Some(AttemptCost { usage, .. }) = self.cost else { return 0 };
        let by_time = (self.started.elapsed().as_secs_f64() * TOKENS_A_SECOND) as u64;
        let unseen_at_most =
            if self.progress.done { u64::MAX } else { by_time.max(estimate_tokens(self.progress.content_bytes)) };
        usage.prompt() + usage.output.min(unseen_at_most)
    }

    /// Whether the provider is known to finish an abandoned stream, so that reading it to its end costs nothing more.
    pub(super) fn should_read_to_end(&self, size: &RequestSize) -> bool {
        let runs_on = self.target.client().is_ok_and(|client| client.quirks.stops_on_disconnect == Some(false));
        runs_on && size.may_bill_after_disconnect(&self.target)
    }

    /// Whether we disconnected while the provider was still working. Many finish the answer anyway, and bill for it.
    fn was_abandoned(&self) -> bool {
        match self.failure.as_ref().map(|failure| failure.kind) {
            None => !self.progress.done,
            Some(FailureKind::Timeout) => !self.progress.committed,
            Some(kind) => kind == FailureKind::OutOfMemory,
        }
    }

    fn estimate(&self, size: &RequestSize) -> Usage {
        let (progress, target) = (&self.progress, &self.target);
        let mut usage = progress.usage.unwrap_or_default();
        if usage.prompt() == 0 {
            usage.input = size.prompt_tokens;
        }
        let is_counted = progress.stopped && usage.output > 0;
        usage.output = usage.output.max(estimate_tokens(progress.content_bytes));
        if !is_counted && target.prices().is_some_and(|prices| prices.output > 0.0) {
            let each = self.unseen_tokens(size).min(self.output_cap.unwrap_or(u64::MAX));
            usage.output = usage.output.max(size.output_up_to(each, target));
        }
        usage
    }

    /// Estimates the output tokens of each choice, when the provider may have produced more than we received.
    fn unseen_tokens(&self, size: &RequestSize) -> u64 {
        // Reasoning is billed, and often not shown.
        let reasons = self.target.info.supports_reasoning;
        let ran_for = if self.failure.is_some() { self.elapsed.unwrap_or_default() } else { self.started.elapsed() };
        let by_time = (ran_for.as_secs_f64() * TOKENS_A_SECOND) as u64;
        let has_sent_events = self.progress.events > 0 || self.progress.heartbeats > 0;
        let is_at_work = !self.progress.stopped && (self.failure.is_none() || !size.streams || has_sent_events);
        match (self.was_abandoned(), self.failure.is_some()) {
            (false, false) if reasons == Some(true) => by_time,
            (false, _) => 0,
            (true, false) if self.progress.stopped && reasons == Some(false) => 0,
            (true, _) if is_at_work && size.may_bill_after_disconnect(&self.target) => u64::MAX,
            (true, false) if size.streams && reasons == Some(false) => by_time,
            (true, false) => by_time.max(ORDINARY_TOKENS),
            // We gave up on a stream that seems hung. Count only likely reasoning, or an outage would empty a budget.
            (true, true) if size.streams && reasons == Some(true) => by_time.min(ORDINARY_TOKENS),
            (true, true) if size.streams => 0,
            (true, true) => ORDINARY_TOKENS,
        }
    }
}

fn with_extras(listed: Money, charges: &Charges, prices: &Cost, target: &Target) -> Money {
    let cost = |[input, output]: [u32; 2], times: u64, prices: &Cost| {
        let [input, output] = [input, output].map(|tokens| u64::from(tokens) * times);
        Money::of(&Usage { input, output, ..Usage::default() }, prices)
    };
    let at_highest = target.highest_prices().map_or(Money(0), |highest| cost(charges.inner_tokens, 1, &highest));
    let for_inner = (at_highest - cost(charges.inner_tokens, 1, prices)).max(Money(0));
    let tokens = listed + for_inner + cost(charges.media_tokens, MEDIA_PRICE_FACTOR - 1, prices);
    Money(tokens.0.saturating_mul(charges.price_percent.unwrap_or(100).into()) / 100)
        + Money(i64::from(charges.fees) * 1000)
}
