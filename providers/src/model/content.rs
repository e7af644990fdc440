//! The parts of a conversation: turns, blocks and their contents.

use std::borrow::Cow;

use super::Media;
use crate::wire::json::{Json, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug)]
pub struct Turn<'a> {
    pub role: Role,
    pub blocks: Vec<Block<'a>>,
}

#[derive(Clone, Debug)]
pub struct Block<'a> {
    pub part: Part<'a>,
    /// The prompt up to and including this block is to be cached.
    pub cache: Option<Cache>,
    /// The phase of an assistant's text, if the client sent one: `commentary` or `final_answer`.
    pub phase: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// The provider's default cache lifetime.
    Brief,
    Hour,
}

#[derive(Clone, Debug)]
pub enum Part<'a> {
    Text(Text<'a>),
    Media(Media<'a>),
    Reasoning(Reasoning<'a>),
    Call(Call<'a>),
    Result(ToolResult<'a>),
    /// Dialect-specific content. Only an encoder of the same dialect receives it.
    Opaque(Opaque<'a>),
}

/// A model's reasoning. A signature on a tool call is represented as empty reasoning just before that call.
#[derive(Clone, Debug, Default)]
pub struct Reasoning<'a> {
    pub text: Text<'a>,
    pub signature: Signature<'a>,
    /// The id of the issuer, if the reasoning came back in an envelope or from memory.
    pub issuer: Option<u64>,
}

/// The token that a provider needs back with its reasoning. Its encoder gets it as its decoder produced it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature<'a> {
    /// Empty for unsigned reasoning.
    pub value: Text<'a>,
    /// A note for the dialect's own use, such as an item's id. A label that contains a colon is discarded.
    pub label: Text<'a>,
    /// The value is the reasoning itself, encrypted, and there is no text.
    pub redacted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Call<'a> {
    pub id: Text<'a>,
    pub name: Text<'a>,
    /// Empty once fitted.
    pub namespace: Text<'a>,
    /// JSON text, not escaped. Once fitted it is a valid object.
    pub arguments: Cow<'a, str>,
}

#[derive(Clone, Debug, Default)]
pub struct ToolResult<'a> {
    pub id: Text<'a>,
    /// The name of its call, once fitted.
    pub name: Text<'a>,
    /// Text and media. It may be empty.
    pub content: Vec<Part<'a>>,
    pub is_error: bool,
}

/// A part or a tool that only one dialect has.
#[derive(Clone, Copy, Debug)]
pub struct Opaque<'a> {
    pub dialect: &'static str,
    pub json: Json<'a>,
    /// Dropping it would change the request's meaning, so a translation to another dialect fails instead.
    pub essential: bool,
}

impl<'a> From<Part<'a>> for Block<'a> {
    fn from(part: Part<'a>) -> Self {
        Self { part, cache: None, phase: None }
    }
}

impl<'a> Block<'a> {
    pub(crate) fn new(part: Part<'a>, cache: Option<Cache>) -> Self {
        Self { cache, ..part.into() }
    }
}

impl Part<'_> {
    pub fn text(&self) -> Option<Text<'_>> {
        if let Self::Text(text) = self { Some(text.borrowed()) } else { None }
    }
}

impl<'a> Turn<'a> {
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Part<'a>> {
        self.blocks.iter().map(|block| &block.part)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.parts().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }
}

impl<'a> Signature<'a> {
    pub fn new(value: Text<'a>) -> Self {
        Self { value, ..Self::default() }
    }

    pub fn redacted(value: Text<'a>) -> Self {
        Self { value, redacted: true, ..Self::default() }
    }

    pub fn into_owned(self) -> Signature<'static> {
        Signature { value: self.value.into_owned(), label: self.label.into_owned(), redacted: self.redacted }
    }
}

impl ToolResult<'_> {
    /// All of its text, for a dialect that takes one string.
    pub fn text(&self) -> Text<'_> {
        Text::paragraphs(self.content.iter().filter_map(Part::text))
    }
}
