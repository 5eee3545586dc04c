//! Decides what to write to an instance's mirrors. Only a decision that was observed makes a tombstone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::{
    fleet::Fleet,
    rollout::{self, Stand},
};
use crate::{
    api::{
        DeletionPolicy, InstanceDeploymentSpec, InstanceMirrorSpec, InstanceMirrorStatus, Phase, Reason, Rollout,
        Source, VolumeClaimPolicy, labels,
    },
    render::{placement::Placed, rescale},
    runtime::{problem::Problem, stored::Mirror},
};

/// How long a deleted instance waits for members that are alive and have not confirmed.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// An instance's mirrors, by member.
pub type Mirrors = BTreeMap<String, Arc<Mirror>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Create the mirror, or replace the spec that was read.
    Put(Box<InstanceMirrorSpec>),
    /// Delete a tombstone, unless it has changed since it was read.
    Delete,
    /// Set or clear [`labels::AVAILABLE_SINCE`].
    AvailableSince(Option<String>),
}

/// One placed cluster, and what it should run or why that cannot be delivered.
pub struct Want<'a> {
    pub placed: &'a Placed<'a>,
    pub spec: Result<InstanceMirrorSpec, Problem>,
}

pub struct Live<'a> {
    pub source: &'a Source,
    pub spec: &'a InstanceDeploymentSpec,
    /// The revision that `spec` is.
    pub revision: i64,
    /// It has been available everywhere before.
    pub proven: bool,
    /// It is an earlier revision that takes the place of a failed one, so it is not staged.
    pub is_fallback: bool,
    pub wants: &'a [Want<'a>],
    pub mirrors: &'a Mirrors,
    pub fleet: &'a Fleet,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub changes: Vec<(String, Change)>,
    /// Placed clusters that do not get what they should run, and why.
    pub held: BTreeMap<String, Problem>,
    /// The failure that stops a staged rollout.
    pub halted: Option<String>,
    /// That failure is on a member that has taken this revision.
    pub failed_on_member: bool,
    /// A staged rollout has clusters to change or to wait for.
    pub rolling: bool,
    /// For a deleted instance: its finalizer may go, once the changes are made.
    pub release: bool,
    pub again_in: Option<Duration>,
}

/// The spec of a mirror that is no tombstone.
pub fn running(mirror: &Mirror) -> Option<&InstanceMirrorSpec> {
    mirror.spec.as_ref().ok().filter(|spec| spec.removal.is_none())
}

/// The member's report, if it is about the mirror's present spec.
pub fn current_report(mirror: &Mirror) -> Option<&InstanceMirrorStatus> {
    mirror.status.as_ref().filter(|status| mirror.spec.as_ref().is_ok_and(|spec| status.is_about(spec)))
}

pub fn is_tombstone(mirror: &Mirror) -> bool {
    mirror.spec.as_ref().is_ok_and(|spec| spec.removal.is_some())
}

