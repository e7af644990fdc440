//! `strategy: fastest`. Each target is given the time that it is predicted to take, and the lowest goes first.

use std::time::Duration;

use tokio::time::Instant;

use super::{Selection, sort_by_cost};
use crate::load::{Load, latency::CACHE_TTL, latency::CallShape};
use crate::plan::{Target, prefixes::Prefixes};

/// A target's cache counts only while it has at most this many calls more than 1.5 times those of the idlest target.
/// Otherwise a job whose requests share one long prefix would all go to one server.
const SPARE_CALLS: u32 = 12;
/// A probe takes a request from the target that has its prefix only after this many losses.
const PROBE_REGARDLESS: u32 = 200;

impl Load {
    pub(super) fn order_by_speed(
        &self,
        tier: &mut [Target],
        prompt: &Prefixes,
        request: &Selection<'_>,
    ) -> &'static str {
        let (streams, now) = (request.inbound.streams(), Instant::now());
        let loads: Vec<_> = tier.iter().map(|target| self.of(target)).collect();
        let cached = self.cached_tokens(tier, prompt, request, CACHE_TTL);
        let (mut fewest_calls, mut best_pace) = (u32::MAX, None::<f64>);
        for load in &loads {
            let state = load.lock();
            fewest_calls = fewest_calls.min(state.in_flight);
            let pace = state.latency.as_ref().and_then(|latency| latency.pace(streams));
            best_pace = best_pace.into_iter().chain(pace).reduce(f64::min);
        }

        let is_mostly_cached = |cached: u64| cached > prompt.tokens / 2;
        let has_cache_to_lose = cached.iter().copied().any(is_mostly_cached);
        let (mut costs, mut probe) = (Vec::with_capacity(tier.len()), None);
        for (at, load) in loads.iter().enumerate() {
            let mut state = load.lock();
            let is_crowded = state.in_flight > fewest_calls.saturating_mul(3) / 2 + SPARE_CALLS;
            let cached_tokens = if is_crowded { 0 } else { cached[at] };
            let shape = CallShape { streams, prompt_tokens: prompt.tokens, cached_tokens };
            let latency = state.latency.get_or_insert_default();
            costs.push(latency.cost(shape, request.caller_hash, best_pace, now));
            // Starting a call resets this count.
            latency.losses = latency.losses.saturating_add(1);
            let is_affordable =
                !has_cache_to_lose || is_mostly_cached(cached[at]) || latency.losses >= PROBE_REGARDLESS;
            if is_affordable && latency.is_due_for_probe(now) {
                probe = Some(at);
            }
        }
        if let Some(at) = probe {
            costs[at] = f64::MIN;
        }
        let first = sort_by_cost(tier, &costs);
        match probe {
            Some(_) => "probe",
            None if cached.iter().any(|other| is_mostly_cached(cached[first] - cached[first].min(*other))) => {
                "cached_prefix"
            }
            None => "fastest",
        }
    }

    /// How many of the prompt's tokens each target probably has in its cache.
    pub(super) fn cached_tokens(
        &self,
        tier: &[Target],
        prompt: &Prefixes,
        request: &Selection<'_>,
        ttl: Duration,
    ) -> Vec<u64> {
        let seen = |target: &Target| self.prefixes.cached_tokens(prompt, target.stable_id(), ttl);
        let mut cached: Vec<_> = tier.iter().map(seen).collect();
        // Another replica may have sent the last turn. Then only the conversation's pin shows where it went.
        if request.is_continued
            && self.has_replicas()
            && let Some(pinned) = tier.iter().position(|target| request.pins.contains(&target.stable_id()))
        {
            cached[pinned] = cached.iter().copied().fold(prompt.tokens / 4 * 3, u64::max);
        }
        cached
    }
}
