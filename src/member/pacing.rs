//! Every rule about when the member repairs, reports or polls. What it writes is decided elsewhere. All of it is pure:
//! the caller gives the time.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    api::{InstanceMirrorStatus, PartyReport, Phase, Reason},
    runtime::retry::{self, Retry},
};

/// When to make a write that is not yet made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Someone waits for it.
    Now,
    /// Once the queue has no urgent work.
    Idle,
    After(Duration),
}

/// Whether a report to the initiator may wait for the next change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Normal,
    /// The link is back after a break, and its next heartbeat waits for this report.
    HeartbeatWaits,
    /// This reconcile has hung, as on a webhook. The next is likely to as well, and to wait long for a worker first.
    NextRunIsFar,
    /// Another cluster reports as this member too. It answers each report with its own, and with no pause between
    /// them the two would never rest.
    Contested {
        pause: Duration,
    },
}

/// Paces the status of one outbox mirror, so that a rollout costs few writes.
#[derive(Default)]
pub struct ReportPace {
    stale_since: Option<Instant>,
}

impl ReportPace {
    /// When to replace the report `written` by `wanted`, which differs from it.
    pub fn decide(
        &mut self,
        written: Option<&InstanceMirrorStatus>,
        wanted: &InstanceMirrorStatus,
        urgency: Urgency,
        now: Instant,
    ) -> When {
        let stale_since = *self.stale_since.get_or_insert(now);
        let delay = match urgency {
            Urgency::Normal => report_delay(written, wanted),
            Urgency::HeartbeatWaits | Urgency::NextRunIsFar => Duration::ZERO,
            Urgency::Contested { pause } => pause,
        };
        if delay.is_zero() { When::Now } else { idle_after(stale_since + delay, now) }
    }

    /// There is nothing left to report.
    pub fn reset(&mut self) {
        self.stale_since = None;
    }
}

/// How long a changed report may wait for the next change. A change of a party's phase or reason waits only if it is
/// a region's.
fn report_delay(written: Option<&InstanceMirrorStatus>, wanted: &InstanceMirrorStatus) -> Duration {
    let is_under_way = wanted.parties.iter().all(is_under_way);
    let of_this_version = written.filter(|written| written.digest == wanted.digest && written.serial == wanted.serial);
    match of_this_version {
        // A rollout that is over within a second is reported once.
        None if is_under_way => Duration::from_secs(1),
        None => Duration::ZERO,
        Some(written) if is_minor_news_of_a_region(written, wanted) => Duration::from_secs(5),
        Some(written) if verdicts(written) != verdicts(wanted) => Duration::ZERO,
        Some(_) if is_under_way => Duration::from_secs(2),
        Some(_) => Duration::from_millis(250),
    }
}

/// Among hundreds of leaves one is always changing, and the initiator above must not pay for each. It hears at once only
/// that the region has become worse, or that its rollout has ended. So a leaf that fails again soon costs it nothing.
fn is_minor_news_of_a_region(written: &InstanceMirrorStatus, wanted: &InstanceMirrorStatus) -> bool {
    let is_region = wanted.parties.iter().any(|party| party.leaves.is_some());
    let is_worse = wanted.phase.severity() > written.phase.severity();
    let was_rolling_out = matches!(written.phase, Phase::Pending | Phase::Progressing) && written.rolled_out.is_empty();
    let has_rolled_out = was_rolling_out && wanted.phase != written.phase;
    is_region && !is_worse && !has_rolled_out
}

fn is_under_way(party: &PartyReport) -> bool {
    matches!(party.phase, Phase::Progressing | Phase::Terminating) && party.reason != Some(Reason::Removed)
}

fn verdicts(status: &InstanceMirrorStatus) -> Vec<(Phase, Option<Reason>)> {
    status.parties.iter().map(|party| (party.phase, party.reason)).collect()
}

/// Paces the status of one inbox mirror. Nobody waits for it, so it is written late, and a short rollout writes it once.
#[derive(Default)]
pub struct InboxStatusPace {
    /// With the phase that it would have shown then.
    stale_since: Option<(Instant, Phase)>,
}

