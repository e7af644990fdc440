//! Crash recovery: charges each dead process's lease to the ledger, since its last calls were never recorded.
//!
//! A process that is only cut off from the database looks dead too, so each charge is also stored as a document. If the
//! process comes back, it finds that document and refunds the charge, because it will write its real entries.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use waypost_providers::ids::stable_hash;
use waypost_registry::store::{
    Batch, BudgetLease, Database, Day, Document, Entry, Limits, Money, Report, ReportKind, StoreError, WriterId,
    unix_millis,
};

use crate::quota::{Quotas, accounts::Holder, key_quota::Stores};

pub(super) const CHECK_EVERY: Duration = Duration::from_secs(2);
/// A process counts as dead once its lease is unchanged for this long. A coordinator's holds expire sooner.
const DEAD_AFTER: Duration = Duration::from_secs(20);

const REFUND_WITHIN_MILLIS: i64 = 30 * Day::MILLIS;
const CHARGE_FORMAT: u32 = 1;

/// What a process that seemed dead was charged for one key.
#[derive(Deserialize, Serialize)]
struct Charge {
    format: u32,
    key: String,
    revision: u64,
    unix_millis: i64,
    cost: Money,
}

impl Charge {
    /// Appends the charge or its refund. Every process derives the same batch id, so each is stored only once.
    async fn append(&self, database: &dyn Database, writer: WriterId, is_refund: bool) -> Result<(), StoreError> {
        let (kind, purpose, cost) = match is_refund {
            true => ("refund", "a process that was taken for dead recorded its calls after all", Money(0) - self.cost),
            false => ("crash", "calls that were not recorded when a process died", self.cost),
        };
        let (holder, name) = Holder::of(&self.key);
        let entry = Entry {
            request_id: format!("{kind}_{writer:016x}"),
            unix_millis: self.unix_millis,
            key: self.key.as_str().into(),
            team: if holder == Holder::Team { name.into() } else { Default::default() },
            accounts: if holder == Holder::Key { Vec::new() } else { vec![self.key.as_str().into()] },
            purpose: purpose.to_owned(),
            outcome: "broken".into(),
            estimated: true,
            cost: Some(cost),
            ..Entry::default()
        };
        // The id is made negative, so that it can't collide with a real writer's.
        let id = stable_hash(&[&self.key, &format!("{writer} {}", self.revision)]).cast_signed() | i64::MIN;
        let sequence = 1 + i64::from(is_refund);
        database.append(&Batch { writer: id, sequence, on_behalf_of: Some(writer), entries: vec![entry] }).await
    }
}

fn charges_of(writer: WriterId) -> String {
    format!("crash-charges-{writer}")
}

impl Quotas {
    /// Refunds what this process was charged while other processes considered it dead.
    pub(super) async fn refund_crash_charges(&self) -> Result<(), StoreError> {
        let Some(database) = self.stores.database.as_deref().filter(|_| !self.by_name.is_empty()) else {
            return Ok(());
        };
        let collection = charges_of(self.stores.writer);
        for document in database.documents(&collection).await? {
            let charge = serde_json::from_str(&document.body).ok().filter(|it: &Charge| it.format == CHARGE_FORMAT);
            let Some(charge) = charge else { continue };
            // An end user's quota is gone once the ledger has all of its spending.
            let quota = self.by_name.get(&*charge.key).map(|quota| quota.clone());
            // Restore the lease first, so that calls which are not in the ledger yet stay covered.
            if let Some(quota) = &quota {
                quota.restore_lease().await?;
            }
            // The other process may have failed between noting the charge and appending it.
            charge.append(database, self.stores.writer, false).await?;
            charge.append(database, self.stores.writer, true).await?;
            if let Some(quota) = &quota {
                quota.report(ReportKind::Correction).await?;
            }
            database.delete(&collection, &document.name).await?;
        }
        Ok(())
    }
}

/// When each revision of a lease was first seen. Only this process's clock counts, so clocks need not agree.
#[derive(Default)]
pub(super) struct Recovery(HashMap<(String, WriterId, u64), Instant>);

impl Recovery {
    /// An error restarts every lease's timer, since the other processes probably could not write either.
    pub(super) async fn check(&mut self, stores: &Stores) -> Result<(), StoreError> {
        let Some(database) = stores.database.as_deref() else { return Ok(()) };
        let (before, mut seen) = (std::mem::take(&mut self.0), HashMap::new());
        for lease in database.leases(None).await?.into_iter().filter(|lease| lease.writer != stores.writer) {
            let version = (lease.key.clone(), lease.writer, lease.revision);
            let since = before.get(&version).copied().unwrap_or_else(Instant::now);
            if !database.is_running(lease.writer).await?.unwrap_or(since.elapsed() < DEAD_AFTER) {
                // The process may have renewed its lease, or stopped cleanly, since the list was read.
                if database.leases(Some(&lease.key)).await?.contains(&lease) {
                    charge_lease(&lease, database, stores).await?;
                }
            }
            seen.insert(version, since);
        }
        self.0 = seen;
        Ok(())
    }
}

async fn charge_lease(lease: &BudgetLease, database: &dyn Database, stores: &Stores) -> Result<(), StoreError> {
    let BudgetLease { key, writer, period, .. } = lease;
    let stored = database.spending(key, period.first).await?;
    let recorded = stored.iter().find(|(other, _)| other == writer).map_or(Money(0), |(_, spent)| *spent);
    if lease.estimate > recorded {
        let (revision, cost) = (lease.revision, lease.estimate - recorded);
        let charge = Charge { format: CHARGE_FORMAT, key: key.clone(), revision, unix_millis: lease.unix_millis, cost };
        let body = serde_json::to_string(&charge).map_err(|error| StoreError(error.to_string()))?;
        let expires_unix_millis = Some(unix_millis() + REFUND_WITHIN_MILLIS);
        let document = Document { name: format!("{key} {revision}"), body, expires_unix_millis };
        database.create(&charges_of(*writer), &document).await?;
        // If another process noted the charge first, its amount counts, since that is what would be refunded.
        let noted = database.document(&charges_of(*writer), &document.name).await?;
        let noted = noted.and_then(|document| serde_json::from_str(&document.body).ok());
        noted.unwrap_or(charge).append(database, *writer, false).await?;
    }
    if let Some(coordinator) = &stores.coordinator {
        let limits = Limits { budget: Some((lease.budget, *period)), ..Limits::default() };
        let report = Report {
            key: key.as_str().into(),
            limits,
            writer: *writer,
            kind: ReportKind::ForDeadWriter,
            spent: lease.estimate.max(recorded),
            stored: None,
            live: Vec::new(),
            released: Vec::new(),
            token_correction: 0,
            rate_status: Default::default(),
        };
        // If this report is lost, the coordinator gets the spending from the ledger later.
        coordinator.report(&report).await.ok();
    }
    database.remove_lease(key, *writer).await
}
