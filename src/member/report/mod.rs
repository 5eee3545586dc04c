//! Works out what the member says about a mirror, and writes it to the outbox and the inbox.

pub mod diagnosis;
mod examine;
pub mod findings;
mod logs;
pub mod publish;
mod region;
mod rules;
mod status;
pub mod stopping;
