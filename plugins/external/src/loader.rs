//! Starts the plugins that the config enables, and reuses their processes across reloads.

use std::path::Path;
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;
use waypost_config::{Config, ConfigError, Problem};
use waypost_registry::HookPoint;

use crate::discovery::{self, Discovered};
use crate::{config::Settings, config::entry::Entry, error::CallError, host_slot::HostSlot, known_hooks::KnownHooks};
use crate::{launch::Launch, process::Process};

pub(crate) struct Enabled {
    pub(crate) found: Discovered,
    pub(crate) entry: Entry,
    pub(crate) process: Option<Arc<Process>>,
    /// The hooks that its manifest declares, plus those recorded at its last successful start.
    pub(crate) expected_hooks: Vec<HookPoint>,
    pub(crate) warnings: Vec<String>,
}

impl Enabled {
    /// Returns why the plugin is not working, or `None` if it is.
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
    /// Plugins that are enabled but not installed.
    pub(crate) missing: Vec<Missing>,
    known_hooks: KnownHooks,
    /// Why `known_hooks` could not be saved.
    pub(crate) save_error: Option<Problem>,
}

pub(crate) struct Missing {
    pub(crate) name: String,
    pub(crate) entry: Entry,
    /// The hooks recorded when it was last installed.
    pub(crate) expected_hooks: Vec<HookPoint>,
}

/// A process runs for as long as a set of registries refers to it. So a failed reload leaves the old processes running,
/// and a successful one stops them after the last request that uses them.
pub(crate) struct Loader {
    pub(crate) host: HostSlot,
    /// The key variables of the providers that built-in plugins add.
    provider_keys: Vec<&'static str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Vec<Weak<Process>>,
    /// The result of the last load that succeeded.
    loaded: Arc<PluginSet>,
    /// Set if the last load failed.
    error: Option<ConfigError>,
}

impl Loader {
    pub(crate) fn new(provider_keys: Vec<&'static str>) -> Self {
        Self { host: HostSlot::default(), provider_keys, state: Mutex::default() }
    }

    pub(crate) async fn load(&self, config: &Config) {
        let before = self.state.lock().loaded.clone();
        let started = self.start(config, &before).await;
        let mut state = self.state.lock();
        state.error = started.map(|loaded| state.loaded = loaded.into()).err();
    }

    pub(crate) fn loaded(&self) -> Result<Arc<PluginSet>, ConfigError> {
        let state = self.state.lock();
        state.error.clone().map_or_else(|| Ok(state.loaded.clone()), Err)
    }

    async fn start(&self, config: &Config, before: &PluginSet) -> Result<PluginSet, ConfigError> {
        let (settings, mut loaded) = (Settings::read(config)?, PluginSet::default());
        let mut known = KnownHooks::read(&config.home, &before.known_hooks);
        let mut enabled_as = Vec::new();
        let names: Vec<_> = settings.enabled().collect();
        let mut found = if names.is_empty() { Vec::new() } else { discovery::on_disk(config, &settings) };
        // Listing Python's entry points is slow, so do it only if an enabled plugin was not found on disk.
        if !names.iter().all(|name| found.iter().any(|found| found.is_called(name))) {
            found = discovery::all(config, &settings).await;
        }
        for name in names {
            let Some(found) = found.iter().find(|found| found.is_called(name)) else {
                watch_files(config, &discovery::plugins_folder(&config.home).join(name));
                let (entry, expected_hooks) = (Entry::read(config, name)?, known.of(name));
                loaded.missing.push(Missing { name: name.to_owned(), entry, expected_hooks });
                continue;
            };
            if !found.is_enabled(&settings) || loaded.plugins.iter().any(|other| other.found.name == found.name) {
                continue;
            }
            let (entry, mut warnings) = (Entry::read(config, &found.name)?, Vec::new());
            let launch = Launch::of(found, &entry, &settings, config, &self.provider_keys, &mut warnings);
            if let Some(folder) = found.folder().filter(|_| launch.is_none()) {
                watch_files(config, folder);
            }
            let process = launch.filter(|_| found.manifest.error.is_none()).map(|launch| self.keep_or_start(launch));
            loaded.plugins.push(Enabled { found: found.clone(), entry, process, expected_hooks: Vec::new(), warnings });
            enabled_as.push(name);
        }
        join_all(loaded.plugins.iter().flat_map(|plugin| &plugin.process).map(|process| process.first_start())).await;
        for (plugin, name) in loaded.plugins.iter_mut().zip(enabled_as) {
            let registration = plugin.process.as_ref().and_then(|process| process.registration());
            let mut hooks = known.of(name);
            if let Some(registration) = registration {
                // A truncated source file can start and register no guard. So a recorded guard is dropped only if the
                // manifest lists the hooks that remain, or `on_failure` allows it.
                let is_listed = plugin.found.manifest.hooks().next().is_some();
                hooks.retain(|point| known.is_readable() && !is_listed && plugin.entry.blocks_on_failure(*point));
                hooks.extend(registration.hook_points());
            }
            hooks.extend(plugin.found.manifest.hooks());
            hooks.sort_by_key(|point| *point as u8);
            hooks.dedup();
            known.set(name, &hooks);
            plugin.expected_hooks = hooks;
        }
        Ok(PluginSet { save_error: known.save().err(), known_hooks: known, ..loaded })
    }

    pub(crate) async fn stop(&self) {
        let running: Vec<_> = self.state.lock().running.drain(..).filter_map(|process| process.upgrade()).collect();
        join_all(running.iter().map(|process| process.stop())).await;
    }

    fn keep_or_start(&self, launch: Launch) -> Arc<Process> {
        let running = &mut self.state.lock().running;
        running.retain(|process| process.strong_count() > 0);
        let same = running.iter().filter_map(Weak::upgrade).find(|process| *process.launch == launch);
        same.unwrap_or_else(|| {
            let process = Process::start(launch, self.host.clone());
            running.push(Arc::downgrade(&process));
            process
        })
    }
}

/// Reloads the server when a plugin's files appear, so that restoring a missing guard unblocks requests.
fn watch_files(config: &Config, folder: &Path) {
    for file in ["plugin.yaml", "plugin.yml", "__init__.py"] {
        _ = config.read_and_watch(&folder.join(file));
    }
}
