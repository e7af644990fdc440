//! The settings that decide which of several targets gets a request.

use serde::Serialize;

/// A target's weighted share of traffic. A tier is a run of consecutive weighted targets with the same `tier`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub weight: u32,
    pub tier: u32,
    /// How the tier's targets are ordered.
    pub strategy: Strategy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// As listed, or by weight.
    #[default]
    Ordered,
    Fastest,
    Cheapest,
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ordered => "ordered",
            Self::Fastest => "fastest",
            Self::Cheapest => "cheapest",
        }
    }
}

/// How much traffic a provider or a target may be sent, by all replicas together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CapacityLimits {
    pub concurrency: Option<u32>,
    pub rpm: Option<u32>,
    pub tpm: Option<u32>,
}

impl CapacityLimits {
    pub fn is_set(self) -> bool {
        self != Self::default()
    }

    /// The stricter of each pair of limits.
    pub fn min(self, other: Self) -> Self {
        let min = |one: Option<u32>, other| one.into_iter().chain(other).min();
        let (rpm, tpm) = (min(self.rpm, other.rpm), min(self.tpm, other.tpm));
        Self { concurrency: min(self.concurrency, other.concurrency), rpm, tpm }
    }
}

/// What the operator says that a provider does with prompts.
#[derive(Clone, Copy, Debug, Default)]
pub struct DataPolicy {
    /// Zero data retention: it stores nothing.
    pub zdr: Option<bool>,
    /// Whether it may keep prompts for its own use, such as training.
    pub collects_data: Option<bool>,
}
