//! Answers each conversation's messages in order, and different conversations at the same time.

use std::collections::{HashMap, VecDeque};
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use waypost_registry::{ChatMessage, store::StoreError};
use waypost_support::documents::{expiring, read};

use crate::bot::{Bot, Stage};
use crate::{commands, conversation, turn::Controls};

const MAX_CONVERSATIONS: usize = 256;
const MAX_WAITING: usize = 32;
const UNANSWERED_TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// A conversation with a message that is being answered.
struct Active {
    controls: Arc<Controls>,
    waiting: VecDeque<ChatMessage>,
    /// How many messages did not fit in `waiting`.
    dropped: usize,
}

/// Returns when `messages` is closed and all are answered. The turns run in `tasks`.
pub(crate) async fn answer_all(
    bot: &watch::Receiver<Bot>,
    stage: &watch::Receiver<Stage>,
    mut messages: mpsc::Receiver<ChatMessage>,
    tasks: &mut JoinSet<String>,
) {
    let mut active = HashMap::<String, Active>::new();
    loop {
        let (key, message, waiting, dropped) = tokio::select! {
            Some(message) = messages.recv(), if active.len() < MAX_CONVERSATIONS => {
                let key = conversation::key(&bot.borrow().name, &message);
                if let Some(conversation) = active.get_mut(&key) {
                    conversation.add(message);
                    continue;
                }
                (key, message, VecDeque::new(), 0)
            }
            Some(Ok(key)) = tasks.join_next() => {
                let Some(Active { mut waiting, dropped, .. }) = active.remove(&key) else { continue };
                let Some(next) = waiting.pop_front() else { continue };
                (key, next, waiting, dropped)
            }
            else => return,
        };
        let (bot, controls) = (bot.borrow().clone(), Arc::new(Controls::new(stage.clone())));
        active.insert(key.clone(), Active { controls: controls.clone(), waiting, dropped: 0 });
        tasks.spawn(async move {
            // The key must come back whatever happens, or the conversation would wait for ever.
            AssertUnwindSafe(answer(&bot, &key, &message, &controls, dropped)).catch_unwind().await.ok();
            key
        });
    }
}

impl Active {
    /// An answer to a question and a request to stop can't wait for the turn that they are about.
    fn add(&mut self, message: ChatMessage) {
        let text = message.text.trim().to_lowercase();
        let is_taken = match text.trim_end_matches(['.', '!']) {
            "/approve" | "approve" | "yes" => self.controls.decide(true),
            "/deny" | "deny" | "no" => self.controls.decide(false),
            "/stop" => {
                self.waiting.clear();
                self.controls.stop();
                true
            }
            // Any other answer to a question is not a yes. It also goes to the model, in the next turn.
            _ => {
                self.controls.decide(false);
                false
            }
        };
        match is_taken {
            true => {}
            false if self.waiting.len() < MAX_WAITING => self.waiting.push_back(message),
            false => self.dropped += 1,
        }
    }
}

async fn answer(bot: &Bot, key: &str, message: &ChatMessage, controls: &Controls, dropped: usize) {
    let unanswered = unanswered(bot);
    bot.store.put(&unanswered, &expiring(key, (&message.chat, &message.thread), UNANSWERED_TTL)).await.ok();
    if dropped > 0 {
        bot.say(message, &format!("Too many messages were waiting, so I left out the last {dropped}.")).await;
    }
    let reply = commands::handle(bot, message, controls).await;
    // Before the reply, so that a crash can't report a message as unanswered when it was answered.
    bot.store.delete(&unanswered, key).await.ok();
    if let Some(text) = reply.unwrap_or_else(|error| Some(format!("I could not answer: {error}")))
        && !bot.say(message, &text).await
    {
        bot.say(message, "My last reply may not have reached you. Ask me to repeat it.").await;
    }
}

/// Tells the people whose turn was cut off when a process stopped. It is not run again, as its tools may have run.
pub(crate) async fn report_interrupted(bot: &Bot) -> Result<(), StoreError> {
    for document in bot.store.documents(&unanswered(bot)).await? {
        let (chat, thread) = read(&document)?;
        bot.store.delete(&unanswered(bot), &document.name).await?;
        let text = "I was restarted before I could answer. Please send your message again.";
        bot.say(&ChatMessage { chat, thread, ..ChatMessage::default() }, text).await;
    }
    Ok(())
}

fn unanswered(bot: &Bot) -> String {
    format!("chat_unanswered:{}", bot.name)
}
