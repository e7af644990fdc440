//! Reads the Bot API's updates. Nothing here does I/O.

use serde_json::{Value, json};
use waypost_registry::{Attachment, ChatMessage};

/// The fields that hold a file, each with the content type that it has if it names none.
#[rustfmt::skip]
const FILES: [(&str, &str); 6] = [
    ("voice", "audio/ogg"), ("audio", "audio/mpeg"), ("document", "application/octet-stream"), ("video", "video/mp4"),
    ("video_note", "video/mp4"), ("sticker", "application/x-sticker"),
];

pub(super) struct Bot {
    id: Value,
    /// `@username`, in lower case.
    mention: String,
}

impl Bot {
    pub(super) fn new(me: &Value) -> Self {
        let username = me["username"].as_str().unwrap_or_default().to_ascii_lowercase();
        Self { id: me["id"].clone(), mention: format!("@{username}") }
    }

    /// `None` for anything but a new message from a person, such as an edit, another bot's message or a new member.
    pub(super) fn read(&self, update: &Value) -> Option<ChatMessage> {
        let (message, from) = (&update["message"], &update["message"]["from"]);
        let attachments = attachments(message);
        let text = text_of(message).unwrap_or_default();
        // A message that is sent as a channel or a group has a stand-in `from`, which many people share.
        if from["is_bot"] == true || message["sender_chat"].is_object() || (text.is_empty() && attachments.is_empty()) {
            return None;
        }
        // In a forum, every message replies to the one that opened its topic.
        let replied = Some(&message["reply_to_message"]).filter(|it| it["forum_topic_created"].is_null());
        let replies_to_bot = replied.is_some_and(|it| !self.id.is_null() && it["from"]["id"] == self.id);
        let (text, is_mentioned) = self.without_mention(text);
        let is_for_other_bot = text.starts_with('/') && text.split_whitespace().next()?.contains('@');
        Some(ChatMessage {
            // Update ids are counted for each bot.
            id: format!("{}-{}", self.id, id(&update["update_id"])?),
            chat: id(&message["chat"]["id"])?,
            thread: id(&message["message_thread_id"]).filter(|_| message["is_topic_message"] == true),
            user: id(&from["id"])?,
            user_name: from["username"].as_str().or(from["first_name"].as_str()).unwrap_or_default().to_owned(),
            is_private: message["chat"]["type"] == "private",
            is_addressed: is_mentioned || (replies_to_bot && !is_for_other_bot),
            text,
            quoted: replied.and_then(text_of).map(str::to_owned),
            attachments,
        })
    }

    /// Finds `@bot` as a word or after a command, and removes it if it is in the first word.
    fn without_mention(&self, text: &str) -> (String, bool) {
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let is_command = |before: &str| before.starts_with('/') && !before.contains(char::is_whitespace);
        let lower = text.to_ascii_lowercase();
        let mut around = lower.match_indices(&self.mention).map(|(at, it)| (&text[..at], &text[at + it.len()..]));
        match around
            .find(|(before, after)| !after.starts_with(is_name) && (!before.ends_with(is_name) || is_command(before)))
        {
            Some(("", after)) if !after.trim().is_empty() => {
                (after.trim_start_matches([',', ':']).trim().to_owned(), true)
            }
            Some((before, after)) if is_command(before) => (format!("{before}{after}"), true),
            found => (text.to_owned(), found.is_some()),
        }
    }
}

fn text_of(message: &Value) -> Option<&str> {
    message["text"].as_str().or(message["caption"].as_str())
}

fn attachments(message: &Value) -> Vec<Attachment> {
    // A photo comes in several sizes.
    let photo = message["photo"].as_array().and_then(|sizes| sizes.iter().max_by_key(|size| size["width"].as_u64()));
    let files = FILES.iter().map(|(field, usual)| (&message[field], *usual));
    let read = |(file, usual): (&Value, &str)| {
        let content_type = file["mime_type"].as_str().unwrap_or(usual).to_owned();
        Some(Attachment { id: file["file_id"].as_str()?.to_owned(), content_type })
    };
    photo.map(|photo| (photo, "image/jpeg")).into_iter().chain(files).filter_map(read).collect()
}

pub(super) fn id(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

/// The fields of a request that say which chat and topic it is for.
pub(super) fn recipient(to: &ChatMessage) -> Value {
    let number = |id: &str| id.parse::<i64>().map_or_else(|_| json!(id), Value::from);
    let mut fields = json!({"chat_id": number(&to.chat)});
    if let Some(thread) = &to.thread {
        fields["message_thread_id"] = number(thread);
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, more: &Value) -> Option<(String, bool)> {
        let mut message = json!({"chat": {"id": -5, "type": "group"}, "from": {"id": 7}, "text": text});
        message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let bot = Bot::new(&json!({"id": 1, "username": "Way_Bot"}));
        bot.read(&json!({"update_id": 3, "message": message})).map(|it| (it.text, it.is_addressed))
    }

    #[test]
    fn only_the_bots_whole_name_addresses_it() {
        for (text, left, is_addressed) in [
            ("@way_bot, hi", "hi", true),
            ("İ 😀 ask @WAY_BOT.", "İ 😀 ask @WAY_BOT.", true),
            ("/new@way_bot now", "/new now", true),
            ("/new@other_bot", "/new@other_bot", false),
            ("@way_bot2 hi", "@way_bot2 hi", false),
            ("write to me@way_bot", "write to me@way_bot", false),
        ] {
            assert_eq!(read(text, &json!({})), Some((left.to_owned(), is_addressed)));
        }
    }

    #[test]
    fn a_reply_addresses_it_and_a_shared_sender_is_nobody() {
        assert!(read("hi", &json!({"reply_to_message": {"from": {"id": 1}}})).unwrap().1);
        assert!(!read("hi", &json!({"reply_to_message": {"from": {"id": 1}, "forum_topic_created": {}}})).unwrap().1);
        assert_eq!(read("@way_bot hi", &json!({"sender_chat": {"id": -5}})), None);
        assert_eq!(read("@way_bot hi", &json!({"from": {"id": 2, "is_bot": true}})), None);
    }
}
