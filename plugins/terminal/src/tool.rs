//! The `terminal` tool. Its name, arguments and result are Hermes Agent's, so that skills and guards work unchanged.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};
use waypost_registry::{Origin, Registry, Script, ScriptOutput, Skill, TerminalBackend, TerminalError};
use waypost_registry::{Tool, ToolOutput, ToolProvider};

use crate::{output::BoundedOutput, settings::Settings, shell, worktree::Worktrees};

const MAX_RUNNING: usize = 16;
/// Linux limits one argument of a program to 128 KiB.
const MAX_SCRIPT_BYTES: usize = 100 << 10;
/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;

pub(crate) struct TerminalTool {
    tool: Arc<Tool>,
    backend: Arc<dyn TerminalBackend>,
    settings: Settings,
    skill_folders: Vec<(String, PathBuf)>,
    worktrees: Arc<Worktrees>,
    permits: Semaphore,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout: Option<f64>,
    workdir: Option<String>,
    background: Option<bool>,
}

impl TerminalTool {
    pub(crate) fn new(
        backend: Arc<dyn TerminalBackend>,
        settings: Settings,
        skills: &Registry<Skill>,
        worktrees: Arc<Worktrees>,
    ) -> Self {
        let description = "Runs a shell command, with no input. Each call is a new shell: files in the working folder \
            stay, but variables, `cd` and background processes do not.";
        let properties = json!({
            "command": {"type": "string"},
            "timeout": {"type": "integer", "description": format!("Seconds, at most {}", settings.timeout.as_secs())},
            "workdir": {"type": "string", "description": "The folder to run in, if not the working folder"},
        });
        let parameters = json!({"type": "object", "properties": properties, "required": ["command"]});
        let tool = Arc::new(Tool { name: "terminal".to_owned(), description: description.to_owned(), parameters });
        let skill_folders = skills.iter().filter_map(|(name, it)| Some((name.to_owned(), it.folder()?.to_owned())));
        Self {
            tool,
            backend,
            settings,
            skill_folders: skill_folders.collect(),
            worktrees,
            permits: Semaphore::new(MAX_RUNNING),
        }
    }

    fn script(&self, arguments: Value, origin: &Origin) -> Result<Script, TerminalError> {
        let invalid = |why: &str| TerminalError(why.to_owned());
        let Arguments { command, timeout, workdir, background } = serde_json::from_value(arguments)
            .map_err(|_| invalid("`command` and `workdir` must be text, and `timeout` a number of seconds"))?;
        if background == Some(true) {
            return Err(invalid("background commands are not supported; run it in the foreground"));
        }
        let mut text = workdir.filter(|it| !it.is_empty()).as_deref().map(shell::change_folder).unwrap_or_default();
        text += &format!("exec \"$(command -v bash || echo sh)\" -c -- {}", shell::quote(&command));
        if command.trim().is_empty() || text.contains('\0') || text.len() > MAX_SCRIPT_BYTES {
            return Err(invalid("`command` must be text of up to 100 KiB, with no NUL character"));
        }
        let most = self.settings.timeout;
        let timeout = timeout.map_or(most, |seconds| Duration::from_secs_f64(seconds.clamp(1.0, most.as_secs_f64())));
        let granted = self.skill_folders.iter().filter(|(name, _)| origin.caller.may_use(name));
        let skill_folders = granted.map(|(_, folder)| folder.clone()).collect();
        Ok(Script { text, cwd: self.settings.cwd.clone(), timeout, mounts: Vec::new(), skill_folders })
    }

    async fn run(&self, arguments: Value, origin: &Origin) -> Result<(ScriptOutput, Duration), TerminalError> {
        let script = self.script(arguments, origin)?;
        let time_limit = script.timeout;
        let busy = |_| TerminalError(format!("{MAX_RUNNING} other commands are running; try again later"));
        let _permit = timeout(time_limit, self.permits.acquire()).await.map_err(busy)?;
        let output = match self.settings.uses_worktrees {
            true => self.worktrees.run(&self.backend, script, origin).await?,
            false => self.backend.run(&script, origin).await?,
        };
        Ok((output, time_limit))
    }
}

impl ToolProvider for TerminalTool {
    fn tools(&self) -> Vec<Arc<Tool>> {
        vec![self.tool.clone()]
    }

    fn call<'a>(&'a self, _: &'a Tool, arguments: Value, origin: &'a Origin) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            let (output, exit_code, error) = match self.run(arguments, origin).await {
                Ok((ScriptOutput { output, exit_code: Some(code) }, _)) => (output, code, None),
                Ok((ScriptOutput { output, exit_code: None }, time_limit)) => {
                    (output, TIMED_OUT, Some(format!("it was stopped after {} seconds", time_limit.as_secs())))
                }
                Err(TerminalError(why)) => (String::new(), -1, Some(why)),
            };
            let result = json!({"output": BoundedOutput::bound(output), "exit_code": exit_code, "error": error});
            ToolOutput { is_error: error.is_some(), ..ToolOutput::text(result.to_string()) }
        })
    }
}
