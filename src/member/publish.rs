//! Writes a mirror's status: to the outbox for the initiator, and to the inbox for the member's own admin.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use kube::Resource;
use serde_json::json;
use tokio::time::Instant;

use super::{
    gate::{Target, Verdict},
    link::Link,
    look::View,
    plan::Plan,
    pods::PodView,
    reconcile::Run,
    report::{self, Findings, Subject},
};
use crate::{
    api::{InstanceMirror, InstanceMirrorStatus, PartyReport, Phase, Purpose, Reason},
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write},
        store::Store,
        stored::{Meta, Mirror},
        text,
    },
};

/// Since when each status has been out of date.
#[derive(Default)]
pub struct Pacing {
    outbox: Option<Instant>,
    /// With the phase that it would have shown then: the end of a rollout starts the wait again.
    inbox: Option<(Instant, Phase)>,
}

impl Run<'_> {
    pub(super) async fn publish(&mut self, verdict: &Verdict<'_>, inbox: Option<&Mirror>, view: &View, plan: &Plan) {
        let accepted = inbox.and_then(|inbox| inbox.spec.as_ref().ok());
        let pods = verdict.target.as_ref().map(|target| self.pods(target)).unwrap_or_default();
        let (causes, stopping) = (&BTreeMap::new(), &BTreeSet::new());
        let findings = verdict.target.as_ref().map(|target| Findings {
            target,
            plan,
            accepted,
            seen: &view.seen,
            pods: &pods,
            stopping,
            causes,
            init: None,
        });
        let stopping = match &findings {
            Some(findings) => self.stopping(findings).await,
            None => BTreeSet::new(),
        };
        let findings = findings.map(|findings| Findings { stopping: &stopping, ..findings });
        let causes = self.diagnose(findings.as_ref()).await;
        let init = match &findings {
            Some(findings) => self.initialise(findings, inbox).await,
            None => None,
        };
        let findings = findings.map(|findings| Findings { causes: &causes, init: init.as_ref(), ..findings });
        let reported = self.offer.and_then(|offer| offer.status.as_ref());

        if let Some(offer) = self.offer {
            let unread = offer.spec.as_ref().err().map(|spec| (spec.field::<String>("digest"), spec.field("serial")));
            let (digest, serial) = unread.unwrap_or_default();
            let unread = Subject {
                digest: digest.as_deref().unwrap_or_default(),
                serial: serial.unwrap_or_default(),
                roles: &[],
                before: reported,
            };
            let subject = offer.spec.as_ref().map_or(unread, |spec| Subject::of(spec, reported));
            self.report(offer, report::status(&subject, findings.as_ref(), verdict.held.as_ref())).await;
        }
        self.link.owed.lock().remove(&self.key.name);

        if let (Some(inbox), Some(findings)) = (inbox, &findings) {
            let subject = Subject::of(findings.target.spec, reported.or(inbox.status.as_ref()));
            let mut status = report::status(&subject, Some(findings), None);
            let held =
                verdict.held.as_ref().map(|held| (held.reason, format!("a newer version is held: {}", held.message)));
            let stranded = self.stranded().map(|why| {
                (Some(Reason::Stranded), format!("{why}: the workloads run on until it is back, or `fedsync prune`"))
            });
            if let Some((reason, message)) = stranded.or(held) {
                (status.reason, status.message) = (reason, text::line(&message, PartyReport::MAX_MESSAGE));
            }
            self.show(inbox, status).await;
        }
    }

    fn pods(&self, target: &Target) -> Vec<Arc<PodView>> {
        let workloads = target.objects.iter().filter(|object| object.purpose == Some(Purpose::Workload));
        let pods = workloads.flat_map(|workload| {
            // A generated pod name keeps the first 58 bytes of its ReplicaSet's.
            let near = self.link.pods.prefixed(workload.id.name.get(..58).unwrap_or(&workload.id.name));
            near.into_iter()
                .filter(|(key, pod)| key.namespace == target.identity.namespace && pod.belongs_to(&workload.id))
        });
        pods.map(|(_, pod)| pod).collect()
    }

    fn stranded(&self) -> Option<String> {
        let link_down = self.link.standing.lock().stranded.clone();
        link_down.or_else(|| match self.offer {
            Some(offer) => offer
                .spec
                .as_ref()
                .is_ok_and(|spec| spec.stranded)
                .then(|| "the instance is missing on the initiator".to_owned()),
            None => self.link.outbox.health().synced.then(|| "the mirror is missing from the outbox".to_owned()),
        })
    }

    async fn report(&mut self, offer: &Mirror, status: InstanceMirrorStatus) {
        let link = self.link;
        // A link that comes back runs every mirror again, so nothing needs to wait on one that is down.
        let peer =
            link.peer.as_ref().filter(|_| link.outbox.health().works() && offer.status.as_ref() != Some(&status));
        let Some(peer) = peer else { return self.notes.pacing.outbox = None };
        let is_owed = link.owed.lock().contains(&self.key.name);
        let patience = if is_owed { Duration::ZERO } else { report::patience(offer.status.as_ref(), &status) };
        let left = patience.saturating_sub(self.notes.pacing.outbox.get_or_insert_with(Instant::now).elapsed());
        if !left.is_zero() {
            return self.next.again_in(left);
        }
        if patience.is_zero() {
            link.queue.hurry();
        } else if self.gives_way() {
            return;
        }
        if link.outbox_echoes.expect(&offer.meta, &status, self.write(&link.outbox, &peer.rest, offer, &status)).await {
            self.notes.pacing.outbox = None;
        }
    }

    /// Nobody waits for the inbox's status, so it is written late, and a short rollout writes it once.
    async fn show(&mut self, inbox: &Mirror, status: InstanceMirrorStatus) {
        if inbox.status.as_ref() == Some(&status) {
            return self.notes.pacing.inbox = None;
        }
        let is_starting = inbox.status.is_none() && status.phase == Phase::Progressing;
        let patience = Duration::from_secs(if is_starting { 10 } else { 2 });
        self.notes.pacing.inbox.take_if(|(_, phase)| *phase == Phase::Progressing && status.phase != *phase);
        let left =
            patience.saturating_sub(self.notes.pacing.inbox.get_or_insert((Instant::now(), status.phase)).0.elapsed());
        if !left.is_zero() {
            return self.next.again_in(left);
        }
        let Link { home, inbox_echoes, .. } = self.link;
        if !self.gives_way()
            && inbox_echoes.expect(&inbox.meta, &status, self.write(&home.inbox, &home.rest, inbox, &status)).await
        {
            self.notes.pacing.inbox = None;
        }
    }

    /// Whether to leave bookkeeping until the queue has no urgent work.
    pub(super) fn gives_way(&mut self) -> bool {
        self.link.queue.gives_way(self.turn, &mut self.next)
    }

    async fn write(
        &mut self,
        store: &Store<Mirror>,
        rest: &Rest,
        mirror: &Mirror,
        status: &InstanceMirrorStatus,
    ) -> bool {
        let written = found(write_status(store, rest, &mirror.meta, status).await);
        if let Err(failure) = &written {
            tracing::info!(namespace = mirror.meta.namespace, mirror = mirror.meta.name, %failure, "cannot write a status");
            self.next.fail(failure.retry_after());
        }
        written.is_ok()
    }
}

pub async fn write_status(
    store: &Store<Mirror>,
    rest: &Rest,
    meta: &Meta,
    status: &InstanceMirrorStatus,
) -> Result<(), Failure> {
    let path = Path::within::<InstanceMirror>(&meta.namespace).join(&meta.name).join("status");
    // A server takes only the status from this, and has less to do than for a patch, which cannot conflict.
    let whole = json!({
        "apiVersion": InstanceMirror::api_version(&()),
        "kind": InstanceMirror::kind(&()),
        "metadata": {"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version},
        "status": status,
    });
    let written = match store.write(rest, Write::Replace, &path, &whole).await {
        Err(failure) if failure.is_conflict() => {
            store.write(rest, Write::JsonPatch, &path, &meta.set("/status", status)).await
        }
        written => written,
    };
    written.map(drop)
}
