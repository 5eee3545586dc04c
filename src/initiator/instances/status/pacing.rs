//! Decides when a changed status is written. Every write competes with deliveries for the API server, so only a status
//! that claims too much is written at once. Pure.

use std::time::Duration;

use tokio::time::Instant;

use crate::api::{InstanceDeploymentStatus, Phase, StageState};

/// The least time between two writes of details.
const INTERVAL: Duration = Duration::from_secs(1);
/// Members tend to report together, so the first report waits this long for the others.
pub const SETTLE: Duration = Duration::from_millis(250);
/// Members report a rollout that is under way after a second. A new instance's first status waits for that.
const FIRST_REPORTS: Duration = Duration::from_millis(1250);
/// After this many changes of phase, with no edit and no [`CALM`] between them, the next ones count as details.
const MAX_FLAPS: u8 = 5;
const CALM: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Now,
    /// The instance's status now, since people wait for it, and the summary when no delivery is under way.
    StatusNowSummaryIdle,
    /// When no delivery is under way.
    Idle,
    After(Duration),
}

/// How a new status or summary differs from the stored one.
#[derive(Clone, Copy)]
pub struct StatusChange<'a> {
    pub before: &'a InstanceDeploymentStatus,
    pub after: &'a InstanceDeploymentStatus,
    /// The phase that the stored summary shows.
    pub summary_phase: Option<Phase>,
    /// It tells of a move, or the summary shows a party as available that is being removed.
    pub is_pressing: bool,
    /// A party or a leaf has fallen silent, and the stored summary does not show that yet.
    pub has_new_silence: bool,
    pub is_deleting: bool,
    /// Pools and claims wait for such an instance's summary, which names its pod.
    pub is_pooled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    /// What is shown claims too much, or a rollback or a promotion starts from the new status.
    BecameUnhealthy,
    BecameHealthy,
    /// What is shown is too modest, or is about an earlier generation and so claims nothing.
    Routine,
    /// Counts or words have changed, and no phase.
    Detail,
}

impl StatusChange<'_> {
    /// Whether it is the news that people and pipelines wait for.
    pub fn is_awaited(&self) -> bool {
        self.urgency() == Urgency::BecameHealthy
    }

    fn is_for_new_spec(&self) -> bool {
        self.after.observed_generation != self.before.observed_generation
    }

    fn changes_phase(&self) -> bool {
        self.after.phase != self.before.phase
    }

    /// Whether a stage has another state or version, or another promotion is awaited for one. Pipelines go by these, and
    /// a changed Secret or label reopens a stage with no new generation.
    fn changes_a_stage(&self) -> bool {
        fn essence(status: &InstanceDeploymentStatus) -> impl PartialEq {
            let states: Vec<StageState> = status.stages.iter().map(|stage| stage.state).collect();
            let schedule = status.schedule.iter();
            let passes: Vec<_> = schedule.clone().flat_map(|it| &it.stages).map(|stage| &stage.passed).collect();
            let awaited = schedule.filter_map(|it| it.awaited_promotion.as_ref()).find(|it| it.stage.is_some());
            (states, passes, awaited)
        }
        !self.after.stages.is_empty() && essence(self.before) != essence(self.after)
    }

    fn urgency(&self) -> Urgency {
        if self.after.rolled_back_revision.is_some() && self.before.rolled_back_revision.is_none() {
            return Urgency::BecameUnhealthy;
        }
        if !self.is_for_new_spec() && self.changes_a_stage() {
            return Urgency::BecameUnhealthy;
        }
        let is_news = self.is_for_new_spec() || self.changes_phase();
        match self.after.phase {
            Some(Phase::Progressing | Phase::Terminating) if self.is_for_new_spec() => Urgency::Routine,
            Some(Phase::Available) if is_news => Urgency::BecameHealthy,
            // Under `maxUnknown` a party falls silent with no change of phase.
            Some(Phase::Available) if self.after.available_parties < self.before.available_parties => {
                Urgency::BecameUnhealthy
            }
            Some(Phase::Available) if self.summary_phase != Some(Phase::Available) => Urgency::Routine,
            _ if is_news => Urgency::BecameUnhealthy,
            phase if self.summary_phase.is_some() && self.summary_phase != phase => Urgency::BecameUnhealthy,
            // Until the end of a rollout is stored, a failure would take the revision back.
            _ if self.after.last_available_revision != self.before.last_available_revision => Urgency::BecameHealthy,
            _ => Urgency::Detail,
        }
    }
}

/// Paces one instance's status.
#[derive(Default)]
pub struct StatusPacing {
    throttle: Throttle,
    flaps: u8,
}

impl StatusPacing {
    pub fn decide(&mut self, change: &StatusChange, now: Instant) -> When {
        if change.is_for_new_spec() || self.throttle.written_at.is_some_and(|at| now - at > CALM) {
            self.flaps = 0;
        }
        if change.is_pressing {
            return When::Now;
        }
        let urgency = change.urgency();
        let is_first = urgency == Urgency::Routine && change.before.phase.is_none() && !change.is_deleting;
        if is_first && let Some(delay) = self.throttle.delay_by(FIRST_REPORTS, now) {
            return When::After(delay);
        }
        // Most deletions are over in less time than this waits, and then need no write at all.
        let is_fresh_deletion = urgency == Urgency::Routine && change.is_deleting;
        if (urgency == Urgency::Detail || is_fresh_deletion || self.flaps >= MAX_FLAPS)
            && let Some(delay) = self.throttle.delay(now)
        {
            return When::After(delay);
        }
        // No burst of deliveries may hide a silence. Those that follow the first have kept the interval above.
        if change.has_new_silence {
            return When::Now;
        }
        match urgency {
            Urgency::BecameUnhealthy => When::Now,
            Urgency::BecameHealthy if change.is_pooled => When::Now,
            Urgency::BecameHealthy => When::StatusNowSummaryIdle,
            Urgency::Routine | Urgency::Detail => When::Idle,
        }
    }

