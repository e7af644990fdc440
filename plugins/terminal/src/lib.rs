//! The `terminal` tool, which runs an agent's commands in the backend that the operator chose.
//!
//! `ssh` and `bubblewrap` are the built-in backends, and other plugins can register more. A `worktree` is made and
//! removed by scripts that run in the backend, so it works with any of them.

mod bubblewrap;
mod output;
mod process;
mod settings;
mod shell;
mod ssh;
mod tool;
mod worktree;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError};
use waypost_registry::{Plugin, Registries};

use crate::settings::{Settings, problem};
use crate::{bubblewrap::Bubblewrap, ssh::Ssh, tool::TerminalTool, worktree::Worktrees};

#[derive(Default)]
pub struct Terminal {
    worktrees: Arc<Worktrees>,
}

impl Plugin for Terminal {
    fn name(&self) -> &'static str {
        "terminal"
    }

    /// Only the chosen backend is registered, so that the others' settings are reported as having no effect.
    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        match settings::backend(config)?.as_deref() {
            Some("bubblewrap") => registries.terminal_backends.add("bubblewrap", Arc::new(Bubblewrap::new(config)?)),
            Some("ssh") => registries.terminal_backends.add("ssh", Arc::new(Ssh::new(config)?)),
            _ => {}
        }
        Ok(())
    }

    fn after_registration(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.services.add("terminal", self.worktrees.clone());
        let Some(name) = settings::backend(config)? else { return Ok(()) };
        let Some(backend) = registries.terminal_backends.get(&name).cloned() else {
            let advice = "use ssh or bubblewrap, or enable the plugin that has it, such as hermes-terminal";
            registries.warnings.push(problem(format!("there is no backend `{name:.64}`, so it is off; {advice}")));
            return Ok(());
        };
        let tool = TerminalTool::new(backend, Settings::read(config)?, &registries.skills, self.worktrees.clone());
        registries.tool_providers.add("terminal", Arc::new(tool));
        Ok(())
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.worktrees.stop().boxed()
    }
}
