//! A reply, as a decoder tells it.

use super::{Signature, Usage};
use crate::error::Result;
use crate::wire::json::{Json, Text};

/// Reads one successful reply, streamed or whole, in whatever framing it has. It does no I/O.
pub trait Decoder: Send {
    fn push(&mut self, chunk: &[u8], sink: &mut Sink<'_>) -> Result<()>;

    /// No more bytes will come. The caller notices a missing [`Event::Stop`], so the decoder need not.
    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()>;
}

pub type Sink<'s> = dyn FnMut(Event<'_>) -> Result<()> + 's;

/// A decoder says what it sees, in any order, and empty pieces are ignored. Shared code cuts that into indexed blocks
/// that open and close one at a time, gives calls without arguments `{}`, and keeps signatures for the next turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The model that the provider says is answering. It counts only before the first content.
    Model(Text<'a>),
    Text(Text<'a>),
    Refusal(Text<'a>),
    Reasoning(Text<'a>),
    /// Whole. It ends the reasoning just before it, or stands alone if there is none or it is redacted.
    Signature(Signature<'a>),
    /// Ends a run of text or reasoning, so that more of the same kind is a new block.
    Break,
    /// `index` is any number by which its arguments will name it. An empty id is made up.
    Call {
        index: u64,
        id: Text<'a>,
        name: Text<'a>,
    },
    /// A piece of JSON text, for the latest call with this index.
    Arguments {
        index: u64,
        text: Text<'a>,
    },
    /// A source of the latest text.
    Citation(Citation<'a>),
    /// Whole.
    Image {
        media_type: Text<'a>,
        base64: Text<'a>,
    },
    /// Of the text that follows, as in [`Block::phase`](super::Block::phase).
    Phase(Text<'a>),
    /// Something that the model has no form for, such as a hosted tool's work.
    Skipped,
    /// A ping inside an open block: the model is at work on something that it does not show yet.
    Heartbeat,
    /// All counts so far. It replaces what was said before.
    Usage(Usage),
    /// The answer is complete, though usage may follow.
    Stop(Stop),
    /// The terminal event, if the dialect has one. Nothing after it is read.
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Citation<'a> {
    pub url: Text<'a>,
    /// It may be empty.
    pub title: Text<'a>,
    pub span: Span,
}

/// The part of the latest run of text that a citation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    All,
    Chars(usize, usize),
    Bytes(usize, usize),
    /// Its end, by the length in bytes while still escaped.
    Last(usize),
}

impl<'a> Citation<'a> {
    /// An annotation of either OpenAI dialect, on a part that follows `offset` characters of the same text.
    pub(crate) fn of_annotation(annotation: Json<'a>, offset: usize) -> Event<'a> {
        let cited = annotation.get("url_citation").or(annotation);
        let at = |field| cited.get(field).u64().map(|at| offset.saturating_add(at as usize));
        let span = at("start_index").zip(at("end_index")).map_or(Span::All, |(start, end)| Span::Chars(start, end));
        Event::Citation(Self { url: cited.get("url").text(), title: cited.get("title").text(), span })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The model finished. Whether that was to call tools is told from the reply.
    Finished,
    /// It wrote this stop sequence.
    Sequence(Text<'static>),
    /// It reached the output limit.
    Length,
    ContextFull,
    /// A refusal or a safety block.
    Filtered,
}
