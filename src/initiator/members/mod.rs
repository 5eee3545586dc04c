//! The loop over MemberClusters: it turns heartbeats into each member's `Ready` condition, and ends the access of a
//! member whose MemberCluster is deleted.

mod budget;
mod heartbeats;
mod history;
mod liveness;
mod reconcile;
mod retirement;
mod warnings;

pub use self::{budget::HeartbeatBudget, heartbeats::Heartbeats, reconcile::MemberLoop, retirement::Retirement};
