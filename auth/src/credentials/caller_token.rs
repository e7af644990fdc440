//! A caller's own credential for a provider, which `auth_mode: passthrough` sends in place of the operator's.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

/// The headers in which clients send a key, in the order in which they are tried.
pub(crate) const KEY_HEADERS: [HeaderName; 4] = [
    AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
    HeaderName::from_static("api-key"),
];
/// Headers that say which of its owner's accounts a token is used for.
const ACCOUNT_HEADERS: [&str; 4] =
    ["chatgpt-account-id", "openai-organization", "openai-project", "x-goog-user-project"];

/// It lives only as long as its request, and has no `Debug` or `Serialize`, so that it can't be logged or stored.
pub struct CallerToken {
    /// The header that it came in.
    pub(crate) header: HeaderName,
    pub(crate) secret: String,
    pub(crate) account: Vec<(HeaderName, HeaderValue)>,
}

impl CallerToken {
    /// Feeds the token to a hash function, to tell one caller's from another's.
    pub fn feed_hash(&self, feed: impl FnOnce(&[u8])) {
        feed(self.secret.as_bytes());
    }

    /// The first key in the request that `is_ours` does not claim.
    pub(crate) fn find(headers: &HeaderMap, is_ours: impl Fn(&str) -> bool) -> Option<Self> {
        let (header, secret) = KEY_HEADERS.into_iter().find_map(|header| {
            let secret = str::from_utf8(key_in(headers, &header)?).ok()?;
            (!secret.is_empty() && !is_ours(secret)).then(|| (header, secret.to_owned()))
        })?;
        let account = ACCOUNT_HEADERS.map(HeaderName::from_static).into_iter();
        let account = account.filter_map(|name| headers.get(&name).cloned().map(|value| (name, value))).collect();
        Some(Self { header, secret, account })
    }
}

/// The key in one header. `Authorization` holds one only as a bearer token.
pub(crate) fn key_in<'a>(headers: &'a HeaderMap, header: &HeaderName) -> Option<&'a [u8]> {
    let value = headers.get(header)?.as_bytes();
    let bearer = value.split_at_checked("bearer ".len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    bearer.map(|(_, key)| key).or((header != AUTHORIZATION).then_some(value)).map(<[u8]>::trim_ascii)
}
