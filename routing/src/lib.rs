//! From a request to an answer.
//!
//! A config [compiles](Snapshot::compile) to an immutable [`Snapshot`]. The snapshot [resolves](Snapshot::plan) what
//! a request asks for into a [`Plan`], an ordered list of targets. A [`Walker`] goes down the plan until a target
//! answers, and keeps what it learns of each in [`Health`].

mod compile;
mod cost;
mod failover;
mod health;
mod plan;
mod resolve;
mod upstream;

pub use cost::size::{Size, ordinary_cost};
pub use failover::{
    Answer, Body, Described, Journey, Walker,
    exhausted::Exhausted,
    log::{Attempt, Trail},
    response_stream::Live,
    usage::Used,
};
pub use health::{
    Health, Subject, Trouble,
    notice::Notice,
    repairs::{Learned, Lesson},
};
pub use plan::{Plan, Source, Target, listing::Listing, provider::Provider};
pub use resolve::{
    Ask,
    error::ResolveError,
    levels::Verdict,
    snapshot::{Chain, Snapshot},
};
pub use upstream::{
    client::Link,
    memory::{MemoryBudget, MemoryPermit, MemoryShare, NoMemory, overloaded},
};
