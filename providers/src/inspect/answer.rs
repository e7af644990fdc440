//! A complete answer, as one JSON body in the client's dialect.

use bytes::Bytes;
use http::StatusCode;
use serde_json::{Map, Value};

use super::{ToolCall, joined, set_arguments, set_text};
use crate::client_api::{Api, ReplyOptions, tool_use::CallAt};
use crate::error::ApiError;
use crate::request::Inbound;
use crate::stream::relay_all;
use crate::wire::json::{Edits, Index, Json};

pub struct WholeAnswer {
    api: Api,
    body: String,
    index: Index,
}

impl WholeAnswer {
    /// Reads everything that the client of `request` would be sent: one body, or all the events of a stream.
    pub fn read(request: &Inbound, sent: &[u8]) -> Result<Self, ApiError> {
        let options = ReplyOptions { wants_usage: true, ..ReplyOptions::default() };
        let body =
            if request.streams() { relay_all(request.client_api().relay(options), sent) } else { Some(sent.into()) };
        Self::parse(request.api(), body.ok_or_else(unreadable)?)
    }

    /// The answer in the form that `request` asks for.
    pub fn write(&self, request: &Inbound) -> Result<Bytes, ApiError> {
        if request.streams() {
            request.replay(self.body.as_bytes()).ok_or_else(unreadable)
        } else {
            Ok(self.body.clone().into())
        }
    }

    /// One text for each of the alternative answers. Most requests ask for one.
    pub fn texts(&self) -> Vec<String> {
        self.answers().into_iter().map(|answer| joined(&self.api.client_api().texts(answer), "")).collect()
    }

    /// Replaces those of its [`texts`](Self::texts) for which a new one is given.
    pub fn with_texts(&self, texts: &[Option<String>]) -> Result<Self, ApiError> {
        let (client, mut edits) = (self.api.client_api(), Edits::default());
        for (answer, text) in self.answers().into_iter().zip(texts) {
            text.iter().for_each(|text| set_text(&client.texts(answer), text, &mut edits));
        }
        client.remove_copies_of_text(self.root(), &mut edits);
        Self::parse(self.api, edits.apply(self.root()))
    }

    pub fn calls(&self) -> Vec<ToolCall> {
        self.located_calls().map(|(_, call)| ToolCall::read(&call)).collect()
    }

    /// Replaces the arguments of those of its [`calls`](Self::calls) for which new ones are given.
    pub fn with_arguments(&self, arguments: Vec<Option<Map<String, Value>>>) -> Result<Self, ApiError> {
        let mut edits = Edits::default();
        for ((_, call), new) in self.located_calls().zip(arguments) {
            new.into_iter().for_each(|new| set_arguments(&call, new, &mut edits));
        }
        Self::parse(self.api, edits.apply(self.root()))
    }

    /// The request that continues after this answer, with an error as the result of each of its [`calls`](Self::calls).
    /// Of several alternative answers, it takes the one that has the call at `cause`.
    pub fn follow_up(&self, request: &Inbound, errors: &[String], cause: usize) -> Result<Inbound, ApiError> {
        let (chosen, _) = self.located_calls().nth(cause).ok_or_else(unreadable)?;
        let calls = self.located_calls().zip(errors).filter(|((answer, _), _)| *answer == chosen);
        let calls: Vec<_> = calls.map(|((_, call), error)| (call, error.as_str())).collect();
        let (answer, mut edits) = (self.answers().get(chosen).copied().unwrap_or_default(), Edits::default());
        request.client_api().add_failed_calls(request.root(), answer, &calls, &mut edits);
        request.with_body(edits.apply(request.root()).into())
    }

    fn parse(api: Api, body: Vec<u8>) -> Result<Self, ApiError> {
        let (body, mut index) = (String::from_utf8(body).map_err(|_| unreadable())?, Index::default());
        index.read(&body).map_err(|_| unreadable())?;
        Ok(Self { api, body, index })
    }

    pub(super) fn root(&self) -> Json<'_> {
        self.index.root(&self.body)
    }

    fn answers(&self) -> Vec<Json<'_>> {
        self.api.client_api().answers(self.root())
    }

    /// Each call, with the number of the alternative answer that has it.
    fn located_calls(&self) -> impl Iterator<Item = (usize, CallAt<'_>)> {
        let calls = |(at, answer)| self.api.client_api().calls(answer).into_iter().map(move |call| (at, call));
        self.answers().into_iter().enumerate().flat_map(calls)
    }
}

pub(super) fn unreadable() -> ApiError {
    let message = "The answer is incomplete or can't be read, so the hooks can't check it.";
    ApiError::new(StatusCode::BAD_GATEWAY, "stream_broken", message)
}
