//! What a key, a team or an end user has spent, according to the ledger.

use jiff::Timestamp;
use serde_json::{Value, json};
use waypost_registry::store::{Day, Limits, Money, Period, StoreError};

use crate::cluster::Stores;

pub(in crate::endpoints) struct Spending {
    /// In the budget's period, or in all time with no budget.
    pub(super) spent: Money,
    budget: Option<(Money, Period)>,
}

impl Spending {
    pub(in crate::endpoints) async fn read(
        stores: &Stores,
        account: &str,
        Limits { budget, .. }: Limits,
    ) -> Result<Self, StoreError> {
        let by_writer = stores.database()?.spending(account, budget.map_or(Day(0), |(_, period)| period.first)).await?;
        Ok(Self { spent: by_writer.into_iter().map(|(_, spent)| spent).sum(), budget })
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.budget.is_some_and(|(budget, _)| self.spent >= budget)
    }

    pub(in crate::endpoints) fn to_json(&self) -> Value {
        let remaining = self.budget.map(|(budget, _)| (budget - self.spent).max(Money(0)).usd());
        let end = self.budget.and_then(|(_, period)| period.end);
        let renews = end.and_then(|Day(day)| Timestamp::from_millisecond(i64::from(day) * Day::MILLIS).ok());
        json!({"spent_usd": self.spent.usd(), "remaining_usd": remaining, "renews": renews})
    }
}
