//! A person's conversation in one chat, and its storage in the database.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waypost_registry::{ChatMessage, Origin, store::StoreError};
use waypost_support::documents::{self, expiring};

use crate::bot::Bot;

/// The id of the current conversation, by [`key`].
const CURRENT: &str = "chat_current";
const TTL: Duration = Duration::from_secs(90 * 24 * 60 * 60);
const MAX_BYTES_A_PERSON: u64 = 64 << 20;
const MAX_STORED_BYTES: usize = 2 << 20;
const MAX_SENT_BYTES: usize = 256 << 10;
const INTERRUPTED: &str = "The turn was stopped before this call had a result.";

#[derive(Deserialize, Serialize)]
pub(crate) struct Conversation {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) is_private: bool,
    pub(crate) updated: Timestamp,
    pub(crate) chosen_model: Option<String>,
    /// OpenAI chat messages.
    pub(crate) messages: Vec<Value>,
}

/// Each member of a group has a conversation of their own, so nobody's words steer another person's tools.
pub(crate) fn key(platform: &str, message: &ChatMessage) -> String {
    json!([platform, message.chat, message.thread, message.user]).to_string()
}

pub(crate) fn collection(origin: &Origin) -> String {
    format!("chat_conversations:{}", origin.caller.owner())
}

impl Conversation {
    pub(crate) async fn load(bot: &Bot, message: &ChatMessage) -> Result<Self, StoreError> {
        let key = key(&bot.name, message);
        if let Some(id) = documents::get::<String>(&bot.store, CURRENT, &key).await?
            && let Some(stored) = documents::get(&bot.store, &collection(&bot.origin(&message.user, &id)), &id).await?
        {
            return Ok(stored);
        }
        let (id, is_private) = (format!("{:016x}", fastrand::u64(..)), message.is_private);
        Ok(Self { id, key, is_private, updated: Timestamp::now(), chosen_model: None, messages: Vec::new() })
    }

    /// The conversation stays stored, for `session_search`.
    pub(crate) async fn end(bot: &Bot, message: &ChatMessage) -> Result<(), StoreError> {
        bot.store.delete(CURRENT, &key(&bot.name, message)).await.map(drop)
    }

    pub(crate) async fn save(&mut self, bot: &Bot, origin: &Origin) -> Result<(), StoreError> {
        self.updated = Timestamp::now();
        self.messages.drain(..self.start_within(MAX_STORED_BYTES));
        let collection = collection(origin);
        bot.store.put(&collection, &expiring(&self.id, &*self, TTL)).await?;
        bot.store.put(CURRENT, &expiring(&self.key, &self.id, TTL)).await?;
        bot.store.trim(&collection, MAX_BYTES_A_PERSON).await
    }

    pub(crate) fn model<'a>(&'a self, bot: &'a Bot, origin: &Origin) -> &'a str {
        let may_choose = origin.caller.key().is_some_and(|key| key.grant.models.is_some());
        self.chosen_model.as_deref().filter(|_| may_choose).unwrap_or(&bot.settings.model)
    }

    /// Only the latest message with images keeps them, since each is sent again with every call.
    pub(crate) fn add_prompt(&mut self, message: Value) {
        if message["content"].is_array() {
            for earlier in self.messages.iter_mut().filter(|it| it["role"] == "user" && it["content"].is_array()) {
                earlier["content"] = format!("{}\n[An image was here.]", text_of(earlier)).into();
            }
        }
        self.messages.push(message);
    }

    /// Adds a result for each unanswered tool call, since providers refuse a history that has such a call.
    pub(crate) fn answer_open_calls(&mut self) {
        let answered = self.messages.iter().rev().take_while(|message| message["role"] == "tool").count();
        let calls = self.messages.iter().rev().nth(answered).and_then(|message| message["tool_calls"].as_array());
        for call in calls.cloned().unwrap_or_default().iter().skip(answered) {
            self.messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": INTERRUPTED}));
        }
    }

    /// The messages that the model gets.
    pub(crate) fn recent(&self) -> &[Value] {
        &self.messages[self.start_within(MAX_SENT_BYTES)..]
    }

    /// The start of the latest whole turns that fit, not counting images. The last turn always does.
    fn start_within(&self, max_bytes: usize) -> usize {
        let (mut bytes, mut start) = (0, None);
        for (at, message) in self.messages.iter().enumerate().rev() {
            let is_prompt = message["role"] == "user";
            bytes += if is_prompt { text_of(message).len() } else { message.to_string().len() };
            if bytes > max_bytes && start.is_some() {
                break;
            }
            start = is_prompt.then_some(at).or(start);
        }
        start.unwrap_or(0)
    }
}

pub(crate) fn text_of(message: &Value) -> &str {
    message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_is_cut_between_turns_and_has_no_open_call() {
        let (id, key, updated) = (String::new(), String::new(), Timestamp::now());
        let mut it = Conversation { id, key, is_private: true, updated, chosen_model: None, messages: Vec::new() };
        for text in ["first", "second"] {
            it.add_prompt(json!({"role": "user", "content": [{"type": "text", "text": text}, {"type": "image_url"}]}));
            it.messages.push(json!({"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]}));
            it.messages.push(json!({"role": "tool", "tool_call_id": "a", "content": "x".repeat(MAX_SENT_BYTES)}));
            it.answer_open_calls();
        }
        assert_eq!(it.messages[0]["content"], "first\n[An image was here.]");
        assert_eq!((it.recent().len(), text_of(&it.recent()[0])), (4, "second"));
        assert_eq!(it.recent()[3]["tool_call_id"], "b");
    }
}
