//! Finds out why objects are not available, as far as `policy.share` lets the initiator know.
//!
//! The template's pods are in the cache. Other pods and events are not fedsync's to watch, so they are asked for,
//! only while something is wrong and less and less often.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::{Event, Pod};
use tokio::time::Instant;

use super::{
    desired::Desired,
    live::Live,
    pods::{self, PodView},
    reconcile::Run,
    report::Findings,
};
use crate::{
    api::{Cause, ObjectId, PartyReport, Phase, Purpose, Reason, Share},
    runtime::{path::Path, rest::Rest, retry, text},
};

/// Most rollouts need no diagnosis, so the first waits this long.
const FIRST: Duration = Duration::from_secs(1);
const MAX_OBJECTS: usize = 3;
const MAX_PODS: usize = 2;

/// What a diagnosis was made for. When this changes, it is made again.
#[derive(PartialEq)]
struct Occasion {
    digest: String,
    share: Vec<Share>,
    troubled: Vec<PodView>,
}

pub struct Diagnosis {
    about: Occasion,
    due: Instant,
    interval: Duration,
    causes: BTreeMap<ObjectId, Vec<Cause>>,
}

impl Run<'_> {
    pub(super) async fn diagnose(&mut self, findings: Option<&Findings<'_>>) -> BTreeMap<ObjectId, Vec<Cause>> {
        let share = &self.settings.policy.share;
        let ailing = findings.map(ailing).unwrap_or_default();
        let Some(findings) = findings.filter(|_| !ailing.is_empty() && !share.is_empty()) else {
            self.notes.diagnosis = None;
            return BTreeMap::new();
        };
        let troubled = findings.pods.iter().filter(|pod| pod.trouble.is_some() && !pod.terminating).take(MAX_PODS);
        let troubled: Vec<_> = troubled.map(|pod| PodView::clone(pod)).collect();
        // A failure is reported with its cause, since a rollback may follow at once.
        let has_failed =
            ailing.iter().any(|(object, _)| findings.trouble(object, false).is_some_and(|t| t.phase == Phase::Failed));
        let wait = if troubled.is_empty() && !has_failed { FIRST } else { Duration::ZERO };
        let about = Occasion { digest: findings.target.spec.digest.clone(), share: share.clone(), troubled };
        let known = self.notes.diagnosis.take().filter(|known| known.about == about);
        let now = Instant::now();
        let mut diagnosis = known.unwrap_or_else(|| {
            Box::new(Diagnosis { about, due: now + wait, interval: FIRST, causes: BTreeMap::new() })
        });
        if now >= diagnosis.due && !self.gives_way() {
            let examiner =
                Examiner { rest: &self.link.home.rest, namespace: &findings.target.identity.namespace, share };
            diagnosis.causes.clear();
            for (object, live) in ailing {
                let cached =
                    (object.purpose == Some(Purpose::Workload)).then(|| findings.pods_of(object).cloned().collect());
                diagnosis.causes.insert(object.id.clone(), examiner.examine(&object.id, live, cached).await);
            }
            diagnosis.due = Instant::now() + diagnosis.interval;
            diagnosis.interval = (diagnosis.interval * 2).min(retry::CAP);
        }
        if now < diagnosis.due {
            self.next.again_in(diagnosis.due - now);
        }
        self.notes.diagnosis.insert(diagnosis).causes.clone()
    }
}

/// The objects that exist and are not well. A Deployment with no pods has said all there is in its status.
fn ailing<'a>(findings: &'a Findings) -> Vec<(&'a Desired, &'a Live)> {
    let unwell = findings.target.objects.iter().filter(|object| findings.trouble(object, false).is_some());
    let existing = unwell.filter_map(|object| Some((object, findings.live(&object.id)?.as_ref())));
    let has_more = |(object, live): &(&Desired, &Live)| {
        live.marks.applied.as_ref() == Some(&object.hash)
            && (object.id.kind != "Deployment" || live.health.counts.is_some_and(|counts| counts.present > 0))
    };
    existing.filter(has_more).take(MAX_OBJECTS).collect()
}

