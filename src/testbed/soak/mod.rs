//! The soak: real controllers on three clusters, under steady change and random faults.
//!
//! It runs in rounds. After each, the clusters must come to hold exactly the instances that the soak has asked for, and
//! every deletion in the members' audit logs must follow from a change of that round. Meanwhile, no image may
//! appear behind a gate that it has not passed.

mod chart;
mod desired;
mod differences;
mod faults;
mod fleet;
mod journal;
mod promoter;
mod report;
mod rounds;
mod sightings;
mod version;

pub use faults::KINDS_OF_FAULT;
pub use report::{Happening, Report};
pub use rounds::{Options, run};
