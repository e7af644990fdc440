//! Runs one agent turn, asks the person about tool calls, and stores the result.

use std::{convert::Infallible, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::sleep;
use waypost_registry::{ChatMessage, Completion, Origin, TurnEvent};

use crate::bot::{Bot, Stage};
use crate::{conversation::Conversation, error::Error, prompt};

const TURN_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const TYPING_INTERVAL: Duration = Duration::from_secs(5);
/// A longer question might be cut, and the person would approve what they have not seen.
const MAX_QUESTION_BYTES: usize = 12_000;

/// How the person's later messages reach a turn in progress.
pub(crate) struct Controls {
    question: Mutex<Option<oneshot::Sender<bool>>>,
    stop: Notify,
    stage: watch::Receiver<Stage>,
}

impl Controls {
    pub(crate) fn new(stage: watch::Receiver<Stage>) -> Self {
        Self { question: Mutex::default(), stop: Notify::new(), stage }
    }

    /// Returns whether a question was waiting for this answer.
    pub(crate) fn decide(&self, is_approved: bool) -> bool {
        self.question.lock().take().is_some_and(|question| question.send(is_approved).is_ok())
    }

    pub(crate) fn stop(&self) {
        self.stop.notify_one();
    }
}

struct Turn<'a> {
    bot: &'a Bot,
    message: &'a ChatMessage,
    controls: &'a Controls,
    origin: Origin,
    conversation: Conversation,
}

/// Returns the reply. However the turn ends, the stored conversation is valid for the next one.
pub(crate) async fn run(
    bot: &Bot,
    message: &ChatMessage,
    skill: Option<String>,
    mut conversation: Conversation,
    controls: &Controls,
) -> Result<String, Error> {
    // `session_search` must be able to see that this conversation is a group's, even in its first turn.
    if !conversation.is_private && conversation.messages.is_empty() {
        conversation.save(bot, &bot.origin(&message.user, &conversation.id)).await?;
    }
    let (origin, before) = (bot.origin(&message.user, &conversation.id), conversation.messages.len());
    let mut turn = Turn { bot, message, controls, origin, conversation };
    let outcome = tokio::select! {
        biased;
        () = controls.stop.notified() => Ok("Stopped.".to_owned()),
        outcome = turn.answer(skill) => outcome,
        () = sleep(TURN_TIMEOUT) => Err(Error::Invalid("the turn took over 30 minutes.".to_owned())),
        never = keep_typing(bot, message, controls) => match never {},
    };
    // A prompt with no output is not stored. If providers reject it, every later prompt would fail too.
    if turn.conversation.messages.len() <= before + 1 {
        return outcome;
    }
    turn.conversation.answer_open_calls();
    match turn.conversation.save(bot, &turn.origin).await {
        Ok(()) => outcome,
        Err(error) => outcome.map(|text| format!("{text}\n\n(This turn could not be saved: {error})")),
    }
}

async fn keep_typing(bot: &Bot, message: &ChatMessage, controls: &Controls) -> Infallible {
    loop {
        if controls.question.lock().is_none() {
            bot.platform.show_typing(message).await;
        }
        sleep(TYPING_INTERVAL).await;
    }
}

