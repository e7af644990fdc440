//! Hooks. Their names, arguments and results match Hermes Agent's.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    /// Awaited once per turn. A returned text or `{"context": TEXT}` is added to the user's message.
    PreLlmCall,
    /// Awaited for each request. `{"request": BODY}` replaces the request, and a block refuses it.
    LlmRequest,
    /// Awaited for each tool call. `{"action": "block", "message": WHY}` refuses the call, and
    /// `{"action": "modify", "args": SOME}` changes those arguments.
    PreToolCall,
    /// Awaited before `PreToolCall`. `{"args": ARGUMENTS}` replaces the arguments.
    ToolRequest,
    /// Awaited after a tool has run. A returned text replaces the text of its result.
    TransformToolResult,
    /// Awaited for each answer that has text. A returned text replaces it, and a block stops the answer.
    TransformLlmOutput,
    PostLlmCall,
    PostToolCall,
    OnSessionStart,
    OnSessionEnd,
    PreApiRequest,
    PostApiRequest,
    ApiRequestError,
    OnFallback,
    OnCycleStart,
    OnCycleEnd,
}

impl HookPoint {
    /// Hooks at these points fail closed by default: a failure blocks the request or tool call.
    pub const GUARDS: [Self; 5] =
        [Self::LlmRequest, Self::ToolRequest, Self::PreToolCall, Self::TransformToolResult, Self::TransformLlmOutput];

    /// Whether a request or tool call waits for the answer.
    pub fn is_awaited(self) -> bool {
        self == Self::PreLlmCall || Self::GUARDS.contains(&self)
    }

    /// Whether a hook's answer may be a new text.
    pub fn transforms_text(self) -> bool {
        matches!(self, Self::TransformToolResult | Self::TransformLlmOutput)
    }

    /// The name used in configs and plugins.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// A JSON object, serialized once for all the hooks at a point.
pub type HookArguments = Arc<RawValue>;

/// All of one plugin's callbacks at one point.
pub trait Hook: Send + Sync {
    /// For an awaited point. Returns each callback's result, or an error, within the hook's own timeout.
    fn ask<'a>(&'a self, arguments: &'a HookArguments, origin: &'a Origin)
    -> BoxFuture<'a, Result<Vec<Value>, String>>;

    /// For any other point. It must not block, so it drops events if its plugin can't keep up.
    fn notify(&self, arguments: &HookArguments, origin: &Origin);
}

#[derive(Clone)]
pub struct HookEntry {
    pub point: HookPoint,
    pub hook: Arc<dyn Hook>,
    /// Whether a failure of `ask` refuses the request or tool call.
    pub blocks_on_failure: bool,
}
