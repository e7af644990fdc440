//! The two error types. A [`Failure`] says why one attempt at a provider failed, and routing decides from it what to
//! try next. An [`ApiError`] is what the client is told in the end.

mod api_error;
mod failure;

pub use api_error::ApiError;
pub(crate) use api_error::OVERFLOW;
pub use failure::{Failure, FailureKind, FailureScope, RefusalCause, RefusalDetail};

pub type Result<T, E = Failure> = std::result::Result<T, E>;