/// For an instance that exists.
pub fn live(observed: &Live) -> Plan {
    let Live { spec, wants, mirrors, fleet, .. } = *observed;
    let mut plan = Plan::default();
    let rollout = spec.rollout.as_ref().filter(|_| !observed.is_fallback);
    let turns = rollout.map(|rollout| observed.stage(rollout, &mut plan));
    for want in wants {
        let cluster = &want.placed.cluster;
        let mirror = mirrors.get(cluster);
        let old = mirror.and_then(|mirror| running(mirror));
        let rescaled = || old.map(|old| rescale(old, want.placed));
        let (content, held) = match (&want.spec, &turns) {
            (Err(problem), _) => (old.cloned(), Some(problem.clone())),
            (Ok(wanted), _) if old.is_some_and(|old| old.digest == wanted.digest) => (Some(wanted.clone()), None),
            _ if spec.suspend => {
                (old.cloned(), Some(Problem::new(Phase::Pending, Reason::Suspended, "spec.suspend holds back changes")))
            }
            (Ok(wanted), Some(turns)) if observed.is_due(want, wanted) && !turns.start.contains(&cluster.as_str()) => {
                let skips = rollout.is_some_and(|rollout| rollout.on_unreachable == crate::api::OnUnreachable::Skip);
                let why = match fleet.is_fresh(cluster) || !skips {
                    true => turns.waiting.clone(),
                    false => "the rollout skips it until it is reachable".to_owned(),
                };
                (rescaled(), Some(Problem::new(Phase::Pending, Reason::AwaitingRollout, why)))
            }
            (Ok(wanted), _) => (Some(wanted.clone()), None),
        };
        if let Some(content) = content {
            let is_new = held.is_none() && observed.is_due(want, &content);
            let next =
                successor(mirror.map(Arc::as_ref), content, is_new.then_some(observed.revision), spec.share_status);
            if mirror.and_then(|mirror| mirror.spec.as_ref().ok()) != Some(&next) {
                plan.changes.retain(|(other, _)| other != cluster);
                plan.changes.push((cluster.clone(), Change::Put(Box::new(next))));
            }
        } else if mirror.is_some_and(|mirror| is_tombstone(mirror) && is_spent(cluster, mirror, fleet)) {
            plan.changes.push((cluster.clone(), Change::Delete));
        }
        plan.held.extend(held.map(|problem| (cluster.clone(), problem)));
    }
    let placed: std::collections::BTreeSet<_> = wants.iter().map(|want| &want.placed.cluster).collect();
    for (cluster, mirror) in mirrors.iter().filter(|(cluster, _)| !placed.contains(cluster)) {
        let is_dropped = !spec.suspend && can_drop(spec, fleet, cluster);
        let change = match is_tombstone(mirror) {
            true => is_spent(cluster, mirror, fleet).then_some(Change::Delete),
            false => is_dropped.then(|| bury(mirror, observed.source, spec.deletion_policy, spec.volume_claim_policy)),
        };
        plan.changes.extend(change.map(|change| (cluster.clone(), change)));
    }
    plan
}

/// With its MemberCluster missing, nobody can tell whether a selector still matches a cluster.
pub fn can_drop(spec: &InstanceDeploymentSpec, fleet: &Fleet, cluster: &str) -> bool {
    fleet.get(cluster).is_some() || spec.parties.iter().all(|party| party.selector.is_none())
}

/// `content` as the next spec of `mirror`.
fn successor(
    mirror: Option<&Mirror>,
    content: InstanceMirrorSpec,
    revision: Option<i64>,
    shares: bool,
) -> InstanceMirrorSpec {
    let old = mirror.and_then(|mirror| mirror.spec.as_ref().ok());
    let serial = match old {
        Some(old) => old.serial.saturating_add((old.digest != content.digest).into()),
        None => mirror.map_or(0, |mirror| mirror.meta.generation) + 1,
    };
    InstanceMirrorSpec {
        serial,
        revision: revision.or(old.map(|old| old.revision)).unwrap_or_default(),
        peers: old.filter(|_| shares).map(|old| old.peers.clone()).unwrap_or_default(),
        stranded: false,
        ..content
    }
}

fn bury(mirror: &Mirror, source: &Source, removal: DeletionPolicy, claims: VolumeClaimPolicy) -> Change {
    let unread = || InstanceMirrorSpec { source: source.clone(), serial: mirror.meta.generation, ..Default::default() };
    let last = InstanceMirrorSpec { volume_claim_policy: claims, ..mirror.spec.clone().unwrap_or_else(|_| unread()) };
    Change::Put(Box::new(last.tombstone(removal)))
}

/// A tombstone has done its work when its member confirms, and has none left when its MemberCluster is deleted.
fn is_spent(cluster: &str, tombstone: &Mirror, fleet: &Fleet) -> bool {
    fleet.get(cluster).is_none()
        || current_report(tombstone).is_some_and(|report| report.reason == Some(Reason::Removed))
}

impl<'a> Live<'a> {
    /// Whether `wanted` differs from what the cluster has in more than its scale.
    fn is_due(&self, want: &Want, wanted: &InstanceMirrorSpec) -> bool {
        let old = self.mirrors.get(&want.placed.cluster).and_then(|mirror| running(mirror));
        old.is_none_or(|old| old.digest != wanted.digest && rescale(old, want.placed).digest != wanted.digest)
    }

