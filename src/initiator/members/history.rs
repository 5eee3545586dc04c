//! How an initiator tells that two clusters send heartbeats as one member.
//!
//! A cluster that was cloned, or restored from a backup while the original runs on, has the original's credential.
//! It may even have the same UID. So each heartbeat also names the *session* that sent it: one controller process,
//! for one term as leader. A session that ends never comes back, so after a restart or a takeover the Lease goes from
//! one sender to the next. Only with two clusters does it go back and forth.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::link::heartbeats::{Beat, Sender};

/// How often the Lease must go back to an earlier session of the same cluster UID. A takeover can make it do so twice,
/// when the old leader's last heartbeat is delayed past the new leader's first.
const RETURNS_OF_A_DUPLICATE: u32 = 3;
/// Bounds what a member can make its initiator remember.
const MAX_EARLIER_SENDERS: usize = 8;

/// Two senders that took turns on one Lease.
#[derive(Clone, Debug, PartialEq)]
pub struct Duplicate {
    pub senders: [Sender; 2],
    /// When the Lease last went from one of them back to the other.
    pub seen_at: Instant,
}

/// The heartbeats of one member that this process has seen arrive.
#[derive(Clone, Debug)]
pub struct History {
    pub last: Beat,
    pub last_at: Instant,
    /// The latest sign of two clusters. It stays after they have stopped, so mind its age.
    pub duplicate: Option<Duplicate>,
    /// The senders before the last, each with the arrival of its last heartbeat.
    earlier_senders: VecDeque<(Sender, Instant)>,
    /// How often in close succession the Lease has gone back to an earlier sender, and when it last did.
    returns: u32,
    returned_at: Instant,
}

impl History {
    pub fn new(first: Beat, now: Instant) -> Self {
        Self {
            last: first,
            last_at: now,
            duplicate: None,
            earlier_senders: VecDeque::new(),
            returns: 0,
            returned_at: now,
        }
    }

    /// Takes in a heartbeat. A sender that has been silent for `timeout` counts as gone.
    pub fn record(&mut self, beat: Beat, now: Instant, timeout: Duration) {
        if beat.sender != self.last.sender {
            self.earlier_senders.retain(|(_, heard_at)| now.duration_since(*heard_at) < timeout);
            if let Some(position) = self.earlier_senders.iter().position(|(sender, _)| *sender == beat.sender) {
                self.earlier_senders.remove(position);
                self.record_return(&beat.sender, now, timeout);
            }
            self.earlier_senders.push_front((self.last.sender.clone(), self.last_at));
            self.earlier_senders.truncate(MAX_EARLIER_SENDERS);
        }
        self.last = beat;
        self.last_at = now;
    }

    fn record_return(&mut self, returned: &Sender, now: Instant, timeout: Duration) {
        if now.duration_since(self.returned_at) >= timeout {
            self.returns = 0;
        }
        self.returns = self.returns.saturating_add(1);
        self.returned_at = now;
        // No takeover changes the cluster's UID, so between two UIDs one return is proof enough.
        if returned.cluster_uid != self.last.sender.cluster_uid || self.returns >= RETURNS_OF_A_DUPLICATE {
            self.duplicate = Some(Duplicate { senders: [returned.clone(), self.last.sender.clone()], seen_at: now });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(40);

    /// Whether these heartbeats, `gap` seconds apart, show two clusters. Each is written as its cluster's letter and its
    /// session's digit. One without a digit is from the first release.
    fn shows_duplicate(heartbeats: &str, gap: u64) -> bool {
        let mut beats = heartbeats.split(' ').map(|name| {
            let (cluster, session) = name.split_at(1);
            Beat {
                sender: Sender {
                    cluster_uid: Some(cluster.to_owned()),
                    session: Some(session.to_owned()).filter(|session| !session.is_empty()),
                },
                ..Beat::default()
            }
        });
        let mut now = Instant::now();
        let mut history = History::new(beats.next().unwrap(), now);
        for beat in beats {
            now += Duration::from_secs(gap);
            history.record(beat, now, TIMEOUT);
        }
        history.duplicate.is_some()
    }

    #[test]
    fn one_cluster_is_never_taken_for_two() {
        let cases = [
            ("restarts and takeovers", "a1 a2 a3 a3 a4 a5 a6"),
            ("an old leader's last heartbeat arrives late", "a1 a1 a2 a1 a2 a2"),
            ("an upgrade and its rollback", "a a a1 a1 a a"),
            ("a restored cluster takes the place of a dead one", "a1 a1 b2 b2 b2"),
            ("two late heartbeats, far apart", "a1 a2 a1 a2 a2 a2 a2 a2 a2 a2 a2 a2 a3 a2 a3"),
        ];
        for (case, heartbeats) in cases {
            assert!(!shows_duplicate(heartbeats, 5), "{case}");
        }
        assert!(!shows_duplicate("a1 b2 a1", 30), "a sender that was gone returns");
    }

    #[test]
    fn clusters_that_take_turns_are_noticed() {
        let cases = [
            ("another UID", "a1 b2 a1"),
            ("another UID, both of the first release", "a b a"),
            ("the same UID", "a1 a2 a1 a2 a1"),
            ("the same UID, one of the first release", "a a1 a a1 a"),
            ("one beats more often", "a1 a2 a1 a1 a1 a2 a1"),
            ("the copy keeps restarting", "a1 a2 a1 a3 a1 a4 a1"),
            ("three of them", "a1 a2 a3 a1 a2 a3"),
        ];
        for (case, heartbeats) in cases {
            assert!(shows_duplicate(heartbeats, 5), "{case}");
        }
    }
}
