//! Server-sent events: a push parser, and the writers.

use std::{borrow::Cow, mem};

use memchr::{memchr2, memchr2_iter};

use super::json::Out;
use crate::error::{Failure, Result};

const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// Empty if the event has no name.
    pub name: &'a str,
    pub data: &'a str,
}

/// Buffers only an unfinished event. Events that lie entirely within one chunk are not copied.
#[derive(Default)]
pub struct Parser {
    partial: Vec<u8>,
    inside_line: bool,
    after_cr: bool,
}

impl Parser {
    pub fn push(&mut self, chunk: &[u8], mut each: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        let (mut event_start, mut line_start) = (0, 0);
        for at in memchr2_iter(b'\n', b'\r', chunk) {
            let blank = !mem::take(&mut self.inside_line) && at == line_start;
            let second_half_of_crlf = mem::replace(&mut self.after_cr, chunk[at] == b'\r') && chunk[at] == b'\n';
            line_start = at + 1;
            if !blank || second_half_of_crlf {
                continue;
            }
            let lines = &chunk[mem::replace(&mut event_start, line_start)..at];
            if self.partial.is_empty() {
                dispatch(lines, &mut each)?;
            } else {
                self.keep(lines)?;
                dispatch(&mem::take(&mut self.partial), &mut each)?;
            }
        }
        self.inside_line |= line_start < chunk.len();
        self.keep(&chunk[event_start..])
    }

    /// Emits the last event if no blank line followed it. That event may be truncated.
    pub fn finish(&mut self, mut each: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        dispatch(&mem::take(&mut self.partial), &mut each)
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<()> {
        if self.partial.len() + bytes.len() > MAX_EVENT_BYTES {
            let limit = MAX_EVENT_BYTES >> 20;
            return Err(Failure::transient(format!("the provider sent an event of over {limit} MiB")));
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}

fn dispatch(lines: &[u8], each: &mut impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
    let lines = simdutf8::basic::from_utf8(lines).map_or_else(|_| String::from_utf8_lossy(lines), Cow::Borrowed);
    let mut rest = lines.trim_start_matches('\u{feff}');
    let (mut name, mut data) = ("", None::<Cow<'_, str>>);
    while !rest.is_empty() {
        let end = memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        let line = &rest[..end];
        rest = rest.get(end + 1..).unwrap_or_default();
        if let Some(value) = field(line, "data") {
            match &mut data {
                Some(data) => data.to_mut().extend(["\n", value]),
                None => data = Some(value.into()),
            }
        } else if let Some(value) = field(line, "event") {
            name = value;
        }
    }
    data.map_or(Ok(()), |data| each(Event { name, data: &data }))
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(name)?;
    rest.strip_prefix(": ").or_else(|| rest.strip_prefix(':')).or(rest.is_empty().then_some(""))
}

/// Splits the output of the writers below into its events and comments, each with its closing blank line.
pub(crate) fn split(mut events: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memmem::find(events, b"\n\n").map_or(events.len(), |at| at + 2);
        events.split_off(..end).filter(|event| !event.is_empty())
    })
}

/// The name and the data of an event from [`split`]. `None` for a comment, or an event with no name.
pub(crate) fn named(event: &[u8]) -> Option<Event<'_>> {
    let (name, data) = str::from_utf8(event).ok()?.strip_prefix("event: ")?.split_once("\ndata: ")?;
    Some(Event { name, data: data.trim_end() })
}

/// Writes one comment, which clients ignore.
pub fn comment(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(b": ");
    out.extend(text.bytes().map(one_line));
    out.extend_from_slice(b"\n\n");
}

/// Writes an event whose data is JSON text.
pub(crate) fn forward(name: &str, json: &[u8], out: &mut Vec<u8>) {
    frame(name, out, |out| out.extend_from_slice(json));
}

pub(crate) fn write(name: &str, data: &Out<'_>, out: &mut Vec<u8>) {
    frame(name, out, |out| data.write(out));
}

/// A pre-serialized event with holes, which is written many times with different values and no allocation.
#[derive(Default)]
pub(crate) struct Template(Vec<Vec<u8>>);

impl Template {
    /// A NUL byte can't occur in valid JSON, so nothing else is mistaken for a hole.
    pub(crate) const HOLE: Out<'static> = Out::Raw(Cow::Borrowed("\0"));

    pub(crate) fn new(name: &str, data: &Out<'_>) -> Self {
        let mut event = Vec::with_capacity(256);
        write(name, data, &mut event);
        Self(event.split(|byte| *byte == 0).map(Vec::from).collect())
    }

    pub(crate) fn fill<const HOLES: usize>(&self, values: [Out<'_>; HOLES], out: &mut Vec<u8>) {
        for (at, piece) in self.0.iter().enumerate() {
            out.extend_from_slice(piece);
            if let Some(value) = values.get(at) {
                value.write(out);
            }
        }
    }
}

fn frame(name: &str, out: &mut Vec<u8>, write_json: impl FnOnce(&mut Vec<u8>)) {
    if !name.is_empty() {
        out.extend_from_slice(b"event: ");
        out.extend_from_slice(name.as_bytes());
        out.push(b'\n');
    }
    out.extend_from_slice(b"data: ");
    let start = out.len();
    write_json(out);
    // Line breaks become spaces, which JSON ignores, because many clients read only one `data` line.
    if memchr2(b'\n', b'\r', &out[start..]).is_some() {
        out[start..].iter_mut().for_each(|byte| *byte = one_line(*byte));
    }
    out.extend_from_slice(b"\n\n");
}

fn one_line(byte: u8) -> u8 {
    if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }
}
