//! A translated reply: a decoder's events are cut into blocks, and a writer spells those in the client's dialect.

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
pub(crate) struct Context {
    pub model: Text<'static>,
    pub names: ToolNames,
    pub position: CallPosition,
    /// A chat client asked for usage in its stream.
    pub wants_usage: bool,
    pub estimated_input: u64,
}

/// All that has arrived so far.
#[derive(Default)]
pub(crate) struct Reply {
    /// Follows a prefix such as `msg` to make an id.
    pub id: String,
    pub created: u64,
    pub issuer: u64,
    pub context: Context,
    pub blocks: Vec<Block>,
    pub usage: Option<Usage>,
    pub stop: Option<Stop>,
    /// Of the next text.
    pub phase: Text<'static>,
}

pub(crate) struct Block {
    pub kind: Kind,
    /// For a call its arguments, and for a custom tool's call, once that has ended, its input.
    pub text: Text<'static>,
    pub state: State,
    pub phase: Text<'static>,
    pub citations: Vec<PlacedCitation>,
}

/// A source of some of a block's text.
pub(crate) struct PlacedCitation {
    pub url: Text<'static>,
    pub title: Text<'static>,
    /// In characters.
    pub range: Range<usize>,
}

impl PlacedCitation {
    /// Its fields in both OpenAI dialects, where `offset` characters come before its block.
    pub(crate) fn fields(&self, offset: usize) -> Out<'_> {
        let (start, end) = (offset + self.range.start, offset + self.range.end);
        object! { "url": &self.url, "title": &self.title, "start_index": start, "end_index": end }
    }
}

pub(crate) enum Kind {
    Text,
    Refusal,
    /// Its text is a `data:` URL.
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
    /// A limit or a filter stopped it.
    Cut,
}

impl Reply {
    pub(crate) fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.kind, Kind::Call { .. }))
    }

    pub(crate) fn seal(&self, signature: &Signature<'_>) -> Text<'static> {
        envelope::seal(self.issuer, signature)
    }
}

/// A stream is `start`, then `open`, any `delta`s and `close` for one block after another, then `end` or `fail`.
pub(crate) trait Writer: Send {
    fn start(&mut self, reply: &Reply, out: &mut Vec<u8>);
    fn open(&mut self, reply: &Reply, index: usize, out: &mut Vec<u8>);
    fn delta(&mut self, text: &Text<'_>, out: &mut Vec<u8>);
    fn close(&mut self, reply: &Reply, index: usize, out: &mut Vec<u8>);
    fn end(&mut self, reply: &Reply, out: &mut Vec<u8>);
    fn fail(&mut self, reply: &Reply, error: &ApiError, out: &mut Vec<u8>);

    fn has_images(&self) -> bool {
        true
    }

    /// The reply as one body, in place of all the above.
    fn whole(&self, reply: &Reply, out: &mut Vec<u8>) -> Result<()>;
}
