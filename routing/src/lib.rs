//! From a request to an answer.
//!
//! A config [compiles](Snapshot::compile) to an immutable [`Snapshot`]. The snapshot [resolves](Snapshot::plan) what
//! a request asks for into a [`Plan`], an ordered list of targets. A [`Failover`] goes down the plan until a target
//! answers, and keeps what it learns of each in [`Health`].

mod compile;
mod cost;
mod failover;
mod health;
mod plan;
mod resolve;
mod upstream;

pub use cost::size::{RequestSize, ordinary_cost};
pub use failover::{
    Answer, Body, Described, Failover, FailoverInput,
    exhausted::Exhausted,
    log::{Attempt, AttemptLog},
    response_stream::ResponseStream,
    usage::AttemptCost,
};
pub use health::{
    Health, HealthStatus, Subject,
    notice::Notice,
    repairs::{Learned, StoredRepair},
};
pub use plan::{Plan, Source, Target, listing::Listing, provider::Provider};
pub use resolve::{
    RouteQuery,
    error::ResolveError,
    levels::LevelResult,
    snapshot::{Chain, Snapshot},
};
pub use upstream::{
    client::UpstreamClient,
    memory::{MemoryBudget, MemoryPermit, MemoryShare, NoMemory, overloaded},
};
