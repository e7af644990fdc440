//! Everything that Waypost knows about providers' wire formats. Nothing here does I/O.
//!
//! A client's body is parsed into an [`Inbound`]. [`Inbound::prepare`] builds the HTTP request for one [`Target`],
//! and its [`ReplyReader`] turns the provider's reply into either a [`Failure`] or a [`Relay`] of bytes for the client.

mod catalog;
pub mod classify;
mod client_api;
mod dialect;
mod error;
mod inspect;
pub mod media;
mod memory;
pub mod model;
mod prepare;
mod repair;
mod request;
mod resume;
mod stream;
#[cfg(test)]
mod tests;
mod translate;
mod wire;

pub use catalog::{
    AutoPick, CatalogError, CliLogin, MaxTokensField, ModelRules, ProviderKind, ProviderSpec, Quirks, ReasoningControl,
    ReasoningHistory, ThinkingOff, ToolIds, builtin, catalog_date,
};
pub use client_api::chat::rounds::{ChatDelta, ChatStreamWriter, chat_usage};
pub use client_api::gemini::framing::GeminiFraming;
pub use client_api::responses::{edits::ResponseEdits, socket};
pub use client_api::{Api, Operation, history::segments::Passage, references::StoredId};
pub use dialect::gemini;
pub use dialect::responses::Responses;
pub use dialect::{Dialect, Encoded, ListedModel, RequestParts, Target, chat::ChatCompletions, messages::Messages};
pub use error::{ApiError, Failure, FailureKind, FailureScope, RefusalCause, RefusalDetail, Result};
pub use inspect::{HeldStream, ToolCall, ToolResult, WholeAnswer};
pub use memory::{ConversationMemory, OnStored, StoredKind};
pub use model::{Changes, Charges, Usage, estimate::estimate_tokens};
pub use prepare::{Prepared, ReplyReader, StopSequences, as_chat::answer_as_chat, embeddings::join_embeddings};
pub use repair::{Repair, RepairContext, Repairs};
pub use request::{Inbound, responses::Item};
pub use resume::StreamResumer;
pub use stream::{Progress, Relay, framing};
pub use wire::{ids, json, sse};
