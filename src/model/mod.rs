//! What the controllers and the commands share about fedsync's own kinds, on top of the generic `runtime`.

mod companion;
pub mod metrics;
pub mod pieces;
pub mod versions;

pub use self::companion::Companions;
use crate::{api, runtime::stored::Stored};

/// An InstanceDeployment, as a cache holds it.
pub type Instance = Stored<api::InstanceDeploymentSpec, api::InstanceDeploymentStatus>;
/// An InstanceMirror, as a cache holds it.
pub type Mirror = Stored<api::InstanceMirrorSpec, api::InstanceMirrorStatus>;
/// An InstanceSummary, as a cache holds it. It has no spec.
pub type Summary = Stored<serde::de::IgnoredAny, api::InstanceSummaryStatus>;
/// An InstancePromotion, as a cache holds it. It has no status.
pub type Promotions = Stored<api::InstancePromotionSpec, serde::de::IgnoredAny>;
/// An InstanceInspection, as a cache holds it.
pub type Inspection = Stored<api::InstanceInspectionSpec, api::InstanceInspectionStatus>;

/// How long the objects of one backup may take to come back. Until then, an instance and the pool or claim that it
/// belongs to wait for each other.
pub const RESTORE_TIME: std::time::Duration = std::time::Duration::from_secs(600);

impl Mirror {
    pub fn is_tombstone(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.removal.is_some())
    }
}
