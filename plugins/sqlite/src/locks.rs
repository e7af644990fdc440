//! Detects which processes are running. Each locks its own file beside the database, and the OS releases that lock
//! however the process ends. Every function here blocks.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::{io, time::Duration};

use waypost_registry::store::WriterId;

/// How long a dead process's lock file is kept, so that another process has time to record what it spent.
const KEEP: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn hold(database: &Path, writer: WriterId) -> io::Result<File> {
    let folder = folder(database);
    fs::create_dir_all(&folder)?;
    for entry in fs::read_dir(&folder)?.flatten() {
        let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|made| made.elapsed().ok());
        if age > Some(KEEP) && is_locked(&entry.path()) == Some(false) {
            fs::remove_file(entry.path()).ok();
        }
    }
    // Lock the file before renaming it into place, so that no other process sees it unlocked.
    let unnamed = folder.join(format!("new-{writer}.lock"));
    let file = File::create(&unnamed)?;
    file.lock()?;
    fs::rename(unnamed, path(database, writer))?;
    Ok(file)
}

pub(crate) fn is_held(database: &Path, writer: WriterId) -> Option<bool> {
    is_locked(&path(database, writer))
}

fn is_locked(path: &Path) -> Option<bool> {
    match File::open(path).ok()?.try_lock_shared() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

fn path(database: &Path, writer: WriterId) -> PathBuf {
    folder(database).join(format!("{writer}.lock"))
}

fn folder(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-locks");
    name.into()
}
