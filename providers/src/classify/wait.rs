//! Works out how long to wait before a retry, from a provider's headers and error body.

use std::time::Duration;

use http::HeaderMap;
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

use super::error_body::ErrorBody;

/// The cap on a wait: longer than any quota period, and small enough not to overflow a timestamp.
const MAX_WAIT: Duration = Duration::from_secs(31 * 24 * 3600);
/// A number of seconds above this is a Unix timestamp and not a duration.
const EPOCH_FLOOR: f64 = 1e9;

/// The wait that the provider asks for explicitly, in a header, a body field or the message.
pub(super) fn stated(headers: &HeaderMap, error_body: &ErrorBody, now: Timestamp) -> Option<Duration> {
    let millis = header(headers, "retry-after-ms").and_then(|millis| seconds(millis.parse::<f64>().ok()? / 1000.0));
    let in_message = || {
        let leads = ["try again in ", "retry in ", "retry after ", "try again after "];
        let (_, rest) = leads.into_iter().find_map(|lead| error_body.words.split_once(lead))?;
        let words: Vec<_> =
            rest.split_whitespace().take(2).map(|word| word.trim_end_matches(['.', ',', ')'])).collect();
        parse(&words.join(" "), now).or_else(|| parse(words.first()?, now))
    };
    millis
        .filter(|wait| !wait.is_zero())
        .or_else(|| parse(header(headers, "retry-after")?, now))
        .or_else(|| parse(error_body.wait.as_ref()?, now))
        .or_else(in_message)
}

/// The time until every exhausted rate limit resets. Limits that still have capacity are reported too, and ignored.
pub(super) fn until_reset(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let resets =
        headers.keys().map(|name| name.as_str()).filter(|name| name.contains("ratelimit") && name.contains("reset"));
    let exhausted = |name: &&str| match header(headers, &name.replace("reset", "remaining")) {
        Some(remaining) => remaining.parse().is_ok_and(|remaining: f64| remaining <= 0.0),
        None => header(headers, &name.replace("reset", "status")).is_none_or(|status| !status.starts_with("allowed")),
    };
    resets.filter(exhausted).filter_map(|name| parse(header(headers, name)?, now)).max()
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Seconds, a Unix time in seconds or milliseconds, a span such as `6m0s`, or a date.
pub(super) fn parse(text: &str, now: Timestamp) -> Option<Duration> {
    let until = |moment: f64| seconds((moment - now.as_duration().as_secs_f64()).max(0.0));
    match text.parse::<f64>() {
        Ok(number) if number > EPOCH_FLOOR * 1000.0 => until(number / 1000.0),
        Ok(number) if number > EPOCH_FLOOR => until(number),
        Ok(number) => seconds(number),
        Err(_) => match text.parse::<SignedDuration>() {
            Ok(span) => seconds(span.as_secs_f64()),
            Err(_) => {
                let date = text.parse().or_else(|_| DateTimeParser::new().parse_timestamp(text)).ok()?;
                until(date.as_duration().as_secs_f64())
            }
        },
    }
}

fn seconds(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(MAX_WAIT.as_secs_f64())))
}
