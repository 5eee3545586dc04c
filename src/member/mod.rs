//! The member half: pulls each initiator's mirrors, judges them by its own policy, applies them, and reports.
//!
//! `gate`, `plan` and `report` decide, with no client. `reconcile` feeds them and `writes` carries out their steps.

mod autoscalers;
mod capacity;
mod companions;
pub mod desired;
mod diagnose;
mod endpoints;
mod fields;
pub mod gate;
pub mod health;
mod heartbeat;
mod home;
mod init;
mod kinds;
mod link;
pub mod live;
mod look;
pub mod plan;
mod pods;
pub mod policy;
mod publish;
mod reconcile;
pub mod refusal;
pub mod report;
#[cfg(test)]
mod samples;
mod stopping;
mod supervisor;
pub mod sweep;
mod tenancy;
mod writes;

pub use publish::write_status;
pub use supervisor::run;
pub use writes::{delete_options, release_patch};
