//! A process's write-ahead record of what it may have spent of a key's budget.

use serde::{Deserialize, Serialize};

use super::{Money, Period, WriterId};

/// The amounts are cumulative from the start of `period`, and `spent <= estimate <= ceiling`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct BudgetLease {
    pub format: u32,
    pub key: String,
    pub writer: WriterId,
    pub budget: Money,
    pub period: Period,
    /// Rises with each write, which shows that the process is alive.
    pub revision: u64,
    pub unix_millis: i64,
    /// What its finished calls cost.
    pub spent: Money,
    /// `spent`, plus an estimate for the calls in flight. The key is charged this if the process dies.
    pub estimate: Money,
    /// `spent`, plus the most that the calls in flight can cost. Other processes treat this as reserved.
    pub ceiling: Money,
}

impl BudgetLease {
    pub const FORMAT: u32 = 1;
}
