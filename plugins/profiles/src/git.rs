//! A profile in a git repository. Nothing is checked out: the newest commit is read as an archive.

use std::process::{Output, Stdio};
use std::{fs, path::Path, time::Duration};

use tokio::time::{sleep, timeout};
use tokio::{process::Command, select};
use waypost_config::Env;
use waypost_registry::Registries;
use waypost_support::PluginIo;

use crate::bundle::{Bundle, MAX_BYTES};
use crate::{archive, error::Error};

const TIMEOUT: Duration = Duration::from_secs(300);
const HOSTS: [&str; 4] = ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"];
const MEASURE_EVERY: Duration = Duration::from_millis(100);
/// The variables that git needs to authenticate as the user.
const VARIABLES: &[&str] = &["SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO"];

pub(crate) fn is_url(source: &str) -> bool {
    let is_scp_like = source.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    !source.starts_with('-') && (source.contains("://") || is_scp_like)
}

/// Whether it is `HOST/USER/REPO` at a well-known host. Any other could be a mistyped path.
pub(crate) fn lacks_scheme(source: &str) -> bool {
    let parts: Vec<_> = source.trim_end_matches('/').split('/').collect();
    let is_known = |host: &str| HOSTS.iter().any(|known| known.eq_ignore_ascii_case(host.trim_start_matches("www.")));
    matches!(parts[..], [host, _, _, ..] if is_known(host))
}

/// Works in a folder under `scratch`, and removes it.
pub(crate) async fn fetch(url: &str, scratch: &Path, env: &Env) -> Result<Bundle, Error> {
    let folder = tempfile::tempdir_in(scratch).map_err(Error::at(scratch))?;
    let (repository, tar) = (folder.path().join("repository"), folder.path().join("tar"));
    let git = || {
        let mut git = PluginIo::new(env, &Registries::default()).command("git".as_ref(), VARIABLES);
        git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file").stdout(Stdio::null()).stderr(Stdio::piped());
        git
    };
    let steps = async {
        let clone = ["clone", "--quiet", "--bare", "--depth=1", "--template=", "--", url];
        run(git().args(clone).arg(&repository), url).await?;
        run(git().arg("--git-dir").arg(&repository).args(["archive", "--format=tar", "HEAD", "-o"]).arg(&tar), url)
            .await
    };
    let too_large = async {
        // Allow a multiple of the limit, since the repository and the archive each hold a copy.
        while size(folder.path()) <= 3 * MAX_BYTES {
            sleep(MEASURE_EVERY).await;
        }
    };
    select! {
        done = timeout(TIMEOUT, steps) => done.map_err(|_| Error::Git("it took over five minutes".into()))??,
        () = too_large => return Err(Error::TooLarge),
    }
    archive::read(fs::File::open(&tar).map_err(Error::at(&tar))?)
}

async fn run(git: &mut Command, url: &str) -> Result<(), Error> {
    let missing = |error| Error::Git(format!("{error}; install git, or give a folder or an archive"));
    let Output { status, stderr, .. } = git.output().await.map_err(missing)?;
    if status.success() {
        return Ok(());
    }
    // Git's messages may quote a token that is in the URL.
    if url.starts_with("http") && url.contains(['@', '?']) {
        return Err(Error::Git("check the URL and the credentials in it".into()));
    }
    let said = String::from_utf8_lossy(&stderr);
    Err(Error::Git(format!("{:.300}", said.lines().next().unwrap_or_default().replace(char::is_control, "?"))))
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repository_at_a_known_host_needs_no_scheme() {
        assert!(
            ["github.com/ada/team", "www.GitHub.com/ada/team.git/", "gitlab.com/a/b/c"].into_iter().all(lacks_scheme)
        );
        assert!(!["github.com/ada", "backups/ada/team", "my.files/ada/team"].into_iter().any(lacks_scheme));
    }
}
