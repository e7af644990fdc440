//! `strategy: cheapest`. Each target is given what this request would cost there, and the lowest goes first.

use std::time::Duration;

use waypost_providers::Usage;
use waypost_registry::store::Money;

use super::{Selection, sort_by_cost};
use crate::load::Load;
use crate::plan::{Target, prefixes::Prefixes};

/// The shortest time for which vendors keep a prefix, and the shortest prefix that they keep.
const CACHE_TTL: Duration = Duration::from_secs(5 * 60);
const SHORTEST_CACHED_TOKENS: u64 = 1024;
/// The assumed length of an answer, unless the request's limit is lower.
const LIKELY_OUTPUT_TOKENS: u64 = 512;

impl Load {
    pub(super) fn order_by_cost(
        &self,
        tier: &mut [Target],
        prompt: &Prefixes,
        request: &Selection<'_>,
    ) -> &'static str {
        let cached = self.cached_tokens(tier, prompt, request, CACHE_TTL);
        let cost = |target: &Target, cached: u64| {
            // An unknown price may be any price.
            let Some(prices) = target.prices() else { return f64::INFINITY };
            let is_discounted = cached >= SHORTEST_CACHED_TOKENS && prices.cache_read.is_some();
            let cache_read = if is_discounted { cached.min(prompt.tokens) } else { 0 };
            let output = request.size.output_up_to(LIKELY_OUTPUT_TOKENS, target);
            let usage = Usage { input: prompt.tokens - cache_read, cache_read, output, ..Usage::default() };
            (Money::of(&usage, &prices) + request.size.units_cost(request.size.units, &prices)).usd()
        };
        let costs: Vec<_> = tier.iter().zip(cached).map(|(target, cached)| cost(target, cached)).collect();
        sort_by_cost(tier, &costs);
        let at_list_price = cost(&tier[0], 0);
        if tier.iter().any(|other| cost(other, 0) < at_list_price) { "cached_prefix" } else { "cheapest" }
    }
}
