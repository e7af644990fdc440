//! The tables of daily totals, and what a batch adds to each. A writer has its own rows, so replicas never wait.

use std::collections::HashMap;

use waypost_providers::ids::stable_hash;
use waypost_registry::store::{Batch, Day, Entry, Money, Totals};

use super::rows::Column::{self, Number, Text};
use super::rows::{MAX_TOTAL, Row, Value, names, tokens};

#[rustfmt::skip]
pub(super) const TOTALS: [&str; 11] = [
    "requests", "failed", "estimated", "unpriced", "cost",
    "input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning",
];

pub struct TotalsTable {
    pub name: &'static str,
    pub columns: &'static [Column],
    /// No two have the same primary key, since an upsert may touch a row only once.
    pub rows: fn(&Batch) -> Vec<Row<'_>>,
    primary_key: &'static str,
    sums: &'static [&'static str],
}

#[rustfmt::skip]
pub const TOTALS_TABLES: [TotalsTable; 3] = [
    TotalsTable {
        name: "waypost_daily",
        columns: &[
            Number("writer"), Number("day"),
            Text("key"), Text("surface"), Text("task"), Text("plugin"), Text("provider"), Text("model"),
            Number("requests"), Number("failed"), Number("estimated"), Number("unpriced"), Number("cost"),
            Number("input"), Number("cache_read"), Number("cache_write"), Number("cache_write_1h"), Number("output"),
            Number("reasoning"),
        ],
        rows: daily_rows,
        primary_key: "writer, day, key, surface, task, plugin, provider, model",
        sums: &TOTALS,
    },
    TotalsTable {
        name: "waypost_attributed",
        columns: &[
            Number("writer"), Number("day"), Number("names"),
            Text("key"), Text("surface"), Text("task"), Text("plugin"), Text("provider"), Text("model"),
            Text("team"), Text("route"), Text("end_user"), Text("tags"),
            Number("requests"), Number("failed"), Number("estimated"), Number("unpriced"), Number("cost"),
            Number("input"), Number("cache_read"), Number("cache_write"), Number("cache_write_1h"), Number("output"),
            Number("reasoning"),
        ],
        rows: attributed_rows,
        primary_key: "writer, day, key, names",
        sums: &TOTALS,
    },
    TotalsTable {
        name: "waypost_accounts",
        columns: &[Number("writer"), Number("day"), Text("account"), Number("cost")],
        rows: account_rows,
        primary_key: "writer, day, account",
        sums: &["cost"],
    },
];

impl TotalsTable {
    /// The clause that makes an insert add to a row that exists.
    pub fn on_conflict(&self) -> String {
        let add = |total| {
            let sum = format!("{}.{total} + excluded.{total}", self.name);
            format!("{total} = CASE WHEN {sum} < {MAX_TOTAL} THEN {sum} ELSE {MAX_TOTAL} END")
        };
        let sums: Vec<_> = self.sums.iter().map(add).collect();
        format!("ON CONFLICT ({}) DO UPDATE SET {}", self.primary_key, sums.join(", "))
    }
}

/// Sums the entries of each day that have the same names.
fn group<'a, const N: usize>(
    batch: &'a Batch,
    names: fn(&'a Entry) -> [&'a str; N],
) -> HashMap<(Day, [&'a str; N]), Totals> {
    let mut totals = HashMap::<_, Totals>::new();
    for entry in batch.entries.iter().filter(|entry| entry.is_usage()) {
        totals.entry((Day::of(entry.unix_millis), names(entry))).or_default().add(&Totals::of(entry));
    }
    totals
}

fn daily_rows(batch: &Batch) -> Vec<Row<'_>> {
    // Trimming can make two names equal, so such rows are merged.
    let mut merged = HashMap::<_, Totals>::new();
    let groups = group(batch, |it| [&*it.key, &it.surface, &it.task, &it.plugin, &it.provider, &it.model]);
    for ((day, names), totals) in groups {
        merged.entry((day, names.map(Value::name))).or_default().add(&totals);
    }
    merged
        .into_iter()
        .map(|((day, names), totals)| start(batch, day).chain(names).chain(figures(&totals)).collect())
        .collect()
}

fn attributed_rows(batch: &Batch) -> Vec<Row<'_>> {
    fn limited(entry: &Entry) -> [&str; 10] {
        let mut names = names(entry);
        let [.., user, tags] = &mut names;
        for label in [user, tags].into_iter().filter(|label| entry.has_surplus_labels && !label.is_empty()) {
            *label = "other";
        }
        names
    }
    let mut merged = HashMap::new();
    for ((day, names @ [key, ..]), totals) in group(batch, limited) {
        let primary_key = (day, Value::name(key), stable_hash(&names).cast_signed());
        merged.entry(primary_key).or_insert((names, Totals::default())).1.add(&totals);
    }
    let rows = merged.into_iter().map(|((day, _, hash), (names, totals))| {
        start(batch, day).chain([Value::Number(hash)]).chain(names.map(Value::name)).chain(figures(&totals)).collect()
    });
    rows.collect()
}

fn account_rows(batch: &Batch) -> Vec<Row<'_>> {
    let mut spent = HashMap::<_, Money>::new();
    for entry in &batch.entries {
        let Some(cost) = entry.cost.filter(|cost| *cost != Money(0)) else { continue };
        for account in &entry.accounts {
            *spent.entry((Day::of(entry.unix_millis), Value::name(account))).or_default() += cost;
        }
    }
    spent
        .into_iter()
        .map(|((day, account), cost)| start(batch, day).chain([account, Value::money(cost)]).collect())
        .collect()
}

fn start<'a>(batch: &Batch, day: Day) -> impl Iterator<Item = Value<'a>> + use<'a> {
    [Value::Number(batch.on_behalf_of.unwrap_or(batch.writer)), day.into()].into_iter()
}

fn figures<'a>(totals: &Totals) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let counts = [totals.requests, totals.failed, totals.estimated, totals.unpriced].map(Value::count);
    counts.into_iter().chain([Value::money(totals.cost)]).chain(tokens(&totals.usage))
}
