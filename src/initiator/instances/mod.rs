//! The loop over InstanceDeployments. Start at `reconcile`, which calls the rest in this order:
//!
//! | Module | Step |
//! |---|---|
//! | `triggers` | A change in a cache queues the instances that it concerns |
//! | `gathering` | For an instance on many clusters, the changes of a moment share one run |
//! | `finalizer` | The instance gets its finalizer before anything is delivered |
//! | `history` | Which revision to deliver: the spec's, or the one that a rollback has returned to |
//! | `dependencies` | How the instances that it depends on are doing, and which depend on it |
//! | `delivery` | Takes the next four steps |
//! | `versions` | The version that stages pass, and the earlier revisions that can be rendered |
//! | `shares` | Each placed cluster's objects are rendered, and compared with its mirror |
//! | [`crate::schedule`] | Who runs what count, at which revision, and why |
//! | `mirrors` | That record becomes writes to the members' outboxes |
//! | `packed` | The pieces that nothing refers to any more are deleted |
//! | `status` | The members' reports become the instance's status and summary |

mod alike;
mod delivery;
pub mod dependencies;
mod finalizer;
mod gathering;
pub mod history;
pub mod mirrors;
mod orphaning;
mod packed;
mod reconcile;
mod restored;
#[cfg(test)]
mod samples;
mod shares;
mod state;
pub mod status;
mod triggers;
mod unstored;
mod upstream;
mod verified;
pub mod versions;
mod waiting;

pub(super) use self::{
    delivery::Surroundings, finalizer::Finalizers, gathering::Gathering, history::History, mirrors::Outboxes,
    reconcile::InstanceLoop, shares::ShareRenderer, status::StatusWriter, triggers::Triggers,
};
