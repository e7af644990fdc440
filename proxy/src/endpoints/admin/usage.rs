//! Usage reports, from the ledger's daily totals.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use waypost_registry::store::{Day, Dimension, Totals, UsageQuery, unix_millis};

use crate::{cluster::Stores, endpoints::admin::AdminError};

/// Reads `by`, `since`, `until` and `key`. With no `by`, the report is by model.
pub fn query(parameters: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<UsageQuery, AdminError> {
    let mut query = UsageQuery::default();
    for (name, value) in parameters {
        let (name, value) = (name.as_ref(), value.as_ref().trim());
        let expected = |what: &str| AdminError::Invalid(format!("{name}: expected {what}"));
        let day = || day(value).ok_or_else(|| expected("a date such as 2027-01-31, or days back such as 7d"));
        match name {
            "by" | "group_by" => {
                for word in value.split(',') {
                    let dimension = serde_json::from_value(word.trim().to_lowercase().into())
                        .map_err(|_| expected("some of model, provider, key, task, surface, plugin and day"))?;
                    if !query.group_by.contains(&dimension) {
                        query.group_by.push(dimension);
                    }
                }
            }
            "since" => query.since = Some(day()?),
            "until" => query.until = Some(day()?),
            "key" => query.key = Some(value.to_owned()),
            _ => return Err(expected("no such parameter; there are by, since, until and key")),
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
    let day_at = query.group_by.iter().position(|dimension| *dimension == Dimension::Day);
    groups.sort_by(|(names, totals), (other_names, other)| {
        let by_day = day_at.map(|at| &names[at]).cmp(&day_at.map(|at| &other_names[at]));
        by_day.then((other.cost, other.requests).cmp(&(totals.cost, totals.requests))).then(names.cmp(other_names))
    });

    let mut all = Totals::default();
    groups.iter().for_each(|(_, totals)| all.add(totals));
    let dimensions = query.group_by.iter().map(|dimension| json!(dimension).as_str().unwrap_or_default().to_owned());
    let group = |(names, totals): (Vec<String>, Totals)| {
        Value::Object(dimensions.clone().zip(names.into_iter().map(Value::from)).chain(figures(&totals)).collect())
    };
    let mut report = figures(&all);
    report.insert("groups".to_owned(), groups.into_iter().map(group).collect());
    Ok(report.into())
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
