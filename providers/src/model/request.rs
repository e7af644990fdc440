//! A request for the next turn of a conversation, or for embeddings.

use std::borrow::Cow;

use super::{Block, Cache, Opaque, Part, Settings, Thinking, ThinkingDisplay, Turn};
use crate::wire::json::{Json, Out, Text};

/// An encoder gets it fitted to the target, and may rely on this:
///
/// - There is at least one turn, neighbours differ in role, and no turn or text is blank.
/// - The turn after one with calls is the user's, and starts with one result for each call, in order.
/// - Call ids are unique and of a shape that the target takes. Tool names are plain words of at most 64 bytes.
/// - Every signature is the target's own, and nothing is left that the target's [`Rules`](super::Rules) exclude.
#[derive(Debug, Default)]
pub struct Request<'a> {
    /// Text only.
    pub system: Vec<Block<'a>>,
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<Tool<'a>>,
    /// Tools that the provider runs itself.
    pub hosted_tools: Vec<Opaque<'a>>,
    /// `None` if there are no tools.
    pub tool_choice: Option<ToolChoice<'a>>,
    /// Within the model's limit.
    pub max_tokens: Option<u64>,
    pub thinking: Option<Thinking<'a>>,
    pub display: ThinkingDisplay<'a>,
    pub format: Option<Format<'a>>,
    pub settings: Settings<'a>,
    /// Whether the provider is to stream, whatever the client asked.
    pub stream: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Tool<'a> {
    pub name: Text<'a>,
    /// Empty once fitted.
    pub namespace: Text<'a>,
    /// May be empty.
    pub description: Text<'a>,
    /// A JSON Schema, as the client wrote it. Once fitted, its root is an object.
    pub schema: Out<'a>,
    /// The schema in the client's JSON. It is missing if `schema` was generated, as for a custom tool.
    pub declared: Json<'a>,
    pub strict: bool,
    pub cache: Option<Cache>,
    /// The form in which the client expects calls. Providers are offered every tool as a function.
    pub kind: ToolKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolKind {
    #[default]
    Function,
    /// A tool whose input is free text.
    Custom,
    /// A tool that searches for more tools.
    Search,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolChoice<'a> {
    Auto,
    None,
    Required,
    Named(Text<'a>),
}

#[derive(Clone, Debug)]
pub enum Format<'a> {
    /// Any JSON object.
    Object,
    /// The schema is JSON text. The name and description may be empty.
    Schema { schema: Cow<'a, str>, name: Text<'a>, description: Text<'a>, strict: bool },
}

impl Request<'_> {
    /// The system prompt, for a dialect that takes one string.
    pub fn system_text(&self) -> Text<'_> {
        Text::paragraphs(self.system.iter().map(|block| &block.part).filter_map(Part::text))
    }

    pub fn forces_a_call(&self) -> bool {
        matches!(self.tool_choice, Some(ToolChoice::Required | ToolChoice::Named(_)))
    }
}

/// An embeddings request, for a provider that has its own API for them.
#[derive(Clone, Debug)]
pub struct Embeddings<'a> {
    /// Never empty.
    pub inputs: Vec<Text<'a>>,
    pub dimensions: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Vectors<'a> {
    /// For each input, in order, an array of numbers or their bytes in base64.
    pub vectors: Vec<Json<'a>>,
    pub input_tokens: Option<u64>,
}
