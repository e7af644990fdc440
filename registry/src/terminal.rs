//! Places where the `terminal` tool can run a command.

use std::{path::PathBuf, time::Duration};

use futures_util::future::BoxFuture;
use serde::Deserialize;

use crate::Origin;

pub trait TerminalBackend: Send + Sync {
    /// Runs a script with `sh` and no input. It must enforce the timeout, and give the script none of Waypost's
    /// secrets. Dropping the future stops the script. An error means that the backend failed, not the script.
    fn run<'a>(&'a self, script: &'a Script, origin: &'a Origin) -> BoxFuture<'a, Result<ScriptOutput, TerminalError>>;
}

pub struct Script {
    pub text: String,
    /// The operator's `terminal.cwd`, where the script starts. Without it, the backend chooses.
    pub cwd: Option<String>,
    pub timeout: Duration,
    /// If there are any, a sandbox shows only these parts of `cwd`. A later one overrides an earlier one.
    pub mounts: Vec<Mount>,
    /// The folders of the caller's skills, for a backend that can show this machine's files.
    pub skill_folders: Vec<PathBuf>,
}

pub struct Mount {
    /// Relative to `cwd`.
    pub path: String,
    pub is_writable: bool,
}

#[derive(Deserialize)]
pub struct ScriptOutput {
    /// Standard output and standard error together.
    pub output: String,
    /// `None` if it was stopped at the timeout.
    pub exit_code: Option<i32>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TerminalError(pub String);
