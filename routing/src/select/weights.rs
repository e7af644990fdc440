//! Weighted routes, by rendezvous hashing.
//!
//! Each target draws a score from the seed and its own id. So adding or removing a target moves only the conversations
//! that it wins, and every replica gets the same order for the same seed.

use crate::load::Load;
use crate::plan::{Plan, Target};

/// A target keeps its conversations until it has this many times its share of a tier's calls, and a few more.
const LOAD_FACTOR: f64 = 1.25;
const SPARE_CALLS: f64 = 4.0;

impl Plan {
    pub fn is_weighted(&self) -> bool {
        self.targets.iter().any(|target| target.share.is_some())
    }

    /// Orders each tier by a weighted random draw. A target that the conversation is pinned to comes first.
    pub(super) fn shuffle(&mut self, seed: u64, pins: &[u64]) {
        let rank = |target: &Target| {
            let (id, weight) = (target.stable_id(), target.share.map_or(0, |share| share.weight));
            let draw = -fastrand::Rng::with_seed(seed ^ id).f64().ln() / f64::from(weight);
            // The draw is never negative, so its bits sort in the same order as its value.
            (target.client().is_err(), weight == 0 || !pins.contains(&id), draw.to_bits())
        };
        self.targets.chunk_by_mut(Target::shares_with).for_each(|tier| tier.sort_by_cached_key(rank));
    }
}

impl Load {
    /// Consistent hashing with bounded loads: if the first target is overloaded, the least loaded one goes before it.
    pub(super) fn spill_over(&self, tier: &mut [Target], pins: &[u64]) -> &'static str {
        let calls = |target: &Target| f64::from(self.of(target).lock().in_flight);
        let weight = |target: &Target| f64::from(target.share.map_or(1, |share| share.weight));
        let own_calls = calls(&tier[0]);
        if own_calls > SPARE_CALLS {
            let (all_calls, all_weight): (f64, f64) = (tier.iter().map(calls).sum(), tier.iter().map(weight).sum());
            if own_calls > LOAD_FACTOR * all_calls * weight(&tier[0]) / all_weight + SPARE_CALLS {
                let loads = tier.iter().map(|target| calls(target) / weight(target)).enumerate();
                let idlest = loads.min_by(|one, other| one.1.total_cmp(&other.1)).map_or(0, |(at, _)| at);
                tier[..=idlest].rotate_right(1);
                return "spillover";
            }
        }
        if pins.contains(&tier[0].stable_id()) { "affinity" } else { "weight" }
    }
}
