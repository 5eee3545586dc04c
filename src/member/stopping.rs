//! Tells whether a workload that is scaled to zero still has pods. Its status leaves out those that are terminating.
//!
//! The template's pods are in the cache. Those of manifests and charts are asked for, until they are gone.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{pods, reconcile::Run, report::Findings};
use crate::{
    api::{ObjectId, Purpose},
    runtime::retry,
};

const FIRST: Duration = Duration::from_millis(250);

pub enum Pods {
    Gone,
    Awaited { since: Instant, due: Instant },
}

impl Run<'_> {
    /// The workloads at zero, but for the template's, whose pods are not known to be gone.
    pub(super) async fn stopping(&mut self, findings: &Findings<'_>) -> BTreeSet<ObjectId> {
        let (mut before, mut stopping) = (std::mem::take(&mut self.notes.stopping), BTreeSet::new());
        let unwatched = findings.target.objects.iter().filter(|object| object.purpose != Some(Purpose::Workload));
        for id in unwatched.map(|object| &object.id).filter(|id| pods::outlive_status_of(id)) {
            let Some(live) = findings.live(id).filter(|live| live.health.is_at_zero()) else { continue };
            let now = Instant::now();
            let mut known = before.remove(&live.resource_version).unwrap_or(Pods::Awaited { since: now, due: now });
            if let Pods::Awaited { since, due } = known
                && due <= now
            {
                let listed = pods::list(&self.link.home.rest, &findings.target.identity.namespace, id, live).await;
                known = match listed {
                    Ok(pods) if !pods.iter().any(|pod| pod.has_yet_to_stop()) => Pods::Gone,
                    _ => Pods::Awaited { since, due: Instant::now() + (since.elapsed() / 4).clamp(FIRST, retry::CAP) },
                };
            }
            if let Pods::Awaited { due, .. } = known {
                self.next.again_in(due - now);
                stopping.insert(id.clone());
            }
            self.notes.stopping.insert(live.resource_version.clone(), known);
        }
        stopping
    }
}
