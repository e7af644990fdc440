use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The conversation in OpenAI chat's form, whatever the client speaks.
#[derive(Serialize)]
pub(crate) struct ChatHistory {
    pub(super) turn_id: String,
    user_message: String,
    conversation_history: Box<RawValue>,
    message_count: usize,
    tool_count: usize,
    is_first_turn: bool,
    #[serde(skip)]
    /// Whether the user has just spoken, which starts a new turn. It is `false` for a request with tool results.
    pub(crate) opens_turn: bool,
}

impl ChatHistory {
    pub(crate) fn read(chat: &[u8], turn_id: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Request<'a> {
            #[serde(borrow)]
            messages: &'a RawValue,
            tools: Option<Vec<serde::de::IgnoredAny>>,
        }
        #[derive(Deserialize)]
        struct Message<'a> {
            role: String,
            #[serde(borrow)]
            content: Option<&'a RawValue>,
        }
        let Request { messages: history, tools } = serde_json::from_slice(chat)?;
        let messages: Vec<Message<'_>> = serde_json::from_str(history.get())?;
        let newest_first = || messages.iter().rev().filter(|message| !matches!(&*message.role, "system" | "developer"));
        let user_content = newest_first().find(|message| message.role == "user").and_then(|message| message.content);
        let user_message = match user_content.and_then(|content| serde_json::from_str(content.get()).ok()) {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => {
                parts.iter().filter_map(|it| it["text"].as_str()).collect::<Vec<_>>().join("\n")
            }
            _ => String::new(),
        };
        Ok(Self {
            turn_id: turn_id.to_owned(),
            user_message,
            conversation_history: history.to_owned(),
            message_count: messages.len(),
            tool_count: tools.map_or(0, |tools| tools.len()),
            is_first_turn: newest_first().all(|message| message.role == "user"),
            // Skip assistant messages, since the client may have prefilled the start of the answer.
            opens_turn: newest_first()
                .find(|message| message.role != "assistant")
                .is_some_and(|message| message.role == "user"),
        })
    }
}
