//! One conversation: its prompts, slash commands and choice of model.

use std::{collections::HashSet, sync::Arc};

use agent_client_protocol::v1::schema::*;
use serde_json::json;
use tokio::select;
use tokio::sync::{Mutex, Notify, watch};
use waypost_registry::{Caller, Completion, Host, Origin, SlashCommand};

use crate::turn::{Outcome, Turn};
use crate::{content, editor::Editor, error::Error, servers::Tools, transcript::Transcript};

const MODEL_OPTION: &str = "model";

pub(crate) struct Session {
    host: Arc<dyn Host>,
    editor: Editor,
    tools: Tools,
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
    pub(crate) fn new(host: Arc<dyn Host>, editor: Editor, tools: Tools, transcript: Transcript) -> Self {
        let model = watch::Sender::new(transcript.model.clone());
        let state = Mutex::new(State { transcript, allowed: HashSet::new() });
        Self { host, editor, tools, model, cancel: Arc::default(), state }
    }

    /// Subscribes to cancellation before it returns, so that a cancel before the future's first poll is not missed.
    pub(crate) fn prompt(self: Arc<Self>, prompt: Vec<ContentBlock>) -> impl Future<Output = Outcome> {
        let cancelled = self.cancel.clone().notified_owned();
        async move {
            let Some((command, arguments)) = self.command_in(&prompt) else {
                return self.run_turn(prompt, cancelled).await;
            };
            let origin = self.origin();
            select! {
                biased;
                () = cancelled => Ok(StopReason::Cancelled),
                text = command.run(&arguments, &origin) => {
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
        let setting =
            format!("You are helping in the user's editor. The project's folder is {}.", self.editor.cwd.display());
        let system = json!({"role": "system", "content": setting});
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
        state.transcript.save(&*self.host, &self.editor.session).await
    }

    /// Saves unless a prompt is running. Errors are ignored, since every prompt saves at its end and reports them.
    pub(crate) async fn save_if_idle(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            self.save(&mut state).await.ok();
        }
    }

    /// Parses a registered slash command. Other text that starts with `/`, such as a path, goes to the model.
    fn command_in(&self, prompt: &[ContentBlock]) -> Option<(Arc<dyn SlashCommand>, String)> {
        let ContentBlock::Text(first) = prompt.first()? else { return None };
        let line = first.text.strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        Some((self.host.registries().commands.get(name)?.clone(), arguments.trim().to_owned()))
    }

    pub(crate) fn announce_commands(&self) {
        let describe = |(name, command): (&str, &Arc<dyn SlashCommand>)| {
            let hint = Some(command.arguments()).filter(|hint| !hint.is_empty()).map(UnstructuredCommandInput::new);
            AvailableCommand::new(name, command.description()).input(hint.map(AvailableCommandInput::Unstructured))
        };
        let commands = self.host.registries().commands.iter().map(describe).collect();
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
        let model = model.ok_or(Error::NoOption)?.to_string();
        self.host.resolve(None, Some(&model)).await?;
        self.model.send_replace(model);
        self.save_if_idle().await;
        Ok(SetSessionConfigOptionResponse::new(self.options().await))
    }
}
