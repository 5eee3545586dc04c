//! Reads cached mirrors.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;

use crate::{
    api::{InstanceDeploymentStatus, InstanceMirrorSpec, InstanceMirrorStatus, Phase, Reason, labels, names},
    model::Mirror,
    runtime::store::{Key, Store},
    schedule::{Delivered, Fleet, Health, Previous, Running},
};

/// An instance's mirrors, by member.
pub type Mirrors = BTreeMap<String, Arc<Mirror>>;

/// `store` has the mirrors of every outbox.
pub fn of_instance(store: &Store<Mirror>, instance: &Key) -> Mirrors {
    let namesakes = store.named(&names::mirror(&instance.namespace, &instance.name)).into_iter();
    namesakes.filter_map(|(key, mirror)| Some((names::member_of(&key.namespace)?.to_owned(), mirror))).collect()
}

/// The spec of a mirror that can be read and is no tombstone.
pub fn running(mirror: &Mirror) -> Option<&InstanceMirrorSpec> {
    mirror.spec.as_ref().ok().filter(|spec| spec.removal.is_none())
}

/// The member's report, if it is about the mirror's present spec.
pub fn current_report(mirror: &Mirror) -> Option<&InstanceMirrorStatus> {
    let spec = mirror.spec.as_ref().ok()?;
    mirror.status.as_ref().filter(|report| report.is_about(spec))
}

/// A tombstone has done its work when its member confirms, and has none left when its MemberCluster is deleted.
pub fn is_spent_tombstone(cluster: &str, mirror: &Mirror, fleet: &Fleet) -> bool {
    let is_confirmed = current_report(mirror).is_some_and(|report| report.reason == Some(Reason::Removed));
    mirror.is_tombstone() && (is_confirmed || fleet.get(cluster).is_none())
}

pub fn running_revisions(mirrors: &Mirrors) -> Vec<i64> {
    mirrors.values().filter_map(|mirror| running(mirror)).map(|spec| spec.revision).collect()
}

/// The scheduler's last decision, from the instance's status and its mirrors.
pub fn previous<'a>(status: Option<&'a InstanceDeploymentStatus>, mirrors: &'a Mirrors) -> Previous<'a> {
    // The schema gives a new instance the observed generation -1.
    let generation = status.and_then(|status| status.observed_generation).filter(|generation| *generation >= 0);
    Previous::recover(generation, status.and_then(|status| status.schedule.as_ref()), live(mirrors))
}

/// The mirrors that are no tombstones, as the scheduler takes them.
pub fn live(mirrors: &Mirrors) -> impl Iterator<Item = (&str, Running<'_>)> {
    mirrors.iter().filter(|(_, mirror)| !mirror.is_tombstone()).map(|(cluster, mirror)| {
        let spec = mirror.spec.as_ref().ok();
        let promoted_serial = mirror.meta.annotations.get(labels::PROMOTED).and_then(|serial| serial.parse().ok());
        let is_promoted = spec.is_some_and(|spec| promoted_serial == Some(spec.serial));
        (cluster.as_str(), Running { spec, report: mirror.status.as_ref(), is_promoted })
    })
}

/// How what a mirror holds is doing on its member.
pub fn delivered(mirror: &Mirror) -> Delivered {
    let Some(spec) = running(mirror) else { return Delivered::default() };
    let health = current_report(mirror).map(health).unwrap_or_default();
    Delivered { revision: spec.revision, health, available_since: available_since(mirror, spec) }
}

fn health(report: &InstanceMirrorStatus) -> Health {
    match report.phase {
        Phase::Available => Health::Available,
        Phase::Failed | Phase::Unavailable => {
            let word = report.reason.map_or(report.phase.to_string(), |reason| reason.to_string());
            Health::Failed(format!("{word}: {}", report.message))
        }
        _ => Health::Progressing,
    }
}

/// The annotation names the version that it is about, so a new version starts with no time.
fn available_since(mirror: &Mirror, spec: &InstanceMirrorSpec) -> Option<Timestamp> {
    let (serial, time) = mirror.meta.annotations.get(labels::AVAILABLE_SINCE)?.split_once('/')?;
    if serial.parse() != Ok(spec.serial) {
        return None;
    }
    time.parse().ok()
}

/// The value of the annotation that [`delivered`] reads.
pub fn available_since_annotation(spec: &InstanceMirrorSpec, since: Timestamp) -> String {
    format!("{}/{since}", spec.serial)
}
