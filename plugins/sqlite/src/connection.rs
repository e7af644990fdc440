//! Opening the file, and bringing its format up to date. All of this blocks.

use std::fs::{self, OpenOptions};
use std::{io, path::Path, thread, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use waypost_registry::store::StoreError;
use waypost_support::sql::{Access, pending};

const MIGRATIONS: &[&str] = &[include_str!("format-1.sql"), include_str!("format-2.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const BUSY_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Format(#[from] StoreError),
}

/// Returns `None`, and creates nothing, if the database does not exist yet and `access` would not create it.
pub(crate) fn open(path: &Path, access: Access) -> Result<Option<Connection>, Error> {
    let writes = matches!(access, Access::Write | Access::WriteSynced);
    if !path.try_exists()? {
        if !writes {
            return Ok(None);
        }
        create(path)?;
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    match format(&connection)? {
        0 if !writes => return Ok(None),
        stored if pending(MIGRATIONS, stored)?.is_empty() => {}
        _ => migrate(&mut connection)?,
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216")?;
    Ok(Some(connection))
}

/// Creates the file with mode 0600, since SQLite's default is world-readable. Its side files inherit that mode.
fn create(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Never open an existing file: closing it would release this process's POSIX locks on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn format(connection: &Connection) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(connection: &mut Connection) -> Result<(), Error> {
    use_write_ahead_log(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in pending(MIGRATIONS, format(&transaction)?)? {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    Ok(transaction.commit()?)
}

/// Retries, because when two connections switch to WAL at once, one fails without waiting for the busy timeout.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let mut tries = 1..50;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && tries.next().is_some() => {
                thread::sleep(BUSY_PAUSE);
            }
            outcome => return outcome,
        }
    }
}
