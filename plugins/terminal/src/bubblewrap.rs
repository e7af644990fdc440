//! Runs scripts on this machine, in a sandbox that sees the system's programs and one folder to work in.

use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use tokio::{fs, process::Command};
use walkdir::{DirEntry, WalkDir};
use waypost_config::{Config, ConfigError};
use waypost_registry::{Origin, Script, ScriptOutput, TerminalBackend, TerminalError};

use crate::settings::{Settings, locate, problem};
use crate::{process, shell};

/// Only parts of `/etc`, since it also holds other services' secrets.
#[rustfmt::skip]
const SYSTEM: [&str; 17] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime",
    "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/ssl/certs",
    "/etc/pki/tls/certs", "/etc/pki/ca-trust",
];
#[rustfmt::skip]
const VARIABLES: [(&str, &str); 6] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", "/tmp"), ("LANG", "C.UTF-8"),
    ("GIT_AUTHOR_NAME", "Waypost"), ("GIT_COMMITTER_NAME", "Waypost"), ("EMAIL", "waypost@localhost"),
];
const FAILURE_CODE: i32 = 1;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    network: bool,
    read_only: Vec<String>,
}

pub(crate) struct Bubblewrap {
    /// Where to find `bwrap`. Its environment has nothing else, since the sandbox can read that.
    search_path: Option<String>,
    cwd: Option<PathBuf>,
    /// Without a `cwd`, each caller has a folder in this one.
    workspaces: PathBuf,
    read_only: Vec<PathBuf>,
    has_network: bool,
    /// Waypost's home and config file, which hold the providers' keys.
    private: Vec<PathBuf>,
}

impl Bubblewrap {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        let Section { network, read_only } = config.section("terminal")?;
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.to_owned());
        let home = real(config.home.root());
        let private: Vec<_> = [home.clone()].into_iter().chain(config.file.as_deref().map(real)).collect();
        let cwd = Settings::read(config)?.cwd.map(|cwd| real(&locate(config, &cwd)));
        let read_only: Vec<_> = read_only.iter().map(|path| locate(config, path)).collect();
        if let Some(shown) = cwd.iter().chain(&read_only).find(|it| private.iter().any(|own| own.starts_with(real(it))))
        {
            let advice = "so commands could read its keys; choose another folder";
            return Err(problem(format!("{} holds Waypost's home or config, {advice}", shown.display())).into());
        }
        if cwd.as_ref().is_some_and(|cwd| read_only.iter().any(|path| real(path).starts_with(cwd))) {
            return Err(problem("`read_only` can't name a part of `cwd`, which is writable".to_owned()).into());
        }
        let search_path = config.env.get("PATH").map(str::to_owned);
        Ok(Self { search_path, cwd, workspaces: home.join("workspaces"), read_only, has_network: network, private })
    }

    async fn folder(&self, origin: &Origin) -> Result<PathBuf, TerminalError> {
        if let Some(cwd) = &self.cwd {
            return Ok(cwd.clone());
        }
        let folder = self.workspaces.join(shell::safe_name(origin.caller.name(), &[origin.caller.owner()]));
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).await;
        created.map_err(|error| TerminalError(format!("{} cannot be created: {error}", folder.display())))?;
        Ok(folder)
    }

    async fn command(&self, script: &Script, origin: &Origin) -> Result<Command, TerminalError> {
        let mut command = Command::new("bwrap");
        command.env_clear().envs(self.search_path.iter().map(|path| ("PATH", path)));
        command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
        command.args(self.has_network.then_some("--share-net"));
        command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        command.args(VARIABLES.iter().flat_map(|(name, value)| ["--setenv", name, value]));
        command.args(SYSTEM.iter().flat_map(|path| ["--ro-bind-try", path, path]));
        // Waypost's own files may be among the system's, as in `/usr/local/etc`.
        for path in self.private.iter().filter(|path| SYSTEM.iter().any(|system| path.starts_with(system))) {
            mask(&mut command, path, fs::metadata(path).await.is_ok_and(|it| it.is_dir()));
        }
        let folder = self.folder(origin).await?;
        for path in &self.read_only {
            command.arg("--ro-bind").args([path, path]);
        }
        for path in &script.skill_folders {
            // A command could replace a skill in its own folder with a link to anywhere.
            let is_safe = |real: PathBuf| !self.private.iter().any(|own| own.starts_with(&real));
            if !path.starts_with(&folder)
                && fs::canonicalize(path).await.is_ok_and(is_safe)
                && let Some(hidden) = hidden_entries(path.clone()).await
            {
                command.arg("--ro-bind").args([path, path]);
                hidden.iter().for_each(|entry| mask(&mut command, entry.path(), entry.file_type().is_dir()));
            }
        }

        let parts = script.mounts.iter().map(|mount| (folder.join(&mount.path), mount.is_writable));
        for (path, is_writable) in parts.chain(script.mounts.is_empty().then(|| (folder.clone(), true))) {
            // A mount follows links, and an earlier command may have left one that leads out of the folder.
            if !fs::canonicalize(&path).await.is_ok_and(|real| real == path) {
                return Err(TerminalError(format!("{} is missing or is a link; check `terminal.cwd`", path.display())));
            }
            command.arg(if is_writable { "--bind" } else { "--ro-bind" }).args([&path, &path]);
        }
        // A write anywhere else would seem to work, and then be lost.
        command.args(["--remount-ro", "/", "--chdir"]).arg(&folder);
        command.args(["--", "sh", "-c", &format!("exec </dev/null 2>&1\n{}", script.text)]);
        Ok(command)
    }
}

/// Covers a file or a folder with an empty one.
fn mask(command: &mut Command, path: &Path, is_folder: bool) {
    command.args(if is_folder { &["--tmpfs"][..] } else { &["--ro-bind", "/dev/null"] }).arg(path);
}

/// A skill's hidden files and folders, such as `.env`, which may hold secrets. `None` if they can't all be found.
async fn hidden_entries(skill: PathBuf) -> Option<Vec<DirEntry>> {
    const MAX_ENTRIES: usize = 10_000;
    let find = move || {
        let (mut entries, mut hidden) = (WalkDir::new(skill).min_depth(1).into_iter(), Vec::new());
        for _ in 0..MAX_ENTRIES {
            let Some(entry) = entries.next().transpose().ok()? else { return Some(hidden) };
            // A link holds no content of its own, and a mount would follow it.
            if entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.file_type().is_symlink() {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                hidden.push(entry);
            }
        }
        None
    };
    tokio::task::spawn_blocking(find).await.ok()?
}

impl TerminalBackend for Bubblewrap {
    fn run<'a>(&'a self, script: &'a Script, origin: &'a Origin) -> BoxFuture<'a, Result<ScriptOutput, TerminalError>> {
        Box::pin(async { process::run(self.command(script, origin).await?, &[], script.timeout, FAILURE_CODE).await })
    }
}
