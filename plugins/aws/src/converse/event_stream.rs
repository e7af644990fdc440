//! Decodes AWS's binary event stream. The library is internal to the AWS SDK, so only this file depends on it.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use bytes::BytesMut;
use http::{HeaderMap, StatusCode};
use waypost_providers::{Failure, Result, classify};

pub(super) struct EventStream {
    frames: MessageFrameDecoder,
    unread: BytesMut,
}

impl EventStream {
    pub(super) fn new() -> Self {
        Self { frames: MessageFrameDecoder::new_with_size_limits(), unread: BytesMut::new() }
    }

    /// A frame starts with its big-endian length, which is small enough that the first byte is never text.
    pub(super) fn can_start_with(byte: u8) -> bool {
        byte < b'\t'
    }

    /// Calls `each` with every event's name and payload. An exception frame fails like its matching HTTP status.
    pub(super) fn push(&mut self, chunk: &[u8], mut each: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        self.unread.extend_from_slice(chunk);
        let corrupt = |error| Failure::transient(format!("the provider's event stream is corrupt: {error}"));
        while let DecodedFrame::Complete(frame) = self.frames.decode_frame(&mut self.unread).map_err(corrupt)? {
            let payload = String::from_utf8_lossy(frame.payload());
            match header(&frame, ":message-type") {
                "exception" => return Err(exception(header(&frame, ":exception-type"), &payload)),
                "error" => return Err(exception(header(&frame, ":error-code"), header(&frame, ":error-message"))),
                _ => each(header(&frame, ":event-type"), &payload)?,
            }
        }
        Ok(())
    }
}

fn header<'a>(frame: &'a Message, name: &str) -> &'a str {
    let header = frame.headers().iter().find(|header| header.name().as_str() == name);
    header.and_then(|header| header.value().as_string().ok()).map_or("", |value| value.as_str())
}

fn exception(name: &str, body: &str) -> Failure {
    let status = match name.to_ascii_lowercase().trim_end_matches("exception") {
        "throttling" | "servicequotaexceeded" => StatusCode::TOO_MANY_REQUESTS,
        "validation" => StatusCode::BAD_REQUEST,
        "accessdenied" => StatusCode::FORBIDDEN,
        "resourcenotfound" => StatusCode::NOT_FOUND,
        "serviceunavailable" | "modelnotready" => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    classify::refusal(status, &HeaderMap::new(), body)
}

#[cfg(test)]
pub(crate) fn frame(headers: &[(&'static str, &str)], payload: &str) -> Vec<u8> {
    use aws_smithy_types::event_stream::{Header, HeaderValue};

    let headers = headers.iter().map(|&(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut bytes = Vec::new();
    let message = Message::new_from_parts(headers.collect(), payload.to_owned());
    aws_smithy_eventstream::frame::write_message_to(&message, &mut bytes).unwrap();
    bytes
}
