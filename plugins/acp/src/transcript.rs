//! A session's message history, and its storage in the database.

use std::collections::{BTreeSet, VecDeque};

use agent_client_protocol::v1::schema::{ContentChunk, SessionId, SessionUpdate};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waypost_registry::Host;
use waypost_registry::store::{Document, unix_millis};

use crate::{content, editor::Editor, error::Error};

pub(crate) const MAX_MIB: usize = 16;
const COLLECTION: &str = "acp_sessions";
const FORMAT: u32 = 1;
pub(crate) const KEEP_MILLIS: i64 = 90 * 24 * 60 * 60 * 1000;

#[derive(Deserialize, Serialize)]
pub(crate) struct Transcript {
    format: u32,
    pub(crate) model: String,
    /// OpenAI chat messages.
    pub(crate) messages: Vec<Value>,
    /// The indexes of the messages that are tool errors, which the OpenAI format can't express.
    failures: BTreeSet<usize>,
}

impl Default for Transcript {
    fn default() -> Self {
        Self { format: FORMAT, model: "auto".to_owned(), messages: Vec::new(), failures: BTreeSet::new() }
    }
}

impl Transcript {
    pub(crate) async fn load(host: &dyn Host, id: &SessionId) -> Result<Self, Error> {
        let missing = || Error::NoSession(id.to_string());
        let database = host.database().ok_or_else(missing)?;
        let document = database.document(COLLECTION, &id.0).await?.ok_or_else(missing)?;
        serde_json::from_str(&document.body).ok().filter(|read: &Self| read.format == FORMAT).ok_or(Error::Format)
    }

    pub(crate) async fn save(&self, host: &dyn Host, id: &SessionId) -> Result<(), Error> {
        let Some(database) = host.database() else { return Ok(()) };
        let expires_unix_millis = Some(unix_millis() + KEEP_MILLIS);
        let document = Document { name: id.to_string(), body: self.to_json()?, expires_unix_millis };
        Ok(database.put(COLLECTION, &document).await?)
    }

    fn to_json(&self) -> Result<String, Error> {
        serde_json::to_string(self).ok().filter(|json| json.len() <= MAX_MIB << 20).ok_or(Error::Full)
    }

    pub(crate) fn add_prompt(&mut self, message: Value) -> Result<(), Error> {
        self.messages.push(message);
        self.to_json().map(drop).inspect_err(|_| _ = self.messages.pop())
    }

    pub(crate) fn add_result(&mut self, message: Value, is_error: bool) {
        if is_error {
            self.failures.insert(self.messages.len());
        }
        self.messages.push(message);
    }

    /// Adds an error result for each unanswered tool call, since providers refuse a history that has such a call.
    pub(crate) fn answer_open_calls(&mut self, text: &str) {
        let answered = self.messages.iter().rev().take_while(|message| message["role"] == "tool").count();
        let calls = self.messages.iter().rev().nth(answered).and_then(|message| message["tool_calls"].as_array());
        for call in calls.cloned().unwrap_or_default().iter().skip(answered) {
            self.add_result(json!({"role": "tool", "tool_call_id": call["id"], "content": text}), true);
        }
    }

    pub(crate) fn replay(&self, editor: &Editor) {
        let mut calls = VecDeque::new();
        for (at, message) in self.messages.iter().enumerate() {
            let list = |field: &str| message[field].as_array().into_iter().flatten();
            let text = |field: &str| message[field].as_str().filter(|text| !text.is_empty());
            if message["role"] == "user" {
                let chunks = list("content").map(content::block).map(ContentChunk::new);
                chunks.for_each(|chunk| editor.show(SessionUpdate::UserMessageChunk(chunk)));
            } else if message["role"] == "assistant" {
                if let Some(thought) = text("reasoning_content") {
                    editor.think(thought);
                }
                if let Some(words) = text("content").or(text("refusal")) {
                    editor.say(words);
                }
                calls = list("tool_calls").collect();
            } else if let Some(call) = calls.pop_front() {
                let mut call = content::tool_call(editor, call);
                call.update(content::result(message, self.failures.contains(&at)));
                editor.show(SessionUpdate::ToolCall(call));
            }
        }
    }
}
