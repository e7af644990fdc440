//! Builds the request for one target.

pub(crate) mod as_chat;
mod buffered;
pub(crate) mod defaults;
pub(crate) mod embeddings;
pub(crate) mod extra_body;
pub(crate) mod reader;
pub(crate) mod replay;
pub(crate) mod translate;

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Method};
pub use reader::Reader;

pub struct Prepared {
    pub method: Method,
    /// Follows the base URL. It starts with `/` and may have a query.
    pub path: String,
    /// Never a credential.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Short ASCII tokens that say what was dropped or altered.
    pub changes: Vec<Cow<'static, str>>,
    pub reader: Reader,
    /// The other calls of a request that was split into batches. Their answers are [joined](crate::join_embeddings).
    pub batches: Vec<Prepared>,
}
