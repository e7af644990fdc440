//! Reads the end user and the tags that a request's cost is recorded under.

use std::{collections::BTreeSet, sync::Arc};

use waypost_providers::Inbound;

const MAX_USER_BYTES: usize = 256;
const MAX_TAGS: usize = 10;
const MAX_TAGS_BYTES: usize = 400;
pub(super) const USER_RULE: &str = "up to 256 bytes of UTF-8 text";
pub(super) const TAGS_RULE: &str = "up to 10 tags separated by commas, and 400 bytes of UTF-8 text in all";

fn text(value: &[u8], max_bytes: usize) -> Option<&str> {
    str::from_utf8(value).ok().filter(|text| text.len() <= max_bytes && !text.contains(char::is_control))
}

pub(super) fn user(header: &[u8]) -> Option<Arc<str>> {
    text(header, MAX_USER_BYTES).map(Arc::from)
}

/// Adds a header's tags to those of earlier headers. They are sorted, so that one set always has one spelling.
pub(super) fn tags(header: &[u8], earlier: Option<&str>) -> Option<Arc<str>> {
    let lists = [text(header, MAX_TAGS_BYTES)?].into_iter().chain(earlier);
    let tags: BTreeSet<_> = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty()).collect();
    let (count, joined) = (tags.len(), Vec::from_iter(tags).join(","));
    (count <= MAX_TAGS && joined.len() <= MAX_TAGS_BYTES).then(|| joined.into())
}

/// OpenAI's fields for the end user. They are meant for the provider, so an odd value is trimmed and not refused.
pub(super) fn user_in_body(inbound: &Inbound) -> Option<Arc<str>> {
    let user = ["user", "safety_identifier"]
        .into_iter()
        .find_map(|field| inbound.setting(field).filter(|it| !it.is_empty()))?;
    Some(user[..user.floor_char_boundary(MAX_USER_BYTES)].replace(char::is_control, " ").into())
}
