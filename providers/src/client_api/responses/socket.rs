//! The messages of the Responses API's WebSocket transport. A request is a `response.create` message, and each event
//! of its stream is one message back.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::client_api::{FORWARDED_HEADERS, errors};
use crate::error::ApiError;
use crate::wire::json::{Edits, Index, Json, Out, object};
use crate::wire::sse;

const MAX_STREAM_ID_BYTES: usize = 256;

/// A `response.create` message.
pub struct Create {
    /// The body of the same request over HTTP.
    pub body: Bytes,
    /// The headers that the message sets for itself, since it has none of its own.
    pub headers: HeaderMap,
    /// Repeated in every event, so that a client can tell apart the conversations on one connection.
    pub stream_id: Option<String>,
    /// If `false`, the message only gives input for a later one to continue from.
    pub generates: bool,
}

impl Create {
    pub fn read(message: &str) -> Result<Self, ApiError> {
        let mut index = Index::default();
        let unreadable = |why| ApiError::invalid("invalid_json", None, format!("The message can't be read: {why}."));
        let root = index.read(message).map_err(unreadable)?;
        if !root.get("type").is("response.create") {
            return Err(ApiError::invalid(
                "invalid_request",
                Some("type"),
                "A message's `type` must be `response.create`.",
            ));
        }
        let stream_id = root.get("stream_id");
        if !stream_id.is_null() && stream_id.str().is_none_or(|id| id.len() > MAX_STREAM_ID_BYTES) {
            let message = format!("`stream_id` must be a string of at most {MAX_STREAM_ID_BYTES} bytes.");
            return Err(ApiError::invalid("invalid_type", Some("stream_id"), message));
        }
        let mut edits = Edits::default();
        for field in ["type", "stream_id", "generate", "background"] {
            edits.remove(root, field);
        }
        edits.set(root, "stream", true);
        let generates = root.get("generate").bool() != Some(false);
        if !generates && root.get("input").is_null() {
            edits.set(root, "input", Out::EMPTY_ARRAY);
        }
        let header = |name: &'static str| {
            let value = root.get("client_metadata").get(&format!("ws_request_header_{}", name.replace('-', "_")));
            Some((HeaderName::from_static(name), HeaderValue::from_str(value.some_text()?.as_escaped()).ok()?))
        };
        let headers = FORWARDED_HEADERS.into_iter().filter_map(header).collect();
        Ok(Self { body: edits.apply(root).into(), headers, stream_id: stream_id.str().map(Into::into), generates })
    }
}

/// One message for each of these events. The first gets the `headers` that an HTTP response would have had.
pub fn messages(events: &[u8], stream_id: Option<&str>, headers: &mut Option<Value>) -> Vec<String> {
    let message = |event: sse::Event<'_>| {
        let headers = headers.take();
        if stream_id.is_none() && headers.is_none() {
            return event.data.to_owned();
        }
        let (mut index, mut edits) = (Index::default(), Edits::default());
        let root = index.read(event.data).unwrap_or_default();
        stream_id.into_iter().for_each(|id| edits.set(root, "stream_id", id));
        headers.iter().for_each(|headers| edits.set(root, "headers", headers));
        String::from_utf8_lossy(&edits.apply(root)).into_owned()
    };
    sse::split(events).filter_map(sse::named).map(message).collect()
}

/// The message for a request that got no stream. `native_body` is the provider's own error, if it is passed on.
pub fn error_message(error: &ApiError, native_body: Option<&[u8]>, stream_id: Option<&str>) -> String {
    let mut index = Index::default();
    let native =
        native_body.and_then(|body| index.read(str::from_utf8(body).ok()?).ok()).and_then(|it| it.get("error").some());
    let wait = error.retry_after.map(|wait| object! { "retry-after": wait.as_secs_f64().ceil().to_string() });
    let message = object! {
        "type": "error",
        "status": u64::from(error.status.as_u16()),
        "error": native.map_or_else(|| errors::details(error), |native: Json<'_>| native.into()),
        "headers": wait,
        "stream_id": stream_id,
    };
    String::from_utf8_lossy(&message.to_vec()).into_owned()
}
