//! Decides a workload's count of replicas where an autoscaler may have a say in it.

use std::fmt;

use serde_json::Value;

use crate::{
    api::{ObjectId, labels},
    member::{
        admit::desired::Desired,
        observe::{
            live::Live,
            status::{self, count},
        },
    },
    render,
};

/// What keeps a workload at another count than its manifest's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OverruledBy {
    MembersAutoscaler,
    DeliveredAutoscaler,
    FormerAutoscaler,
    Admission,
    IgnoreRule,
}

impl fmt::Display for OverruledBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MembersAutoscaler => "an autoscaler of the member's own sets its replicas",
            Self::DeliveredAutoscaler => "an autoscaler among the instance's objects sets its replicas",
            Self::FormerAutoscaler => "it keeps the count that its autoscaler left, until a new one is set",
            Self::Admission => "the member's admission changes its replicas",
            Self::IgnoreRule => "spec.ignore leaves its replicas as they are on the member",
        })
    }
}

/// The decision depends on the member's own autoscalers, of which the cache cannot tell.
pub struct AutoscalersUnknown;

/// One object's count, and all who may have a say in it. An object that is no workload has no count and nobody.
pub struct Replicas<'a> {
    id: &'a ObjectId,
    /// The count in the manifest.
    pub wanted: Option<i32>,
    /// The autoscaler for it among the mirror's own objects.
    pub delivered_autoscaler: Option<&'a Desired>,
    /// The workloads that autoscalers scale, once that is known.
    autoscaled: Option<&'a [ObjectId]>,
}

impl<'a> Replicas<'a> {
    pub fn of(object: &'a Desired, all_objects: &'a [Desired], autoscaled: Option<&'a [ObjectId]>) -> Self {
        let id = &object.id;
        let mut neighbours = all_objects.iter().filter(|other| other.id.namespace == id.namespace);
        let delivered_autoscaler = neighbours.find(|other| render::autoscales(&other.manifest, &id.kind, &id.name));
        Self { id, wanted: status::replicas(&object.manifest), delivered_autoscaler, autoscaled }
    }

    /// Whether the mirror has had an autoscaler for the workload, and has named no other count since.
    pub fn is_left_to_former_autoscaler(&self, live: &Live) -> bool {
        self.wanted.is_some() && live.marks.autoscaled_from == self.wanted
    }

    pub fn has_members_autoscaler(&self) -> Result<bool, AutoscalersUnknown> {
        let autoscaled = self.autoscaled.ok_or(AutoscalersUnknown)?;
        Ok(autoscaled.iter().any(|target| target.is_same(self.id)))
    }

    /// The count for a workload that is new, or that a new version wakes from zero. `None` keeps the manifest's.
    pub fn to_start_with(&self, live: Option<&Live>) -> Option<i32> {
        if let Some(autoscaler) = self.delivered_autoscaler {
            let spec = &autoscaler.manifest["spec"];
            let min = count(&spec["minReplicas"]).unwrap_or(1).max(1);
            let max = count(&spec["maxReplicas"]).unwrap_or(i32::MAX);
            return Some(self.wanted.unwrap_or(min).max(min).min(max));
        }
        // With no count in the manifest, one that someone has scaled to zero stays there.
        if self.wanted.is_none() { live?.replicas } else { None }
    }

    /// The count for an apply over a workload that runs. `None` keeps the manifest's.
    pub fn to_carry_on_with(&self, live: &Live) -> Result<Option<i32>, AutoscalersUnknown> {
        if self.wanted.is_none() {
            // Leaving out a field that only we own would reset it to 1.
            let is_built_in = matches!(self.id.group(), "apps" | "");
            return Ok(if is_built_in { live.replicas } else { None });
        }
        if self.wanted == live.replicas {
            return Ok(None);
        }
        let follows_autoscaler = self.delivered_autoscaler.is_some()
            || self.is_left_to_former_autoscaler(live)
            || self.has_members_autoscaler()?;
        Ok(if follows_autoscaler { live.replicas } else { None })
    }

    /// Writes `count` into `manifest`. Under an autoscaler it also notes the manifest's own count in an annotation, by
    /// which a later version without the autoscaler knows whether a new count was asked for.
    pub fn write_into(&self, manifest: &mut Value, count: Option<i32>, live: Option<&Live>) {
        if let Some(count) = count
            && let Some(spec) = manifest.get_mut("spec").and_then(Value::as_object_mut)
        {
            spec.insert("replicas".to_owned(), count.into());
        }
        let is_or_was_autoscaled =
            self.delivered_autoscaler.is_some() || live.is_some_and(|live| self.is_left_to_former_autoscaler(live));
        if let Some(wanted) = self.wanted
            && is_or_was_autoscaled
        {
            manifest["metadata"]["annotations"][labels::AUTOSCALED_FROM] = wanted.to_string().into();
        }
    }
}
