//! Weighted routes, by rendezvous hashing.
//!
//! Each target draws a score from the seed and its own id. So adding or removing a target moves only the conversations
//! that it wins, and every replica gets the same order for the same seed.

use crate::plan::{Plan, Target};

impl Plan {
    pub fn is_weighted(&self) -> bool {
        self.targets.iter().any(|target| target.share.is_some())
    }

    /// Orders each tier by a weighted random draw. A target that the conversation is pinned to comes first.
    pub fn shuffle(&mut self, seed: u64, pins: &[u64]) {
        let rank = |target: &Target| {
            let (id, weight) = (target.stable_id(), target.share.map_or(0, |share| share.weight));
            let draw = -fastrand::Rng::with_seed(seed ^ id).f64().ln() / f64::from(weight);
            // The draw is never negative, so its bits sort in the same order as its value.
            (target.client().is_err(), weight == 0 || !pins.contains(&id), draw.to_bits())
        };
        self.targets.chunk_by_mut(Target::shares_with).for_each(|tier| tier.sort_by_cached_key(rank));
    }
}
