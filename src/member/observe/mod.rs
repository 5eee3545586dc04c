//! Watches and reads what is on the member's own cluster. Nothing here writes to it.

pub mod admission;
pub mod autoscalers;
pub mod delivered;
pub mod ended_jobs;
mod endpoints;
pub mod fields;
pub mod health;
pub mod instances;
pub mod kinds;
pub mod live;
pub mod objects;
mod on_demand;
pub mod pods;
mod readiness;
pub mod related;
pub mod replica_sets;
pub mod secrets;
pub mod served;
pub mod status;
pub mod trouble;
mod warnings;
