//! An instance's mirrors: what they hold, what to write to them, and the writing.

mod cached;
mod compare;
mod deletion;
mod form;
mod observed;
mod outboxes;
mod plan;
mod policies;
mod precondition;
#[cfg(test)]
mod tests;
mod write;

pub use self::{
    cached::new_cache,
    compare::{RenderedShare, states},
    deletion::{Deletion, plan_deferred, plan_deletion, plan_stranding},
    observed::{Mirrors, current_report, live, of_instance, previous, running, running_revisions},
    outboxes::{Batch, Outboxes},
    plan::{plan_delivery, plan_peers},
    policies::{DeferredRemoval, Policies, is_shared},
    write::{MirrorWrite, Writes},
};
