//! What a conversation is made of.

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
    /// Of an assistant's text, if the client said: `commentary` or `final_answer`.
    pub phase: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// For as long as the provider does by default.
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
    /// Reaches only an encoder of its own dialect.
    Opaque(Opaque<'a>),
}

/// A signature that a dialect puts on a call is reasoning with no text, just before that call.
#[derive(Clone, Debug, Default)]
pub struct Reasoning<'a> {
    pub text: Text<'a>,
    pub signature: Signature<'a>,
    /// Who wrote it, if it came through a translation.
    pub issuer: Option<u64>,
}

/// What a provider wants back with its reasoning. It returns to its issuer as the decoder gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature<'a> {
    /// Empty for unsigned reasoning.
    pub value: Text<'a>,
    /// The dialect's own note, such as an item's id. One with a colon in it is lost.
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
    /// Without it the request means something else, so other dialects refuse it rather than leave it out.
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
