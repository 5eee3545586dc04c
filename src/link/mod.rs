//! Links between clusters: invitations, credentials, and the RBAC that goes with them.
//!
//! [`invite`] runs on the initiator and [`join`] on the member. Neither needs a controller.

mod access;
mod credential;
mod identity;
pub mod invitation;
pub mod invite;
pub mod join;
pub mod leave;
mod pin;
pub mod settle;

pub use access::{TOKEN_MEMORY, heartbeat, revoke};
pub use credential::{CREDENTIAL, Credential};
pub use identity::{cluster_name, cluster_uid, installed_name, parse_name};
