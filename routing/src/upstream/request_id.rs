//! Reads the provider's own id for a call, which its support staff ask for.

use http::{HeaderMap, HeaderName};

use crate::upstream::client::Secrets;

const MAX_BYTES: usize = 128;
static HEADERS: [HeaderName; 4] = [
    HeaderName::from_static("request-id"),
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("x-amzn-requestid"),
    HeaderName::from_static("apim-request-id"),
];

/// It goes to the log and the ledger, so anything that does not look like an id is left out.
pub(crate) fn read(headers: &HeaderMap, secrets: &Secrets) -> Option<Box<str>> {
    let id = HEADERS.iter().find_map(|name| headers.get(name))?.to_str().ok()?;
    let is_id = (1..=MAX_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/+=".contains(&byte));
    is_id.then(|| secrets.mask_text(id).into())
}
