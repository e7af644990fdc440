//! A translated reply. A decoder's events are assembled into blocks, which a [`Writer`] sends in the client's dialect.

mod assemble;
mod relay;

use std::ops::Range;

pub(crate) use self::relay::Translated;
use super::fit::{ClientTool, ToolNames};
use crate::error::{ApiError, Result};
use crate::memory::{CallPosition, envelope};
use crate::model::{Signature, Stop, Usage};
use crate::wire::json::{Out, Text, object};

/// What a reply needs to know of its request.
#[derive(Default)]
pub(crate) struct ReplyMeta {
    pub model: Text<'static>,
    pub names: ToolNames,
    /// Whether the client asked for a stream.
    pub streams: bool,
    pub position: CallPosition,
    /// A chat client asked for usage in its stream.
    pub wants_usage: bool,
    /// The client asked not to be shown reasoning.
    pub hides_reasoning: bool,
    /// The request's settings, in a dialect whose replies repeat them.
    pub echo: Out<'static>,
    pub estimated_input: u64,
}

/// The part of a reply that has arrived so far.
#[derive(Default)]
pub(crate) struct ReplyState {
    /// Follows a prefix such as `msg` to make an id.
    pub id: String,
    pub created: u64,
    pub issuer: u64,
    pub context: ReplyMeta,
    pub blocks: Vec<Block>,
    pub usage: Option<Usage>,
    pub stop: Option<Stop>,
    /// The phase to give the next text block.
    pub phase: Text<'static>,
}

pub(crate) struct Block {
    pub kind: Kind,
    /// The block's text or a call's arguments. Once a custom tool's call has ended, this is its unwrapped input.
    pub text: Text<'static>,
    pub state: State,
    pub phase: Text<'static>,
    pub citations: Vec<PlacedCitation>,
}

/// A citation, with the range of its block's text that it supports.
pub(crate) struct PlacedCitation {
    pub url: Text<'static>,
    pub title: Text<'static>,
    /// In characters.
    pub range: Range<usize>,
}

impl PlacedCitation {
    /// The citation's fields in both OpenAI dialects. `offset` is the number of characters before its block.
    pub(crate) fn fields(&self, offset: usize) -> Out<'_> {
        let (start, end) = (offset + self.range.start, offset + self.range.end);
        object! { "url": &self.url, "title": &self.title, "start_index": start, "end_index": end }
    }
}

pub(crate) enum Kind {
    Text,
    Refusal,
    /// The block's text is a `data:` URL.
    Image,
    Reasoning(Signature<'static>),
    Call {
        index: u64,
        id: Text<'static>,
        tool: ClientTool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Open,
    Whole,
    /// An output limit or a content filter truncated the block.
    Cut,
}

impl ReplyState {
    pub(crate) fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.kind, Kind::Call { .. }))
    }

    pub(crate) fn seal(&self, signature: &Signature<'_>) -> Text<'static> {
        envelope::seal(self.issuer, signature)
    }
}

/// Writes a reply in a client dialect: `start`, then `open`, `delta`s and `close` per block, then `end` or `fail`.
pub(crate) trait Writer: Send {
    fn start(&mut self, reply: &ReplyState, out: &mut Vec<u8>);
    fn open(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>);
    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>);
    fn close(&mut self, reply: &ReplyState, index: usize, out: &mut Vec<u8>);
    fn end(&mut self, reply: &ReplyState, out: &mut Vec<u8>);
    fn fail(&mut self, reply: &ReplyState, error: &ApiError, out: &mut Vec<u8>);

    fn has_images(&self) -> bool {
        true
    }

    /// Writes the reply as one body, for a client that does not stream. No other method is called then.
    fn whole(&self, reply: &ReplyState, out: &mut Vec<u8>) -> Result<()>;
}
