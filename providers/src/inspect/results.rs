//! The tool results in a request's history.

use std::collections::{HashMap, VecDeque};
use std::iter;

use super::{ToolCall, joined, set_text};
use crate::error::ApiError;
use crate::request::Inbound;
use crate::wire::json::Edits;

#[derive(Debug)]
pub struct ToolResult {
    /// The call that it answers. Only its id is known if the history lacks that call.
    pub call: ToolCall,
    pub text: String,
    pub is_error: bool,
    /// No call follows it, so this request may be the first to carry it.
    pub is_latest: bool,
}

impl Inbound {
    pub fn tool_results(&self) -> Vec<ToolResult> {
        let (client, mut results) = (self.client_api(), Vec::new());
        // A result names its call's id, or only its tool, also when the call has an id.
        let (mut calls, mut by_key, mut latest_from) = (Vec::new(), HashMap::<_, VecDeque<usize>>::new(), 0);
        for turn in client.turns(self.root()) {
            for call in client.calls(turn) {
                for key in call.id.str().into_iter().chain([call.name.clone()]) {
                    by_key.entry(key).or_default().push_back(calls.len());
                }
                calls.push(Some(call));
                latest_from = results.len();
            }
            for result in client.results(turn) {
                let mut named = iter::from_fn(|| by_key.get_mut(&result.call)?.pop_front());
                let call = named.find_map(|at| calls.get_mut(at)?.take()).map(|it| ToolCall::read(&it));
                let call = call.unwrap_or_else(|| ToolCall { id: result.call.to_string(), ..ToolCall::default() });
                let text = joined(&result.texts, "\n");
                results.push(ToolResult { call, text, is_error: result.is_error, is_latest: false });
            }
        }
        results.iter_mut().skip(latest_from).for_each(|result| result.is_latest = true);
        results
    }

    /// Replaces the text of those of its [`tool_results`](Self::tool_results) for which a new one is given.
    pub fn with_tool_results(&self, texts: &[Option<impl AsRef<str>>]) -> Result<Self, ApiError> {
        let (client, mut edits) = (self.client_api(), Edits::default());
        let results = client.turns(self.root()).into_iter().flat_map(|turn| client.results(turn));
        for (result, text) in results.zip(texts) {
            text.iter().for_each(|text| set_text(&result.texts, text.as_ref(), &mut edits));
        }
        self.with_body(edits.apply(self.root()).into())
    }
}
