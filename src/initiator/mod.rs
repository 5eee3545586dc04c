//! The initiator half: keeps one mirror per member, follows the members' heartbeats, and sums up their reports.
//!
//! `history`, `deliver`, `rollout`, `summary` and `liveness` decide, with no client. `reconcile` and `members` feed
//! them and carry out their writes.

mod bookkeeping;
mod caches;
pub mod charts;
pub mod deliver;
pub mod finalizer;
pub mod fleet;
pub mod history;
mod liveness;
mod members;
pub mod premise;
mod reconcile;
pub mod rollout;
#[cfg(test)]
mod samples;
mod start;
pub mod status;
pub mod summary;
mod wanted;
mod writes;

pub use caches::Caches;
pub use start::{caches, run};
