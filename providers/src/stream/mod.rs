//! Reading a provider's reply and passing it on, in terms that hold for every dialect.

pub mod framing;
mod join;
mod relay;
pub(crate) mod stop;

pub(crate) use join::{SendWhen, StreamJoiner};
pub(crate) use relay::{CheckedRelay, Passthrough, PassthroughRelay, relay_all};
pub use relay::{Progress, Relay};
