//! Tells whether a workload that is scaled to zero still has pods. Its status leaves out those that are terminating.
//!
//! The template's pods are in the cache. Those of manifests and charts are looked for, until they are gone.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::findings::Findings;
use crate::{
    api::{ObjectId, Purpose},
    member::{
        observe::{live::Live, related::Related},
        pacing,
        queue::Requeuer,
    },
};

#[derive(Clone, Copy)]
enum Pods {
    Gone,
    Awaited { since: Instant, next_poll: Instant },
}

/// What is known of the pods of one mirror's workloads at zero. It is kept by each workload's resourceVersion, so that
/// any change of the workload has its pods looked for again.
#[derive(Default)]
pub struct StoppingPods(BTreeMap<String, Pods>);

impl StoppingPods {
    /// The workloads at zero, other than the template's, whose pods are not known to be gone.
    pub async fn poll(
        &mut self,
        related: &Related,
        findings: &Findings<'_>,
        requeuer: &mut Requeuer<'_>,
    ) -> BTreeSet<ObjectId> {
        let known = std::mem::take(&mut self.0);
        let mut stopping = BTreeSet::new();
        for (id, live) in unwatched_workloads_at_zero(findings) {
            let now = Instant::now();
            let unknown = Pods::Awaited { since: now, next_poll: now };
            let mut pods = known.get(&live.resource_version).copied().unwrap_or(unknown);
            if let Pods::Awaited { since, next_poll } = pods
                && next_poll <= now
            {
                pods = match related.pods_of(findings.target.identity.namespace_of(id), id, live).await {
                    Ok(found) if !found.iter().any(|pod| pod.has_yet_to_stop()) => Pods::Gone,
                    _ => Pods::Awaited { since, next_poll: pacing::next_poll_of_stopping_pods(since, Instant::now()) },
                };
            }
            if let Pods::Awaited { next_poll, .. } = pods {
                requeuer.again_in(next_poll - now);
                stopping.insert(id.clone());
            }
            self.0.insert(live.resource_version.clone(), pods);
        }
        stopping
    }
}

fn unwatched_workloads_at_zero<'a>(findings: &Findings<'a>) -> Vec<(&'a ObjectId, &'a Live)> {
    let mut workloads = Vec::new();
    for object in &findings.target.objects {
        // The status of other kinds counts a pod until it is gone.
        let hides_terminating_pods = matches!(object.id.group_kind(), ("apps", "Deployment" | "ReplicaSet"));
        if hides_terminating_pods
            && object.purpose != Some(Purpose::Workload)
            && let Some(live) = findings.live(&object.id)
            && live.health.is_at_zero()
        {
            workloads.push((&object.id, live));
        }
    }
    workloads
}
