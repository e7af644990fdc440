//! Creates, installs, updates and removes the plugins in the home.

use std::path::{Path, PathBuf};
use std::{fs, io, os::unix::fs::symlink};

use tempfile::TempDir;
use waypost_config::{bad_usage, write_private};
use waypost_registry::CommandError;

use super::source::{find_plugin, git, is_folder, locate};
use super::{CliContext, is_plain_name, print_line, venv};
use crate::discovery::{self, Discovered, Installed, Location, plugins_folder};
use crate::{known_hooks::KnownHooks, python::Venv};

const NEW_MANIFEST: &str = "version: 0.1.0\ndescription: Greets whoever it is asked to\nprovides_tools: [greet]\n";

pub(super) struct InstallOptions<'a> {
    pub(super) name: Option<&'a String>,
    pub(super) enable: bool,
    pub(super) venv: bool,
}

pub(super) async fn install(
    ctx: &CliContext<'_>,
    source: &str,
    options: InstallOptions<'_>,
) -> Result<(), CommandError> {
    let ((from, subfolder), root) = (locate(source)?, plugins_folder(&ctx.config.home));
    let (staging, checkout) = fetch(ctx, &from).await?;
    let subfolder = find_plugin(&ctx.config, &checkout, &subfolder)?;
    let commit = git(&ctx.config, &checkout, &["rev-parse", "HEAD"]).await.ok();
    let manifest = discovery::manifest(&ctx.config, &checkout.join(&subfolder));
    let manifest = manifest.ok_or_else(|| bad_usage(format!("{from} has no plugin.yaml")))?;
    if let Some(error) = manifest.error {
        return Err(format!("{from}: {error}").into());
    }
    let path = format!("{}/{subfolder}", from.trim_end_matches('/').trim_end_matches(".git"));
    let name = options.name.cloned().unwrap_or_else(|| choose_name(ctx, manifest.name.as_deref(), &path));
    ctx.check_new_name(&name)?;

    let folder = root.join(&name);
    if is_folder(&from) || !subfolder.is_empty() {
        let staged = staging.path().join("plugin");
        copy(&checkout.join(&subfolder), &staged, &fs::canonicalize(&root)?)?;
        fs::rename(staged, &folder)?;
    } else {
        fs::rename(checkout, &folder)?;
    }
    print_line(&format!("Installed {name} from {}.", record(&folder, from, subfolder, commit)?))?;
    let found = Discovered { name: name.clone(), source: "home", location: Location::Folder(folder.clone()), manifest };
    venv::offer(ctx, &found, options.venv).await?;
    if options.enable || ctx.settings.enabled().any(|enabled| enabled == name) {
        return ctx.set_name_enabled(&name, true);
    }
    print_line(&format!("It will run with your rights. Read {}, then: waypost plugins enable {name}", folder.display()))
}

/// Returns a hidden folder to work in, where a running server discovers nothing, and the folder that has the source.
async fn fetch(ctx: &CliContext<'_>, from: &str) -> Result<(TempDir, PathBuf), CommandError> {
    let root = plugins_folder(&ctx.config.home);
    fs::create_dir_all(&root)?;
    let staging = tempfile::Builder::new().prefix(".new-").tempdir_in(&root)?;
    if is_folder(from) {
        return Ok((staging, from.into()));
    }
    git(&ctx.config, staging.path(), &["clone", "--depth=1", "--", from, "checkout"]).await?;
    let checkout = staging.path().join("checkout");
    Ok((staging, checkout))
}

/// The manifest's name, or else the folder's if that is a title. If a built-in plugin has the name, as with
/// `image_gen/fal`, the parent folder's name is put before it.
fn choose_name(ctx: &CliContext<'_>, in_manifest: Option<&str>, path: &str) -> String {
    let mut parts = path.trim_end_matches('/').rsplit(['/', ':']);
    let (last, parent) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let name = in_manifest.filter(|name| is_plain_name(name) || !name.contains(' ')).unwrap_or(last);
    let is_in_category = name == last && is_plain_name(parent);
    if is_in_category && ctx.bundled.contains(&name) { format!("{parent}-{name}") } else { name.to_owned() }
}

/// Fetches the plugin again from its source, and keeps the files that it has written in its own folder.
pub(super) async fn update(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    let found = ctx.find(name)?;
    let (folder, installed) = (in_home(found)?, found.installed(&ctx.config));
    let Installed { from, subfolder, .. } =
        installed.ok_or(format!("{name} was put there by hand, so update it by hand"))?;
    let commit = if is_folder(&from) || !subfolder.is_empty() {
        let (_staging, checkout) = fetch(ctx, &from).await?;
        let cannot_copy = |error: &dyn std::fmt::Display| format!("{from} cannot be copied: {error}");
        let source = checkout.join(find_plugin(&ctx.config, &checkout, &subfolder).map_err(|it| cannot_copy(&it))?);
        copy(&source, folder, &fs::canonicalize(plugins_folder(&ctx.config.home))?).map_err(|it| cannot_copy(&it))?;
        git(&ctx.config, &checkout, &["rev-parse", "HEAD"]).await
    } else {
        git(&ctx.config, folder, &["--git-dir=.git", "pull", "--ff-only"]).await?;
        git(&ctx.config, folder, &["rev-parse", "HEAD"]).await
    };
    print_line(&format!("Updated {name} from {}.", record(folder, from, subfolder, commit.ok())?))?;
    let manifest = discovery::manifest(&ctx.config, folder).unwrap_or_default();
    venv::offer(ctx, &Discovered { manifest, ..found.clone() }, false).await
}

pub(super) fn remove(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    let found = ctx.find(name)?;
    let folder = in_home(found)?;
    ctx.set_enabled(found, false)?;
    fs::remove_dir_all(folder)?;
    _ = fs::remove_file(Installed::file(folder));
    _ = fs::remove_dir_all(Venv::of(&ctx.config, &found.name).0);
    let mut known = KnownHooks::read(&ctx.config.home, &KnownHooks::default());
    found.names().for_each(|name| known.set(name, &[]));
    _ = known.save();
    print_line(&format!("Removed {}.", folder.display()))
}

fn in_home(found: &Discovered) -> Result<&Path, CommandError> {
    let elsewhere = || format!("{} is not in the home; its source is: {}", found.name, found.source).into();
    found.folder().filter(|_| found.source == "home").ok_or_else(elsewhere)
}

/// Records where the plugin came from, and returns a description of that source and commit.
fn record(folder: &Path, from: String, subfolder: String, commit: Option<String>) -> Result<String, CommandError> {
    let place = if subfolder.is_empty() { from.clone() } else { format!("{subfolder} in {from}") };
    let description = commit.as_ref().map_or_else(|| place.clone(), |commit| format!("{place} at {commit:.12}"));
    write_private(&Installed::file(folder), &serde_json::to_vec_pretty(&Installed { from, commit, subfolder })?)?;
    Ok(description)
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
