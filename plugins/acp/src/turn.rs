//! Runs one agent turn: streams it to the editor, asks for tool permissions, and adds it to the transcript.

use std::mem;

use agent_client_protocol::v1::schema::*;
use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use tokio::select;
use waypost_registry::TurnEvent;

use crate::editor::{Editor, Permission};
use crate::{content, error::Error, files, session::State};

const CANCELLED_RESULT: &str = "The user cancelled the turn before this call had a result.";

pub(crate) type Outcome = Result<StopReason, Error>;

pub(crate) struct Turn<'a> {
    editor: &'a Editor,
    state: &'a mut State,
    route: String,
    /// Text that the editor has been sent, but that is not yet in the transcript.
    text: String,
    /// The call in progress, and its tool's name.
    call: Option<(ToolCallId, String)>,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(editor: &'a Editor, state: &'a mut State) -> Self {
        Self { editor, state, route: String::new(), text: String::new(), call: None }
    }

    /// Consumes the turn's events. However the turn ends, the transcript is left valid for the next prompt.
    pub(crate) async fn follow(mut self, events: BoxStream<'static, TurnEvent>, cancelled: impl Future) -> Outcome {
        let before = self.state.transcript.messages.len();
        let outcome = select! {
            biased;
            _ = cancelled => Ok(StopReason::Cancelled),
            outcome = self.read(events) => outcome,
        };
        if let Some((id, _)) = &self.call {
            self.editor.update_call(id, content::result(&json!({"content": CANCELLED_RESULT}), true));
        }
        let transcript = &mut self.state.transcript;
        transcript.answer_open_calls(CANCELLED_RESULT);
        if !self.text.is_empty() {
            transcript.messages.push(json!({"role": "assistant", "content": self.text}));
        }
        // Drop a prompt that failed with no output. If providers reject it, every later prompt would fail too.
        if outcome.is_err() && transcript.messages.len() == before {
            transcript.messages.pop();
        }
        outcome
    }

    async fn read(&mut self, mut events: BoxStream<'static, TurnEvent>) -> Outcome {
        while let Some(event) = events.next().await {
            match event {
                // An editor can't see response headers, so show the route as a thought. A fallback must not be silent.
                TurnEvent::Routed(route) if route != self.route => {
                    self.editor.think(format!("Waypost: {route}\n\n"));
                    self.route = route;
                }
                TurnEvent::Routed(_) | TurnEvent::FellBack(_) => {}
                TurnEvent::Thought(thought) => self.editor.think(thought),
                TurnEvent::Text(text) => {
                    self.text += &text;
                    self.editor.say(text);
                }
                TurnEvent::Planned(message) => {
                    self.text.clear();
                    self.state.transcript.messages.push(message);
                }
                TurnEvent::Calling(call) => {
                    let call = content::tool_call(self.editor, &call);
                    self.call = Some((call.tool_call_id.clone(), call.name.clone().unwrap_or_default()));
                    self.editor.show(SessionUpdate::ToolCall(call));
                }
                TurnEvent::Asking { arguments, reasons, allow } => match self.ask(arguments, reasons).await {
                    Permission::Cancelled => break,
                    permission => _ = allow.send(permission != Permission::Refused),
                },
                TurnEvent::Called { message, is_error } => {
                    if let Some((id, _)) = self.call.take() {
                        self.editor.update_call(&id, content::result(&message, is_error));
                    }
                    self.state.transcript.add_result(message, is_error);
                }
                TurnEvent::End(outcome) => return Ok(self.finish(&outcome?.body["choices"][0])),
            }
        }
        Ok(StopReason::Cancelled)
    }

    /// A hook's `reasons` are about this one call, so the user is asked even if the tool was allowed for the session.
    async fn ask(&mut self, arguments: Value, reasons: Vec<String>) -> Permission {
        let Some((id, name)) = &self.call else { return Permission::Refused };
        let permission = if reasons.is_empty() && self.state.allowed.contains(name) {
            Permission::Always
        } else {
            let diff = files::preview(self.editor, name, &arguments).await;
            let call = content::describe(self.editor, id.clone(), name, arguments);
            let reasons = reasons.into_iter().map(ToolCallContent::from);
            self.editor.ask(call.content(reasons.chain(diff.map(Into::into)).collect())).await
        };
        if permission == Permission::Always {
            self.state.allowed.insert(name.clone());
        }
        if matches!(permission, Permission::Once | Permission::Always) {
            self.editor.update_call(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
        }
        permission
    }

    fn finish(&mut self, choice: &Value) -> StopReason {
        // Providers refuse a history with an empty message in it.
        if !mem::take(&mut self.text).is_empty() && choice["message"].is_object() {
            self.state.transcript.messages.push(choice["message"].clone());
        }
        match choice["finish_reason"].as_str() {
            Some("length") => StopReason::MaxTokens,
            Some("content_filter") => StopReason::Refusal,
            _ => StopReason::EndTurn,
        }
    }
}
