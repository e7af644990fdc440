//! Reads the rate-limit headers of a successful reply, so that calls can slow down before one is refused.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;

use super::wait::{header, parse};

/// The state of one of a provider's rate limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// Whether it counts prompt tokens. Otherwise it counts requests.
    pub counts_tokens: bool,
    pub limit: f64,
    pub remaining: f64,
    /// The time until all of `limit` is available again.
    pub full_in: Duration,
}

/// Vendors order the words of these headers differently, but each has a `limit`, a `remaining` and a `reset`.
pub fn allowances(headers: &HeaderMap) -> impl Iterator<Item = Allowance> {
    let names = headers.keys().map(|name| name.as_str());
    names.filter(|name| name.len() > 20 && name.contains("remaining") && name.contains("ratelimit")).filter_map(
        |name| {
            let counts_tokens = name.contains("token");
            if name.contains("output") || !(counts_tokens || name.contains("request")) {
                return None;
            }
            let number =
                |name: &str| header(headers, name)?.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
            let (remaining, limit) = (number(name)?, number(&name.replace("remaining", "limit"))?);
            let full_in = parse(header(headers, &name.replace("remaining", "reset"))?, Timestamp::now())?;
            (remaining < limit && !full_in.is_zero()).then_some(Allowance { counts_tokens, limit, remaining, full_in })
        },
    )
}