struct Examiner<'a> {
    rest: &'a Rest,
    namespace: &'a str,
    share: &'a [Share],
}

impl Examiner<'_> {
    async fn examine(&self, id: &ObjectId, live: &Live, cached: Option<Vec<PodView>>) -> Vec<Cause> {
        let mut pods = match cached {
            Some(pods) => pods,
            None => pods::list(self.rest, self.namespace, id, live).await.unwrap_or_default(),
        };
        pods.retain(|pod| !pod.ready && !pod.terminating);
        pods.sort_by_key(|pod| (pod.trouble.is_none(), pod.ended));
        let mut causes = Vec::new();
        for pod in pods.iter().take(MAX_PODS) {
            let object = format!("Pod/{}", pod.name);
            match &pod.trouble {
                Some(trouble) => {
                    let log = self.log(&pod.name, trouble.crashed.as_ref()).await;
                    if self.share.contains(&Share::Diagnostics) || !log.is_empty() {
                        causes.push(Cause { log, ..cause(&object, trouble.reason, &trouble.message) });
                    }
                }
                None => {
                    causes.extend(self.warning(&pod.uid).await.map(|words| cause(&object, Reason::Warning, &words)))
                }
            }
        }
        if causes.is_empty() && self.share.contains(&Share::Diagnostics) {
            let (object, warning) = (id.to_string(), self.warning(&live.uid).await);
            causes.extend(match (id.kind.as_str(), warning) {
                ("PersistentVolumeClaim", words) => {
                    Some(cause(&object, Reason::ClaimUnbound, words.as_deref().unwrap_or("no volume is bound")))
                }
                (_, Some(words)) => {
                    let refusal = super::refusal::admission(&words).filter(|_| words.contains("forbidden"));
                    Some(cause(&object, refusal.unwrap_or(Reason::Warning), &words))
                }
                (_, None) => None,
            });
        }
        causes
    }

    /// The latest warning event about an object.
    async fn warning(&self, uid: &str) -> Option<String> {
        self.share.contains(&Share::Diagnostics).then_some(())?;
        let path = Path::within::<Event>(self.namespace)
            .query("fieldSelector", &format!("type=Warning,involvedObject.uid={uid}"));
        let events: Vec<Event> = self.rest.list(&path).await.ok()?;
        let latest =
            events.into_iter().max_by_key(|e| e.last_timestamp.clone().or(e.metadata.creation_timestamp.clone()))?;
        Some(format!("{}: {}", latest.reason.unwrap_or_default(), latest.message.unwrap_or_default()))
    }

    /// A crashed container's last lines, or its termination message where the node gives none.
    async fn log(&self, pod: &str, crashed: Option<&(String, String)>) -> String {
        let Some((container, last_words)) = crashed.filter(|_| self.share.contains(&Share::Logs)) else {
            return String::new();
        };
        let path = Path::within::<Pod>(self.namespace).join(pod).join("log").query("container", container);
        let path = path.query("previous", "true").query("tailLines", "10").query("limitBytes", "16384");
        let read = tokio::time::timeout(Duration::from_secs(3), self.rest.read(&path)).await.ok().and_then(Result::ok);
        let log = read
            .filter(|log| !log.is_empty())
            .map_or_else(|| last_words.clone(), |log| String::from_utf8_lossy(&log).into_owned());
        let tail =
            log.get(log.ceil_char_boundary(log.len().saturating_sub(PartyReport::MAX_MESSAGE))..).unwrap_or_default();
        text::block(tail, PartyReport::MAX_MESSAGE)
    }
}

fn cause(object: &str, reason: Reason, message: &str) -> Cause {
    Cause {
        object: text::line(object, 320),
        reason,
        message: text::line(message, PartyReport::MAX_MESSAGE),
        log: String::new(),
    }
}
