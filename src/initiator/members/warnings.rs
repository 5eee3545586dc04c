//! The Events that say that a member is no longer ready.

use std::time::Duration;

use tokio::time::Instant;

use super::liveness::{is_ready, ready_with_reason};
use crate::{
    api::{MemberClusterStatus, Reason},
    runtime::events::Event,
};

/// When much of a fleet falls silent at once, an Event for each member would hold up their statuses, which say the same.
const MOST_EVENTS: u32 = 50;
const WINDOW: Duration = Duration::from_mins(1);

pub fn warning_for(name: &str, before: &MemberClusterStatus, after: &MemberClusterStatus) -> Option<Event<Reason>> {
    if let Some(ready) = ready_with_reason(after, Reason::DuplicateMember) {
        if ready_with_reason(before, Reason::DuplicateMember).is_none() {
            return Some(Event::warning(Reason::DuplicateMember, ready.message.clone()));
        }
    } else if is_ready(before) && !is_ready(after) {
        return Some(Event::warning(Reason::MemberUnreachable, format!("member {name:?} sends no heartbeat")));
    }
    None
}

pub struct EventLimit {
    window_start: Instant,
    recorded: u32,
}

impl EventLimit {
    pub fn new(now: Instant) -> Self {
        Self { window_start: now, recorded: 0 }
    }

    /// Whether one more Event may be recorded. If so, it is counted.
    pub fn admit(&mut self, now: Instant) -> bool {
        if now.duration_since(self.window_start) >= WINDOW {
            *self = Self::new(now);
        }
        if self.recorded == MOST_EVENTS {
            return false;
        }
        self.recorded += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_of_many_members_records_few_events_and_a_later_one_records_its_own() {
        let start = Instant::now();
        let mut limit = EventLimit::new(start);
        assert_eq!((0..500).filter(|n| limit.admit(start + *n * Duration::from_millis(20))).count(), 50);
        assert!(limit.admit(start + WINDOW));
    }
}
