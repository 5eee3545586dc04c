//! Decides when a member sends its next heartbeat.
//!
//! The initiator of a large fleet offers a longer period on the Lease, and the member finds it in the answer to a
//! heartbeat. Its next heartbeat says that it has accepted, and only from then on does it wait that long. So the
//! initiator can rely on each heartbeat for when the next is due, whichever answers are lost.

use std::time::Duration;

use super::heartbeats::{Beat, Cadence};
use crate::runtime::{
    failure::Failure,
    retry::{self, random_between},
    timing::Pace,
};

/// No initiator offers more, and no member accepts more.
pub const LONGEST_OFFER: Duration = Duration::from_secs(320);

pub struct Pacer {
    cadence: Cadence,
    /// The period that the heartbeats have kept since the last break.
    kept: Duration,
    /// Tells the watch of the outbox.
    pace: Pace,
}

impl Pacer {
    pub fn new(own_period: Duration, pace: Pace) -> Self {
        Self { cadence: Cadence { own_period, accepted_offer: None }, kept: own_period, pace }
    }

    /// What the next heartbeat must say.
    pub fn cadence(&self) -> Cadence {
        self.cadence
    }

    /// The time from a heartbeat that got this answer to the next.
    pub fn delivered(&mut self, answer: &Beat) -> Duration {
        let own_period = self.cadence.own_period;
        let offer = answer.offered_period.map(|offer| offer.min(LONGEST_OFFER));
        let agreed = self.cadence.accepted_offer.min(offer);
        self.cadence.accepted_offer = offer;
        self.pace.set(agreed);

        let period = agreed.unwrap_or_default().max(own_period);
        if period == self.kept {
            return period;
        }
        self.kept = period;
        // Members learn of an offer, or return from an outage, within seconds of each other. Without this they would
        // go on beating in the same part of each period.
        random_between(own_period, period)
    }

    /// The time from a heartbeat that failed to the next. An initiator that is overloaded must not get the whole fleet
    /// back at its own period, and several tries must still fit into the timeout.
    pub fn failed(&mut self, failure: &Failure) -> Duration {
        self.interrupted();
        let slowed = self.pace.get().map(|period| random_between(period / 4, period / 2)).unwrap_or_default();
        slowed.max(self.cadence.own_period).max(failure.retry_after().min(retry::CAP))
    }

    /// Notes that a heartbeat could not be sent.
    pub fn interrupted(&mut self) {
        self.kept = self.cadence.own_period;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn pacer(own_seconds: u32) -> Pacer {
        Pacer::new(own_seconds * SECOND, Pace::default())
    }

    fn answer(offer: Option<u32>) -> Beat {
        Beat { offered_period: offer.map(|seconds| seconds * SECOND), ..Beat::default() }
    }

    fn settled(own_seconds: u32, offer: Option<u32>) -> Pacer {
        let mut pacer = pacer(own_seconds);
        pacer.delivered(&answer(offer));
        pacer.delivered(&answer(offer));
        pacer
    }

    #[test]
    fn the_period_is_the_longer_of_the_members_own_and_a_bounded_offer() {
        for (own, offer, period) in [(10, None, 10), (10, Some(40), 40), (60, Some(40), 60), (10, Some(99_999), 320)] {
            assert_eq!(settled(own, offer).delivered(&answer(offer)), period * SECOND, "{own} {offer:?}");
        }
    }

    #[test]
    fn a_member_waits_no_longer_than_it_has_said_or_than_it_is_offered() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pacer = pacer(10);
        for _ in 0..1000 {
            let said = pacer.cadence().accepted_offer;
            let answer = answer([None, Some(20), Some(80)][random.usize(..3)]);
            let longest = said.min(answer.offered_period).unwrap_or(10 * SECOND);
            assert!((10 * SECOND..=longest).contains(&pacer.delivered(&answer)));
        }
    }

    #[test]
    fn members_that_accept_or_return_together_spread_over_the_period() {
        let mut per_ten_seconds = [0; 8];
        for member in 0..1400 {
            let mut pacer = pacer(10);
            pacer.delivered(&answer(Some(80)));
            if member % 2 == 0 {
                pacer.delivered(&answer(Some(80)));
                pacer.interrupted();
            }
            per_ten_seconds[(pacer.delivered(&answer(Some(80))).as_secs() as usize / 10).min(7)] += 1;
        }
        assert!(per_ten_seconds[1..].iter().all(|count| (100..300).contains(count)), "{per_ten_seconds:?}");
    }

    #[test]
    fn a_failure_does_not_bring_a_large_fleet_back_to_its_own_period() {
        let refused = Failure::Transport("refused".to_owned());
        assert_eq!(settled(10, None).failed(&refused), 10 * SECOND);
        assert!((20 * SECOND..=40 * SECOND).contains(&settled(10, Some(80)).failed(&refused)));
    }
}
