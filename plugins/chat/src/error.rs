use waypost_providers::ApiError;
use waypost_registry::{MemoryError, Undelivered, store::StoreError};

/// Each message is fit to show to the person in the chat.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("chat needs a database; build with the `sqlite` or `postgres` feature")]
    NoDatabase,
    #[error("the database failed: {0}")]
    Store(#[from] StoreError),
    #[error("the memory failed: {0}")]
    Memory(#[from] MemoryError),
    #[error("{0}")]
    Platform(#[from] Undelivered),
    #[error("{0}")]
    Model(String),
    #[error("{0}")]
    Invalid(String),
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let advice = if error.code == "context_length_exceeded" { " Send /new to start again." } else { "" };
        Self::Model(format!("{}{advice}", error.message))
    }
}