    fn stage(&self, rollout: &Rollout, plan: &mut Plan) -> rollout::Turns<'a> {
        let due: Vec<_> =
            self.wants.iter().map(|want| want.spec.as_ref().is_ok_and(|wanted| self.is_due(want, wanted))).collect();
        let is_under_way = !self.proven || due.contains(&true);
        let clusters = self.wants.iter().zip(due).map(|(want, is_due)| {
            let name = want.placed.cluster.as_str();
            let stand = match (&want.spec, self.mirrors.get(name)) {
                _ if !is_under_way => Stand::Apart,
                _ if is_due => Stand::Due,
                (Err(problem), _) => match problem.reason {
                    Some(Reason::Rendering) => Stand::Changing,
                    Some(Reason::PolicyDenied) => Stand::Apart,
                    _ if problem.phase == Phase::Failed => Stand::Failed(problem.message.clone()),
                    _ if self.fleet.is_fresh(name) => Stand::Apart,
                    _ => Stand::Changing,
                },
                (Ok(_), Some(mirror)) => self.stand(name, mirror, rollout, plan),
                (Ok(_), None) => Stand::Due,
            };
            rollout::Cluster { name, reachable: self.fleet.is_fresh(name), stand }
        });
        let turns = rollout::turns(rollout, &clusters.collect::<Vec<_>>());
        (plan.halted, plan.rolling, plan.again_in) = (turns.halted.clone(), !turns.finished, turns.again_in);
        turns
    }

    /// The stand of a cluster that has what it should run. The time from which it has been available is kept on its
    /// mirror, by our own clock.
    fn stand(&self, name: &str, mirror: &Mirror, rollout: &Rollout, plan: &mut Plan) -> Stand {
        let Some(spec) = running(mirror).filter(|spec| spec.revision == self.revision) else { return Stand::Apart };
        let report = current_report(mirror);
        let recorded = mirror.meta.annotations.get(labels::AVAILABLE_SINCE).and_then(|text| text.split_once('/'));
        let since =
            recorded.filter(|(serial, _)| *serial == spec.serial.to_string()).and_then(|(_, at)| at.parse().ok());
        let is_available = report.is_some_and(|report| report.phase == Phase::Available) && self.fleet.is_fresh(name);
        if rollout.min_ready_seconds > 0 && is_available != since.is_some() {
            let stamp = is_available.then(|| format!("{}/{}", spec.serial, self.now));
            plan.changes.push((name.to_owned(), Change::AvailableSince(stamp)));
        }
        match report {
            _ if is_available => {
                Stand::Available(self.now.duration_since(since.unwrap_or(self.now)).try_into().unwrap_or_default())
            }
            Some(report) if matches!(report.phase, Phase::Failed | Phase::Unavailable) => {
                plan.failed_on_member = true;
                let word = report.reason.map_or(report.phase.to_string(), |reason| reason.to_string());
                Stand::Failed(format!("{word}: {}", report.message))
            }
            _ => Stand::Changing,
        }
    }
}

pub struct Deleted<'a> {
    pub source: &'a Source,
    pub removal: DeletionPolicy,
    pub claims: VolumeClaimPolicy,
    /// How long ago the deletion was asked for.
    pub waited: Duration,
    pub mirrors: &'a Mirrors,
    pub fleet: &'a Fleet,
}

/// For an instance that someone has deleted.
pub fn deleted(observed: &Deleted) -> Plan {
    let Deleted { source, removal, claims, waited, mirrors, fleet } = *observed;
    let left = PATIENCE.checked_sub(waited).filter(|left| !left.is_zero());
    let mut plan = Plan { release: true, again_in: left, ..Plan::default() };
    for (cluster, mirror) in mirrors {
        if !is_tombstone(mirror) {
            plan.changes.push((cluster.clone(), bury(mirror, source, removal, claims)));
        } else if is_spent(cluster, mirror, fleet) {
            plan.changes.push((cluster.clone(), Change::Delete));
            continue;
        }
        plan.release &= left.is_none() || !fleet.is_fresh(cluster);
    }
    plan
}

/// For an instance that is missing, or goes with its CRD. What runs is flagged, and tombstones run their course.
pub fn missing(mirrors: &Mirrors, fleet: &Fleet) -> Plan {
    let changes = mirrors.iter().filter_map(|(cluster, mirror)| {
        let change = match running(mirror) {
            Some(spec) => {
                (!spec.stranded).then(|| Change::Put(Box::new(InstanceMirrorSpec { stranded: true, ..spec.clone() })))
            }
            None => (is_tombstone(mirror) && is_spent(cluster, mirror, fleet)).then_some(Change::Delete),
        };
        Some((cluster.clone(), change?))
    });
    Plan { changes: changes.collect(), release: true, ..Plan::default() }
}

#[cfg(test)]
mod tests;
