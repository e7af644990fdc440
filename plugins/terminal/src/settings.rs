//! The part of `terminal` that is the same for every backend.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use waypost_config::{Config, ConfigError, Place, Problem};

const DEFAULT_TIMEOUT_SECONDS: u64 = 180;
const MAX_TIMEOUT_SECONDS: u64 = 3600;

pub(crate) struct Settings {
    pub(crate) cwd: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) uses_worktrees: bool,
}

#[derive(Default, Deserialize)]
struct Section {
    cwd: Option<String>,
    timeout: Option<u64>,
    worktree: Option<bool>,
}

/// `None` if the terminal is off. Hermes Agent's default, `local`, has no sandbox, so it does not turn it on.
pub(crate) fn backend(config: &Config) -> Result<Option<String>, ConfigError> {
    let path = ["terminal", "backend"];
    if config.peek(&path).is_none_or(|name| name == "local") { Ok(None) } else { config.setting(&path) }
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let Section { cwd, timeout, worktree } = config.section("terminal")?;
        // Hermes Agent writes these for "unset".
        let cwd = cwd.filter(|cwd| !matches!(&**cwd, "." | "auto" | "cwd"));
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&timeout) {
            return Err(problem(format!("`timeout` must be from 1 to {MAX_TIMEOUT_SECONDS} seconds")).into());
        }
        if worktree == Some(true) && cwd.is_none() {
            return Err(problem("`worktree` needs `cwd`, the top folder of a git repository".to_owned()).into());
        }
        // Hermes Agent has this key at the top of the file.
        let uses_worktrees = match worktree {
            None => cwd.is_some() && config.section::<bool>("worktree")?,
            Some(choice) => choice,
        };
        Ok(Self { cwd, timeout: Duration::from_secs(timeout), uses_worktrees })
    }
}

/// The absolute path of a file on this machine. A relative one starts from the config's folder.
pub(crate) fn locate(config: &Config, path: &str) -> PathBuf {
    let path = config.file.as_deref().and_then(Path::parent).unwrap_or(config.home.root()).join(config.env.path(path));
    std::path::absolute(&path).unwrap_or(path)
}

pub(crate) fn problem(message: String) -> Problem {
    Problem { place: Place("terminal".to_owned()), message }
}
