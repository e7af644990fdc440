//! Starts the enabled plugins.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use futures_util::future::join_all;
use waypost_config::{Config, ConfigError};

use crate::{
    config::{entry::Entry, settings::Settings},
    discovery::{self},
    enabled::{Enabled, Missing, PluginSet},
    host_slot::HostSlot,
    known_hooks::KnownHooks,
    launch::Launch,
    process::Process,
};

/// A process lives for as long as any registries hold it. So a reload that fails leaves the old ones running, and one
/// that succeeds stops them after the last request that uses them.
#[derive(Default)]
pub(crate) struct Loader {
    pub(crate) host: HostSlot,
    running: Mutex<Vec<Weak<Process>>>,
    /// As the last `prepare` left it.
    loaded: Mutex<Arc<PluginSet>>,
    error: Mutex<Option<ConfigError>>,
}

impl Loader {
    pub(crate) async fn load(&self, config: &Config) {
        let started = self.start(config, &self.loaded()).await;
        let kept = started.map(|loaded| *self.loaded.lock().unwrap_or_else(PoisonError::into_inner) = loaded.into());
        *self.error.lock().unwrap_or_else(PoisonError::into_inner) = kept.err();
    }

    pub(crate) fn loaded(&self) -> Arc<PluginSet> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn error(&self) -> Option<ConfigError> {
        self.error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn start(&self, config: &Config, before: &PluginSet) -> Result<PluginSet, ConfigError> {
        let (settings, mut loaded) = (Settings::read(config)?, PluginSet::default());
        let mut known = KnownHooks::read(&config.home, &before.known_hooks);
        let mut enabled_as = Vec::new();
        let names: Vec<_> = settings.enabled().collect();
        let mut found = if names.is_empty() { Vec::new() } else { discovery::on_disk(config, &settings) };
        // Asking Python for its packages takes a while.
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
            let launch = Launch::of(found, &entry, &settings, config, &mut warnings);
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
                // Code that is cut short still starts. So a guard is forgotten only where somebody has said so.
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
        let running: Vec<_> = self.running().drain(..).filter_map(|process| process.upgrade()).collect();
        join_all(running.iter().map(|process| process.stop())).await;
    }

    fn keep_or_start(&self, launch: Launch) -> Arc<Process> {
        let mut running = self.running();
        running.retain(|process| process.strong_count() > 0);
        let same = running.iter().filter_map(Weak::upgrade).find(|process| *process.launch == launch);
        same.unwrap_or_else(|| {
            let process = Process::start(launch, self.host.clone());
            running.push(Arc::downgrade(&process));
            process
        })
    }

    fn running(&self) -> MutexGuard<'_, Vec<Weak<Process>>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Has the server reload when a plugin's files appear, so that a guard which is put back stops blocking.
fn watch_files(config: &Config, folder: &Path) {
    for file in ["plugin.yaml", "plugin.yml", "__init__.py"] {
        _ = config.read_and_follow(&folder.join(file));
    }
}
