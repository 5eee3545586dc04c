use super::*;
use crate::{
    link::{heartbeats::Beat, pacer::Pacer},
    runtime::timing::Pace,
};

const SECOND: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(40);

fn seconds(count: Option<u32>) -> Option<Duration> {
    count.map(|count| count * SECOND)
}

/// A heartbeat that says `accepted`, on a Lease that says `offered`.
fn beat(accepted: Option<u32>, offered: Option<u32>) -> Beat {
    let cadence = Cadence { own_period: 10 * SECOND, accepted_offer: seconds(accepted) };
    Beat { cadence: Some(cadence), offered_period: seconds(offered), ..Beat::default() }
}

fn granted(period: u32) -> Terms {
    Terms { granted: seconds(Some(period)), ..Terms::default() }
}

#[test]
fn the_offer_doubles_with_the_fleet_and_does_not_flap_at_a_step() {
    let cases = [
        // members, granted so far, offer
        (0, None, None),
        (1000, None, None),
        (1001, None, Some(20)),
        (3500, None, Some(40)),
        (3500, Some(20), Some(40)),
        (10_000, None, Some(160)),
        (1_000_000, None, Some(320)),
        (1000, Some(20), Some(20)),
        (801, Some(20), Some(20)),
        (800, Some(20), None),
        (1500, Some(160), Some(20)),
    ];
    for (members, granted, offer) in cases {
        assert_eq!(
            HeartbeatBudget::default().offer(members, seconds(granted)),
            seconds(offer),
            "{members} {granted:?}"
        );
    }
}

#[test]
fn no_offer_needs_more_than_a_timeout_that_was_given() {
    for (timeout, offer) in [(8, None), (40, None), (80, Some(20)), (240, Some(40)), (3600, Some(160))] {
        let budget = HeartbeatBudget { fixed_timeout: Some(timeout * SECOND), ..HeartbeatBudget::default() };
        let terms = budget.renew(Terms::default(), beat(None, None).cadence, None, 10_000);
        assert_eq!((terms.offer, terms.timeout(timeout * SECOND)), (seconds(offer), timeout * SECOND));
    }
}

#[test]
fn a_timeout_follows_what_the_initiator_granted_and_the_member_still_relies_on() {
    let first_release = Beat { offered_period: seconds(Some(40)), ..Beat::default() };
    let cases = [
        ("a longer period is granted before it is offered", Terms::default(), beat(None, None), 3500, 160),
        ("a member that has restarted", granted(40), beat(None, Some(40)), 3500, 160),
        ("it has not heard of a shorter one", granted(40), beat(Some(40), Some(40)), 10, 160),
        ("it has not acknowledged that", granted(40), beat(Some(40), None), 10, 160),
        ("the Lease still offers the longer one", granted(40), beat(None, Some(40)), 10, 160),
        ("it has", granted(40), beat(None, None), 10, 40),
        ("it makes up an offer", Terms::default(), beat(Some(320), Some(320)), 10, 40),
        ("it makes up a longer one", granted(20), beat(Some(320), Some(320)), 1900, 80),
        ("it has gone back to the first release", granted(40), first_release, 3500, 40),
    ];
    for (case, before, beat, members, timeout) in cases {
        let terms = HeartbeatBudget::default().renew(before, beat.cadence, beat.offered_period, members);
        assert_eq!(terms.timeout(TIMEOUT), timeout * SECOND, "{case}");
    }
}

#[test]
fn a_members_own_period_is_shown_and_wins_it_nothing() {
    let cadence = Cadence { own_period: 3600 * SECOND, accepted_offer: None };
    let times = HeartbeatBudget::default().renew(Terms::default(), Some(cadence), None, 1).to_status(TIMEOUT);
    assert_eq!(times, HeartbeatTimes { period_seconds: Some(3600), offered_period_seconds: None, timeout_seconds: 40 });
}

/// The initiator keeps nothing here but the status, so each step is also a restart.
#[test]
fn four_periods_fit_the_timeout_whatever_is_lost_while_the_fleet_grows_and_shrinks() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut pacer = Pacer::new(10 * SECOND, Pace::default());
    let (mut status, mut offer_on_lease, mut last_beat) = (None, None, beat(None, None));
    let (mut members, mut wait) = (1, 10 * SECOND);
    for _ in 0..20_000 {
        match random.u8(..10) {
            0 => members = random.usize(..12_000),
            1 => (pacer, wait) = (Pacer::new(10 * SECOND, Pace::default()), Duration::ZERO),
            2..=5 => {
                last_beat = Beat { cadence: Some(pacer.cadence()), offered_period: offer_on_lease, ..Beat::default() };
                let is_answer_lost = random.u8(..5) == 0;
                wait = if is_answer_lost { Duration::ZERO } else { pacer.delivered(&last_beat) };
            }
            _ => {
                let terms = HeartbeatBudget::default().renew(
                    Terms::recorded(status.as_ref()),
                    last_beat.cadence,
                    offer_on_lease,
                    members,
                );
                status = Some(terms.to_status(TIMEOUT));
                let is_lease_written = random.bool();
                if is_lease_written {
                    offer_on_lease = terms.offer;
                }
            }
        }
        let timeout = Terms::recorded(status.as_ref()).timeout(TIMEOUT);
        assert!(wait * PERIODS_IN_A_TIMEOUT <= timeout, "{wait:?} {timeout:?}");
    }
}