impl InboxStatusPace {
    /// When to replace the status `written` by one with the phase `wanted`.
    pub fn decide(&mut self, written: Option<&InstanceMirrorStatus>, wanted: Phase, now: Instant) -> When {
        // The end of a rollout starts the wait again, since the figures are still settling then.
        if matches!(self.stale_since, Some((_, Phase::Progressing))) && wanted != Phase::Progressing {
            self.stale_since = None;
        }
        let (stale_since, _) = *self.stale_since.get_or_insert((now, wanted));
        let is_first_rollout = written.is_none() && wanted == Phase::Progressing;
        let delay = Duration::from_secs(if is_first_rollout { 10 } else { 2 });
        idle_after(stale_since + delay, now)
    }

    /// There is nothing left to write.
    pub fn reset(&mut self) {
        self.stale_since = None;
    }
}

fn idle_after(due: Instant, now: Instant) -> When {
    if now < due { When::After(due - now) } else { When::Idle }
}

/// Whether to put off the record of a tombstone that may wait. It is written only if the removal is still under way
/// when no other step is left and the queue is idle, so a quick removal saves that write.
pub fn puts_off_record(other_steps: usize, is_queue_busy: impl FnOnce() -> bool) -> bool {
    other_steps > 0 || is_queue_busy()
}

/// Slows down a fight with another controller over one of our fields, as retries are slowed down.
#[derive(Default)]
pub struct RepairPace(Option<Box<Fight>>);

struct Fight {
    next_repair: Instant,
    delays: Retry,
}

#[derive(Debug, PartialEq, Eq)]
pub enum RepairTurn {
    /// Repair at this time, which is near enough for a worker to sleep until it.
    At(Instant),
    /// Ask again after this long.
    After(Duration),
}

impl RepairPace {
    const LONGEST_SLEEP: Duration = Duration::from_secs(1);

    pub fn decide(&self, now: Instant) -> RepairTurn {
        let at = self.0.as_ref().map_or(now, |fight| fight.next_repair.max(now));
        if at > now + Self::LONGEST_SLEEP { RepairTurn::After(at - now) } else { RepairTurn::At(at) }
    }

    /// Only a repair that was made counts. One that fails, or that a round never gets to, is no sign of a fight.
    pub fn note_repaired(&mut self, now: Instant) {
        let has_calmed_down = self.0.as_ref().is_some_and(|fight| now > fight.next_repair + retry::CAP);
        if has_calmed_down {
            self.0 = None;
        }
        let fight =
            self.0.get_or_insert_with(|| Box::new(Fight { next_repair: now, delays: Retry::up_to(retry::CAP) }));
        fight.next_repair = now + fight.delays.next(Duration::ZERO);
    }
}

/// Paces the requests that find out why objects are not available: less and less often, while nothing changes.
pub struct DiagnosisPace {
    due: Instant,
    interval: Duration,
}

impl DiagnosisPace {
    const FIRST_INTERVAL: Duration = Duration::from_secs(1);

    /// For a failure, which is reported with its cause since a rollback may follow at once.
    pub fn at_once(now: Instant) -> Self {
        Self { due: now, interval: Self::FIRST_INTERVAL }
    }

    /// For a rollout that shows no trouble. Most end soon, and need no diagnosis.
    pub fn after_a_while(now: Instant) -> Self {
        Self { due: now + Self::FIRST_INTERVAL, interval: Self::FIRST_INTERVAL }
    }

    /// `None` if a diagnosis is due.
    pub fn time_left(&self, now: Instant) -> Option<Duration> {
        (now < self.due).then(|| self.due - now)
    }

    pub fn note_diagnosed(&mut self, now: Instant) {
        self.due = now + self.interval;
        self.interval = (self.interval * 2).min(retry::CAP);
    }
}

/// When to ask again for pods that have been stopping `since`. The end is noticed late by at most a quarter of the wait.
pub fn next_poll_of_stopping_pods(since: Instant, now: Instant) -> Instant {
    now + ((now - since) / 4).clamp(Duration::from_millis(250), retry::CAP)
}

#[cfg(test)]
mod tests;
