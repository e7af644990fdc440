use futures_util::future::BoxFuture;
use waypost_providers::Failure;

use crate::Call;

/// A credential that is not a fixed key: a request signature, or a token that expires.
pub trait Identity: Send + Sync {
    /// Runs last, over the final bytes of the call. Secret headers must be marked sensitive, which keeps them out of
    /// error messages.
    fn authorize<'a>(&'a self, call: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>>;

    /// Drops the cached token after a provider refused it. Returns whether a retry could succeed.
    fn refresh(&self) -> bool;
}
