//! Links between clusters: invitations, credentials, heartbeats, and the RBAC that goes with them.
//!
//! [`invite`] runs on the initiator, and [`join`] and [`leave`] on the member. They need no controller, except that an
//! offline join is finished by the member's, through [`pending`].

mod access;
mod change;
mod credential;
mod exchange;
mod fault;
pub mod heartbeats;
mod identity;
pub mod inbox;
pub mod inspection;
pub mod invitation;
pub mod invite;
pub mod join;
pub mod leave;
pub mod outage;
pub mod pacer;
pub mod pending;
mod pin;
pub mod policy;
#[cfg(test)]
mod samples;
pub mod settle;
pub mod timetable;

pub use access::{TOKEN_MEMORY, answer_writer, heartbeat, piece_reader, revoke};
pub use change::JoinRequest;
pub use credential::{CREDENTIAL, Credential, WANTED_ABSENCE};
pub use fault::Fault;
pub use identity::{ClusterIdentity, cluster_name, cluster_uid, installed_name, parse_name};
