//! Decides a claim's next write. It is asked again after each, so a crash between any two loses nothing.
//!
//! An instance is given up only on a status that is stored: what a user has seen is never taken back by accident.

mod choose;
mod progress;

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::jiff::Timestamp;

pub use self::choose::Preparation;
use self::progress::Progress;
use super::stock::{self, Claim, Pool, State, Unit, Why};
use crate::{
    api::{ClaimPhase, ClaimSource, InstanceClaimSpec, InstanceClaimStatus, Reason, labels},
    initiator::fleet::Fleet,
    render::Shared,
};

/// A waiting claim looks again this often, at no request, for what no event tells: an instance old enough to take, a
/// Secret, a member that is back.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Observed<'a> {
    pub claim: &'a Claim,
    pub pool: Option<&'a Pool>,
    /// The instances that the claim owns, but for those being deleted.
    pub held: &'a [Unit],
    /// The pool's unclaimed instances.
    pub free: &'a [Unit],
    /// Those of them that other claims are about to lock.
    pub reserved: &'a BTreeSet<&'a str>,
    /// The Secret of its token, if that is shared.
    pub secret: Option<&'a Shared>,
    pub fleet: &'a Fleet,
    /// Why its last lock or create failed, in this run.
    pub refused: Option<&'a str>,
    /// When this process first saw the claim.
    pub seen: Timestamp,
    pub now: Timestamp,
}

#[derive(Debug)]
pub enum Step {
    /// Write the candidate's name and the finalizer on the claim.
    Record(String),
    /// Take this instance from the pool, unless it has changed.
    Lock(Unit, ClaimSource, Preparation),
    /// Create an instance that is the claim's from the start.
    Create {
        name: String,
        cluster: String,
        preparation: Preparation,
    },
    Status(Box<InstanceClaimStatus>),
    Delete(Unit),
    /// Mark it as failed, and keep it.
    SetAside(Unit),
    /// Delete the claim.
    Expire,
}

impl Step {
    /// The instance that no other claim should go for meanwhile.
    pub fn candidate(&self) -> Option<&str> {
        match self {
            Self::Record(name) | Self::Create { name, .. } => Some(name),
            Self::Lock(unit, ..) => Some(unit.name()),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub step: Option<Step>,
    pub again_in: Option<Duration>,
}

/// For a claim that is not being deleted.
pub fn plan(observed: &Observed) -> Plan {
    let progress = Progress::of(observed);
    let spec = match &observed.claim.spec {
        Ok(spec) => spec,
        // An instance that it has stays until the claim is deleted.
        Err(_) if progress.phase() == ClaimPhase::Bound => return Plan::default(),
        Err(unreadable) => {
            let why = Why::new(Reason::Invalid, format!("the spec cannot be read: {}", unreadable.error));
            return Plan { step: progress.failed(&why), again_in: None };
        }
    };
    let created = observed.claim.meta.creation_timestamp.as_ref().map_or(observed.seen, |time| time.0);
    let life = spec.ttl.map(|ttl| Duration::from(ttl).saturating_sub(stock::since(created, observed.now)));
    if life == Some(Duration::ZERO) {
        return Plan { step: Some(Step::Expire), again_in: None };
    }
    let time_left = spec.timeout().saturating_sub(progress.elapsed());
    let wake = match progress.phase() {
        ClaimPhase::Pending => Some(time_left.min(LOOK_AGAIN)),
        ClaimPhase::Preparing => Some(time_left),
        ClaimPhase::Bound | ClaimPhase::Failed => None,
    };
    let step = observed.step(spec, progress, time_left.is_zero());
    Plan { step, again_in: wake.into_iter().chain(life).min() }
}

impl Observed<'_> {
    fn step(&self, spec: &InstanceClaimSpec, progress: Progress, is_late: bool) -> Option<Step> {
        let before = progress.before.clone();
        let phase = progress.phase();
        let active: Vec<_> = self.held.iter().filter(|u| u.meta().annotations.get(labels::FAILED).is_none()).collect();
        let has_failed = |unit: &Unit| before.last_failure.as_ref().is_some_and(|last| last.instance == unit.name());
        if let Some(unit) = active.iter().find(|unit| phase == ClaimPhase::Failed || has_failed(unit)) {
            return Some(if spec.keep_failed { Step::SetAside } else { Step::Delete }(Unit::clone(unit)));
        }
        if phase == ClaimPhase::Failed {
            return progress.unchanged();
        }
        let Some(name) = before.instance.as_deref().or(active.first().map(|unit| unit.name())) else {
            return self.acquire(spec, progress, is_late);
        };
        // A lock by an earlier leader may land after its successor has moved on to another candidate.
        if let Some(extra) = active.iter().find(|unit| before.instance.is_some() && unit.name() != name) {
            return Some(Step::Delete(Unit::clone(extra)));
        }
        let Some(unit) = active.iter().find(|unit| unit.name() == name) else {
            let why = Why::new(Reason::InstanceLost, "it was deleted, or taken from the claim");
            return match phase {
                ClaimPhase::Bound => progress.failed(&why.on(name)),
                _ => progress.given_up(name, None, &why),
            };
        };
        if !self.has_finalizer() {
            return Some(Step::Record(name.to_owned()));
        }
        let silent = State::Stuck(Why::new(Reason::MemberUnreachable, "the member sends no heartbeat"));
        match if unit.is_ready() && !self.fleet.is_fresh(&unit.cluster) { &silent } else { &unit.state } {
            State::Ready(pod) => progress.holding(unit).bound(pod.as_ref()),
            State::Starting(why) | State::Down(why) | State::Ended(why) | State::Stuck(why)
                if phase == ClaimPhase::Bound =>
            {
                progress.waiting(ClaimPhase::Bound, why)
            }
            State::Ended(why) | State::Stuck(why) => progress.given_up(name, Some(&unit.cluster), why),
            State::Starting(why) | State::Down(why) if is_late => {
                progress.late(spec, &Why::new(Reason::TimedOut, &why.message).on(name))
            }
            State::Starting(why) | State::Down(why) => progress.holding(unit).waiting(ClaimPhase::Preparing, why),
        }
    }

    fn has_finalizer(&self) -> bool {
        self.claim.meta.finalizers.iter().any(|finalizer| finalizer == labels::FINALIZER)
    }

    fn acquire(&self, spec: &InstanceClaimSpec, progress: Progress, is_late: bool) -> Option<Step> {
        let refused = self.refused.map(|message| Why::new(Reason::Retrying, message));
        let why = match (self.choose(spec, &progress.before), refused.or_else(|| progress.pause())) {
            (Err(choose::Obstacle::Final(why)), _) => return progress.failed(&why),
            (Err(choose::Obstacle::Passing(why)), _) | (Ok(_), Some(why)) => why,
            (Ok(_), None) if is_late => Why::new(Reason::TimedOut, &progress.before.message),
            (Ok(step), None) => {
                let recorded = self.claim.meta.annotations.get(labels::CANDIDATE);
                return Some(match step.candidate() {
                    Some(name) if recorded != Some(name) || !self.has_finalizer() => Step::Record(name.to_owned()),
                    _ => step,
                });
            }
        };
        if is_late { progress.late(spec, &why) } else { progress.waiting(ClaimPhase::Pending, &why) }
    }
}
