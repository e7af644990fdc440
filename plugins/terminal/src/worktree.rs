//! Gives each conversation or job a git worktree of its own, and removes those that hold no changes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture, future::join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use waypost_registry::{Host, Mount, Origin, Script, ScriptOutput, Service, TerminalBackend, TerminalError};

use crate::shell;

const ADD: &str = include_str!("add-worktree.sh");
const REMOVE: &str = include_str!("remove-worktree.sh");
const GIT_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE: Duration = Duration::from_secs(10 * 60);
const MAX_OPEN: usize = 256;

/// The repository's folder, and the worktree's name.
type Key = (Option<String>, String);

/// The worktrees that this process has used lately.
pub(crate) struct Worktrees {
    open: Mutex<HashMap<Key, Arc<Worktree>>>,
    /// Marks a worktree as last used by this process, so that no other removes it.
    process_id: u64,
}

struct Worktree {
    name: String,
    cwd: Option<String>,
    backend: Arc<dyn TerminalBackend>,
    origin: Origin,
    /// Locked while a command runs in the worktree, or while it is removed. `None` once it has been checked for that.
    last_used: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Default for Worktrees {
    fn default() -> Self {
        Self { open: Mutex::default(), process_id: fastrand::u64(..) }
    }
}

impl Worktrees {
    pub(crate) async fn run(
        &self,
        backend: &Arc<dyn TerminalBackend>,
        script: Script,
        origin: &Origin,
    ) -> Result<ScriptOutput, TerminalError> {
        let worktree = self.open(backend, &script, origin)?;
        let busy = |_| TerminalError("another command is still running in this worktree".to_owned());
        let mut last_used = timeout(script.timeout, worktree.last_used.lock()).await.map_err(busy)?;
        *last_used = Some(Instant::now());
        // Every time, since another replica or a person may have removed it.
        let added = backend.run(&worktree.git_script(ADD, self.process_id), origin).await?;
        if added.exit_code != Some(0) {
            return Err(TerminalError(format!("no worktree could be made: {:.2000}", added.output.trim())));
        }
        let text = shell::change_folder(&format!(".worktrees/{}", worktree.name)) + &script.text;
        let output = backend.run(&Script { text, mounts: worktree.mounts(), ..script }, origin).await;
        *last_used = Some(Instant::now());
        output
    }

    fn open(
        &self,
        backend: &Arc<dyn TerminalBackend>,
        script: &Script,
        origin: &Origin,
    ) -> Result<Arc<Worktree>, TerminalError> {
        // Each run of a job is a new session. The runs share a worktree, or every one would leave its changes behind.
        let session = origin.session.as_deref().filter(|_| origin.surface.as_deref() != Some("cron"));
        let name = shell::safe_name(origin.caller.name(), &[origin.caller.owner(), session.unwrap_or_default()]);
        let (key, mut open) = ((script.cwd.clone(), name.clone()), self.open.lock());
        if open.len() >= MAX_OPEN && !open.contains_key(&key) {
            return Err(TerminalError(format!("{MAX_OPEN} other worktrees are in use; try again in ten minutes")));
        }
        let (cwd, backend, origin) = (script.cwd.clone(), backend.clone(), origin.clone());
        let new = || Arc::new(Worktree { name, cwd, backend, origin, last_used: Arc::default() });
        Ok(open.entry(key).or_insert_with(new).clone())
    }

    pub(crate) async fn stop(&self) {
        let open: Vec<_> = self.open.lock().drain().map(|(_, worktree)| worktree).collect();
        let remove = async |worktree: &Arc<Worktree>| {
            let last_used = worktree.last_used.lock().await;
            if last_used.is_some() {
                worktree.remove_if_unchanged(self.process_id).await;
            }
        };
        timeout(STOP_TIMEOUT, join_all(open.iter().map(remove))).await.ok();
    }
}

impl Service for Worktrees {
    fn tick(&self, _: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        self.open.lock().retain(|_, worktree| {
            let Ok(mut last_used) = worktree.last_used.clone().try_lock_owned() else { return true };
            // Another reference means that a command is about to lock it.
            let Some(at) = *last_used else { return Arc::strong_count(worktree) > 1 };
            if at.elapsed() > MAX_IDLE {
                let (worktree, process_id) = (worktree.clone(), self.process_id);
                tokio::spawn(async move {
                    worktree.remove_if_unchanged(process_id).await;
                    *last_used = None;
                });
            }
            true
        });
        async {}.boxed()
    }
}

impl Worktree {
    /// Git runs in the backend too, so nothing that a command puts in the repository runs outside it.
    fn git_script(&self, body: &str, process_id: u64) -> Script {
        let git = r#"git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }"#;
        let variables = format!("path=.worktrees/{0} branch=waypost/{0} process={process_id}", self.name);
        let (text, cwd) = (format!("{git}\n{variables}\n{body}"), self.cwd.clone());
        Script { text, cwd, timeout: GIT_TIMEOUT, mounts: Vec::new(), skill_folders: Vec::new() }
    }

    /// A command can commit, but it can't see the other worktrees' files or change the repository's hooks and config.
    fn mounts(&self) -> Vec<Mount> {
        let shared = [(".git", true), (".git/config", false), (".git/hooks", false), (".git/worktrees", false)];
        let shared = shared.map(|(path, is_writable)| Mount { path: path.to_owned(), is_writable });
        let own = |parent| Mount { path: format!("{parent}/{}", self.name), is_writable: true };
        shared.into_iter().chain([".git/worktrees", ".worktrees"].map(own)).collect()
    }

    async fn remove_if_unchanged(&self, process_id: u64) {
        let removed = self.backend.run(&self.git_script(REMOVE, process_id), &self.origin).await;
        if !removed.is_ok_and(|removed| removed.exit_code == Some(0)) {
            tracing::info!(name = self.name, "a worktree is kept, since it may hold changes");
        }
    }
}
