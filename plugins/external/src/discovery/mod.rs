//! Finds installed plugins, without running any of their code.

mod manifest;

use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, env, fs, time::Duration};

use serde::{Deserialize, Serialize};
use waypost_config::{Config, Home};

use self::manifest::Manifest;
use crate::{config::Settings, python};

/// The source of the plugins that come with Hermes Agent.
pub(crate) const HERMES_PACKAGE: &str = "hermes-agent";
const PROGRAM_PREFIX: &str = "waypost-plugin-";
const SCAN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Discovered {
    /// The name to use in `plugins.enabled`.
    pub(crate) name: String,
    pub(crate) source: &'static str,
    pub(crate) location: Location,
    pub(crate) manifest: Manifest,
}

#[derive(Clone)]
pub(crate) enum Location {
    Folder(PathBuf),
    Program(PathBuf),
    /// `module`, `module:attribute` or `module.attribute`.
    EntryPoint(String),
}

impl Discovered {
    fn new(name: &str, source: &'static str, location: Location) -> Self {
        Self { name: name.to_owned(), source, location, manifest: Manifest::default() }
    }

    /// Treats a name such as `package.module.Class` as a Python import path. Returns `None` for any other name.
    pub(crate) fn by_dotted_path(name: &str) -> Option<Self> {
        let is_identifier = |part: &str| {
            part.starts_with(|c: char| !c.is_numeric()) && part.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let is_dotted = name.contains('.') && name.split('.').all(is_identifier);
        is_dotted.then(|| Self::new(name, "dotted path", Location::EntryPoint(name.to_owned())))
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        if let Location::Folder(folder) = &self.location { Some(folder) } else { None }
    }

    pub(crate) fn is_python(&self) -> bool {
        match &self.location {
            Location::Folder(_) if !self.manifest.command.is_empty() => false,
            Location::Folder(folder) if folder.join("__init__.py").exists() => true,
            Location::Folder(folder) => {
                fs::read_to_string(folder.join("pyproject.toml")).is_ok_and(|it| it.contains("hermes_agent.plugins"))
            }
            Location::Program(_) => false,
            Location::EntryPoint(_) => true,
        }
    }

    /// Reads the record, and watches it so that a running server reloads after `waypost plugins update`.
    pub(crate) fn installed(&self, config: &Config) -> Option<Installed> {
        let file = Installed::file(self.folder().filter(|_| self.source == "home")?);
        serde_json::from_str(&config.read_and_watch(&file).ok()??).ok()
    }

    /// A plugin in a category folder has two names: `category/folder`, and the one in its manifest.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.manifest.name.as_deref() == Some(name)
    }

    pub(crate) fn is_enabled(&self, settings: &Settings) -> bool {
        settings.enabled().any(|name| self.is_called(name)) && !self.names().any(|name| settings.is_disabled(name))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.manifest.name).map(String::as_str)
    }
}

pub(crate) fn plugins_folder(home: &Home) -> PathBuf {
    absolute(home.root()).join("plugins")
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// Returns all plugins. If two have the same name, the first one found wins.
pub(crate) async fn all(config: &Config, settings: &Settings) -> Vec<Discovered> {
    let mut found = on_disk(config, settings);
    found.extend(packaged(config, settings).await);
    found.extend(settings.enabled().filter_map(Discovered::by_dotted_path));
    let mut names = std::collections::HashSet::new();
    found.retain(|plugin| names.insert(plugin.name.clone()));
    found
}

/// Returns the project's plugins, then the home's, then the programs on `PATH`.
pub(crate) fn on_disk(config: &Config, settings: &Settings) -> Vec<Discovered> {
    let mut found = Vec::new();
    if settings.project {
        found.extend(folders(config, &absolute(".waypost/plugins".as_ref()), "project"));
    }
    found.extend(folders(config, &plugins_folder(&config.home), "home"));
    let path = env::split_paths(config.env.get("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute());
    for (file, program) in path.flat_map(|folder| children(&folder)) {
        if let Some(name) = file.strip_prefix(PROGRAM_PREFIX).filter(|_| program.is_file()) {
            found.push(Discovered::new(name, "path", Location::Program(program)));
        }
    }
    found
}

/// Lists the plugins that installed Python packages declare as entry points, and then those inside Hermes Agent's
/// package. Empty if Python fails or times out.
async fn packaged(config: &Config, settings: &Settings) -> Vec<Discovered> {
    #[derive(Default, Deserialize)]
    struct Packaged {
        entry_points: BTreeMap<String, String>,
        hermes_plugins: Option<PathBuf>,
    }
    let mut command = python::script(config, &config.env.path(settings.python()), python::LIST_PACKAGED, &[]);
    let Ok(Ok(output)) = tokio::time::timeout(SCAN_TIMEOUT, command.output()).await else { return Vec::new() };
    let Packaged { entry_points, hermes_plugins } = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let found = |(name, target): (String, _)| Discovered::new(&name, "entry point", Location::EntryPoint(target));
    // Hermes Agent's terminal backends are not plugins there, so the host has a module that registers them.
    let terminal = Location::EntryPoint("waypost_host.hermes.terminal".to_owned());
    let terminal = hermes_plugins.is_some().then(|| Discovered::new("hermes-terminal", HERMES_PACKAGE, terminal));
    let in_hermes = hermes_plugins.into_iter().flat_map(|root| folders(config, &root, HERMES_PACKAGE));
    entry_points.into_iter().map(found).chain(in_hermes).chain(terminal).collect()
}

fn folders(config: &Config, root: &Path, source: &'static str) -> Vec<Discovered> {
    let mut found = Vec::new();
    let mut add =
        |name, folder, manifest| found.push(Discovered { name, source, location: Location::Folder(folder), manifest });
    for (name, folder) in children(root) {
        if let Some(mut manifest) = manifest(config, &folder) {
            // Keep the name it was installed under. Otherwise an update could take another plugin's name and grants.
            if Installed::file(&folder).exists() {
                manifest.name = Some(name.clone());
            }
            add(manifest.name.clone().unwrap_or(name), folder, manifest);
            continue;
        }
        for (inner, folder) in children(&folder) {
            if let Some(manifest) = manifest(config, &folder) {
                add(format!("{name}/{inner}"), folder, manifest);
            }
        }
    }
    found
}

/// Reads the folder's manifest, and watches it so that a running server reloads when it changes.
pub(crate) fn manifest(config: &Config, folder: &Path) -> Option<Manifest> {
    let file = ["plugin.yaml", "plugin.yml"].into_iter().map(|name| folder.join(name)).find(|file| file.exists())?;
    Some(match config.read_and_watch(&file) {
        Ok(text) => Manifest::parse(&text?),
        Err(problem) => Manifest::invalid(problem),
    })
}

/// Lists a folder's entries, sorted by name and without hidden ones.
pub(crate) fn children(folder: &Path) -> BTreeMap<String, PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    named.filter(|(name, _)| !name.starts_with('.')).collect()
}

/// Where a plugin was installed from. The record is outside its folder, so its own files cannot supply one.
#[derive(Deserialize, PartialEq, Serialize)]
pub(crate) struct Installed {
    /// A git URL, or the absolute path of a folder.
    pub(crate) from: String,
    pub(crate) commit: Option<String>,
    /// The plugin's folder within the source, unless it is at the top.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) subfolder: String,
}

impl Installed {
    pub(crate) fn file(folder: &Path) -> PathBuf {
        folder.with_file_name(".installed").join(folder.file_name().unwrap_or_default()).with_added_extension("json")
    }
}
