//! Chooses the heartbeat period that members are offered, so that the load of a fleet at rest has a bound.

use std::{num::NonZeroU32, time::Duration};

use crate::{
    api::HeartbeatTimes,
    link::{heartbeats::Cadence, pacer::LONGEST_OFFER},
};

/// Members are taken to beat this often by themselves. Offers double from here, so that few sizes of fleet change them.
const USUAL_PERIOD: Duration = Duration::from_secs(10);
/// As the defaults have it: 10 s and 40 s.
const PERIODS_IN_A_TIMEOUT: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct HeartbeatBudget {
    /// How many heartbeats all members together should send.
    pub per_minute: NonZeroU32,
    /// A timeout that an admin has chosen. No offer is made that would need a longer one.
    pub fixed_timeout: Option<Duration>,
}

impl Default for HeartbeatBudget {
    fn default() -> Self {
        Self { per_minute: const { NonZeroU32::new(6000).unwrap() }, fixed_timeout: None }
    }
}

impl HeartbeatBudget {
    /// The offer for one of `members`, which has been granted `granted` so far. A fleet must shrink by a fifth below
    /// the size that lengthened its period before that is undone.
    fn offer(&self, members: usize, granted: Option<Duration>) -> Option<Duration> {
        let (shortest, longest) = (self.period_for(members), self.period_for(members + members / 4));
        let period = granted.unwrap_or(USUAL_PERIOD).clamp(shortest, longest);
        if period > USUAL_PERIOD { Some(period) } else { None }
    }

    fn period_for(&self, members: usize) -> Duration {
        let allowed = self.fixed_timeout.map_or(LONGEST_OFFER, |timeout| timeout / PERIODS_IN_A_TIMEOUT);
        let needed = Duration::from_mins(members as u64) / self.per_minute.get();
        let mut period = USUAL_PERIOD;
        while period < needed && period * 2 <= allowed.min(LONGEST_OFFER) {
            period *= 2;
        }
        period
    }

    /// The terms for a member whose last heartbeat said `cadence`, and whose Lease now offers `on_lease`.
    pub(super) fn renew(
        &self,
        before: Terms,
        cadence: Option<Cadence>,
        on_lease: Option<Duration>,
        members: usize,
    ) -> Terms {
        // A member of the first release obeys no offer.
        let Some(cadence) = cadence else { return Terms::default() };
        let offer = self.offer(members, before.granted);
        // An earlier grant stands while the member relies on it, or could still find it on the Lease. The member can
        // write all of its Lease, so what that says can keep a grant and never make one.
        let relied_on = cadence.accepted_offer.max(on_lease).min(before.granted);
        let granted = offer.max(relied_on);
        Terms { offer, granted, period: Some(cadence.own_period.max(granted.unwrap_or_default())) }
    }
}

/// How often one member beats, and may.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Terms {
    /// What its Lease should offer.
    pub offer: Option<Duration>,
    /// The longest offer that it may be keeping to. Its timeout follows from this alone.
    pub granted: Option<Duration>,
    /// The period that it keeps, if it says.
    period: Option<Duration>,
}

impl Terms {
    /// What a MemberCluster's status has. Only the initiator writes that, and it outlasts a restart.
    pub fn recorded(times: Option<&HeartbeatTimes>) -> Self {
        let duration = |seconds: Option<i64>| Some(Duration::from_secs(seconds?.try_into().ok()?));
        let granted = times.and_then(|times| duration(times.offered_period_seconds)).min(Some(LONGEST_OFFER));
        Self { offer: granted, granted, period: times.and_then(|times| duration(times.period_seconds)) }
    }

    /// `usual` is the timeout of a member that is offered nothing.
    pub fn timeout(&self, usual: Duration) -> Duration {
        timeout_for(self.granted.unwrap_or_default(), usual)
    }

    pub fn to_status(self, usual_timeout: Duration) -> HeartbeatTimes {
        let seconds = |duration: Duration| duration.as_millis().div_ceil(1000).try_into().unwrap_or(i64::MAX);
        HeartbeatTimes {
            period_seconds: self.period.map(seconds),
            offered_period_seconds: self.granted.map(seconds),
            timeout_seconds: seconds(self.timeout(usual_timeout)),
        }
    }
}

pub(super) fn timeout_for(granted: Duration, usual: Duration) -> Duration {
    usual.max(granted * PERIODS_IN_A_TIMEOUT)
}

#[cfg(test)]
mod tests;
