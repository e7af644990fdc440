//! Records each plugin's hooks in the home, so that a missing guard still blocks after a restart.
//!
//! The file is outside `plugins/`, so that it survives the loss of that folder.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use waypost_config::{Home, Place, Problem, write_private};
use waypost_registry::HookPoint;

use crate::registration::hook_point;

const FILE: &str = "plugin-hooks.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Deserialize, PartialEq, Serialize)]
struct Stored {
    version: u32,
    /// The hooks that requests wait for, keyed by the plugin's name in `plugins.enabled`.
    plugins: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
pub(crate) struct KnownHooks {
    file: PathBuf,
    /// `None` if the file exists but cannot be read.
    on_disk: Option<Stored>,
    /// Hooks seen since Waypost started. They apply even if the file cannot be written.
    learned: BTreeMap<String, Vec<String>>,
}

impl KnownHooks {
    pub(crate) fn read(home: &Home, earlier: &Self) -> Self {
        let file = home.root().join(FILE);
        let empty = Stored { version: FORMAT_VERSION, plugins: BTreeMap::new() };
        let on_disk = match fs::read(&file) {
            Ok(bytes) => serde_json::from_slice(&bytes).ok().filter(|it: &Stored| it.version == FORMAT_VERSION),
            Err(error) => (error.kind() == io::ErrorKind::NotFound).then_some(empty),
        };
        Self { file, on_disk, learned: earlier.learned.clone() }
    }

    /// Returns the plugin's recorded hooks. If the file is unreadable, returns every guard, so as to fail closed.
    pub(crate) fn of(&self, plugin: &str) -> Vec<HookPoint> {
        let names = match (self.learned.get(plugin), &self.on_disk) {
            (Some(names), _) => Some(names),
            (None, Some(stored)) => stored.plugins.get(plugin),
            (None, None) => return HookPoint::GUARDS.into(),
        };
        names.into_iter().flatten().filter_map(|name| hook_point(name)).collect()
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.on_disk.is_some()
    }

    pub(crate) fn set(&mut self, plugin: &str, hooks: &[HookPoint]) {
        let awaited = hooks.iter().filter(|point| point.is_awaited());
        self.learned.insert(plugin.to_owned(), awaited.map(|point| point.name()).collect());
    }

    /// Writes the file, if its content has changed.
    pub(crate) fn save(&self) -> Result<(), Problem> {
        let problem = |message| Problem { place: Place(self.file.display().to_string()), message };
        let Some(on_disk) = &self.on_disk else {
            let message = "cannot be read, so any plugin that does not start blocks as a guard; delete the file";
            return Err(problem(message.to_owned()));
        };
        let mut stored = on_disk.clone();
        stored.plugins.extend(self.learned.clone());
        stored.plugins.retain(|_, hooks| !hooks.is_empty());
        if stored == *on_disk {
            return Ok(());
        }
        let written = serde_json::to_vec_pretty(&stored).map_err(io::Error::from);
        let why = "cannot be written, so after a restart only its manifest tells what a plugin guards";
        written.and_then(|bytes| write_private(&self.file, &bytes)).map_err(|error| problem(format!("{why}: {error}")))
    }
}
