//! Settings that describe how a provider deviates from its dialect, so that the codecs need no vendor checks.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use wildmatch::WildMatch;

/// The default is a provider that follows its dialect and ignores what it doesn't know.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Top-level request fields that the provider refuses, and that are left out.
    pub drop_fields: Vec<String>,
    /// More fields to leave out, keyed by a model name pattern with `*`.
    pub drop_fields_by_model: IndexMap<String, Vec<String>>,
    /// The output limit to send when the client names none.
    pub default_max_tokens: Option<u64>,
    /// The only temperature that a model accepts, keyed by a name pattern. To send none, drop the field.
    pub fixed_temperature: IndexMap<String, Number>,
    /// Effort levels that the provider spells otherwise, such as `xhigh: high`. An empty value sends no effort.
    pub effort_names: IndexMap<String, String>,
    /// The shape that tool-call ids must have.
    pub tool_ids: ToolIds,
    /// The provider only streams, so a whole reply is put together from its stream.
    pub stream_only: bool,
    /// Whether the provider stops generating, and billing, when the connection of a stream closes. Unset if unknown.
    pub stops_on_disconnect: Option<bool>,
    /// No cache markers are added for a client that sends none.
    pub no_auto_cache: bool,
    /// The most inputs that one call may embed. A larger request is split.
    pub max_embedding_inputs: Option<usize>,

    /// Chat: cache markers from a client of another dialect are sent along, as `cache_control`.
    pub cache_markers: bool,
    /// Chat: anything that the dialect does not define is refused, such as another dialect's field in `extra_body`.
    pub standard_only: bool,
    /// Chat: the only name that the provider takes for the output limit.
    pub max_tokens_field: Option<MaxTokensField>,
    /// Chat: `stream_options` is refused, so usage is not asked for.
    pub no_stream_options: bool,
    /// Chat: whether the `developer` role is accepted. If `false` it is sent as `system`; if unset, unchanged.
    pub developer_role: Option<bool>,
    /// Chat: a user message can't directly follow a tool message, so a translation inserts an assistant message.
    pub no_user_after_tool: bool,
    /// Chat: how a translated request asks for reasoning.
    pub reasoning_control: ReasoningControl,
    /// Chat: what to do with the reasoning in earlier assistant messages.
    pub reasoning_history: ReasoningHistory,

    /// Responses: nothing is stored, so `store` is always false and `previous_response_id` cannot be used.
    pub stateless: bool,
    /// Responses: `instructions` must be present, even if empty.
    pub requires_instructions: bool,
    /// Responses: custom and namespace tools are refused, so a request that has them is rebuilt with functions.
    pub function_tools_only: bool,

    /// Messages: the provider wants unsigned thinking blocks back. For other providers they are dropped.
    pub unsigned_thinking: bool,
    /// Messages: keep the client's billing line in the system prompt. Elsewhere it only defeats prompt caching.
    pub billing_block: bool,
    /// Forwarded Messages, and translated chat: `system` messages may stand inside the conversation.
    pub system_messages: bool,
    /// Messages: prefixes of the only `anthropic-beta` flags that are accepted. If unset, all are passed on.
    pub allowed_betas: Option<Vec<String>>,
    /// Messages: the provider cannot count tokens, so they are estimated.
    pub no_token_count: bool,
}

impl Quirks {
    pub(crate) fn dropped_fields<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a str> {
        self.drop_fields.iter().chain(for_model(&self.drop_fields_by_model, model).flatten()).map(String::as_str)
    }

    pub(crate) fn temperature(&self, model: &str) -> Option<&Number> {
        for_model(&self.fixed_temperature, model).next()
    }

    /// The provider's name for an effort level, or `None` if no effort should be sent.
    pub fn effort_name<'a>(&'a self, effort: &'a str) -> Option<&'a str> {
        Some(self.effort_names.get(effort).map_or(effort, String::as_str)).filter(|name| !name.is_empty())
    }
}

fn for_model<'a, T>(by_pattern: &'a IndexMap<String, T>, model: &str) -> impl Iterator<Item = &'a T> {
    by_pattern.iter().filter(move |(pattern, _)| WildMatch::new(pattern).matches(model)).map(|(_, value)| value)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolIds {
    /// Whatever the dialect allows.
    #[default]
    Standard,
    /// Exactly nine letters and digits.
    NineAlphanumerics,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasoningControl {
    /// `"reasoning_effort": "high"`
    #[default]
    Effort,
    /// `"reasoning": {"effort": "high"}`
    ReasoningObject,
    /// `"thinking": {"type": "enabled"}`
    ThinkingSwitch,
    /// The provider has no such setting.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasoningHistory {
    /// Reasoning is forwarded as the client sent it, and a translation sends the provider its own reasoning back.
    #[default]
    Accepted,
    /// Every assistant message must have `reasoning_content`.
    Required,
    /// Reasoning fields are refused.
    Refused,
}
