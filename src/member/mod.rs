//! The member half: pulls each initiator's mirrors, judges them by its own policy, applies them, and reports.
//!
//! `reconcile` takes one mirror through the stages, each of which is a folder:
//!
//! | Stage | Job |
//! |---|---|
//! | `pull` | reads the outbox on the initiator, and keeps the inbox on the member |
//! | `admit` | decides which version the member works towards |
//! | `charts` | renders that version's chart, if the member is to |
//! | `observe` | watches and reads the objects on the member |
//! | `apply` | plans the writes, and carries them out |
//! | `report` | works out the status, and writes it |
//!
//! `pacing` says when to write, and `router` which mirrors an event concerns. `supervisor` runs one `link` for
//! each initiator, with its own client, watches and queue. `inspect` answers its requests for logs, objects and Events.

mod admit;
mod apply;
mod bulk;
mod caches;
mod charts;
mod connection;
mod init;
mod initiators;
mod inspect;
mod link;
mod local;
mod observe;
mod pacing;
pub mod preview;
mod pull;
mod queue;
mod reconcile;
mod report;
mod round;
mod router;
#[cfg(test)]
mod samples;
mod state;
mod supervisor;
mod terms;
#[cfg(test)]
mod tests;
mod unlinked;

pub use self::{apply::sweep, supervisor::Supervisor};
