//! Warm pools and their claims, built on ordinary instances and on the initiator's caches.
//!
//! ```text
//!  InstancePool --creates, owns--> InstanceDeployment <--owns-- InstanceClaim
//!                                          a claim: 1. records its candidate
//!                                                   2. locks it: one guarded write moves the owner
//!                                                   3. writes its status
//! ```
//!
//! `stock`, `refill` and `claim` decide, with no client. `pools` and `claims` feed them and carry out their writes.

mod claim;
mod claims;
mod pools;
mod refill;
mod start;
mod stock;
#[cfg(test)]
mod tests;
mod writes;

pub use start::run;
