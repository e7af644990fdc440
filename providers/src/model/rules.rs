//! What a target supports. Each dialect declares this, and shared code adapts requests to it.

/// The default supports nothing optional. Unsupported content is rewritten or dropped, and reported, before encoding.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// System turns may stand inside the conversation. Otherwise they become user text.
    pub system_turns: bool,
    /// The model refuses a system prompt, so it is moved to the start of the first user turn.
    pub no_system_prompt: bool,
    /// The assistant may speak first. Otherwise a short user turn is put before it.
    pub assistant_first: bool,
    pub cache_markers: bool,
    /// A tool result may hold media. Otherwise the media is moved after the results, in the same user turn.
    pub media_in_results: bool,
    /// A tool result can be marked as an error.
    pub error_results: bool,
    /// An assistant's text has a phase.
    pub phases: bool,
    /// An image has a level of detail.
    pub image_detail: bool,
    /// A tool can demand strict arguments.
    pub strict_tools: bool,
    /// Calls and results are refused unless the request offers tools. If it offers none, or forbids their use, they are
    /// rewritten as text and the tools are left out.
    pub calls_need_tools: bool,
    /// [JSON mode](super::Format::Object) is supported. Otherwise the system prompt asks for JSON.
    pub json_mode: bool,
    /// The JSON Schema subset that output schemas and strict tools may use.
    pub schemas: SchemaSubset,
    pub replay: Replay,
    pub max_temperature: Option<f64>,
    pub max_stop_sequences: Option<usize>,
}

/// The part of JSON Schema that a provider enforces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaSubset {
    /// Closed objects, with no bounds and no recursion.
    #[default]
    Closed,
    /// Open objects and bounds too, and recursion through optional properties.
    Open,
    /// Any schema whose root is no union. It is enforced only if every object is closed and every property required.
    StrictOrAny { object_root: bool },
}

/// Which reasoning from earlier turns is sent back to a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replay {
    #[default]
    Nothing,
    /// Only the target's own reasoning, and only if it is signed.
    Signed,
    /// The target's own reasoning, signed or not.
    Own,
    /// The target's own reasoning, and other providers' reasoning text without its signatures.
    AnyText,
}
