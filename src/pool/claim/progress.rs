//! Finishes a claim's status, in one place for every way out.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};

use super::{Observed, Step};
use crate::{
    api::{
        ActivePod, ClaimFailure, ClaimPhase, ClaimTimings, InstanceClaimSpec, InstanceClaimStatus, PartyReport, Reason,
        labels,
    },
    pool::stock::{self, Unit, Why},
    runtime::{conditions::Conditions, retry, text},
};

/// The pause after the second failure. It doubles with each, so that a bad claim does not drain its pool.
const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// A status on its way from `before` to the next. Each way out gives a write, or `None` if nothing has changed.
pub struct Progress {
    pub before: InstanceClaimStatus,
    next: InstanceClaimStatus,
    timings: ClaimTimings,
    now: Timestamp,
}

/// `at` as an API server returns it.
fn micro(at: Timestamp) -> MicroTime {
    MicroTime(Timestamp::from_microsecond(at.as_microsecond()).unwrap_or(at))
}

impl Progress {
    pub fn of(observed: &Observed) -> Self {
        let before = observed.claim.status.clone().unwrap_or_default();
        let fresh =
            ClaimTimings { started_at: micro(observed.seen), locked_milliseconds: None, bound_milliseconds: None };
        Self {
            next: InstanceClaimStatus { observed_generation: Some(observed.claim.meta.generation), ..before.clone() },
            timings: before.timings.clone().unwrap_or(fresh),
            now: observed.now,
            before,
        }
    }

    pub fn phase(&self) -> ClaimPhase {
        self.before.phase.unwrap_or_default()
    }

    pub fn elapsed(&self) -> Duration {
        stock::since(self.timings.started_at.0, self.now)
    }

    fn milliseconds(&self) -> i64 {
        self.elapsed().as_millis().try_into().unwrap_or(i64::MAX)
    }

    /// The last failure, while the next try must wait.
    pub fn pause(&self) -> Option<Why> {
        let doublings = u32::try_from(self.before.failures.saturating_sub(2)).ok()?;
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)).min(retry::CAP);
        let last = self.before.last_failure.as_ref().filter(|last| stock::since(last.time.0, self.now) < pause)?;
        Some(Why::new(last.reason, &last.message))
    }

    pub fn holding(mut self, unit: &Unit) -> Self {
        let source = unit.meta().annotations.get(labels::CLAIM_SOURCE);
        self.next.source = source.and_then(|word| serde_json::from_value(word.into()).ok());
        (self.next.instance, self.next.cluster) = (Some(unit.name().to_owned()), Some(unit.cluster.clone()));
        self.timings.locked_milliseconds = self.timings.locked_milliseconds.or(Some(self.milliseconds()));
        self
    }

    fn empty_handed(mut self) -> Self {
        let next = &mut self.next;
        (next.instance, next.cluster, next.source, next.pod, next.pod_ip) = (None, None, None, None, None);
        self
    }

    pub fn bound(mut self, pod: Option<&ActivePod>) -> Option<Step> {
        (self.next.pod, self.next.pod_ip) = pod.map(|pod| (pod.name.clone(), pod.ip.clone())).unzip();
        self.timings.bound_milliseconds = self.timings.bound_milliseconds.or(Some(self.milliseconds()));
        self.finish(ClaimPhase::Bound, None)
    }

    pub fn waiting(self, phase: ClaimPhase, why: &Why) -> Option<Step> {
        self.finish(phase, Some(why))
    }

    /// The preparation of `instance` has failed.
    pub fn given_up(mut self, instance: &str, cluster: Option<&str>, why: &Why) -> Option<Step> {
        // The member would say the same of any other instance.
        let is_a_rule = matches!(why.reason, Reason::PolicyDenied | Reason::AwaitingApproval | Reason::Suspended);
        self.next.refused_by.extend(cluster.filter(|_| is_a_rule).map(str::to_owned));
        let why = why.on(&cluster.map_or(instance.to_owned(), |cluster| format!("{instance} on {cluster}")));
        self.next.failures = self.next.failures.saturating_add(1);
        self.next.last_failure = Some(ClaimFailure {
            instance: instance.to_owned(),
            reason: why.reason,
            message: text::line(&why.message, PartyReport::MAX_MESSAGE),
            time: micro(self.now),
        });
        self.timings.locked_milliseconds = None;
        self.empty_handed().finish(ClaimPhase::Pending, Some(&why))
    }

    /// An earlier failure says more than the try that the timeout cut short.
    pub fn late(self, spec: &InstanceClaimSpec, why: &Why) -> Option<Step> {
        let last = self.before.last_failure.as_ref().map(|last| Why::new(last.reason, &last.message));
        let why = last.as_ref().unwrap_or(why).on(&format!("not bound within {:?}", spec.timeout()));
        self.failed(&why)
    }

    pub fn failed(self, why: &Why) -> Option<Step> {
        self.empty_handed().finish(ClaimPhase::Failed, Some(why))
    }

    /// Only the generation may be news.
    pub fn unchanged(self) -> Option<Step> {
        let why = self.before.reason.map(|reason| Why::new(reason, &self.before.message));
        let phase = self.phase();
        self.finish(phase, why.as_ref())
    }

    fn finish(self, phase: ClaimPhase, why: Option<&Why>) -> Option<Step> {
        let Self { before, next, timings, now } = self;
        let maker = Conditions { before: &before.conditions, generation: next.observed_generation, now };
        let well = Why::new(Reason::Available, "the instance is ready");
        let status = InstanceClaimStatus {
            phase: Some(phase),
            reason: why.map(|why| why.reason),
            message: why.map(|why| text::line(&why.message, PartyReport::MAX_MESSAGE)).unwrap_or_default(),
            conditions: why.unwrap_or(&well).conditions(&maker, why.is_none(), phase == ClaimPhase::Failed),
            timings: Some(timings),
            ..next
        };
        (status != before).then(|| Step::Status(Box::new(status)))
    }
}