impl Turn<'_> {
    async fn answer(&mut self, skill: Option<String>) -> Result<String, Error> {
        let (bot, origin) = (self.bot, &self.origin);
        let prompt = prompt::user_message(bot, self.message, skill, origin).await?;
        self.conversation.add_prompt(prompt);
        let messages = prompt::messages(bot, &self.conversation, origin).await?;
        let model = self.conversation.model(bot, origin);
        let origin = match bot.host.has_price(model, origin).await? {
            true => origin.clone(),
            false => bot.without_default_budget(&self.message.user, origin).await?.unwrap_or_else(|| origin.clone()),
        };
        let body = json!({"model": model, "messages": messages});
        let request = Completion { max_rounds: Some(bot.settings.max_rounds), ..Completion::new(body, origin) };

        let (mut events, mut tool, mut fallback) = (bot.host.run_turn(request, &["*"]), Value::Null, None);
        while let Some(event) = events.next().await {
            match event {
                TurnEvent::FellBack(target) => fallback = Some(target),
                TurnEvent::Planned(message) => {
                    if let Some(text) = message["content"].as_str().filter(|text| !text.trim().is_empty()) {
                        bot.say(self.message, text).await;
                    }
                    self.conversation.messages.push(message);
                }
                TurnEvent::Called { message, .. } => self.conversation.messages.push(message),
                TurnEvent::Calling(mut call) => tool = call["function"]["name"].take(),
                TurnEvent::Asking { arguments, reasons, allow } => {
                    _ = allow.send(self.ask(tool.as_str().unwrap_or_default(), &arguments, &reasons).await);
                }
                TurnEvent::End(outcome) => return self.finish(&outcome?.body["choices"][0], fallback),
                TurnEvent::Routed(_) | TurnEvent::Text(_) | TurnEvent::Thought(_) => {}
            }
        }
        Err(Error::Model("the turn ended with no answer.".to_owned()))
    }

    /// Anything but the person's own yes, in time, is a refusal.
    async fn ask(&self, tool: &str, arguments: &Value, reasons: &[String]) -> bool {
        let Self { bot, message, controls, .. } = self;
        let details = code_block(&format!("{}\n\n{arguments:#}", reasons.join("\n")));
        if details.len() > MAX_QUESTION_BYTES {
            bot.say(message, &format!("A call to `{tool}` needs approval but is too long to show, so I refused it."))
                .await;
            return false;
        }
        let (question, answer) = oneshot::channel();
        *controls.question.lock() = Some(question);
        let text = format!("May I run `{tool}`?\n\n{details}\n\nReply to this message with /approve or /deny.");
        if !bot.say(message, &text).await {
            controls.question.lock().take();
            return false;
        }
        let mut stage = controls.stage.clone();
        let answer = tokio::select! {
            biased;
            answer = answer => answer.ok(),
            () = sleep(APPROVAL_TIMEOUT) => None,
            // No answer can arrive once receiving has stopped.
            _ = stage.wait_for(|stage| *stage != Stage::Running) => None,
        };
        controls.question.lock().take();
        answer == Some(true) && bot.allows(&message.user).await.unwrap_or(false)
    }

    fn finish(&mut self, choice: &Value, fallback: Option<String>) -> Result<String, Error> {
        let message = &choice["message"];
        let said = message["content"].as_str().or(message["refusal"].as_str()).filter(|text| !text.trim().is_empty());
        let has_used_tools = self.conversation.messages.last().is_some_and(|last| last["role"] == "tool");
        let said = said.or(has_used_tools.then_some("(The model used its tools, and wrote nothing more.)"));
        let mut text = said.ok_or_else(|| Error::Model("the model wrote nothing. Try again.".to_owned()))?.to_owned();
        let mut stored = message.clone();
        stored["content"] = text.as_str().into();
        self.conversation.messages.push(stored);
        if let Some("length" | "content_filter") = choice["finish_reason"].as_str() {
            text += "\n\n(The answer was cut short.)";
        }
        // The person can't see response headers, and a fallback must not be silent.
        text.extend(fallback.map(|target| format!("\n\n(Answered by the fallback `{target}`.)")));
        Ok(text)
    }
}

/// Shows text exactly: the fence is longer than any inside it, and characters that reorder or hide text are escaped.
fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let is_hidden = |c| matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}');
    let text: String =
        text.chars().map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.to_string() }).collect();
    format!("{fence}\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_cannot_leave_their_code_block() {
        assert_eq!(super::code_block("```\nrm\u{202e}"), "````\n```\nrm\\u{202e}\n````");
    }
}
