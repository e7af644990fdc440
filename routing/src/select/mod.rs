//! Orders the targets of a plan that share traffic, and keeps each conversation on the same one.

pub(crate) mod affinity;
mod weights;
