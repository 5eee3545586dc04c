//! The initiator half: keeps one mirror per member, follows the members' heartbeats, and sums up their reports.
//!
//! | Folder | Job |
//! |---|---|
//! | `instances` | The loop over InstanceDeployments: from a spec to mirrors, and from reports to status |
//! | `members` | The loop over MemberClusters: from heartbeats to `Ready` |
//! | `inspections` | The loop over InstanceInspections: from a question to a member, and back |
//! | `content` | What shares are rendered from besides the spec: charts, and propagated objects |

pub mod content;
pub mod fleet;
mod flow_schemas;
mod gauges;
mod inspections;
pub mod instances;
mod members;
mod start;
mod stores;

pub use self::{
    fleet::{FleetCache, MemberChange},
    members::HeartbeatBudget,
    start::Initiator,
    stores::Watched,
};
