//! The events into which a dialect decodes a provider's reply.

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

/// A decoder emits events in any order, and empty pieces are ignored. Shared code groups them into blocks that open and
/// close one at a time, fills in `{}` for empty arguments, and saves signatures for the next turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The name of the answering model. It is ignored after the first content.
    Model(Text<'a>),
    /// A piece of the answer.
    Text(Text<'a>),
    /// A piece of the model's explanation of why it won't answer.
    Refusal(Text<'a>),
    /// A piece of the model's reasoning, or of its summary.
    Reasoning(Text<'a>),
    /// A complete signature. It ends the preceding reasoning, or stands alone if it is redacted or there is none.
    Signature(Signature<'a>),
    /// Ends a run of text or reasoning, so that more of the same kind is a new block.
    Break,
    /// Starts a tool call. `index` is any number that its `Arguments` repeat. An empty id is replaced with a new one.
    Call { index: u64, id: Text<'a>, name: Text<'a> },
    /// A piece of JSON text, for the latest call with this index.
    Arguments { index: u64, text: Text<'a> },
    /// A citation for the latest text.
    Citation(Citation<'a>),
    /// A complete image.
    Image { media_type: Text<'a>, base64: Text<'a> },
    /// The [phase](super::Block::phase) of the text that follows.
    Phase(Text<'a>),
    /// Content that these events can't represent, such as a hosted tool's work.
    Skipped,
    /// A ping inside an open block, which shows that the model is still working.
    Heartbeat,
    /// The total counts so far. They replace any earlier ones.
    Usage(Usage),
    /// The answer is complete, though usage may follow.
    Stop(Stop),
    /// The terminal event, if the dialect has one. Nothing after it is read.
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Citation<'a> {
    pub url: Text<'a>,
    /// May be empty.
    pub title: Text<'a>,
    pub span: Span,
}

/// The part of the latest run of text that a citation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    All,
    Chars(usize, usize),
    Bytes(usize, usize),
    /// The last so many bytes of the text, counted while it is still JSON-escaped.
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
    /// The model finished normally. Whether it stopped to call tools is inferred from the reply's blocks.
    Finished,
    /// The model produced this stop sequence.
    Sequence(Text<'static>),
    /// The model reached the output limit.
    Length,
    ContextFull,
    /// A refusal or a safety block.
    Filtered,
}
