//! Tells when many instances of one namespace are being removed together. Their workloads are then stopped first, and
//! the removals confirmed afterwards: a confirmation sets off several times as many requests as the deletion itself.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// A removal is in bulk while this many tombstones have arrived within [`WINDOW`].
const MANY: usize = 8;
const WINDOW: Duration = Duration::from_secs(1);

/// When each recent tombstone arrived, and its instance's namespace on the initiator, the oldest first.
#[derive(Default)]
pub struct BulkRemovals(Mutex<VecDeque<(Instant, String)>>);

impl BulkRemovals {
    pub fn note_tombstone(&self, source_namespace: &str, now: Instant) {
        let mut arrivals = self.0.lock();
        while arrivals.front().is_some_and(|(at, _)| *at + WINDOW <= now) {
            arrivals.pop_front();
        }
        arrivals.push_back((now, source_namespace.to_owned()));
    }

    pub fn is_under_way(&self, source_namespace: &str, now: Instant) -> bool {
        let arrivals = self.0.lock();
        let recent = arrivals.iter().rev().take_while(|(at, _)| now < *at + WINDOW);
        recent.filter(|(_, namespace)| namespace == source_namespace).take(MANY).count() == MANY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_tombstones_hold_up_only_their_own_namespace_and_only_while_they_keep_coming() {
        let (removals, now) = (BulkRemovals::default(), Instant::now());
        for _ in 0..MANY {
            assert!(!removals.is_under_way("shop", now));
            removals.note_tombstone("shop", now);
        }
        removals.note_tombstone("blog", now);
        assert!(removals.is_under_way("shop", now));
        assert!(!removals.is_under_way("blog", now));
        assert!(!removals.is_under_way("shop", now + WINDOW));
    }
}
