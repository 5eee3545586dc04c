//! Turns the scheduler's decision into writes to an instance's mirrors. Pure.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    compare::RenderedShare,
    observed::{Mirrors, available_since_annotation, is_spent_tombstone, running},
    policies::{DeferredRemoval, Policies},
    write::{Cause, MirrorWrite, Writes},
};
use crate::{
    api::{InstanceMirrorSpec, Peer, Purpose, Source},
    model::Mirror,
    render,
    schedule::{Action, AvailabilityChange, ClusterRecord, Decision, Fleet, Inputs, ShareChange},
};

/// `shares` are those that `decision` was made from.
pub fn plan_delivery(
    source: &Source,
    inputs: &Inputs,
    decision: &Decision,
    shares: &[RenderedShare],
    mirrors: &Mirrors,
) -> Writes {
    // A later write for a cluster takes the place of an earlier one.
    let mut writes = Writes::new();
    for (cluster, mirror) in mirrors {
        if is_spent_tombstone(cluster, mirror, inputs.fleet) {
            writes.insert(cluster.clone(), MirrorWrite::DeleteTombstone);
        } else if DeferredRemoval::of(mirror).is_some() {
            // The instance was created again, so its earlier deletion no longer stands.
            writes.insert(cluster.clone(), MirrorWrite::DeferRemoval(None));
        }
    }
    for (cluster, change) in &decision.availability {
        let Some(spec) = mirrors.get(cluster).and_then(|mirror| running(mirror)) else { continue };
        let annotation = match change {
            AvailabilityChange::Since(time) => Some(available_since_annotation(spec, *time)),
            AvailabilityChange::Ended => None,
        };
        writes.insert(cluster.clone(), MirrorWrite::AvailableSince(annotation));
    }
    for cluster in &decision.promoted_members {
        if let Some(spec) = mirrors.get(cluster).and_then(|mirror| running(mirror)) {
            writes.insert(cluster.clone(), MirrorWrite::Promote(spec.serial));
        }
    }
    for share in shares {
        let Some(cluster) = decision.record.get(&share.placed.cluster) else { continue };
        let mirror = mirrors.get(&cluster.name).map(Arc::as_ref);
        if let Some(write) = deliver(inputs, cluster, share, mirror) {
            writes.insert(cluster.name.clone(), write);
        }
    }
    let policies = Policies::in_spec(inputs.spec);
    for cluster in decision.record.clusters().iter().filter(|cluster| cluster.action == Action::Remove) {
        if let Some(mirror) = mirrors.get(&cluster.name) {
            writes.insert(cluster.name.clone(), MirrorWrite::tombstone(mirror, source, &policies, Cause::Dropped));
        }
    }
    writes
}

/// The write for a placed cluster, if its mirror needs one.
fn deliver(
    inputs: &Inputs,
    cluster: &ClusterRecord,
    share: &RenderedShare,
    mirror: Option<&Mirror>,
) -> Option<MirrorWrite> {
    let stored = mirror.and_then(|mirror| mirror.spec.as_ref().ok());
    let old = mirror.and_then(running);
    let content = match (&cluster.action, &share.content) {
        (Action::Deliver | Action::DeliverEarlier(_), Some(content)) => content.clone(),
        (Action::ScaleOnly(_), _) if !share.has_its_counts => render::rescale(old?, share.placed),
        _ if has_leftovers(old?, inputs) => old?.clone(),
        _ => return None,
    };
    let is_new_revision =
        matches!(cluster.action, Action::Deliver | Action::DeliverEarlier(_)) && share.state == ShareChange::Changed;
    // A revision that leaves a share as it is, or only scales it, causes no write just for its number.
    let of_same_revision = old.filter(|_| !is_new_revision);
    let next = InstanceMirrorSpec {
        serial: next_serial(mirror, &content.digest),
        revision: match of_same_revision {
            Some(old) => old.revision,
            None => cluster.revision.unwrap_or(inputs.revision.number),
        },
        instance_uid: match of_same_revision {
            Some(old) => old.instance_uid.clone(),
            None => Some(inputs.uid.to_owned()),
        },
        stage: match of_same_revision {
            Some(old) => old.stage.clone(),
            None => cluster.stage().map(str::to_owned),
        },
        peers: match stored {
            Some(stored) if inputs.spec.share_status => stored.peers.clone(),
            _ => Vec::new(),
        },
        propagated_at: match of_same_revision {
            Some(old) => old.propagated_at.clone(),
            None => propagates(&content).then_some(MicroTime(inputs.now)),
        },
        stranded: false,
        ..content
    };
    let cause = match old {
        Some(old) if *old == next => return None,
        Some(old) if old.digest == next.digest => Cause::Repaired,
        Some(_) if is_new_revision => Cause::Changed,
        Some(_) => Cause::Scaled,
        None => Cause::Placed,
    };
    Some(MirrorWrite::put(next, cause))
}

/// Whether a mirror that keeps its content needs a write all the same.
fn has_leftovers(mirror: &InstanceMirrorSpec, inputs: &Inputs) -> bool {
    mirror.stranded || (!inputs.spec.share_status && !mirror.peers.is_empty())
}

fn propagates(spec: &InstanceMirrorSpec) -> bool {
    spec.objects.iter().any(|object| object.purpose == Some(Purpose::Propagated))
}

/// The serial grows with each new digest. Where the spec cannot be read, the generation is at least as high.
fn next_serial(mirror: Option<&Mirror>, digest: &str) -> i64 {
    let Some(mirror) = mirror else { return 1 };
    match &mirror.spec {
        Ok(old) if old.digest == digest => old.serial,
        Ok(old) => old.serial.saturating_add(1),
        Err(_) => mirror.meta.generation.saturating_add(1),
    }
}

/// Gives `peers` to each mirror that lacks them. A member that is closed to `namespace` is told nothing more.
pub fn plan_peers(peers: &[Peer], namespace: &str, mirrors: &Mirrors, fleet: &Fleet) -> Writes {
    let mut writes = Writes::new();
    for (cluster, mirror) in mirrors {
        if let Some(spec) = running(mirror)
            && spec.peers != peers
            && fleet.admit(cluster, namespace).is_ok()
        {
            let next = InstanceMirrorSpec { peers: peers.to_vec(), ..spec.clone() };
            writes.insert(cluster.clone(), MirrorWrite::put(next, Cause::PeersChanged));
        }
    }
    writes
}
