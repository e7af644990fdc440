//! Creates, installs, updates and removes the plugins in the home.

use std::{ffi::OsStr, fs, io, os::unix::fs::symlink, path::Path};

use url::Url;
use waypost_config::{bad_usage, write_private};
use waypost_registry::{CommandError, Registries};
use waypost_support::PluginIo;

use super::{CliContext, is_plain_name, print_line};
use crate::discovery::{self, Discovered, Installed, plugins_folder};
use crate::known_hooks::KnownHooks;

const GIT_VARIABLES: &[&str] = &["SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO", "GIT_EXEC_PATH"];
const NEW_MANIFEST: &str = "version: 0.1.0\ndescription: Greets whoever it is asked to\nprovides_tools: [greet]\n";

pub(super) async fn install(ctx: &CliContext<'_>, source: &str, enable: bool) -> Result<(), CommandError> {
    let (from, root) = (locate(source)?, plugins_folder(&ctx.config.home));
    fs::create_dir_all(&root)?;
    // Stage in a hidden folder, so that a running server never discovers a half-copied plugin.
    let staging = tempfile::Builder::new().prefix(".new-").tempdir_in(&root)?;
    let staged = staging.path().join("plugin");
    let no_manifest = || bad_usage(format!("{from} has no plugin.yaml at its top"));
    if is_folder(&from) {
        discovery::manifest(&ctx.config, from.as_ref()).ok_or_else(no_manifest)?;
        copy(from.as_ref(), &staged, &fs::canonicalize(&root)?)?;
    } else {
        git(ctx, staging.path(), &["clone", "--depth=1", "--", &from, "plugin"]).await?;
    }
    let manifest = discovery::manifest(&ctx.config, &staged).ok_or_else(no_manifest)?;
    if let Some(error) = manifest.error {
        return Err(format!("{from}: {error}").into());
    }
    let last_part = from.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git");
    let name = manifest.name.unwrap_or_else(|| last_part.to_owned());
    ctx.check_new_name(&name)?;

    let folder = root.join(&name);
    fs::rename(staged, &folder)?;
    print_line(&format!("Installed {name} from {}.", record(ctx, &folder, from).await?))?;
    if enable || ctx.settings.enabled().any(|enabled| enabled == name) {
        return ctx.set_name_enabled(&name, true);
    }
    print_line(&format!("It will run with your rights. Read {}, then: waypost plugins enable {name}", folder.display()))
}

/// Fetches the plugin again from its source, and keeps the files that it has written in its own folder.
pub(super) async fn update(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    let found = ctx.find(name)?;
    let (folder, installed) = (in_home(found)?, found.installed(&ctx.config));
    let Installed { from, .. } = installed.ok_or(format!("{name} was put there by hand, so update it by hand"))?;
    if is_folder(&from) {
        copy(from.as_ref(), folder, &fs::canonicalize(plugins_folder(&ctx.config.home))?)
            .map_err(|error| format!("{from} cannot be copied: {error}"))?;
    } else {
        git(ctx, folder, &["--git-dir=.git", "pull", "--ff-only"]).await?;
    }
    print_line(&format!("Updated {name} from {}.", record(ctx, folder, from).await?))
}

pub(super) fn remove(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    let found = ctx.find(name)?;
    let folder = in_home(found)?;
    ctx.set_enabled(found, false)?;
    fs::remove_dir_all(folder)?;
    _ = fs::remove_file(Installed::file(folder));
    let mut known = KnownHooks::read(&ctx.config.home, &KnownHooks::default());
    found.names().for_each(|name| known.set(name, &[]));
    _ = known.save();
    print_line(&format!("Removed {}.", folder.display()))
}

fn in_home(found: &Discovered) -> Result<&Path, CommandError> {
    let elsewhere = || format!("{} is not in the home; its source is: {}", found.name, found.source).into();
    found.folder().filter(|_| found.source == "home").ok_or_else(elsewhere)
}

