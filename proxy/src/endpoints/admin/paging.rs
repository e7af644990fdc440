//! The range of time and the cursor that searches of requests and of the audit trail share.

use jiff::Timestamp;
use serde_json::{Value, json};
use waypost_config::parse_span;
use waypost_registry::store::{Day, Page, Position};

use super::{AdminError, invalid};

const MAX_LIMIT: u32 = 1000;

/// Reads a query's parameters into a page and `filters`. A blank value, as a form sends, is no filter.
pub(super) fn read(
    parameters: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    filters: &mut [(&str, &mut Option<String>)],
) -> Result<Page, AdminError> {
    let mut page = Page::default();
    for (name, value) in parameters {
        let (name, value) = (name.as_ref(), value.as_ref());
        let expected = |what: &str| invalid(format!("{name}: expected {what}"));
        let time = |in_day| {
            time(value, in_day)
                .ok_or_else(|| expected("a date, a time such as 2027-01-31T12:00Z, or a time ago such as 24h"))
        };
        match name {
            "since" | "until" | "limit" | "cursor" if value.is_empty() => {}
            "since" => page.since = Some(time(0)?),
            "until" => page.until = Some(time(Day::MILLIS - 1)?),
            "limit" => {
                let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                page.limit = limit.ok_or_else(|| expected("a number from 1 to 1000"))?;
            }
            "cursor" => page.before = Some(position(value).ok_or_else(|| expected("an earlier page's `next_cursor`"))?),
            _ => match filters.iter_mut().find(|(known, _)| *known == name) {
                Some((_, Some(_))) => return Err(expected("one value")),
                Some((_, filter)) => **filter = Some(value.to_owned()).filter(|value| !value.is_empty()),
                None => {
                    let known = filters.iter().map(|(known, _)| *known).collect::<Vec<_>>().join(", ");
                    return Err(invalid(format!(
                        "{name:.100}: no such filter; there are {known}, since, until, limit and cursor"
                    )));
                }
            },
        }
    }
    if page.since.zip(page.until).is_some_and(|(since, until)| since > until) {
        return Err(invalid("since: is later than until; swap them"));
    }
    Ok(page)
}

/// `in_day` is the millisecond of its day that a bare date stands for.
fn time(text: &str, in_day: i64) -> Option<i64> {
    let millis = |text: &str| text.parse().ok().map(Timestamp::as_millisecond);
    let ago = || Some(Timestamp::now().checked_sub(parse_span(text)?).ok()?.as_millisecond());
    millis(text).or_else(|| Some(millis(&format!("{text}T00:00Z"))? + in_day)).or_else(ago)
}

fn position(cursor: &str) -> Option<Position> {
    let (unix_millis, id) = cursor.split_once('_')?;
    Some(Position { unix_millis: unix_millis.parse().ok()?, id: id.parse().ok()? })
}

/// Asks for one row more than the page holds, which shows whether another page follows.
pub(super) fn with_one_more(page: Page) -> Page {
    Page { limit: page.limit + 1, ..page }
}

/// `rows` were read [`with_one_more`].
pub(super) fn to_json<T>(
    name: &str,
    rows: &[(Position, T)],
    page: Page,
    describe: impl Fn(&(Position, T)) -> Value,
) -> Value {
    let (shown, more) = rows.split_at(rows.len().min(page.limit as usize));
    let cursor = shown.last().filter(|_| !more.is_empty()).map(|(last, _)| format!("{}_{}", last.unix_millis, last.id));
    json!({name: shown.iter().map(describe).collect::<Value>(), "next_cursor": cursor})
}
