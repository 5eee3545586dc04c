//! Gathers the changes that concern an instance on many clusters into few runs.
//!
//! A run looks at every party, and may write a row for each. So after a run the instance rests, for a time in proportion
//! to its clusters, and what comes meanwhile shares the next run. An event then costs the same with any number of
//! clusters. One that finds the instance rested does not wait, and edits and timers never do.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::status::SETTLE;
use crate::runtime::{queue::Queue, store::Key};

/// On no more clusters than this, a run costs less than a write, and the instance does not rest.
const FEW_CLUSTERS: usize = 16;
const REST_PER_CLUSTER: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// Reports that change no phase share one run in this time, on few clusters too.
const GATHER_DETAILS: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// The last report that was awaited. It may end a rollout's step, or a deletion.
    LastAnswer,
    /// A party is worse than its row says.
    Setback,
    /// Any other change of a mirror or a member.
    Change,
    /// A report's counts, addresses or words.
    Details,
}

pub struct Gathering {
    queue: Arc<Queue<Key>>,
    /// Of the instances on many clusters.
    rests: Mutex<HashMap<Key, Rest>>,
}

struct Rest {
    began: Instant,
    length: Duration,
    /// When the first news came that no run has seen yet.
    news_since: Option<Instant>,
}

impl Gathering {
    pub fn new(queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { queue, rests: Mutex::default() })
    }

    pub fn queue(&self, instance: Key, news: News) {
        let delay = self.delay(&instance, news);
        if delay.is_zero() {
            self.queue.add(instance);
        } else {
            self.queue.add_after(instance, delay);
        }
    }

    /// Returns since when the run's news has waited, if it was gathered.
    pub fn run_begins(&self, instance: &Key) -> Option<Instant> {
        let mut rests = self.rests.lock();
        let rest = rests.get_mut(instance)?;
        rest.began = Instant::now();
        rest.news_since.take()
    }

    /// `clusters` is how many mirrors the instance has now.
    pub fn run_ends(&self, instance: &Key, clusters: usize) {
        let mut rests = self.rests.lock();
        if clusters <= FEW_CLUSTERS {
            rests.remove(instance);
            return;
        }
        let length = REST_PER_CLUSTER.saturating_mul(clusters.try_into().unwrap_or(u32::MAX)).min(LONGEST_REST);
        let news_since = rests.get(instance).and_then(|rest| rest.news_since);
        rests.insert(instance.clone(), Rest { began: Instant::now(), length, news_since });
    }

    fn delay(&self, instance: &Key, news: News) -> Duration {
        let mut rests = self.rests.lock();
        let Some(rest) = rests.get_mut(instance) else {
            return if news == News::Details { GATHER_DETAILS } else { Duration::ZERO };
        };
        rest.news_since.get_or_insert_with(Instant::now);
        let rested = rest.began.elapsed();
        match news {
            News::LastAnswer => Duration::ZERO,
            News::Setback => (rest.length / 4).saturating_sub(rested),
            News::Change => rest.length.saturating_sub(rested),
            // Sooner than that, the run could not write them yet.
            News::Details => rest.length.saturating_sub(rested).max(SETTLE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{News::*, *};

    #[tokio::test(start_paused = true)]
    async fn news_waits_for_the_rest_that_the_instances_size_calls_for() {
        // Times are milliseconds.
        let cases = [
            // clusters, since the last run, delays of a last answer, a setback, a change and details
            (2, 0, [0, 0, 0, 200]),
            (100, 0, [0, 50, 200, 250]),
            (1000, 100, [0, 400, 1900, 1900]),
            (5000, 0, [0, 500, 2000, 2000]),
            (5000, 2000, [0, 0, 0, 250]),
        ];
        let (gathering, key) = (Gathering::new(Queue::new("test")), &Key::default());
        for (clusters, rested, delays) in cases {
            gathering.run_ends(key, clusters);
            tokio::time::advance(Duration::from_millis(rested)).await;
            let found = [LastAnswer, Setback, Change, Details].map(|news| gathering.delay(key, news).as_millis());
            assert_eq!(found, delays, "{clusters} clusters");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_learns_when_its_first_news_came_and_a_removed_instance_is_forgotten() {
        let (gathering, key, start) = (Gathering::new(Queue::new("test")), &Key::default(), Instant::now());
        gathering.run_ends(key, 100);
        for _ in 0..2 {
            gathering.queue(key.clone(), Details);
            tokio::time::advance(SETTLE).await;
        }
        assert_eq!([gathering.run_begins(key), gathering.run_begins(key)], [Some(start), None]);
        gathering.run_ends(key, 0);
        assert!(gathering.rests.lock().is_empty());
    }
}
