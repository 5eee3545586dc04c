//! Decides whether one wanted object must be written, and with what.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::{Observed, Seen, Step, blind, removal::going};
use crate::{
    api::{InventoryEntry, ObjectId, Purpose, Reason, labels},
    member::{
        desired::Desired,
        fields,
        gate::Mode,
        health::count,
        live::{Live, Owner},
    },
    render,
    runtime::problem::Problem,
};

/// A server-side apply that goes through only while the object is as it was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Apply {
    pub id: ObjectId,
    pub manifest: Value,
    /// The companion Secret that holds its data.
    pub secret: Option<String>,
    /// `None` creates it, and fails if something has its name.
    pub over: Option<Arc<Live>>,
    /// If the change cannot be made in place, delete the object.
    pub replace: bool,
    /// It undoes someone's edit.
    pub repair: bool,
    /// A dry run would be judged by a definition that this version is about to change.
    pub defined_here: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// It has run, and was removed.
    Excused,
    /// Only its count differs, and is not ours to put right.
    Overruled(Overruled),
    Step(Step),
    Wait {
        problem: Problem,
        retry: bool,
    },
    Refused(Problem),
}

/// What keeps a workload at another count than its manifest's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overruled {
    ByMembersAutoscaler,
    ByDeliveredAutoscaler,
    ByFormerAutoscaler,
    ByAdmission,
}

impl fmt::Display for Overruled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ByMembersAutoscaler => "an autoscaler of the member's own sets its replicas",
            Self::ByDeliveredAutoscaler => "an autoscaler among the instance's objects sets its replicas",
            Self::ByFormerAutoscaler => "it keeps the count that its autoscaler left, until a new one is set",
            Self::ByAdmission => "the member's admission changes its replicas",
        })
    }
}

pub fn need(observed: &Observed, object: &Desired, entry: Option<&InventoryEntry>) -> Need {
    let id = &object.id;
    let recorded = entry.filter(|entry| entry.applied.as_ref() == Some(&object.hash));
    let live = match observed.seen(id) {
        Seen::Blind(why) => return Need::Wait { problem: blind(id, why), retry: true },
        Seen::Unserved if observed.defines(id) => {
            return Need::Wait {
                problem: Problem::waiting(format!("waiting for the kind {} to be served", id.kind)),
                retry: true,
            };
        }
        Seen::Unserved => {
            let message = format!("{id}: the member does not serve the kind {} in {}", id.kind, id.api_version);
            return Need::Refused(Problem::failed(Reason::KindNotFound, message));
        }
        Seen::Unlabelled | Seen::Absent => None,
        Seen::Present(live) => Some(live),
    };
    let has_ttl = object.manifest["spec"].get("ttlSecondsAfterFinished").is_some();
    let has_run = object.runs_once() && recorded.is_some_and(|entry| entry.outcome.is_some() || has_ttl);
    let need = match live {
        None if has_run => Need::Excused,
        None => observed.write(object, None, false),
        Some(live) if has_run && live.deleting.is_some() => Need::Excused,
        Some(live) => observed.update(object, live, recorded.is_some()),
    };
    match observed.no_cluster_wide.filter(|_| observed.cluster_wide.contains(id)) {
        Some(why) if matches!(need, Need::Step(_)) => {
            Need::Refused(Problem::failed(Reason::PolicyDenied, format!("{id} is cluster-wide, and {why}")))
        }
        _ => need,
    }
}

