//! Reads a request's body, within limits on its size, its upload time and the memory budget.

use std::io::{self, Read};
use std::{sync::Arc, time::Duration};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, StatusCode, header};
use tokio::time::{Instant, timeout, timeout_at};
use waypost_providers::ApiError;
use waypost_routing::MemoryPermit;

use crate::pipeline::context::RequestContext;

/// How long an upload may stall, and also how far it may fall behind the minimum rate.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MIN_BYTES_A_SECOND: usize = 8 << 10;
const DISCARD_FOR: Duration = Duration::from_secs(10);
/// Content-Length is untrusted, so memory for the whole body is reserved only once an eighth of it has arrived.
const MAX_RESERVE_FACTOR: usize = 8;
/// The largest zstd window that HTTP allows (RFC 9659): 8 MiB.
const ZSTD_WINDOW_LOG: u32 = 23;

pub(super) async fn read(
    context: &RequestContext,
    headers: &HeaderMap,
    body: Body,
    limit: usize,
) -> Result<Bytes, ApiError> {
    Ok(read_with_permit(context, headers, body, limit).await?.0)
}

/// Also returns the body's memory permit, so that the caller can grow it to cover data that it derives from the body.
pub(super) async fn read_with_permit(
    context: &RequestContext,
    headers: &HeaderMap,
    body: Body,
    limit: usize,
) -> Result<(Bytes, Arc<MemoryPermit>), ApiError> {
    let reader = BodyReader { permit: context.memory().permit(), limit };
    let claimed = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    let sent = reader.receive(&mut chunks, claimed).await.inspect_err(|_| discard(headers, chunks))?;
    let plain = match decoder(headers, &sent)? {
        None => sent,
        Some(decoder) => {
            let reader = reader.clone();
            tokio::task::spawn_blocking(move || reader.decode(decoder)).await.map_err(|error| unreadable(&error))??
        }
    };
    Ok((reader.permit.attach_to(plain), reader.permit))
}

/// Drains an unread body. Many clients finish sending before they read, and would see a broken pipe, not our error.
pub(super) fn discard(headers: &HeaderMap, mut chunks: BodyDataStream) {
    if !headers.contains_key(header::EXPECT) && !chunks.is_end_stream() {
        tokio::spawn(timeout(DISCARD_FOR, async move { while let Some(Ok(_)) = chunks.next().await {} }));
    }
}

#[derive(Clone)]
struct BodyReader {
    permit: Arc<MemoryPermit>,
    limit: usize,
}

impl BodyReader {
    async fn receive(&self, chunks: &mut BodyDataStream, claimed: usize) -> Result<Bytes, ApiError> {
        self.check_size(claimed)?;
        self.permit.check(claimed)?;
        let (began, mut whole) = (Instant::now(), Vec::new());
        let mut timer_start = began;
        while let Some(chunk) = timeout_at(timer_start + STALL_TIMEOUT, chunks.next()).await.map_err(|_| too_slow())? {
            let chunk = chunk.map_err(|error| unreadable(&error))?;
            // Most bodies come in one piece, which needs no copy.
            if chunk.len() == claimed && whole.is_empty() {
                self.permit.grow(claimed)?;
                return Ok(chunk);
            }
            self.append(&mut whole, &chunk, claimed)?;
            timer_start = Instant::now().min(began + Duration::from_secs((whole.len() / MIN_BYTES_A_SECOND) as u64));
        }
        Ok(whole.into())
    }

    fn decode(&self, mut decoder: Box<dyn Read + Send>) -> Result<Bytes, ApiError> {
        let (mut plain, mut piece) = (Vec::new(), vec![0; 32 << 10]);
        loop {
            match decoder.read(&mut piece).map_err(|error| unreadable(&error))? {
                0 => return Ok(plain.into()),
                length => self.append(&mut plain, &piece[..length], 0)?,
            }
        }
    }

    fn append(&self, whole: &mut Vec<u8>, piece: &[u8], claimed: usize) -> Result<(), ApiError> {
        let needed = whole.len() + piece.len();
        self.check_size(needed)?;
        if needed > whole.capacity() {
            let trusts_length = (needed..=needed.saturating_mul(MAX_RESERVE_FACTOR)).contains(&claimed);
            let capacity = if trusts_length { claimed } else { self.limit.min(needed.saturating_mul(2)) };
            self.permit.grow(capacity - whole.capacity())?;
            whole.reserve_exact(capacity - whole.len());
        }
        whole.extend_from_slice(piece);
        Ok(())
    }

    fn check_size(&self, bytes: usize) -> Result<(), ApiError> {
        if bytes <= self.limit {
            return Ok(());
        }
        let limit = self.limit;
        let message = format!(
            "The request's body is over the limit of {limit} bytes. Send less, or raise server.max_body_bytes."
        );
        Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
    }
}

fn decoder(headers: &HeaderMap, body: &Bytes) -> Result<Option<Box<dyn Read + Send>>, ApiError> {
    let Some(encoding) = headers.get(header::CONTENT_ENCODING) else { return Ok(None) };
    let encoded = io::Cursor::new(body.clone());
    Ok(Some(match encoding.as_bytes().to_ascii_lowercase().as_slice() {
        b"identity" | b"" => return Ok(None),
        b"gzip" | b"x-gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(encoded)),
        b"deflate" => Box::new(flate2::bufread::ZlibDecoder::new(encoded)),
        b"zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(encoded).map_err(|error| unreadable(&error))?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(|error| unreadable(&error))?;
            Box::new(decoder)
        }
        _ => {
            let message = "This Content-Encoding is not supported. Use gzip, deflate, zstd or none.";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", message));
        }
    }))
}

fn too_slow() -> ApiError {
    let message = "The request's body stopped arriving, or came at under 8 KiB a second.";
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", message)
}

fn unreadable(error: &dyn std::error::Error) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "unreadable_body", format!("The request's body could not be read: {error}."))
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use waypost_routing::MemoryShare;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stalled_or_slow_upload_times_out() {
        for (piece, gap, seconds, is_read) in [(100_000, 10, 200, true), (1, 7, 60, false), (1 << 20, 70, 60, false)] {
            let pieces = stream::iter(0..20).then(move |_| async move {
                tokio::time::sleep(Duration::from_secs(gap)).await;
                Ok::<_, io::Error>(vec![0; piece])
            });
            let permit = MemoryShare { budget: Default::default(), capacity: 1 << 30, key: None }.permit();
            let (began, reader) = (Instant::now(), BodyReader { permit, limit: 1 << 30 });
            let read = reader.receive(&mut Body::from_stream(pieces).into_data_stream(), 0).await;
            assert_eq!((read.is_ok(), began.elapsed().as_secs()), (is_read, seconds));
        }
    }
}