/// Returns a folder's absolute path, or a URL that git cannot mistake for an option or a command.
fn locate(source: &str) -> Result<String, CommandError> {
    if Path::new(source).is_dir() {
        return Ok(fs::canonicalize(source)?.to_string_lossy().into_owned());
    }
    let host = source.split_once(':').and_then(|(login, _)| login.split_once('@'));
    match Url::parse(source).ok().filter(|url| matches!(url.scheme(), "https" | "http" | "ssh" | "file")) {
        Some(url) if url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty()) => {
            Err(bad_usage("a login in the URL would be recorded; use SSH, or git's credential helper"))
        }
        Some(url) => Ok(url.into()),
        None if host.is_some_and(|(user, host)| is_plain_name(user) && is_plain_name(host)) => Ok(source.to_owned()),
        None if source.split_once('/').is_some_and(|(user, repo)| is_plain_name(user) && is_plain_name(repo)) => {
            Ok(format!("https://github.com/{}.git", source.trim_end_matches(".git")))
        }
        None => Err(bad_usage("the source must be USER/REPO, a git URL, or a folder that exists")),
    }
}

fn is_folder(from: &str) -> bool {
    from.starts_with('/')
}

/// Records where the plugin came from, and returns a description of that source and commit.
async fn record(ctx: &CliContext<'_>, folder: &Path, from: String) -> Result<String, CommandError> {
    let checkout = if is_folder(&from) { from.as_ref() } else { folder };
    let commit = git(ctx, checkout, &["rev-parse", "HEAD"]).await.ok();
    let description = commit.as_ref().map_or_else(|| from.clone(), |commit| format!("{from} at {commit:.12}"));
    write_private(&Installed::file(folder), &serde_json::to_vec_pretty(&Installed { from, commit })?)?;
    Ok(description)
}

async fn git(ctx: &CliContext<'_>, folder: &Path, arguments: &[&str]) -> Result<String, CommandError> {
    let mut git = PluginIo::new(&ctx.config.env, &Registries::default()).command(OsStr::new("git"), GIT_VARIABLES);
    let output = git.current_dir(folder).args(arguments).output().await;
    let output = output.map_err(|error| format!("git cannot be run: {error}. Install it, or install from a folder"))?;
    if !output.status.success() {
        return Err(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Copies a folder. Symlinks are copied as links and never written through. `plugins` is the destination's parent, and
/// is skipped in case the source contains it.
fn copy(from: &Path, to: &Path, plugins: &Path) -> io::Result<()> {
    let entries = fs::read_dir(from)?;
    fs::create_dir_all(to)?;
    for entry in entries {
        let entry = entry?;
        let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if from == plugins || from.ends_with(".git") || from.ends_with("__pycache__") {
            continue;
        }
        if to.symlink_metadata().is_ok_and(|old| !old.is_dir()) {
            fs::remove_file(&to)?;
        }
        if kind.is_dir() {
            copy(&from, &to, plugins)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if kind.is_file() {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

pub(super) fn create(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    ctx.check_new_name(name)?;
    let folder = plugins_folder(&ctx.config.home).join(name);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("plugin.yaml"), format!("name: {name:?}\n{NEW_MANIFEST}"))?;
    fs::write(folder.join("__init__.py"), include_str!("../../python/template.py"))?;
    let commands = format!("  waypost plugins enable {name}\n  waypost tools call greet '{{\"name\": \"Ada\"}}'");
    print_line(&format!("Wrote {}. Try it:\n\n{commands}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_a_url_that_git_takes_for_nothing_else() {
        assert_eq!(locate("ada/notes").unwrap(), "https://github.com/ada/notes.git");
        for url in ["git@example.com:ada/notes.git", "ssh://git@example.com/notes", "https://example.com/notes"] {
            assert_eq!(locate(url).unwrap(), url);
        }
        for bad in ["--upload-pack=x", "-a/b", "ext::sh -c x", "-o@host:x", "./gone", "https://secret@example.com/a"] {
            assert!(!locate(bad).unwrap_err().to_string().contains("secret"));
        }
    }
}
