//! The dialect-neutral model that every translation passes through.
//!
//! A client's request is read into a [`Request`], *fitted* (adapted to the target's [`Rules`]), and encoded by the
//! target's dialect. The reply comes back as [`Event`]s. Long strings stay borrowed from the original JSON.

mod build;
mod changes;
pub(crate) mod charges;
mod content;
pub(crate) mod estimate;
mod event;
mod media;
mod request;
mod rules;
mod settings;
mod thinking;
mod usage;

pub(crate) use build::report_unhandled;
pub use changes::Changes;
pub use charges::Charges;
pub use content::{Block, Cache, Call, Opaque, Part, Reasoning, Role, Signature, ToolResult, Turn};
pub use event::{Citation, Decoder, Event, Sink, Span, Stop};
pub use media::{Media, MediaKind, Source};
pub use request::{Embeddings, Format, Request, Tool, ToolChoice, ToolKind, Vectors};
pub use rules::{Replay, Rules, SchemaSubset};
pub use settings::Settings;
pub use thinking::{SignedThinking, Thinking, ThinkingDisplay};
pub use usage::Usage;
