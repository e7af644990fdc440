//! The interface through which plugins call back into the proxy.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{future::BoxFuture, stream::BoxStream};
use serde_json::Value;
use tokio::sync::oneshot;
use waypost_providers::{ApiError, Usage};

use crate::store::{Database, Money};
use crate::{HookPoint, Origin, Registries, Tool, ToolOutput, ToolProvider};

pub trait Host: Send + Sync {
    /// The registries of the current config.
    fn registries(&self) -> Arc<Registries>;

    /// The tools that the caller may use, sorted by name. If two share a name, the later provider's wins.
    fn tools(&self, origin: &Origin) -> Vec<Arc<Tool>>;

    /// Runs a tool between its hooks. It fails if the caller has no such tool, or a hook blocks the call.
    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: Value,
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<ToolOutput, ApiError>>;

    /// The provider and base URL of each target that a request resolves to, without its fallback chain.
    fn resolve<'a>(
        &'a self,
        provider: Option<&'a str>,
        model: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<[Arc<str>; 2]>, ApiError>>;

    /// Whether the price of the first target for this model is known, as a key with a budget requires.
    fn has_price<'a>(&'a self, model: &'a str, origin: &'a Origin) -> BoxFuture<'a, Result<bool, ApiError>>;

    /// Every name that the operator can send as a model: the chains, then each provider's models.
    fn models(&self) -> BoxFuture<'_, Vec<String>>;

    /// One chat call, through the same resolution, pools, chains, budgets and ledger as any other.
    fn complete(&self, request: Completion) -> BoxFuture<'_, Result<Completed, ApiError>>;

    /// Turns speech into text, as `/v1/audio/transcriptions` does for a request that names no model.
    fn transcribe<'a>(
        &'a self,
        audio: Bytes,
        content_type: &'a str,
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<String, ApiError>>;

    /// Adds a message to the next turn of the origin's conversation. Returns `false` if there is no conversation.
    fn inject(&self, origin: &Origin, role: &str, content: &str) -> bool;

    /// Removes and returns the text that is waiting for the next turn of the origin's conversation.
    fn take_injected(&self, origin: &Origin) -> String;

    /// Runs an agent turn: calls the model, runs the registry tools that it asks for, and repeats. `tools` are names or
    /// patterns. The turn advances only while the stream is polled, and its last event is `End`.
    fn run_turn(&self, request: Completion, tools: &[&str]) -> BoxStream<'static, TurnEvent>;

    /// Runs an interactive turn, in which a person approves each tool call. It offers all the caller's tools and those
    /// of `own`, which win if names clash and pass through the same hooks.
    fn interactive_turn(&self, request: Completion, own: &[Arc<dyn ToolProvider>]) -> BoxStream<'static, TurnEvent>;
    /// Notifies the hooks at a point without waiting. `arguments` is an object, added to the fields of every hook call.
    fn notify(&self, point: HookPoint, arguments: Value, origin: &Origin);

    /// Whether callers must present a key.
    fn needs_key(&self) -> bool;

    /// `None` in a build with no database.
    fn database(&self) -> Option<Arc<dyn Database>>;

    /// Asks for the registries to be filled again, as after a change to the config.
    fn reload(&self);
}

pub struct Completion {
    /// An OpenAI chat request. Only an agent turn may stream. Without `model`, the main model is used.
    pub body: Value,
    pub provider: Option<String>,
    pub timeout: Option<Duration>,
    /// Why the call is made, as recorded in the ledger.
    pub purpose: String,
    pub origin: Origin,
    /// The most model calls that `run_turn` may make, in place of its default.
    pub max_rounds: Option<usize>,
}

impl Completion {
    pub fn new(body: Value, origin: Origin) -> Self {
        Self { body, provider: None, timeout: None, purpose: String::new(), origin, max_rounds: None }
    }
}

#[derive(Default)]
pub struct Completed {
    /// An OpenAI chat completion.
    pub body: Value,
    /// The provider that answered, after any failover.
    pub provider: Arc<str>,
    pub model: Arc<str>,
    pub usage: Usage,
    pub cost: Option<Money>,
}

pub enum TurnEvent {
    /// A model call has found its target. The text explains the choice and any failed attempts.
    Routed(String),
    /// That target, as `provider:model`, is not the first of its chain.
    FellBack(String),
    /// A delta of the answer, if the request streams.
    Text(String),
    /// A delta of the reasoning, if the request streams.
    Thought(String),
    /// The model's message, for the history. Its tool calls follow, one at a time.
    Planned(Value),
    /// One of that message's `tool_calls`.
    Calling(Value),
    /// The hooks have allowed the call, and a person must too: always in an interactive turn, and in any turn if hooks
    /// gave `reasons`. The tool runs if `true` is sent. A surface with nobody to ask drops `allow`, which refuses.
    Asking { arguments: Value, reasons: Vec<String>, allow: oneshot::Sender<bool> },
    /// The `tool` message that answers the call, for the history.
    Called { message: Value, is_error: bool },
    /// The last completion, with the usage and cost of the whole turn.
    End(Result<Completed, ApiError>),
}
