//! Reading a provider's reply and passing it on, in terms that hold for every dialect.

pub mod framing;
mod join;
mod relay;

pub(crate) use join::{Pace, Seam};
pub(crate) use relay::{Guarded, Watch, Watched};
pub use relay::{Progress, Relay};