impl Observed<'_> {
    fn update(&self, object: &Desired, live: &Arc<Live>, applied_before: bool) -> Need {
        let id = &object.id;
        let conflict = |message| Need::Refused(Problem::failed(Reason::Conflict, message));
        let owner = self.target.identity.owner_of(live);
        match &owner {
            Owner::Another(other) => return conflict(format!("{id} belongs to {other}")),
            Owner::Sibling if !object.is_shared() => {
                return conflict(format!("{id} is propagated by another instance"));
            }
            Owner::Stranger if live.deleting.is_none() && !(self.target.spec.adopt && self.may_adopt) => {
                let needs = "adopting it needs spec.adopt on the instance and spec.policy.adopt on the member";
                return conflict(format!("{id} exists and is not fedsync's: {needs}"));
            }
            _ => {}
        }
        if let Some(finalizers) = &live.deleting {
            let retry = owner != Owner::Us || !self.target.identity.watches(live);
            return Need::Wait { problem: going(id, finalizers), retry };
        }
        let is_held = matches!(owner, Owner::Us | Owner::Sibling);
        if is_held && live.marks.applied.as_ref() == Some(&object.hash) {
            let inherits = owner == Owner::Sibling && !self.held_by_others.contains(id);
            return if inherits { self.write(object, Some(live), false) } else { self.repair(object, live) };
        }
        // Holders of a shared object each write their version once, and then let the others' stand.
        let gives_way = object.is_shared() && applied_before && self.held_by_others.contains(id);
        if is_held && live.marks.applied.is_some() && (gives_way || self.target.mode == Mode::Repair) {
            Need::Nothing
        } else if owner == Owner::Us && object.hook.is_some() && object.runs_once() {
            Need::Step(Step::Delete(id.clone(), live.clone()))
        } else {
            self.write(object, Some(live), false)
        }
    }

    fn repair(&self, object: &Desired, live: &Arc<Live>) -> Need {
        let wanted = count(&object.manifest["spec"]["replicas"]);
        let owned = live.fields.as_ref().map(|fields| fields.value()).unwrap_or_default();
        let covers_all_but_count = || {
            let mut manifest = object.manifest.clone();
            manifest.get_mut("spec").and_then(Value::as_object_mut).and_then(|spec| spec.remove("replicas"));
            fields::covers(&owned, &manifest)
        };
        let is_whole = self.memory.baselines.get(&object.id) == Some(&live.fields)
            || fields::covers(&owned, &object.manifest)
            || (wanted.is_some() && covers_all_but_count());
        if !is_whole {
            return self.write(object, Some(live), true);
        }
        // The count is compared by value: we own it too, once an apply of ours has carried an autoscaler's.
        let Some(wanted) = wanted.filter(|wanted| live.replicas != Some(*wanted)) else { return Need::Nothing };
        Need::Overruled(match self.own_autoscaler(&object.id) {
            // Under `autoscaling`, the count was only ever one to start with.
            Some(autoscaler) if autoscaler.role.is_some() => return Need::Nothing,
            Some(_) => Overruled::ByDeliveredAutoscaler,
            None if is_handed_over(object, live) => Overruled::ByFormerAutoscaler,
            None if self.memory.recounts.get(&object.id) == Some(&(wanted, live.replicas)) => Overruled::ByAdmission,
            None if self.follows_autoscaler(object, live) == Some(true) => Overruled::ByMembersAutoscaler,
            None => return self.write(object, Some(live), true),
        })
    }

    fn write(&self, object: &Desired, live: Option<&Arc<Live>>, repair: bool) -> Need {
        let mut manifest = object.manifest.clone();
        let wanted = count(&manifest["spec"]["replicas"]);
        let own_autoscaler = self.own_autoscaler(&object.id);
        // An autoscaler does not wake a workload from zero, so a new version must.
        let replicas = match live.filter(|live| live.replicas.is_some_and(|count| count > 0 || repair)) {
            None if own_autoscaler.is_some() || wanted.is_some() => own_autoscaler.map(|hpa| {
                let hpa = &hpa.manifest["spec"];
                let (least, most) = (count(&hpa["minReplicas"]).unwrap_or(1).max(1), count(&hpa["maxReplicas"]));
                wanted.unwrap_or(least).max(least).min(most.unwrap_or(i32::MAX))
            }),
            None => live.and_then(|live| live.replicas),
            // Leaving out a field that only we own would reset it to 1.
            Some(live) if wanted.is_none() => live.replicas.filter(|_| matches!(object.id.group(), "apps" | "")),
            Some(live) if wanted == live.replicas => None,
            Some(live) => match self.follows_autoscaler(object, live) {
                Some(follows) => live.replicas.filter(|_| follows),
                None => return Need::Step(Step::FindAutoscalers),
            },
        };
        if let (Some(replicas), Some(spec)) = (replicas, manifest.get_mut("spec").and_then(Value::as_object_mut)) {
            spec.insert("replicas".to_owned(), replicas.into());
        }
        let keeps_count = own_autoscaler.is_some() || live.is_some_and(|live| live.marks.autoscaled_from == wanted);
        if let Some(wanted) = wanted.filter(|_| keeps_count) {
            manifest["metadata"]["annotations"][labels::AUTOSCALED_FROM] = wanted.to_string().into();
        }
        let replace = match object.id.group_kind() {
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace") | ("apiextensions.k8s.io", _) => false,
            // What was never ours is adopted in place or not at all.
            _ if live.is_none_or(|live| self.target.identity.owner_of(live) == Owner::Stranger) => false,
            ("", "Pod") if object.purpose == Some(Purpose::Workload) => true,
            _ => self.target.spec.replace_immutable || object.hook.is_some(),
        };
        Need::Step(Step::Apply(Apply {
            id: object.id.clone(),
            manifest,
            secret: object.secret.clone(),
            over: live.cloned(),
            replace,
            repair,
            defined_here: self.defines(&object.id),
        }))
    }

    /// Whether the workload's count is an autoscaler's to set. `None` until the member's own are known.
    fn follows_autoscaler(&self, object: &Desired, live: &Live) -> Option<bool> {
        let is_ours = is_handed_over(object, live) || self.own_autoscaler(&object.id).is_some();
        Some(is_ours || self.autoscaled?.iter().any(|target| target.is_same(&object.id)))
    }

    /// The mirror's autoscaler for `id`.
    fn own_autoscaler(&self, id: &ObjectId) -> Option<&Desired> {
        self.target.objects.iter().find(|object| render::autoscales(&object.manifest, &id.kind, &id.name))
    }

    /// Whether the mirror holds the definition of `id`'s kind.
    fn defines(&self, id: &ObjectId) -> bool {
        let definitions = self.target.objects.iter().filter(|object| object.id.kind == "CustomResourceDefinition");
        definitions
            .map(|definition| &definition.manifest["spec"])
            .any(|spec| spec["group"] == id.group() && spec["names"]["kind"] == id.kind)
    }
}

/// Whether the mirror has had an autoscaler for the workload, and has named no other count since.
fn is_handed_over(object: &Desired, live: &Live) -> bool {
    live.marks.autoscaled_from.is_some_and(|from| Some(from) == count(&object.manifest["spec"]["replicas"]))
}
