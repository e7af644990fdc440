//! The plugins that a config switches on, and their processes.

use std::sync::Arc;

use waypost_config::Problem;
use waypost_registry::HookPoint;

use crate::{config::entry::Entry, discovery::Discovered, error::CallError, known_hooks::KnownHooks, process::Process};

pub(crate) struct Enabled {
    pub(crate) found: Discovered,
    pub(crate) entry: Entry,
    pub(crate) process: Option<Arc<Process>>,
    /// Those that its manifest declares, and those of its last good start.
    pub(crate) expected_hooks: Vec<HookPoint>,
    pub(crate) warnings: Vec<String>,
}

impl Enabled {
    /// Why it does not work, if it doesn't.
    pub(crate) fn failure(&self) -> Option<String> {
        match self.process.as_ref().map(|process| process.calls()) {
            Some(Err(CallError::Down(why))) => Some(why),
            _ => self.found.manifest.error.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct PluginSet {
    /// In the order of `plugins.enabled`.
    pub(crate) plugins: Vec<Enabled>,
    /// Enabled, but nowhere to be found.
    pub(crate) missing: Vec<Missing>,
    pub(crate) known_hooks: KnownHooks,
    /// Why `known_hooks` could not be saved.
    pub(crate) save_error: Option<Problem>,
}

pub(crate) struct Missing {
    pub(crate) name: String,
    pub(crate) entry: Entry,
    /// Those that it had when it was last there.
    pub(crate) expected_hooks: Vec<HookPoint>,
}
