//! When bookkeeping may run. Pure: the caller gives the time.
//!
//! Bookkeeping is a write that nothing waits for, such as a count in a status. It competes with deliveries for the
//! API server, so it waits until the queue is idle. It does not wait for ever: once overdue it trickles through, and
//! if more keeps coming than trickles, it goes first.

use std::time::Duration;

use tokio::time::Instant;

/// How long the queue stays busy after an urgent write, which sets off work here and on other clusters.
pub const MIN_BUSY: Duration = Duration::from_millis(100);
/// A burst goes on elsewhere after it has ended here, so each of its writes adds this much, up to [`MAX_BUSY`].
const BUSY_PER_WRITE: Duration = Duration::from_millis(60);
const MAX_BUSY: Duration = Duration::from_secs(2);
/// Bookkeeping that has waited this long is overdue.
pub const MAX_DEFERRAL: Duration = Duration::from_secs(10);
/// The least time between two overdue runs, since their writes slow the burst that they run beside.
const OVERDUE_INTERVAL: Duration = Duration::from_millis(125);

/// No bookkeeping waits longer, however much there is.
pub const MAX_LAG: Duration = Duration::from_secs(60);

pub struct Pacing {
    busy_until: Instant,
    next_overdue_run: Instant,
}

impl Pacing {
    pub fn new(now: Instant) -> Self {
        Self { busy_until: now, next_overdue_run: now }
    }

    pub fn record_urgent_write(&mut self, now: Instant) {
        self.busy_until = (self.busy_until + BUSY_PER_WRITE).clamp(now + MIN_BUSY, now + MAX_BUSY);
    }

    pub fn record_deferred_run(&mut self, now: Instant) {
        self.next_overdue_run = now + OVERDUE_INTERVAL;
    }

    /// `urgent_keys` is how many keys wait for a worker.
    pub fn is_busy(&self, urgent_keys: usize, now: Instant) -> bool {
        urgent_keys > 0 || now < self.busy_until
    }

    /// When bookkeeping that was deferred at `deferred_at` may run, if nothing else happens.
    pub fn due_at(&self, deferred_at: Instant, urgent_keys: usize) -> Instant {
        let overdue = self.next_overdue_run.clamp(deferred_at + MAX_DEFERRAL, deferred_at + MAX_LAG);
        if urgent_keys > 0 { overdue } else { overdue.min(self.busy_until) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bookkeeping_is_due_when_the_queue_is_idle_or_it_has_waited_too_long() {
        let every = |gap: u64, count: u64| (0..count).map(|n| n * gap).collect::<Vec<_>>();
        // Times are milliseconds after the bookkeeping was deferred.
        let cases = [
            // case, urgent writes, last deferred run, urgent keys, due
            ("an idle queue", vec![], None, 0, 0),
            ("one write", vec![0], None, 0, 100),
            ("each write of a burst adds time", every(0, 5), None, 0, 340),
            ("a long burst adds no more than the cap", every(0, 500), None, 0, 2_000),
            ("so does a burst that a slow server has drawn out", every(40, 51), None, 0, 3_100),
            ("a steady trickle adds none", every(100, 51), None, 0, 5_100),
            ("keys are waiting", vec![], None, 1, 10_000),
            ("writes never end", every(50, 400), None, 0, 10_000),
            ("overdue runs are spaced", vec![], Some(10_000), 1, 10_125),
            ("but none waits longer than the bound", vec![], Some(70_000), 1, 60_000),
            ("runs on an idle queue are not", vec![], Some(0), 0, 0),
        ];
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        for (case, writes, deferred_run, urgent_keys, due) in cases {
            let mut pacing = Pacing::new(start);
            for write in writes {
                pacing.record_urgent_write(at(write));
            }
            if let Some(run) = deferred_run {
                pacing.record_deferred_run(at(run));
            }
            assert_eq!(pacing.due_at(start, urgent_keys), at(due), "{case}");
        }
    }
}
