//! Whether a cache follows its server.

use tokio::time::Instant;

use crate::runtime::failure::Failure;

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// A list has come through, so an object that is not in the cache did not exist.
    pub synced: bool,
    /// The last failure, and when the watch stopped working.
    pub failing: Option<(Failure, Instant)>,
}

impl Health {
    pub fn works(&self) -> bool {
        self.synced && self.failing.is_none()
    }

    /// Whether the cache cannot be from before a restore. A kind whose CRD is deleted has nothing to catch up with.
    pub fn is_current(&self) -> bool {
        self.failing.is_none() || self.is_unserved()
    }

    /// Whether the watch is answered with 404, as when its kind's CRD is deleted.
    pub fn is_unserved(&self) -> bool {
        self.failing.as_ref().is_some_and(|(failure, _)| failure.code() == Some(404))
    }
}
