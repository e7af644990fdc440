//! The program that runs Python plugins. Its source is passed in environment variables, so nothing is installed.

use std::path::{Path, PathBuf};

use tokio::process::Command;
use waypost_config::Config;
use waypost_registry::Registries;
use waypost_support::PluginIo;

/// The environment variables that an interpreter needs to find its packages.
pub(crate) const VARIABLES: &[&str] = &["PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYENV_VERSION"];

pub(crate) const RUN_HOST: &str = "import os; exec(os.environ.pop('WAYPOST_HOST_BOOT'))";
pub(crate) const LIST_PACKAGED: &str = include_str!("../python/list_packaged.py");
pub(crate) const DEPENDENCIES: &str = include_str!("../python/dependencies.py");

macro_rules! modules {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../python/waypost_host/", $path, ".py")))),*] };
}

#[rustfmt::skip]
const MODULES: &[(&str, &str)] = modules![
    "classes", "context", "environment", "errors", "host", "llm", "loading", "main", "methods", "requirements", "rpc",
    "hermes/auxiliary", "hermes/callers", "hermes/chat", "hermes/config", "hermes/context", "hermes/engine",
    "hermes/imports", "hermes/media", "hermes/memory", "hermes/patches", "hermes/platforms", "hermes/profiles",
    "hermes/results", "hermes/stand_ins", "hermes/terminal", "hermes/threads", "hermes/video", "hermes/web",
];

/// The variables that hold the host's source. Each module has its own, because Linux limits one value to 128 KiB.
pub(crate) fn host_source() -> impl Iterator<Item = (String, &'static str)> {
    let modules =
        MODULES.iter().map(|(path, text)| (format!("WAYPOST_HOST_MODULE_{}", path.replace('/', "__")), *text));
    modules.chain([("WAYPOST_HOST_BOOT".to_owned(), include_str!("../python/boot.py"))])
}

/// A command that runs one of Waypost's own scripts, with `variables` as well as the usual ones.
pub(crate) fn script(config: &Config, python: &Path, source: &str, variables: &[&str]) -> Command {
    let plugin_io = PluginIo::new(&config.env, &Registries::default());
    let mut command = plugin_io.command(python.as_ref(), &[VARIABLES, variables].concat());
    command.args(["-c", source]);
    command
}

/// A plugin's private virtual environment.
pub(crate) struct Venv(pub(crate) PathBuf);

impl Venv {
    pub(crate) fn of(config: &Config, plugin: &str) -> Self {
        let folder = config.home.root().join("plugin-venvs").join(plugin.replace('/', "__"));
        Self(std::path::absolute(&folder).unwrap_or(folder))
    }

    /// This file is written after each install that succeeds, so that a half-made environment is never used.
    pub(crate) fn marker(&self) -> PathBuf {
        self.0.join("waypost-ready-v1")
    }

    /// Returns its interpreter if it is ready, and watches it so that a running server reloads after an install.
    pub(crate) fn python(&self, config: &Config) -> Option<PathBuf> {
        config.read_and_watch(&self.marker()).ok()?.map(|_| self.0.join("bin/python"))
    }
}
