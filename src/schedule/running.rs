//! What a mirror says that its cluster was given, and how that is doing. A manifest is parsed only when a question needs
//! it, which at rest none does.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::api::{InstanceMirrorSpec, InstanceMirrorStatus, MirrorObject, PartyReport, Purpose, labels};

/// A mirror that is no tombstone.
#[derive(Clone, Copy, Default)]
pub struct Running<'a> {
    /// `None` if it cannot be read.
    pub spec: Option<&'a InstanceMirrorSpec>,
    /// The member's last report, whichever version that was about.
    pub report: Option<&'a InstanceMirrorStatus>,
    /// Its member has been told that this version need not wait to remove what it drops.
    pub is_promoted: bool,
}

impl<'a> Running<'a> {
    pub(super) fn roles(&self) -> Vec<&'a str> {
        roles_of(self.spec)
    }

    pub(super) fn revision(&self) -> Option<i64> {
        self.spec.map(|spec| spec.revision)
    }

    /// Whether that is a revision of the instance with this UID, and not of an earlier one with its name.
    pub(super) fn is_numbered_by(&self, uid: &str) -> bool {
        self.spec.is_some_and(|spec| spec.instance_uid.as_deref() == Some(uid))
    }

    /// The stage that its cluster was in when it got that revision.
    pub(super) fn stage(&self) -> Option<&'a str> {
        self.spec?.stage.as_deref()
    }

    pub(super) fn current_report(&self) -> Option<&'a InstanceMirrorStatus> {
        self.report.filter(|report| self.spec.is_some_and(|spec| report.is_about(spec)))
    }

    pub(super) fn current_party(&self, role: &str) -> Option<&'a PartyReport> {
        self.current_report()?.parties.iter().find(|party| party.role == role)
    }

    /// By the member's last report, whichever version that was about.
    pub(super) fn last_available_replicas(&self, role: &str) -> i32 {
        let mut parties = self.report.into_iter().flat_map(|report| &report.parties);
        parties.find(|party| party.role == role).map_or(0, |party| party.available_replicas)
    }

    /// `None` if the role has no workload, or the instance does not decide its count.
    pub(super) fn replicas(&self, role: &str) -> Option<i32> {
        count_of(self.workload(role)?)
    }

    /// Whether giving the role this count would add no replica. A Pod at zero is left out of its mirror.
    pub(super) fn has_at_least(&self, role: &str, wanted: Option<i32>) -> bool {
        let Some(wanted) = wanted else { return true };
        match self.workload(role) {
            Some(workload) => count_of(workload).is_none_or(|count| count >= wanted),
            None => wanted == 0,
        }
    }

    pub(super) fn is_at_zero(&self, role: &str, has_template: bool) -> bool {
        has_template && self.current_party(role).is_some_and(|party| party.replicas == 0)
    }

    /// Only the member sees the objects that are in pieces, or that it renders itself.
    pub(super) fn has_volume_claims(&self) -> bool {
        self.report.is_some_and(|report| report.has_volume_claims)
            || self.spec.is_none_or(|spec| spec.objects.iter().any(|object| object.manifest.uses_volume_claim()))
    }

    fn workload(&self, role: &str) -> Option<&'a MirrorObject> {
        let mut workloads = self.spec?.objects.iter().filter(|object| object.purpose == Some(Purpose::Workload));
        workloads.find(|object| object.role.as_deref() == Some(role))
    }
}

/// The roles that a mirror was written for.
pub fn roles_of(spec: Option<&InstanceMirrorSpec>) -> Vec<&str> {
    match spec {
        Some(spec) if !spec.roles.is_empty() => spec.roles.iter().map(String::as_str).collect(),
        _ => vec![labels::MAIN_ROLE],
    }
}

fn count_of(workload: &MirrorObject) -> Option<i32> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Workload {
        kind: String,
        metadata: Metadata,
        spec: Scale,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        annotations: BTreeMap<String, IgnoredAny>,
    }
    #[derive(Default, Deserialize)]
    struct Scale {
        replicas: Option<i32>,
    }
    let workload: Workload = serde_json::from_str(workload.manifest.text()).ok()?;
    if workload.metadata.annotations.contains_key(labels::FIXED_REPLICAS) {
        return None;
    }
    if workload.kind == "Pod" { Some(1) } else { workload.spec.replicas }
}
