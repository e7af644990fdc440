//! The description of a chat platform: how to build its request and interpret its reply. Nothing here does I/O.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::Value;
use url::Url;
use waypost_registry::Call;

use crate::text::Limit;

pub(crate) struct Platform {
    pub(crate) name: &'static str,
    /// The default URL. If there is none, the operator must give one.
    pub(crate) url: Option<&'static str>,
    /// Which of the settings `token`, `chat` and `secret` are required.
    pub(crate) needs: &'static [&'static str],
    pub(crate) limit: Limit,
    /// Markup that the platform would interpret, matched in any case, and the replacement for its first character.
    pub(crate) escapes: &'static [(&'static str, &'static str)],
    pub(crate) call: fn(&Address, &Message<'_>) -> Call,
    /// A field and the JSON value that it has in a successful reply, since some platforms refuse with a 200.
    pub(crate) success: Option<(&'static str, &'static str)>,
    /// The values of that field that mean "rate limited", each with the seconds to wait.
    pub(crate) rate_limit_codes: &'static [(&'static str, u64)],
}

/// A destination's settings. Fields that its platform does not use are empty. No `Debug`, since any may be secret.
pub(crate) struct Address {
    pub(crate) url: Url,
    pub(crate) token: String,
    pub(crate) chat: String,
    pub(crate) secret: String,
}

pub(crate) struct Message<'a> {
    /// Stays the same across retries, so that it can serve as an idempotency key.
    pub(crate) id: &'a str,
    pub(crate) text: &'a str,
    pub(crate) unix_millis: i64,
}

pub(crate) enum Verdict {
    Accepted,
    RateLimited(Duration),
    Refused(String),
}

impl Address {
    /// Builds a JSON POST to the destination's URL, with `segments` appended to its path.
    pub(crate) fn post(&self, segments: &[&str], headers: &[(&'static str, &str)], body: &Value) -> Call {
        let mut url = self.url.clone();
        if let (false, Ok(mut path)) = (segments.is_empty(), url.path_segments_mut()) {
            path.pop_if_empty().extend(segments);
        }
        let mut all = HeaderMap::new();
        for (name, value) in [("content-type", "application/json; charset=utf-8")].iter().chain(headers) {
            // This can't fail, since the settings accept only tokens that are valid header values.
            if let Ok(mut value) = HeaderValue::from_str(value) {
                value.set_sensitive(true);
                all.insert(*name, value);
            }
        }
        Call { method: Method::POST, url, headers: all, body: body.to_string().into() }
    }

    /// Removes secrets from an error message, since a server may quote the request in it.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let in_url = self.url.path().split('/').chain(self.url.query().unwrap_or_default().split(['&', '=']));
        let secrets = [self.token.as_str(), &self.secret].into_iter().filter(|secret| !secret.is_empty());
        let secrets = secrets.chain(in_url.filter(|part| part.len() >= 8));
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "...")).chars().take(300).collect()
    }
}

impl Platform {
    pub(crate) fn classify(&self, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Verdict {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let code = self.success.map(|(field, _)| body[field].to_string());
        let known_wait = self.rate_limit_codes.iter().find(|(limited, _)| code.as_deref() == Some(limited));
        if status == StatusCode::TOO_MANY_REQUESTS || known_wait.is_some() {
            let otherwise = Duration::from_secs(known_wait.map_or(2, |(_, seconds)| *seconds));
            return Verdict::RateLimited(retry_after(headers, &body).unwrap_or(otherwise));
        }
        if status.is_success() && code.as_deref() == self.success.map(|(_, value)| value) {
            return Verdict::Accepted;
        }
        let said = ["description", "error", "message", "msg", "errmsg"].iter().find_map(|field| body[field].as_str());
        Verdict::Refused(format!("{} answered {}: {}", self.name, status.as_u16(), said.unwrap_or("no reason given")))
    }
}

fn retry_after(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let in_body = body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64());
    let seconds = in_body
        .or_else(|| body["retry_after_ms"].as_f64().map(|millis| millis / 1000.0))
        .or_else(|| headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok())?;
    Duration::try_from_secs_f64(seconds).ok()
}
