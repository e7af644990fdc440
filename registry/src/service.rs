use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};

use crate::Host;

/// Background work. Only a server runs it, and only the instance registered for the current config.
pub trait Service: Send + Sync {
    /// Called about once a second. Shutdown may cancel it, so longer work belongs to the [`Plugin`](crate::Plugin),
    /// which ends it in `stop`.
    fn tick(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()>;

    /// Resolves when that longer work is done. Shutdown gives it the same grace period as a request.
    fn drained(&self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}
