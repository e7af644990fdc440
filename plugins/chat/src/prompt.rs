//! Builds the messages that the model gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use waypost_registry::{ChatMessage, Origin};

use crate::conversation::{Conversation, text_of};
use crate::{bot::Bot, error::Error, tools::SKILL_VIEW};

const MAX_ATTACHMENTS: usize = 4;
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_AUDIO_BYTES: usize = 20 << 20;
const MAX_TEXT_BYTES: usize = 128 << 10;
const NOTES_RECALLED: usize = 5;

/// The person's message, with its files fetched and its speech transcribed.
pub(crate) async fn user_message(
    bot: &Bot,
    message: &ChatMessage,
    skill: Option<String>,
    origin: &Origin,
) -> Result<Value, Error> {
    if message.attachments.len() > MAX_ATTACHMENTS || message.text.len() > MAX_TEXT_BYTES {
        return Err(Error::Invalid(format!("a message can have {MAX_ATTACHMENTS} files and 128 KiB of text.")));
    }
    let unreadable =
        || Error::Invalid("I can read only text, images and voice messages, and text only in UTF-8.".to_owned());
    let quote = message.quoted.iter().map(|text| format!("[In reply to: {text:.1000}]"));
    let (mut texts, mut images): (Vec<_>, _) = (skill.into_iter().chain(quote).collect(), Vec::new());
    texts.push(message.text.clone());
    for file in &message.attachments {
        let download = |max_bytes| async move {
            let failed = |why| Error::Invalid(format!("the file could not be fetched: {why}"));
            bot.platform.download(file, max_bytes).await.map_err(failed)
        };
        let content_type = file.content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        match content_type.split_once('/').unwrap_or_default() {
            ("image", "jpeg" | "png" | "gif" | "webp") => {
                let data = BASE64_STANDARD.encode(download(MAX_IMAGE_BYTES).await?);
                let url = format!("data:{content_type};base64,{data}");
                images.push(json!({"type": "image_url", "image_url": {"url": url}}));
            }
            ("audio", _) => {
                let audio = download(MAX_AUDIO_BYTES).await?;
                let mut said = bot.host.transcribe(audio.clone(), &content_type, origin).await;
                if said.as_ref().is_err_and(|error| error.code == "price_unknown")
                    && let Some(origin) = bot.without_default_budget(&message.user, origin).await?
                {
                    said = bot.host.transcribe(audio, &content_type, &origin).await;
                }
                texts.push(said.map_err(|error| Error::Model(format!("transcription failed. {}", error.message)))?);
            }
            ("video" | "image", _) => return Err(unreadable()),
            // Platforms give a script or a config file any type, or none.
            _ => {
                let text = String::from_utf8(download(MAX_TEXT_BYTES).await?.into()).ok();
                let text = text.filter(|text| !text.contains('\0')).ok_or_else(unreadable)?;
                texts.push(format!("<file>\n{}\n</file>", text.trim_start_matches('\u{feff}')));
            }
        }
    }
    texts.retain(|text| !text.trim().is_empty());
    let text = texts.join("\n\n");
    let content = match (text.is_empty(), images.is_empty()) {
        (true, true) => return Err(Error::Invalid("the message has no words.".to_owned())),
        (false, true) => Value::from(text),
        (true, false) => images.into(),
        (false, false) => [json!({"type": "text", "text": text})].into_iter().chain(images).collect(),
    };
    Ok(json!({"role": "user", "content": content}))
}

pub(crate) async fn messages(bot: &Bot, conversation: &Conversation, origin: &Origin) -> Result<Vec<Value>, Error> {
    let mut messages = vec![json!({"role": "system", "content": system(bot, conversation, origin)})];
    messages.extend_from_slice(conversation.recent());
    // Notes come from private conversations too, so they are not offered where others read the answer.
    let has_memory = conversation.is_private && bot.host.tools(origin).iter().any(|tool| tool.name == "memory_search");
    if let Some(last) = messages.last_mut().filter(|_| has_memory) {
        let memory = bot.settings.memory.choose(&bot.host.registries())?;
        let notes = memory.recall(text_of(last), NOTES_RECALLED, origin).await?;
        let notes: String = notes.iter().map(|note| format!("- {}\n", note.text)).collect();
        // A model wrote the notes, so they stay out of the system message.
        let block = format!("\n\n<memory>\n{notes}</memory>");
        match &mut last["content"] {
            _ if notes.is_empty() => {}
            Value::Array(parts) => parts.push(json!({"type": "text", "text": block})),
            Value::String(text) => *text += &block,
            _ => {}
        }
    }
    Ok(messages)
}

fn system(bot: &Bot, conversation: &Conversation, origin: &Origin) -> String {
    let place = if conversation.is_private { "a private chat" } else { "a group, where others read your answers" };
    let mut parts = Vec::from_iter(bot.settings.system_prompt.clone());
    parts.push(format!(
        "You are talking with a person on {}, in {place}. Use simple Markdown, with no tables.",
        bot.name
    ));
    let registries = bot.host.registries();
    let skills = registries.skills.iter().filter(|(name, _)| origin.caller.may_use(name));
    let skills: String = skills.map(|(name, skill)| format!("\n- {name}: {:.300}", skill.description)).collect();
    if !skills.is_empty() {
        parts.push(format!(
            "When one of these skills fits the task, read it with `{SKILL_VIEW}` and follow it:{skills}"
        ));
    }
    parts.join("\n\n")
}
