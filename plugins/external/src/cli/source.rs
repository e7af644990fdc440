//! Where a plugin is installed from: a folder, or a git repository or one of its subfolders.

use std::path::{Component, Path, PathBuf};
use std::{ffi::OsStr, fs};

use url::Url;
use waypost_config::{Config, bad_usage};
use waypost_registry::{CommandError, Registries};
use waypost_support::PluginIo;

use super::is_plain_name;
use crate::discovery::{self, children};

const GIT_VARIABLES: &[&str] = &["SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO", "GIT_EXEC_PATH"];
/// How far below the named folder a plugin is looked for. `plugins/memory/NAME` is common.
const SEARCH_DEPTH: usize = 3;

/// Returns a folder's absolute path, or a URL that git cannot mistake for an option or a command, and the subfolder.
pub(super) fn locate(source: &str) -> Result<(String, String), CommandError> {
    if Path::new(source).is_dir() {
        return Ok((fs::canonicalize(source)?.to_string_lossy().into_owned(), String::new()));
    }
    let (source, mut subfolder) = source.split_once('#').unwrap_or((source, ""));
    let host = source.split_once(':').and_then(|(login, _)| login.split_once('@'));
    let on_github = source.trim_start_matches("https://").strip_prefix("github.com/");
    let mut parts = on_github.unwrap_or(source).splitn(3, '/');
    let repository = parts.next().zip(parts.next()).filter(|(user, repo)| is_plain_name(user) && is_plain_name(repo));
    let url = Url::parse(source).ok().filter(|url| matches!(url.scheme(), "https" | "http" | "ssh" | "file"));
    let from = match (repository, url) {
        (Some((user, repo)), _) => {
            subfolder = parts.next().unwrap_or(subfolder);
            if on_github.is_some() && subfolder.starts_with("tree/") {
                let advice = "write USER/REPO/SUBDIR for the default branch, or clone it and name the folder";
                return Err(bad_usage(format!("that URL is a page about a branch; {advice}")));
            }
            format!("https://github.com/{user}/{}.git", repo.trim_end_matches(".git"))
        }
        (_, Some(url)) if url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty()) => {
            return Err(bad_usage("a login in the URL would be recorded; use SSH, or git's credential helper"));
        }
        (_, Some(url)) => url.into(),
        _ if host.is_some_and(|(user, host)| is_plain_name(user) && is_plain_name(host)) => source.to_owned(),
        _ => return Err(bad_usage("the source must be USER/REPO[/SUBDIR], a git URL, or a folder that exists")),
    };
    if !Path::new(subfolder).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(bad_usage("the subfolder must be a path inside the repository, without `..`"));
    }
    Ok((from, subfolder.trim_end_matches('/').to_owned()))
}

pub(super) fn is_folder(from: &str) -> bool {
    from.starts_with('/')
}

/// Returns the path from `root` to the plugin: `subfolder` itself, or else the only plugin below it.
pub(super) fn find_plugin(config: &Config, root: &Path, subfolder: &str) -> Result<String, CommandError> {
    let root = fs::canonicalize(root)?;
    // A link in a repository could lead to any folder of this machine.
    let start = fs::canonicalize(root.join(subfolder)).ok().filter(|start| start.starts_with(&root));
    let start = start.ok_or_else(|| bad_usage(format!("the source has no folder `{subfolder}`")))?;
    let found = plugins_under(config, &start, SEARCH_DEPTH);
    let paths: Vec<_> = found.iter().filter_map(|folder| folder.strip_prefix(&root).ok()?.to_str()).collect();
    match paths[..] {
        [only] => Ok(only.to_owned()),
        [] => Err(bad_usage("the source has no plugin.yaml")),
        _ => Err(bad_usage(format!("the source has several plugins; add one's folder to it: {}", paths.join(", ")))),
    }
}

fn plugins_under(config: &Config, folder: &Path, depth: usize) -> Vec<PathBuf> {
    if discovery::manifest(config, folder).is_some() {
        return vec![folder.to_owned()];
    }
    let inner = children(folder).into_iter().filter(|(name, path)| depth > 0 && name != "tests" && !path.is_symlink());
    inner.flat_map(|(_, path)| plugins_under(config, &path, depth - 1)).collect()
}

pub(super) async fn git(config: &Config, folder: &Path, arguments: &[&str]) -> Result<String, CommandError> {
    let mut git = PluginIo::new(&config.env, &Registries::default()).command(OsStr::new("git"), GIT_VARIABLES);
    let output = git.current_dir(folder).args(arguments).output().await;
    let output = output.map_err(|error| format!("git cannot be run: {error}. Install it, or install from a folder"))?;
    if !output.status.success() {
        return Err(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_a_url_that_git_takes_for_nothing_else() {
        for url in ["git@example.com:ada/notes.git", "ssh://git@example.com/notes", "https://example.com/notes"] {
            assert_eq!(locate(url).unwrap(), (url.to_owned(), String::new()));
            assert_eq!(locate(&format!("{url}#a/b")).unwrap(), (url.to_owned(), "a/b".to_owned()));
        }
        for bad in ["--upload-pack=x", "-a/b", "ext::sh -c x", "-o@host:x", "./gone", "https://secret@example.com/a"] {
            assert!(!locate(bad).unwrap_err().to_string().contains("secret"));
        }
    }

    #[test]
    fn a_github_source_may_name_a_subfolder_inside_the_repository() {
        let url = "https://github.com/ada/notes.git".to_owned();
        for (source, subfolder) in
            [("ada/notes", ""), ("ada/notes/a/b/", "a/b"), ("github.com/ada/notes/a", "a"), (url.as_str(), "")]
        {
            assert_eq!(locate(source).unwrap(), (url.clone(), subfolder.to_owned()));
        }
        for bad in ["ada/notes/../other", "ada/notes//etc", "https://github.com/ada/notes/tree/old/a"] {
            assert!(locate(bad).is_err(), "{bad}");
        }
    }
}
