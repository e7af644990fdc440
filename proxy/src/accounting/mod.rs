//! The record of each request, its bill, and the ledger that stores it.

pub(crate) mod bill;
mod daily_labels;
mod entry;
pub(crate) mod labels;
pub(crate) mod ledger;
pub(crate) mod record;
