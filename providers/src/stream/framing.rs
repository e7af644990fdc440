//! Splits a reply into JSON documents, whether it is an SSE stream or a single body.
//!
//! The first byte decides which it is, because content types are too often missing or wrong.

use std::mem;

use crate::classify;
use crate::error::{Failure, Result};
use crate::model::{Decoder, Sink};
use crate::wire::json::{Index, Json, Series};
use crate::wire::sse;

const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Frame<'a> {
    /// One event of a stream. Its name may be empty.
    Event { name: &'a str, data: Json<'a> },
    /// The `[DONE]` marker.
    Done,
    /// The end of the bytes, whether or not the reply was complete. A [`Framer`] never gives this itself.
    End,
    /// A reply that was not a stream.
    Whole(Json<'a>),
}

/// A document that reports an error never becomes a frame: it is returned as a classified failure.
#[derive(Default)]
pub struct Framer(State);

#[derive(Default)]
enum State {
    #[default]
    Undecided,
    Events(sse::Parser, Series),
    Body(Body),
}

impl Framer {
    pub fn push(&mut self, mut chunk: &[u8], mut each: impl FnMut(Frame<'_>) -> Result<()>) -> Result<()> {
        if let State::Undecided = self.0 {
            let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            chunk = &chunk[chunk.iter().take_while(is_padding).count()..];
            match chunk.first() {
                Some(b'{' | b'[') => self.0 = State::Body(Body::default()),
                Some(b'<') => return Err(unreadable("it is a web page, so check the base URL and any proxy")),
                Some(_) => self.0 = State::Events(sse::Parser::default(), Series::default()),
                None => {}
            }
        }
        match &mut self.0 {
            State::Undecided => Ok(()),
            State::Events(parser, series) => parser.push(chunk, |event| read_event(event, series, false, &mut each)),
            State::Body(body) => body.push(chunk),
        }
    }

    pub fn finish(&mut self, mut each: impl FnMut(Frame<'_>) -> Result<()>) -> Result<()> {
        match mem::take(&mut self.0) {
            State::Undecided => Err(Failure::transient("the provider's reply was empty")),
            State::Events(mut parser, mut series) => {
                parser.finish(|event| read_event(event, &mut series, true, &mut each))
            }
            State::Body(mut body) => {
                let (text, mut index) = (body.take(), Index::default());
                let json = index.read(&text).map_err(unreadable)?;
                check(json)?;
                each(Frame::Whole(json))
            }
        }
    }
}

fn read_event(
    sse::Event { name, data }: sse::Event<'_>,
    series: &mut Series,
    may_be_cut: bool,
    each: &mut impl FnMut(Frame<'_>) -> Result<()>,
) -> Result<()> {
    if name == "error" {
        return Err(classify::inside_success(data));
    }
    match data.trim_ascii() {
        "[DONE]" => each(Frame::Done),
        // Some servers send an empty event or a plain word as a keep-alive.
        other if !other.starts_with('{') => Ok(()),
        _ => match series.read(data) {
            Ok(data) => check(data).and_then(|()| each(Frame::Event { name, data })),
            Err(_) if may_be_cut => Ok(()),
            Err(error) => Err(unreadable(error)),
        },
    }
}

fn check(json: Json<'_>) -> Result<()> {
    let reports_error = |(key, value): (Json<'_>, Json<'_>)| {
        (key.is("error") && !value.is_empty() && value.bool() != Some(false))
            || ((key.is("type") || key.is("object")) && value.is("error"))
    };
    if json.fields().any(reports_error) { Err(classify::inside_success(json.raw())) } else { Ok(()) }
}

pub fn unreadable(reason: impl std::fmt::Display) -> Failure {
    Failure::transient(format!("the provider's reply can't be read: {reason}"))
}

/// Clients run a tool with whatever arguments they get, so invalid arguments must fail the attempt.
pub(crate) fn invalid_arguments() -> Failure {
    Failure::transient("the provider sent tool arguments that are not a JSON object")
}

/// A size-limited buffer for a reply that must be read completely.
#[derive(Default)]
pub struct Body(Vec<u8>);

impl Body {
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        check_size(self.0.len() + chunk.len())?;
        self.0.extend_from_slice(chunk);
        Ok(())
    }

    pub fn take(&mut self) -> String {
        String::from_utf8(mem::take(&mut self.0))
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
    }
}

/// Fails if the data kept for one reply exceeds the size limit.
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BODY_BYTES {
        return Err(Failure::transient(format!("the provider's reply is over {} MiB", MAX_BODY_BYTES >> 20)));
    }
    Ok(())
}

/// An event's type: its `type` field, or otherwise its SSE name. Servers may omit either one.
pub(crate) fn event_type<'a>(name: &'a str, event: Json<'a>) -> &'a str {
    Some(event.get("type").tag()).filter(|kind| !kind.is_empty()).unwrap_or(name)
}

/// A decoder of SSE or JSON frames. [`FramedDecoder`] adds the framing to make it a [`Decoder`].
pub trait FrameDecoder: Send {
    /// The end of the bytes is a [`Frame::End`].
    fn frame(&mut self, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<()>;
}

#[derive(Default)]
pub struct FramedDecoder<R>(Framer, R);

impl<R: FrameDecoder> Decoder for FramedDecoder<R> {
    fn push(&mut self, chunk: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        self.0.push(chunk, |frame| self.1.frame(frame, sink))
    }

    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        self.0.finish(|frame| self.1.frame(frame, sink))?;
        self.1.frame(Frame::End, sink)
    }
}
