//! Orders the targets of a plan that share traffic: by weight and affinity, by speed, or by cost.

pub(crate) mod affinity;
mod cheapest;
mod fastest;
mod weights;

use std::sync::Arc;

use waypost_config::Strategy;
use waypost_providers::Inbound;

use crate::cost::size::RequestSize;
use crate::load::Load;
use crate::plan::{Plan, Target};

/// What is known of the request for which a plan is ordered.
pub struct Selection<'a> {
    pub inbound: &'a Inbound,
    pub size: &'a RequestSize,
    pub caller_hash: u64,
    /// Draws the order of targets that are otherwise equal.
    pub seed: u64,
    /// The ids of the target and credentials that the conversation is pinned to.
    pub pins: &'a [u64],
    /// Whether the conversation has had an answer before.
    pub is_continued: bool,
}

impl Load {
    /// Orders each tier of the plan by its strategy, and notes why the first target is first.
    pub fn order(&self, plan: &mut Plan, request: &Selection<'_>) {
        plan.shuffle(request.seed, request.pins);
        for (at, tier) in plan.targets.chunk_by_mut(Target::shares_with).enumerate() {
            // The shuffle has put last the targets that can't be called, and those with no weight.
            let is_candidate = |it: &Target| it.client().is_ok() && it.share.is_some_and(|share| share.weight > 0);
            let candidates = tier.partition_point(is_candidate);
            if candidates < 2 {
                continue;
            }
            let (strategy, tier) = (tier[0].strategy(), &mut tier[..candidates]);
            let mut prefixes = || {
                let hash = || Arc::new(self.prefixes.hash(request.inbound, request.size.prompt_tokens));
                plan.prefixes.get_or_insert_with(hash).clone()
            };
            let choice = match strategy {
                Strategy::Ordered => self.spill_over(tier, request.pins),
                Strategy::Fastest => self.order_by_speed(tier, &prefixes(), request),
                Strategy::Cheapest => self.order_by_cost(tier, &prefixes(), request),
            };
            if at == 0 {
                plan.choice = Some(choice);
            }
        }
    }
}

/// Sorts the targets by their costs, and returns the former index of the first. Equal ones keep their order.
fn sort_by_cost(targets: &mut [Target], costs: &[f64]) -> usize {
    let mut order: Vec<usize> = (0..targets.len()).collect();
    order.sort_by(|one, other| costs[*one].total_cmp(&costs[*other]));
    for at in 0..order.len() {
        // A target that belongs here may have been swapped away by an earlier step.
        let mut from = order[at];
        while from < at {
            from = order[from];
        }
        targets.swap(at, from);
    }
    order[0]
}
