//! Keeps the causes of one mirror's trouble up to date.
//!
//! The template's pods are in the cache. Other pods, Events and logs are looked at only while something is wrong, and
//! less and less often.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{
    examine::{Examiner, MAX_PODS},
    findings::{Findings, Rollout},
};
use crate::{
    api::{Cause, ObjectId, Outcome, Phase, Purpose, Share},
    member::{
        admit::desired::Desired,
        observe::{live::Live, pods::PodView, related::Related},
        pacing::DiagnosisPace,
        queue::Requeuer,
    },
    runtime::rest::Rest,
};

/// The most objects of one mirror that are examined.
const MAX_OBJECTS: usize = 3;

type Causes = BTreeMap<ObjectId, Vec<Cause>>;

/// Empty while all is well.
#[derive(Default)]
pub struct Diagnosis(Option<Box<Ongoing>>);

struct Ongoing {
    symptoms: Symptoms,
    pace: DiagnosisPace,
    causes: Causes,
}

/// What a diagnosis was made for. When this changes, it is made afresh.
#[derive(PartialEq)]
struct Symptoms {
    digest: String,
    share: Vec<Share>,
    troubled_pods: Vec<PodView>,
    has_failed: bool,
}

/// An object that exists and is not available.
struct Unwell<'a> {
    object: &'a Desired,
    live: &'a Live,
    phase: Phase,
}

impl Diagnosis {
    /// The causes to report. It looks for them again if that is due.
    pub async fn update(
        &mut self,
        rest: &Rest,
        related: &Related,
        share: &[Share],
        findings: &Findings<'_>,
        requeuer: &mut Requeuer<'_>,
    ) -> Causes {
        let earlier = self.0.take();
        if share.is_empty() {
            return Causes::new();
        }
        let unwell = unwell_objects(findings);
        let now = Instant::now();
        let mut diagnosis = Ongoing::resume_or_start(earlier, Symptoms::of(findings, &unwell, share), findings, now);
        if unwell.is_empty() {
            diagnosis.keep_only_failed_jobs(findings);
            if diagnosis.causes.is_empty() {
                return Causes::new();
            }
        } else {
            if diagnosis.pace.time_left(now).is_none() && !requeuer.should_defer() {
                diagnosis.examine(rest, related, share, &unwell, findings).await;
            }
            if let Some(time_left) = diagnosis.pace.time_left(now) {
                requeuer.again_in(time_left);
            }
        }
        self.0.insert(diagnosis).causes.clone()
    }
}

impl Ongoing {
    fn resume_or_start(earlier: Option<Box<Self>>, symptoms: Symptoms, findings: &Findings, now: Instant) -> Box<Self> {
        let causes = match earlier {
            Some(earlier) if earlier.symptoms == symptoms => return earlier,
            Some(mut earlier)
                if earlier.symptoms.digest == symptoms.digest && earlier.symptoms.share == symptoms.share =>
            {
                earlier.keep_only_failed_jobs(findings);
                earlier.causes
            }
            _ => Causes::new(),
        };
        let shows_trouble = symptoms.has_failed || !symptoms.troubled_pods.is_empty();
        let pace = if shows_trouble { DiagnosisPace::at_once(now) } else { DiagnosisPace::after_a_while(now) };
        Box::new(Self { symptoms, pace, causes })
    }

    async fn examine(
        &mut self,
        rest: &Rest,
        related: &Related,
        share: &[Share],
        unwell: &[Unwell<'_>],
        findings: &Findings<'_>,
    ) {
        self.keep_only_failed_jobs(findings);
        for Unwell { object, live, .. } in unwell {
            let is_cached = object.purpose == Some(Purpose::Workload);
            let cached_pods = is_cached.then(|| findings.pods_of(object).cloned().collect());
            let namespace = findings.target.identity.namespace_of(&object.id);
            let examiner = Examiner { rest, related, namespace, share };
            let found = examiner.examine(&object.id, live, cached_pods).await;
            let causes = self.causes.entry(object.id.clone()).or_default();
            *causes = with_last_logs(found, causes);
        }
        self.pace.note_diagnosed(Instant::now());
    }

    /// A failed Job stays failed, and what was found out about it may be all that is left: it deletes pods that restart
    /// `OnFailure` when it gives up, and goes itself after its `ttlSecondsAfterFinished`.
    fn keep_only_failed_jobs(&mut self, findings: &Findings) {
        self.causes.retain(|id, _| {
            let is_failed = findings.live(id).is_some_and(|live| live.health.outcome == Some(Outcome::Failed));
            let mut objects = findings.target.objects.iter();
            is_failed || objects.any(|object| object.id == *id && findings.has_failed_and_gone(object))
        });
    }
}

impl Symptoms {
    fn of(findings: &Findings, unwell: &[Unwell], share: &[Share]) -> Self {
        let troubled_pods = findings.template_pods().filter(|pod| pod.trouble.is_some() && !pod.terminating);
        Self {
            digest: findings.target.spec.digest.clone(),
            share: share.to_vec(),
            troubled_pods: troubled_pods.take(MAX_PODS).cloned().collect(),
            has_failed: unwell.iter().any(|object| object.phase == Phase::Failed),
        }
    }
}

/// The objects about which there may be more to learn than their status says.
fn unwell_objects<'a>(findings: &Findings<'a>) -> Vec<Unwell<'a>> {
    let unwell = findings.target.objects.iter().filter_map(|object| {
        // An instance's status has its causes.
        if object.id.is_instance() {
            return None;
        }
        let phase = findings.problem_of(object, Rollout::UnderWay)?.phase;
        let live = findings.live(&object.id).filter(|live| live.has_manifest(&object.hash))?;
        // A Deployment whose pods are refused says so in its status.
        let has_no_pods = object.id.kind == "Deployment" && live.health.counts.is_none_or(|counts| counts.present == 0);
        (!has_no_pods).then_some(Unwell { object, live, phase })
    });
    unwell.take(MAX_OBJECTS).collect()
}

/// `found`, unless that has no log: then the `earlier` causes that had one come first.
fn with_last_logs(mut found: Vec<Cause>, earlier: &[Cause]) -> Vec<Cause> {
    if found.iter().any(|cause| !cause.log.is_empty()) {
        return found;
    }
    let mut kept: Vec<_> = earlier.iter().filter(|cause| !cause.log.is_empty()).cloned().collect();
    found.retain(|cause| kept.iter().all(|kept| kept.object != cause.object));
    kept.extend(found);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reason;

    fn cause(object: &str, reason: Reason, message: &str) -> Cause {
        Cause { object: object.into(), reason, message: message.into(), log: String::new() }
    }

    #[test]
    fn a_failed_job_keeps_the_log_of_a_pod_that_is_gone() {
        let pod = |log: &str| Cause { log: log.into(), ..cause("Pod/a", Reason::CrashLoopBackOff, "exited") };
        let event = cause("Job/a", Reason::Warning, "BackoffLimitExceeded");
        let kept = with_last_logs(vec![event.clone()], &[pod("old")]);
        assert_eq!(kept, [pod("old"), event.clone()]);
        assert_eq!(with_last_logs(vec![event], &kept), kept);
        assert_eq!(with_last_logs(vec![pod("")], &[pod("old")]), [pod("old")]);
        assert_eq!(with_last_logs(vec![pod("new")], &[pod("old")]), [pod("new")]);
    }
}
