//! Chooses the targets for a request, and calls them until one answers.
//!
//! A config [compiles](Snapshot::compile) to an immutable [`Snapshot`]. The snapshot [resolves](Snapshot::plan) a
//! request to a [`Plan`], which is an ordered list of targets. [`Failover`] tries them in order, and records their
//! failures in [`Health`].

mod compile;
mod cost;
mod failover;
mod health;
mod load;
mod plan;
mod resolve;
mod select;
mod upstream;

pub use cost::size::{RequestSize, ordinary_cost};
pub use failover::callbacks::{BudgetShare, FailoverCallbacks, Rewritten};
pub use failover::log::{Attempt, AttemptLog};
pub use failover::{Answer, Body, Failover, FailoverInput};
pub use failover::{exhausted::Exhausted, response_stream::ResponseStream, usage::AttemptCost};
pub use health::{Health, HealthStatus, Subject, notice::Notice, repairs::Learned};
pub use load::{Load, LoadStatus};
pub use plan::{Plan, Source, Target, listing::Listing, provider::Provider};
pub use resolve::snapshot::{Chain, Snapshot};
pub use resolve::{RouteQuery, error::ResolveError, levels::LevelResult, model_list::ModelEntry};
pub use select::{Selection, affinity::Conversation, affinity::Pins};
pub use upstream::client::UpstreamClient;
pub use upstream::memory_budget::{MemoryBudget, MemoryPermit, MemoryShare, NoMemory, overloaded};
