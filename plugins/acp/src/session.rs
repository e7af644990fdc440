//! One conversation: its prompts, slash commands and choice of model.

use std::{collections::HashSet, sync::Arc};

use agent_client_protocol::v1::schema::*;
use serde_json::json;
use tokio::select;
use tokio::sync::{Mutex, Notify, watch};
use waypost_registry::{Caller, Completion, Host, Origin};

use crate::turn::{Outcome, Turn};
use crate::{content, editor::Editor, error::Error, listing, servers::Tools, transcript::Transcript};

const MODEL_OPTION: &str = "model";

pub(crate) struct Session {
    host: Arc<dyn Host>,
    editor: Editor,
    tools: Tools,
    system_prompt: String,
    /// Kept outside `state`, so that the model can be changed while a prompt runs.
    model: watch::Sender<String>,
    cancel: Arc<Notify>,
    /// Locked for the whole duration of a prompt.
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) transcript: Transcript,
    /// Tools that the user has allowed for as long as the session is open.
    pub(crate) allowed: HashSet<String>,
}

impl Session {
    pub(crate) fn new(
        host: Arc<dyn Host>,
        editor: Editor,
        tools: Tools,
        system_prompt: String,
        transcript: Transcript,
    ) -> Self {
        let model = watch::Sender::new(transcript.model.clone());
        let state = Mutex::new(State { transcript, allowed: HashSet::new() });
        Self { host, editor, tools, system_prompt, model, cancel: Arc::default(), state }
    }

    /// Subscribes to cancellation before it returns, so that a cancel before the future's first poll is not missed.
    pub(crate) fn prompt(self: Arc<Self>, prompt: Vec<ContentBlock>) -> impl Future<Output = Outcome> {
        let cancelled = self.cancel.clone().notified_owned();
        async move {
            let (name, arguments) = command_in(&prompt).unwrap_or_default();
            if name == MODEL_OPTION {
                return self.model_command(arguments).await.map(|()| StopReason::EndTurn);
            }
            // Other text that starts with `/`, such as a path, goes to the model.
            let Some(command) = self.host.registries().commands.get(name).cloned() else {
                return self.run_turn(prompt, cancelled).await;
            };
            let origin = self.origin();
            select! {
                biased;
                () = cancelled => Ok(StopReason::Cancelled),
                text = command.run(arguments, &origin) => {
                    self.editor.say(text.map_err(Error::Command)?);
                    Ok(StopReason::EndTurn)
                }
            }
        }
    }

    async fn run_turn(&self, prompt: Vec<ContentBlock>, cancelled: impl Future) -> Outcome {
        let mut state = self.state.lock().await;
        state.transcript.add_prompt(content::user_message(prompt)?)?;
        let events = self.host.interactive_turn(self.request(&state.transcript), &self.tools);
        let outcome = Turn::new(&self.editor, &mut state).follow(events, cancelled).await;
        if let Err(error) = self.save(&mut state).await {
            self.editor.say(format!("\n\nWaypost could not save this turn. {error}"));
        }
        outcome
    }

    fn request(&self, transcript: &Transcript) -> Completion {
        let system = json!({"role": "system", "content": self.system_prompt});
        let messages: Vec<_> = [&system].into_iter().chain(&transcript.messages).collect();
        let body = json!({"model": *self.model.borrow(), "messages": messages, "stream": true});
        Completion::new(body, self.origin())
    }

    fn origin(&self) -> Origin {
        let session = Some(self.editor.session.0.clone());
        Origin { session, surface: Some("acp".into()), ..Origin::new(Caller::Operator) }
    }

    pub(crate) fn cancel(&self) {
        self.cancel.notify_waiters();
    }

    /// Cancels the running prompt, if any, and waits until its transcript is saved.
    pub(crate) async fn cancel_and_wait(&self) {
        self.cancel();
        drop(self.state.lock().await);
    }

    async fn save(&self, state: &mut State) -> Result<(), Error> {
        state.transcript.model.clone_from(&self.model.borrow());
        state.transcript.save(&*self.host, &self.editor.session).await?;
        listing::record(&*self.host, &self.editor, &state.transcript).await
    }

    /// Saves unless a prompt is running. Errors are ignored, since every prompt saves at its end and reports them.
    pub(crate) async fn save_if_idle(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            self.save(&mut state).await.ok();
        }
    }

    async fn model_command(&self, model: &str) -> Result<(), Error> {
        if !model.is_empty() {
            self.set_model(model.to_owned()).await?;
            self.editor.show(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options().await)));
        }
        self.editor.say(format!("The model is `{}`.", *self.model.borrow()));
        Ok(())
    }

    async fn set_model(&self, model: String) -> Result<(), Error> {
        self.host.resolve(None, Some(&model)).await?;
        self.model.send_replace(model);
        self.save_if_idle().await;
        Ok(())
    }

    pub(crate) fn announce_commands(&self) {
        let describe = |name: &str, description: &str, hint: &str| {
            let hint = Some(hint).filter(|hint| !hint.is_empty()).map(UnstructuredCommandInput::new);
            AvailableCommand::new(name, description).input(hint.map(AvailableCommandInput::Unstructured))
        };
        let (registries, mut commands) =
            (self.host.registries(), vec![describe(MODEL_OPTION, "Show or change the model", "NAME")]);
        let added = registries.commands.iter().filter(|(name, _)| *name != MODEL_OPTION);
        commands.extend(added.map(|(name, command)| describe(name, command.description(), command.arguments())));
        self.editor.show(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
    }

    pub(crate) async fn options(&self) -> Vec<SessionConfigOption> {
        let listed = self.host.models().await;
        let (current, mut seen) = (self.model.borrow().clone(), HashSet::new());
        let names = ["auto".to_owned()].into_iter().chain(listed).chain([current.clone()]);
        let choice = |name: String| SessionConfigSelectOption::new(name.clone(), name);
        let choices: Vec<_> = names.filter(|name| seen.insert(name.clone())).map(choice).collect();
        let picker = SessionConfigOption::select(MODEL_OPTION, "Model", current, choices);
        vec![picker.category(SessionConfigOptionCategory::Model)]
    }

    pub(crate) async fn choose_model(
        &self,
        request: SetSessionConfigOptionRequest,
    ) -> Result<SetSessionConfigOptionResponse, Error> {
        let model = request.value.as_value_id().filter(|_| &*request.config_id.0 == MODEL_OPTION);
        self.set_model(model.ok_or(Error::NoOption)?.to_string()).await?;
        Ok(SetSessionConfigOptionResponse::new(self.options().await))
    }
}

/// The name and the arguments of what may be a slash command.
fn command_in(prompt: &[ContentBlock]) -> Option<(&str, &str)> {
    let ContentBlock::Text(first) = prompt.first()? else { return None };
    let line = first.text.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((name, arguments.trim()))
}
