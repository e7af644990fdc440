use waypost_registry::{MemoryError, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no job `{0:.64}`; `waypost cron list` shows those that there are")]
    Unknown(String),
    #[error("there is a job `{0}` already; remove it first, or choose another name")]
    Taken(String),
    #[error("the job `{0}` is in the config; remove it there, or pause it")]
    InConfig(String),
    #[error("the job `{0}` is running; try again when it has ended")]
    Running(String),
    #[error("this process runs as many jobs as it can; try again when one has ended")]
    Full,
    #[error("Waypost is stopping; try again when it is back")]
    Stopping,
    #[error("jobs need a database; build with the `sqlite` or `postgres` feature")]
    NoDatabase,
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
    #[error("its memory failed: {0}")]
    Memory(#[from] MemoryError),
}

/// Run records store errors as text.
impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
