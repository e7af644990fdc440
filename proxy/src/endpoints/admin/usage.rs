//! Usage reports, from the ledger's daily totals.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use waypost_registry::store::{Day, Dimension, Totals, UsageQuery, unix_millis};

use crate::{cluster::Stores, endpoints::admin::AdminError};

/// Reads `by`, `since`, `until`, and the filters. With no `by`, the report is by model.
pub fn query(parameters: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<UsageQuery, AdminError> {
    let mut query = UsageQuery::default();
    for (name, value) in parameters {
        let (name, value) = (name.as_ref(), value.as_ref().trim());
        let expected = |what: &str| AdminError::Invalid(format!("{name}: expected {what}"));
        let day = || day(value).ok_or_else(|| expected("a date such as 2027-01-31, or days back such as 7d"));
        match name {
            "by" | "group_by" => {
                for word in value.split(',') {
                    let dimension = serde_json::from_value(word.trim().to_lowercase().into()).map_err(|_| {
                        expected("some of model, provider, key, task, surface, plugin, day, team, route, user and tag")
                    })?;
                    if !query.group_by.contains(&dimension) {
                        query.group_by.push(dimension);
                    }
                }
            }
            "since" => query.since = Some(day()?),
            "until" => query.until = Some(day()?),
            "key" => query.key = Some(value.to_owned()),
            "team" => query.team = Some(value.to_owned()),
            "route" => query.route = Some(value.to_owned()),
            "user" => query.user = Some(value.to_owned()),
            "tag" => query.tag = Some(value.to_owned()),
            _ => return Err(expected("no such parameter; there are by, since, until, key, team, route, user and tag")),
        }
    }
    if query.since.zip(query.until).is_some_and(|(since, until)| since > until) {
        return Err(AdminError::Invalid("since: is later than until; swap them".to_owned()));
    }
    if query.group_by.is_empty() {
        query.group_by = vec![Dimension::Model];
    }
    Ok(query)
}

fn day(text: &str) -> Option<Day> {
    match text.strip_suffix('d') {
        Some(days) => Some(Day(Day::of(unix_millis()).0 - i32::from(days.parse::<u16>().ok()?))),
        None => Some(Day::of(format!("{text}T00:00Z").parse::<Timestamp>().ok()?.as_millisecond())),
    }
}

/// Returns the overall totals, and each group's under `groups`. Groups are sorted by day, then by highest cost.
pub async fn report(stores: &Stores, query: &UsageQuery) -> Result<Value, AdminError> {
    let mut groups = stores.database()?.usage(query).await?;
    let mut all = Totals::default();
    groups.iter().for_each(|(_, totals)| all.add(totals));
    if let Some(at) = query.group_by.iter().position(|dimension| *dimension == Dimension::Tag) {
        groups = by_single_tag(groups, at);
    }
    let day_at = query.group_by.iter().position(|dimension| *dimension == Dimension::Day);
    groups.sort_by(|(names, totals), (other_names, other)| {
        let by_day = day_at.map(|at| &names[at]).cmp(&day_at.map(|at| &other_names[at]));
        by_day.then((other.cost, other.requests).cmp(&(totals.cost, totals.requests))).then(names.cmp(other_names))
    });

    let group = |(names, totals): (Vec<String>, Totals)| {
        Value::Object(dimensions(query).zip(names.into_iter().map(Value::from)).chain(figures(&totals)).collect())
    };
    let mut report = figures(&all);
    report.insert("groups".to_owned(), groups.into_iter().map(group).collect());
    Ok(report.into())
}

fn dimensions(query: &UsageQuery) -> impl Iterator<Item = String> {
    query.group_by.iter().map(|dimension| json!(dimension).as_str().unwrap_or_default().to_owned())
}

/// The database groups by whole lists of tags, which are the names at `at`. This counts a list under each of its tags.
fn by_single_tag(groups: Vec<(Vec<String>, Totals)>, at: usize) -> Vec<(Vec<String>, Totals)> {
    let mut split = HashMap::<_, Totals>::new();
    for (names, totals) in groups {
        for tag in names[at].split(',') {
            let mut names = names.clone();
            names[at] = tag.to_owned();
            split.entry(names).or_default().add(&totals);
        }
    }
    split.into_iter().collect()
}

/// The groups of a [`report`] for `query`, with a header row.
pub fn to_csv(query: &UsageQuery, report: &Value) -> String {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), as_text);
    let columns: Vec<_> =
        dimensions(query).chain(figures(&Totals::default()).into_iter().map(|(name, _)| name)).collect();
    let rows = report["groups"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|group| columns.iter().map(|name| cell(&group[name])).collect());
    let mut csv = csv::Writer::from_writer(Vec::new());
    // Rows of one length can't fail to be written to memory.
    [columns.clone()].into_iter().chain(rows).try_for_each(|row| csv.write_record(row)).ok();
    String::from_utf8(csv.into_inner().unwrap_or_default()).unwrap_or_default()
}

/// Callers choose some of the names, so this escapes any that a spreadsheet would run as a formula. Where the comma is
/// the decimal mark, a spreadsheet starts a new cell at each semicolon, so those parts are escaped too.
fn as_text(name: &str) -> String {
    let escaped = |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    name.split(';').map(escaped).collect::<Vec<_>>().join(";")
}

fn figures(totals: &Totals) -> Map<String, Value> {
    let counts = [
        ("requests", totals.requests),
        ("failed", totals.failed),
        ("input_tokens", totals.usage.prompt()),
        ("cache_read_tokens", totals.usage.cache_read),
        ("cache_write_tokens", totals.usage.cache_write),
        ("output_tokens", totals.usage.output),
        ("reasoning_tokens", totals.usage.reasoning),
        ("estimated", totals.estimated),
        ("unpriced", totals.unpriced),
    ];
    let figures =
        counts.into_iter().map(|(name, count)| (name, count.into())).chain([("cost_usd", totals.cost.usd().into())]);
    figures.map(|(name, figure)| (name.to_owned(), figure)).collect()
}
