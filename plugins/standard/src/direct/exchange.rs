//! One HTTP/1.1 request and its reply. Dropping either closes the connection, unless the reply was read to its end.

use std::task::{Context, Poll, ready};
use std::{future::poll_fn, io, pin::Pin, sync::Arc};

use bytes::{Buf, Bytes, buf::Chain};
use futures_util::Stream;
use http::{Method, Request, Response, header};
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::{BodyMode, Error};

use super::{connection::Connection, pool::Pool};

/// Room in a request's head for its method, its version and the end of each line.
const HEAD_MARGIN: usize = 64;

pub(super) struct Outgoing {
    call: Call<RecvResponse>,
    bytes: Chain<Bytes, Bytes>,
}

pub(super) struct Body {
    /// `None` once the body has ended.
    reading: Option<(Call<RecvBody>, Connection)>,
    pool: Option<Arc<Pool>>,
}

pub(super) fn encode(mut request: Request<()>, body: Bytes) -> Result<Outgoing, Error> {
    let has_length = !body.is_empty() || [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
    let headers = request.headers_mut();
    // An operator's extra headers must not change how the body is sent.
    for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::EXPECT] {
        headers.remove(name);
    }
    headers.extend(has_length.then(|| (header::CONTENT_LENGTH, body.len().into())));
    let lines: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len()).sum();
    let mut head = vec![0; request.uri().path_and_query().map_or(0, |it| it.as_str().len()) + lines + HEAD_MARGIN];

    let mut call = Call::new(request)?.proceed();
    let written = call.write(&mut head)?;
    head.truncate(written);
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(body.len()).map(|()| call.proceed())?
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    Ok(Outgoing { call: call.ok_or(Error::OutputOverflow)?, bytes: Bytes::from(head).chain(body) })
}

impl Outgoing {
    pub(super) async fn send(self, mut connection: Connection, pool: Option<Arc<Pool>>) -> io::Result<Response<Body>> {
        let Self { mut call, bytes } = self;
        connection.queue(bytes);
        let head = loop {
            if !poll_fn(|context| connection.poll_read(context)).await? {
                return Err(closed_early());
            }
            if let Some(head) = parse_head(&mut call, &mut connection).map_err(io::Error::other)? {
                break head;
            }
        };
        let mut body = Body { reading: None, pool };
        match call.proceed() {
            Some(RecvResponseResult::RecvBody(mut call)) => {
                call.stop_on_chunk_boundary(true);
                body.reading = Some((call, connection));
            }
            Some(RecvResponseResult::Cleanup(call)) if !call.must_close_connection() => body.reuse(connection),
            _ => {}
        }
        Ok(head.map(|()| body))
    }
}

/// Skips interim replies, such as `100 Continue`.
fn parse_head(call: &mut Call<RecvResponse>, connection: &mut Connection) -> Result<Option<Response<()>>, Error> {
    loop {
        let (used, head) = call.try_response(connection.unparsed(), false)?;
        connection.consume(used);
        if head.is_some() || used == 0 {
            return Ok(head);
        }
    }
}

fn parse_data(call: &mut Call<RecvBody>, connection: &mut Connection) -> Result<Vec<u8>, Error> {
    let input = connection.unparsed();
    let (mut data, mut used, mut written) = (vec![0; input.len()], 0, 0);
    while used < input.len() {
        // `ureq_proto` refuses a chunk's first line past 20 bytes, so its extensions are left out.
        if call.is_on_chunk_boundary()
            && let Some((size, line_bytes)) = before_extensions(&input[used..])
        {
            call.read(&[size, b"\r\n".as_slice()].concat(), &mut [])?;
            used += line_bytes;
            continue;
        }
        match call.read(&input[used..], &mut data[written..])? {
            (0, _) => break,
            (read, decoded) => (used, written) = (used + read, written + decoded),
        }
    }
    connection.consume(used);
    data.truncate(written);
    Ok(data)
}

/// A chunk's size and the length of its first line, if that line is whole and has extensions.
fn before_extensions(chunk: &[u8]) -> Option<(&[u8], usize)> {
    let end = chunk.iter().position(|byte| *byte == b'\n')?;
    let semicolon = chunk[..end].iter().position(|byte| *byte == b';')?;
    Some((&chunk[..semicolon], end + 1))
}

impl Body {
    /// Returns all the chunks that have arrived as one, so that a burst of events costs one write to the client.
    fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        while let Some((call, connection)) = &mut self.reading {
            let ends_at_close = call.body_mode() == BodyMode::CloseDelimited;
            let data = parse_data(call, connection).map_err(io::Error::other)?;
            if call.can_proceed() && !ends_at_close {
                self.finish();
            } else if data.is_empty() && !ready!(connection.poll_read(context))? {
                self.reading = None;
                return Poll::Ready(if ends_at_close { Ok(None) } else { Err(closed_early()) });
            }
            if !data.is_empty() {
                return Poll::Ready(Ok(Some(data.into())));
            }
        }
        Poll::Ready(Ok(None))
    }

    fn finish(&mut self) {
        if let Some((call, connection)) = self.reading.take()
            && let Some(RecvBodyResult::Cleanup(call)) = call.proceed()
            && !call.must_close_connection()
        {
            self.reuse(connection);
        }
    }

    fn reuse(&self, connection: Connection) {
        if let Some(pool) = self.pool.as_ref().filter(|_| connection.is_clean()) {
            pool.put(connection);
        }
    }
}

impl Stream for Body {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let data = ready!(self.poll_data(context));
        if data.is_err() {
            self.reading = None;
        }
        Poll::Ready(data.transpose())
    }
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it was closed before the reply was complete")
}