    pub fn record_write(&mut self, change: &StatusChange, now: Instant) {
        if change.changes_phase() {
            self.flaps = self.flaps.saturating_add(1);
        }
        self.throttle.record_write(now);
    }

    /// The reports that this run finds have been gathered since then, which counts as their time to settle.
    pub fn record_stale_since(&mut self, since: Instant) {
        self.throttle.stale_since.get_or_insert(since);
    }

    pub fn record_no_change(&mut self) {
        self.throttle.record_no_change();
    }
}

/// Lets a change through once it has had time to settle, and no sooner than an interval after the last.
#[derive(Default)]
pub struct Throttle {
    written_at: Option<Instant>,
    stale_since: Option<Instant>,
}

impl Throttle {
    /// How much longer a change must wait. `None` if it may be written.
    pub fn delay(&mut self, now: Instant) -> Option<Duration> {
        self.delay_by(SETTLE, now)
    }

    fn delay_by(&mut self, settle: Duration, now: Instant) -> Option<Duration> {
        let settled_at = *self.stale_since.get_or_insert(now) + settle;
        let due = self.written_at.map_or(settled_at, |written_at| settled_at.max(written_at + INTERVAL));
        (due > now).then(|| due - now)
    }

    pub fn record_write(&mut self, now: Instant) {
        *self = Self { written_at: Some(now), stale_since: None };
    }

    pub fn record_no_change(&mut self) {
        self.stale_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::{Phase::*, *};

    fn status(generation: i64, phase: Phase) -> InstanceDeploymentStatus {
        InstanceDeploymentStatus { observed_generation: Some(generation), phase: Some(phase), ..Default::default() }
    }

    fn change<'a>(before: &'a InstanceDeploymentStatus, after: &'a InstanceDeploymentStatus) -> StatusChange<'a> {
        StatusChange {
            before,
            after,
            summary_phase: before.phase,
            is_pressing: false,
            has_new_silence: false,
            is_deleting: false,
            is_pooled: false,
        }
    }

    #[test]
    fn only_what_claims_too_little_may_wait() {
        let cases = [
            (Available, 1, Unavailable, Available, When::Now),
            (Available, 1, Progressing, Available, When::Now),
            (Available, 2, Failed, Available, When::Now),
            (Unknown, 1, Unknown, Available, When::Now),
            (Progressing, 1, Available, Progressing, When::StatusNowSummaryIdle),
            (Available, 1, Available, Progressing, When::Idle),
            (Available, 2, Progressing, Available, When::Idle),
            (Failed, 1, Failed, Failed, When::After(SETTLE)),
        ];
        for (was, generation, is, shown, expected) in cases {
            let (before, after) = (status(1, was), status(generation, is));
            let change = StatusChange { summary_phase: Some(shown), ..change(&before, &after) };
            assert_eq!(StatusPacing::default().decide(&change, Instant::now()), expected, "{was} to {is}");
        }
    }

    #[test]
    fn a_first_status_waits_for_the_first_reports_unless_it_has_an_outcome() {
        let (none, start, mut pacing) = (InstanceDeploymentStatus::default(), Instant::now(), StatusPacing::default());
        let mut decide = |phase, now| pacing.decide(&change(&none, &status(1, phase)), now);
        assert_eq!(decide(Progressing, start), When::After(FIRST_REPORTS));
        assert_eq!(decide(Failed, start), When::Now);
        assert_eq!(decide(Available, start), When::StatusNowSummaryIdle);
        assert_eq!(decide(Progressing, start + FIRST_REPORTS), When::Idle);
    }

    #[test]
    fn a_party_that_falls_silent_is_shown_at_once_though_the_phase_stays() {
        let with = |available_parties| InstanceDeploymentStatus { available_parties, ..status(1, Available) };
        assert_eq!(StatusPacing::default().decide(&change(&with(2), &with(1)), Instant::now()), When::Now);
    }

    #[test]
    fn further_silences_keep_the_interval_and_wait_for_no_delivery() {
        let (unknown, start, mut pacing) = (status(1, Unknown), Instant::now(), StatusPacing::default());
        let silence = StatusChange { has_new_silence: true, ..change(&unknown, &unknown) };
        pacing.record_write(&silence, start);
        assert_eq!(pacing.decide(&silence, start), When::After(INTERVAL));
        assert_eq!(pacing.decide(&silence, start + INTERVAL), When::Now);
    }

    #[test]
    fn details_settle_and_then_keep_the_interval() {
        let (failed, start) = (status(1, Failed), Instant::now());
        let (detail, mut pacing) = (change(&failed, &failed), StatusPacing::default());
        assert_eq!(pacing.decide(&detail, start), When::After(SETTLE));
        assert_eq!(pacing.decide(&detail, start + SETTLE), When::Idle);
        pacing.record_write(&detail, start + SETTLE);
        assert_eq!(pacing.decide(&detail, start + SETTLE), When::After(INTERVAL));
    }

    #[test]
    fn a_phase_that_keeps_changing_is_slowed_until_it_calms_down() {
        let (well, ill, now) = (status(1, Available), status(1, Unavailable), Instant::now());
        let (flap, mut pacing) = (change(&well, &ill), StatusPacing::default());
        for _ in 0..MAX_FLAPS {
            assert_eq!(pacing.decide(&flap, now), When::Now);
            pacing.record_write(&flap, now);
        }
        assert_eq!(pacing.decide(&flap, now), When::After(INTERVAL));
        assert_eq!(pacing.decide(&flap, now + CALM * 2), When::Now);
    }
}
