//! Builds the statements for usage reports and searches. Callers' text goes only into their parameters.

use waypost_registry::store::{AuditQuery, Day, Dimension, EntryQuery, Page, UsageQuery};

use super::rows::{ENTRY_COLUMNS, Row, Value, list};
use super::totals::TOTALS;

pub(super) struct Select<'a> {
    pub(super) sql: String,
    pub(super) with: Row<'a>,
}

impl<'a> Select<'a> {
    fn new(columns: &str, table: &str) -> Self {
        Self { sql: format!("SELECT {columns} FROM {table} WHERE 1 = 1"), with: Vec::new() }
    }

    /// Adds a condition, in which `?` stands for the value.
    fn and(&mut self, condition: &str, value: Value<'a>) {
        self.with.push(value);
        self.sql += &format!(" AND {}", condition.replace('?', &format!("${}", self.with.len())));
    }

    fn and_equal(&mut self, filters: impl IntoIterator<Item = (&'static str, &'a Option<String>)>) {
        for (column, value) in filters {
            value.iter().for_each(|value| self.and(&format!("{column} = ?"), Value::name(value)));
        }
    }

    fn page(mut self, Page { since, until, before, limit }: Page) -> Self {
        // One upper bound, since a database may use only one of two to enter an index.
        let until = until.into_iter().chain(before.map(|before| before.unix_millis)).min();
        since.into_iter().for_each(|since| self.and("unix_millis >= ?", Value::Number(since)));
        until.into_iter().for_each(|until| self.and("unix_millis <= ?", Value::Number(until)));
        if let Some(before) = before {
            self.with.push(Value::Number(before.unix_millis));
            self.and(&format!("(unix_millis <> ${} OR id < ?)", self.with.len()), Value::Number(before.id));
        }
        self.sql += &format!(" ORDER BY unix_millis DESC, id DESC LIMIT {limit}");
        self
    }
}

pub(super) fn usage(query: &UsageQuery) -> Select<'_> {
    use Dimension::{Route, Tag, Team, User};
    let UsageQuery { since, until, key, team, route, user, tag, group_by } = query;
    let is_attributed = [team, route, user, tag].iter().any(|filter| filter.is_some())
        || group_by.iter().any(|by| matches!(by, Team | Route | User | Tag));
    let groups: Vec<_> = group_by.iter().map(|dimension| column(*dimension).to_owned()).collect();
    let sums = TOTALS.map(|total| format!("CAST(SUM({total}) AS BIGINT)"));
    let table = if is_attributed { "waypost_attributed" } else { "waypost_daily" };
    let mut select = Select::new(&[&groups[..], &sums].concat().join(", "), table);
    select.and("day >= ?", since.unwrap_or(Day(i32::MIN)).into());
    select.and("day <= ?", until.unwrap_or(Day(i32::MAX)).into());
    select.and_equal([("key", key), ("team", team), ("route", route), ("end_user", user)]);
    // `LIKE` would need escapes, and ignores letter case in SQLite only.
    let has_tag = "REPLACE(',' || tags || ',', ',' || ? || ',', '') <> (',' || tags || ',')";
    tag.iter().for_each(|tag| select.and(has_tag, Value::name(tag)));
    if !groups.is_empty() {
        select.sql += &format!(" GROUP BY {}", groups.join(", "));
    }
    select.sql += " HAVING COUNT(*) > 0";
    select
}

/// Each row is a position, and then an entry.
pub(super) fn entries(query: &EntryQuery) -> Select<'_> {
    let columns = list(ENTRY_COLUMNS).replace("prompt", if query.with_prompts { "prompt" } else { "NULL" });
    let mut select = Select::new(&format!("unix_millis AS at, id AS row_id, {columns}"), "waypost_entries");
    let EntryQuery { request_id, key, team, user, outcome, .. } = query;
    select.and_equal([
        ("request_id", request_id),
        ("key", key),
        ("team", team),
        ("end_user", user),
        ("outcome", outcome),
    ]);
    let is_set = |filter: &Option<String>| filter.as_ref().is_some_and(|value| !value.is_empty());
    // This opens the index of the most selective filter. Left to choose, a database may read the whole table by time.
    let index = match outcome.as_deref() {
        _ if request_id.is_some() => None,
        _ if is_set(user) => Some("end_user <> ''"),
        Some(outcome) if outcome != "ok" => Some("outcome <> 'ok'"),
        _ if is_set(key) && is_set(team) => Some("team > ''"),
        _ if is_set(key) => Some("key <> ''"),
        _ if is_set(team) => Some("team <> ''"),
        _ => Some("attempts >= 0"),
    };
    select.sql.extend(index.map(|condition| format!(" AND {condition}")));
    select.page(query.page)
}

/// Each row is a position, and then an event.
pub(super) fn audit_events(query: &AuditQuery) -> Select<'_> {
    let mut select = Select::new("unix_millis AS at, id, unix_millis, actor, action, target, details", "waypost_audit");
    select.and_equal([("actor", &query.actor), ("action", &query.action), ("target", &query.target)]);
    select.page(query.page)
}

fn column(dimension: Dimension) -> &'static str {
    match dimension {
        Dimension::Day => "day",
        Dimension::Key => "key",
        Dimension::Surface => "surface",
        Dimension::Task => "task",
        Dimension::Plugin => "plugin",
        Dimension::Provider => "provider",
        Dimension::Model => "model",
        Dimension::Team => "team",
        Dimension::Route => "route",
        Dimension::User => "end_user",
        Dimension::Tag => "tags",
    }
}
