//! Everything needed to start a plugin's process. A reload restarts the process only if its [`Launch`] has changed.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, process::Stdio, time::SystemTime};

use serde_json::{Value, json};
use tokio::process::{Child, Command};
use waypost_config::Config;
use waypost_registry::Registries;
use waypost_support::{PluginIo, ProcessGroup};

use crate::config::entry::Entry;
use crate::config::{Settings, secrets};
use crate::discovery::{Discovered, Installed, Location, absolute, children, plugins_folder};
use crate::python::{self, Venv};
use crate::variables::{self, MissingVariables};

pub(crate) const PROTOCOL: u32 = 1;
const CODE_ENDINGS: [&str; 7] = [".py", ".js", ".mjs", ".ts", ".sh", "plugin.yaml", "plugin.yml"];

#[derive(PartialEq)]
pub(crate) struct Launch {
    pub(crate) name: String,
    pub(crate) entry: Entry,
    /// The parameters of `initialize`.
    pub(crate) init_params: Value,
    /// `ledger.prompts`: whether text that may quote a prompt can be logged.
    pub(crate) log_prompts: bool,
    pub(crate) missing_variables: MissingVariables,
    program: PathBuf,
    arguments: Vec<String>,
    working_folder: Option<PathBuf>,
    env: BTreeMap<OsString, OsString>,
    secrets: Vec<String>,
    revision: (Option<Installed>, Option<SystemTime>),
}

impl Launch {
    /// Returns `None` for a data-only plugin.
    pub(crate) fn of(
        found: &Discovered,
        entry: &Entry,
        settings: &Settings,
        config: &Config,
        provider_keys: &[&str],
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        let Discovered { name, location, manifest, .. } = found;
        let venv = Venv::of(config, name);
        // A bare program name is looked up on `PATH`. A relative path is resolved from the plugin's folder.
        let locate = |program: &str| match (config.env.path(program), found.folder()) {
            (path, Some(folder)) if program.contains('/') => folder.join(path),
            (path, _) => path,
        };
        let (program, arguments, working_folder) = match (location, manifest.command.split_first()) {
            (Location::Program(program), _) => (program.clone(), Vec::new(), None),
            (Location::Folder(folder), Some((program, rest))) => (locate(program), rest.to_vec(), Some(folder.clone())),
            _ if !found.is_python() => return None,
            _ => {
                let program = (entry.python.as_deref().map(locate))
                    .or_else(|| venv.python(config))
                    .or_else(|| manifest.python.as_deref().map(locate))
                    .unwrap_or_else(|| config.env.path(settings.python()));
                (program, ["-c", python::RUN_HOST, name].map(str::to_owned).into(), None)
            }
        };
        let is_python = arguments.iter().any(|argument| argument == python::RUN_HOST);

        let plugin_io = PluginIo::new(&config.env, &Registries::default());
        let ordinary = plugin_io.command(program.as_ref(), if is_python { python::VARIABLES } else { &[] });
        let ordinary = ordinary.as_std().get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let mut env: BTreeMap<OsString, OsString> = ordinary.collect();
        let own = variables::given(found, entry, config, provider_keys, warnings);
        env.extend(own.iter().map(|(name, value)| (name.into(), value.into())));
        let home = absolute(config.home.root());
        env.extend(["WAYPOST_HOME", "HERMES_HOME"].map(|name| (name.into(), home.clone().into())));
        if is_python {
            env.extend(python::host_source().map(|(name, source)| (name.into(), source.into())));
        }

        let code = found.folder().map(children).into_iter().flatten();
        let code = code.filter(|(file, _)| CODE_ENDINGS.iter().any(|ending| file.ends_with(ending)));
        let files = code.map(|(_, file)| file).chain(Some(program.clone()).filter(|program| program.is_absolute()));
        let module = name.split_once('.').map(|(module, _)| plugins_folder(&config.home).join(format!("{module}.py")));
        let changed_at =
            files.chain(module).chain([venv.marker()]).filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        let in_profiles = home.parent().is_some_and(|parent| parent.ends_with("profiles"));
        let log_prompts = config.settings.ledger.prompts;
        let init_params = json!({
            "protocol": PROTOCOL, "name": name, "settings": entry.raw, "home": home.to_string_lossy(),
            "profile": home.file_name().filter(|_| in_profiles).map_or("default".into(), |it| it.to_string_lossy()),
            "folder": found.folder().map(|folder| folder.to_string_lossy()), "log_prompts": log_prompts,
            "entry_point": if let Location::EntryPoint(target) = location { Some(target) } else { None },
            "config_file": config.file.as_deref().map(|file| absolute(file).to_string_lossy().into_owned()),
            "families": variables::families(found), "pip_dependencies": manifest.pip_dependencies(),
            "manifest": {
                "name": manifest.name.as_ref().unwrap_or(name), "version": manifest.version,
                "description": manifest.description, "author": manifest.author,
            },
        });
        let given = own.into_values().chain(secrets::in_settings(&entry.raw));
        Some(Self {
            name: name.clone(),
            entry: entry.clone(),
            init_params,
            log_prompts,
            missing_variables: MissingVariables::new(config),
            program,
            arguments,
            working_folder,
            env,
            secrets: given.filter(|value| value.len() >= secrets::MIN_LENGTH).map(str::to_owned).collect(),
            revision: (found.installed(config), changed_at),
        })
    }

    pub(crate) fn spawn(&self) -> Result<(Child, ProcessGroup), String> {
        let process_group =
            ProcessGroup::new().map_err(|error| format!("needs /bin/sh, which cannot be run: {error}"))?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(&self.env);
        command.process_group(process_group.group()).kill_on_drop(true);
        if let Some(folder) = &self.working_folder {
            command.current_dir(folder);
        }
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let advice = "Install it, or correct `python` or `command`";
        Ok((child.map_err(|error| format!("cannot run {}: {error}. {advice}", self.program.display()))?, process_group))
    }

    /// Makes a plugin's text fit for a log or an error: masks secrets, replaces control characters, and truncates.
    pub(crate) fn sanitize(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        text.trim_end().chars().map(|c| if c.is_control() { ' ' } else { c }).take(2000).collect()
    }
}
