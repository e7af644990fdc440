//! Converts ledger data to and from rows. Values that a database would refuse are trimmed, so that no batch fails.

use std::{borrow::Cow, vec};

use Column::{Number, Text};
use waypost_providers::Usage;

use waypost_registry::store::{AuditEvent, Day, Document, Entry, Money, Position, Totals};

/// Six names must fit in one of PostgreSQL's index entries.
const MAX_NAME_BYTES: usize = 400;
/// A million dollars. Capping each row at this lets thousands of rows be summed without overflow.
pub(super) const MAX_TOTAL: i64 = 1_000_000_000_000_000;

pub type Row<'a> = Vec<Value<'a>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Null,
    Number(i64),
    Text(Cow<'a, str>),
}

impl<'a> Value<'a> {
    pub(super) fn text(text: &'a str) -> Self {
        Self::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() })
    }

    pub(super) fn name(name: &'a str) -> Self {
        let name = name.split('\0').next().unwrap_or(name);
        Self::Text(name[..name.floor_char_boundary(MAX_NAME_BYTES)].into())
    }

    pub(super) fn count(count: u64) -> Self {
        Self::Number(count.min(MAX_TOTAL as u64) as i64)
    }

    pub(super) fn money(money: Money) -> Self {
        Self::Number(money.0.clamp(-MAX_TOTAL, MAX_TOTAL))
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
        }
    }
}

impl From<Day> for Value<'_> {
    fn from(day: Day) -> Self {
        Self::Number(day.0.into())
    }
}

#[derive(Clone, Copy)]
pub enum Column {
    Number(&'static str),
    Text(&'static str),
}

pub fn list(columns: &[Column]) -> String {
    columns.iter().map(|(Number(name) | Text(name))| *name).collect::<Vec<_>>().join(", ")
}

#[rustfmt::skip]
pub const ENTRY_COLUMNS: &[Column] = &[
    Text("key"), Text("surface"), Text("task"), Text("plugin"), Text("provider"), Text("model"),
    Text("team"), Text("route"), Text("end_user"), Text("tags"),
    Text("request_id"), Number("unix_millis"), Text("purpose"), Text("api"), Text("outcome"), Number("status"),
    Number("attempts"), Text("trail"), Number("estimated"), Number("cost"), Number("duration_ms"),
    Number("first_token_ms"), Text("prompt"),
    Number("input"), Number("cache_read"), Number("cache_write"), Number("cache_write_1h"), Number("output"),
    Number("reasoning"),
];

pub fn entry_row(entry: &Entry) -> impl Iterator<Item = Value<'_>> {
    let details = [
        Value::name(&entry.request_id),
        Value::Number(entry.unix_millis),
        Value::text(&entry.purpose),
        Value::text(&entry.api),
        Value::text(&entry.outcome),
        entry.status.map_or(Value::Null, |status| Value::Number(status.into())),
        Value::Number(entry.attempts.into()),
        entry.trail.as_deref().map_or(Value::Null, Value::text),
        Value::Number(entry.estimated.into()),
        entry.cost.map_or(Value::Null, Value::money),
        Value::Number(entry.duration_ms.into()),
        entry.first_token_ms.map_or(Value::Null, |millis| Value::Number(millis.into())),
        entry.prompt.as_deref().map_or(Value::Null, Value::text),
    ];
    names(entry).into_iter().map(Value::name).chain(details).chain(tokens(&entry.usage))
}

pub(super) fn names(entry: &Entry) -> [&str; 10] {
    let Entry { key, surface, task, plugin, provider, model, team, route, user, tags, .. } = entry;
    [key, surface, task, plugin, provider, model, team, route, user, tags].map(|name| &**name)
}

/// An expiry of 0 means never.
pub(super) fn document_row<'a>(collection: &'a str, document: &'a Document) -> Row<'a> {
    let expires = Value::Number(document.expires_unix_millis.map_or(0, |millis| millis.max(1)));
    vec![Value::text(collection), Value::text(&document.name), Value::text(&document.body), expires]
}

pub(super) fn tokens<'a>(usage: &Usage) -> [Value<'a>; 6] {
    [usage.input, usage.cache_read, usage.cache_write, usage.cache_write_1h, usage.output, usage.reasoning]
        .map(Value::count)
}

/// Reads a row from left to right.
pub(super) struct Fields(vec::IntoIter<Value<'static>>);

impl Fields {
    pub(super) fn of(row: Row<'static>) -> Self {
        Self(row.into_iter())
    }

    fn optional_text(&mut self) -> Option<String> {
        if let Value::Text(text) = self.0.next()? { Some(text.into_owned()) } else { None }
    }

    fn optional_number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        if let Value::Number(number) = self.0.next()? { number.try_into().ok() } else { None }
    }

    pub(super) fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    pub(super) fn number<T: TryFrom<i64> + Default>(&mut self) -> T {
        self.optional_number().unwrap_or_default()
    }

    pub(super) fn day(&mut self) -> String {
        let start = jiff::Timestamp::from_millisecond(self.number::<i64>().saturating_mul(Day::MILLIS));
        start.map(|start| start.strftime("%F").to_string()).unwrap_or_default()
    }

    fn usage(&mut self) -> Usage {
        let [input, cache_read, cache_write, cache_write_1h, output, reasoning] = [(); 6].map(|()| self.number());
        Usage { input, cache_read, cache_write, cache_write_1h, output, reasoning, ..Usage::default() }
    }

    pub(super) fn totals(&mut self) -> Totals {
        let [requests, failed, estimated, unpriced] = [(); 4].map(|()| self.number());
        Totals { requests, failed, estimated, unpriced, cost: Money(self.number()), usage: self.usage() }
    }

    pub(super) fn entry(&mut self) -> Entry {
        Entry {
            key: self.text().into(),
            surface: self.text().into(),
            task: self.text().into(),
            plugin: self.text().into(),
            provider: self.text().into(),
            model: self.text().into(),
            team: self.text().into(),
            route: self.text().into(),
            user: self.text().into(),
            tags: self.text().into(),
            request_id: self.text(),
            unix_millis: self.number(),
            purpose: self.text(),
            api: self.text().into(),
            outcome: self.text().into(),
            status: self.optional_number(),
            attempts: self.number(),
            trail: self.optional_text(),
            estimated: self.number::<i64>() != 0,
            cost: self.optional_number().map(Money),
            duration_ms: self.number(),
            first_token_ms: self.optional_number(),
            prompt: self.optional_text(),
            usage: self.usage(),
            has_surplus_labels: false,
            accounts: Vec::new(),
        }
    }

    pub(super) fn position(&mut self) -> Position {
        Position { unix_millis: self.number(), id: self.number() }
    }

    pub(super) fn audit_event(&mut self) -> AuditEvent {
        let (unix_millis, [actor, action, target, details]) = (self.number(), [(); 4].map(|()| self.text()));
        AuditEvent { unix_millis, actor, action, target, details }
    }

    pub(super) fn document(&mut self) -> Document {
        let (name, body) = (self.text(), self.text());
        Document { name, body, expires_unix_millis: self.optional_number().filter(|millis| *millis != 0) }
    }
}
