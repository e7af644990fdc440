use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};
use waypost_config::Cost;
use waypost_providers::Usage;

/// Billionths of a US dollar. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Money(pub i64);

impl Money {
    pub fn from_usd(usd: f64) -> Self {
        Self((usd * 1e9).round() as i64)
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// The price of a call, rounded up. A long prompt, counting cached tokens, moves the whole call to a higher tier.
    pub fn of(usage: &Usage, prices: &Cost) -> Self {
        let tiers = prices.above.iter().filter(|(size, _)| usage.prompt() > **size);
        let Cost { input, output, cache_read, cache_write, .. } =
            *tiers.max_by_key(|(size, _)| **size).map_or(prices, |(_, tier)| tier);
        let for_an_hour = usage.cache_write_1h.min(usage.cache_write);
        let parts = [
            (usage.input, input),
            (usage.cache_read, cache_read.unwrap_or(input)),
            (usage.cache_write - for_an_hour, cache_write.unwrap_or(input)),
            // Price lists omit the one-hour cache write. Providers that offer it charge twice the input price.
            (for_an_hour, 2.0 * input),
            (usage.output, output),
        ];
        let per_million = parts.map(|(tokens, usd)| u128::from(tokens) * Self::from_usd(usd).0.unsigned_abs() as u128);
        let total = per_million.into_iter().fold(0, u128::saturating_add).div_ceil(1_000_000);
        Self(total.try_into().unwrap_or(i64::MAX))
    }

    /// The price of so many images, seconds or characters.
    pub fn of_units(units: u64, prices: &Cost) -> Self {
        prices.unit.map_or(Self(0), |usd| Self::from_usd(usd * units as f64))
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prices(input: f64, output: f64) -> Cost {
        Cost { input, output, cache_read: Some(input / 10.0), cache_write: Some(input * 1.25), ..Cost::default() }
    }

    #[test]
    fn cached_tokens_count_toward_the_long_tier_and_an_hours_write_costs_double() {
        let prices = Cost { above: [(200_000, prices(6.0, 22.5))].into(), ..prices(3.0, 15.0) };
        let usage = |cache_read| Usage {
            input: 10_000,
            cache_read,
            cache_write: 40_000,
            cache_write_1h: 30_000,
            output: 1000,
            reasoning: 400,
            ..Usage::default()
        };
        // 0.03 + 0.045 + 0.0375 + 0.18 + 0.015, and then 0.06 + 0.12 + 0.075 + 0.36 + 0.0225
        assert_eq!(Money::of(&usage(150_000), &prices), Money::from_usd(0.3075));
        assert_eq!(Money::of(&usage(200_000), &prices), Money::from_usd(0.6375));
    }

    #[test]
    fn a_fraction_is_rounded_up_and_nothing_overflows() {
        assert_eq!(Money::of(&Usage { input: 1, ..Usage::default() }, &prices(0.0375, 0.0)), Money(38));
        let absurd = Usage { input: u64::MAX, output: u64::MAX, ..Usage::default() };
        assert_eq!(Money::of(&absurd, &prices(1e300, 1e300)) + Money(1), Money(i64::MAX));
    }
}
