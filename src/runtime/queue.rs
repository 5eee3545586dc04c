//! A work queue: one worker per key, fair between groups, with a retry delay per key.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet, time::Instant};

use super::{
    metrics::{self, QueueName},
    retry::{self, Retry},
};

/// Bookkeeping starts when no urgent write has been made for this long. Until then it would compete with what that
/// write set off, here and on the other clusters.
const LULL: Duration = Duration::from_millis(100);
/// A burst goes on elsewhere after it has ended here. So each of its writes puts the lull off by this much, up to
/// [`LONGEST_LULL`].
const WAKE: Duration = Duration::from_millis(25);
const LONGEST_LULL: Duration = Duration::from_secs(2);
/// How long bookkeeping waits for a lull.
const PATIENCE: Duration = Duration::from_secs(10);
/// With no lull, overdue bookkeeping runs once in this time. Its writes slow the burst that it runs beside.
const TRICKLE: Duration = Duration::from_millis(125);

/// What a queue holds.
pub trait Item: Clone + Ord + Hash + Send + Sync + 'static {
    /// Groups take turns, so that a burst in one does not hold up another.
    fn group(&self) -> &str;
}

impl Item for String {
    fn group(&self) -> &str {
        ""
    }
}

/// How a worker's run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Next {
    /// It failed: retry after the key's delay, and no sooner than this.
    pub retry: Option<Duration>,
    /// Run again after this long.
    pub after: Option<Duration>,
    /// Bookkeeping was left undone: run again when urgent work allows.
    pub deferred: bool,
}

impl Next {
    pub fn fail(&mut self, at_least: Duration) {
        self.retry = self.retry.max(Some(at_least));
    }

    pub fn again_in(&mut self, delay: Duration) {
        self.after = Some(self.after.map_or(delay, |sooner| sooner.min(delay)));
    }
}

/// Why a worker was given a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Urgent,
    /// Its deferred bookkeeping is due.
    Deferred,
}

#[derive(Default)]
struct Slot {
    /// It is in a group's line or, while it runs, must go back there.
    wanted: bool,
    running: bool,
    deferred: bool,
    /// Its bookkeeping's turn came while it was running or in line.
    due: bool,
    timer: Option<Instant>,
    retry: Option<Retry>,
}

struct State<K> {
    slots: HashMap<K, Slot>,
    lines: HashMap<String, VecDeque<K>>,
    turns: VecDeque<String>,
    waiting: usize,
    deferred: VecDeque<(Instant, K)>,
    timers: BTreeSet<(Instant, K)>,
    lull: Instant,
    trickle: Instant,
}

pub struct Queue<K> {
    name: QueueName,
    state: Mutex<State<K>>,
    wake: Notify,
}

impl<K: Item> Queue<K> {
    pub fn new(name: QueueName) -> Arc<Self> {
        let state = State {
            slots: HashMap::new(),
            lines: HashMap::new(),
            turns: VecDeque::new(),
            waiting: 0,
            deferred: VecDeque::new(),
            timers: BTreeSet::new(),
            lull: Instant::now(),
            trickle: Instant::now(),
        };
        Arc::new(Self { name, state: Mutex::new(state), wake: Notify::new() })
    }

    /// Asks for a run. Several requests before it starts make one run.
    pub fn add(&self, key: K) {
        self.state.lock().add(key);
        self.wake.notify_one();
    }

    /// Asks for a run that starts within `delay`, so that the requests of that time make one run.
    pub fn add_within(&self, key: K, delay: Duration) {
        self.state.lock().set_timer(key, Instant::now() + delay);
        self.wake.notify_one();
    }

    /// Asks for a run, and forgets earlier failures: the input is new.
    pub fn add_afresh(&self, key: K) {
        self.state.lock().slots.entry(key.clone()).or_default().retry = None;
        self.add(key);
    }

    /// Notes an urgent write, to which bookkeeping gives way.
    pub fn hurry(&self) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.lull = (state.lull + WAKE).clamp(now + LULL, now + LONGEST_LULL);
    }

    /// Whether a worker should leave its bookkeeping for later. If so, `next` asks for that turn.
    pub fn gives_way(&self, turn: Turn, next: &mut Next) -> bool {
        next.deferred |= turn == Turn::Urgent && self.state.lock().is_busy(Instant::now());
        next.deferred
    }

    /// Runs `work` on at most `workers` keys at a time. Dropping the future stops them all.
    pub async fn run<F>(&self, workers: usize, work: impl Fn(K, Turn) -> F) -> std::convert::Infallible
    where
        F: Future<Output = Next> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        let mut running = HashMap::new();
        let mut depth = metrics::QueueDepth::new(self.name);
        loop {
            let timer = {
                let mut state = self.state.lock();
                let now = Instant::now();
                state.fire_timers(now);
                while tasks.len() < workers
                    && let Some((key, turn)) = state.take(now)
                {
                    running.insert(tasks.spawn(work(key.clone(), turn)).id(), (key, now));
                }
                depth.set(state.waiting + state.deferred.len());
                let bookkeeping = state.next_deferred().filter(|_| tasks.len() < workers);
                state.timers.first().map(|(at, _)| *at).into_iter().chain(bookkeeping).min()
            };
            tokio::select! {
                () = self.wake.notified() => {}
                () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
                Some(ended) = tasks.join_next_with_id() => {
                    // A worker that panicked counts as one that failed: the other keys go on.
                    let failed = Next { retry: Some(Duration::ZERO), ..Next::default() };
                    let (id, next) = ended.unwrap_or_else(|error| (error.id(), failed));
                    if let Some((key, started)) = running.remove(&id) {
                        metrics::reconciled(self.name, started.elapsed(), next.retry.is_some());
                        self.state.lock().finish(key, next, Instant::now());
                    }
                }
            }
        }
    }
}

impl<K: Item> State<K> {
    fn add(&mut self, key: K) {
        let slot = self.slots.entry(key.clone()).or_default();
        if !std::mem::replace(&mut slot.wanted, true) && !slot.running {
            self.line_up(key);
        }
    }

    fn line_up(&mut self, key: K) {
        let line = self.lines.entry(key.group().to_owned()).or_default();
        if line.is_empty() {
            self.turns.push_back(key.group().to_owned());
        }
        line.push_back(key);
        self.waiting += 1;
    }

    /// A timer that is sooner stays.
    fn set_timer(&mut self, key: K, at: Instant) {
        let slot = self.slots.entry(key.clone()).or_default();
        if slot.timer.is_none_or(|set| at < set) {
            slot.timer.replace(at).into_iter().for_each(|later| _ = self.timers.remove(&(later, key.clone())));
            self.timers.insert((at, key));
        }
    }

    fn fire_timers(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            self.timers.pop_first().into_iter().for_each(|(_, key)| self.add(key));
        }
    }

    fn take(&mut self, now: Instant) -> Option<(K, Turn)> {
        let (key, turn) = self.take_deferred(now).or_else(|| self.take_urgent())?;
        let slot = self.slots.entry(key.clone()).or_default();
        (slot.wanted, slot.running) = (false, true);
        let turn = if std::mem::take(&mut slot.due) { Turn::Deferred } else { turn };
        if let Some(at) = slot.timer.take() {
            self.timers.remove(&(at, key.clone()));
        }
        Some((key, turn))
    }

    fn is_busy(&self, now: Instant) -> bool {
        self.waiting > 0 || now < self.lull
    }

    /// When the first deferred key may run, if no urgent work comes before.
    fn next_deferred(&self) -> Option<Instant> {
        self.deferred.front().map(|(since, _)| self.lull.min(self.trickle.max(*since + PATIENCE)))
    }

    fn take_deferred(&mut self, now: Instant) -> Option<(K, Turn)> {
        let is_idle = !self.is_busy(now);
        let may_trickle = now >= self.trickle;
        while let Some((_, key)) =
            self.deferred.pop_front_if(|(since, _)| is_idle || (may_trickle && now >= *since + PATIENCE))
        {
            let slot = self.slots.entry(key.clone()).or_default();
            slot.deferred = false;
            // A key that is running, or about to, does its bookkeeping in its next run.
            slot.due = slot.running || slot.wanted;
            if slot.due {
                slot.wanted = true;
            } else {
                self.trickle = now + TRICKLE;
                return Some((key, Turn::Deferred));
            }
        }
        None
    }

    fn take_urgent(&mut self) -> Option<(K, Turn)> {
        let group = self.turns.pop_front()?;
        let line = self.lines.get_mut(&group)?;
        let key = line.pop_front()?;
        if line.is_empty() {
            self.lines.remove(&group);
        } else {
            self.turns.push_back(group);
        }
        self.waiting -= 1;
        Some((key, Turn::Urgent))
    }

    fn finish(&mut self, key: K, mut next: Next, now: Instant) {
        let slot = self.slots.entry(key.clone()).or_default();
        slot.running = false;
        match next.retry {
            Some(at_least) => next.again_in(slot.retry.get_or_insert_with(|| Retry::up_to(retry::CAP)).next(at_least)),
            None => slot.retry = None,
        }
        next.after.and_then(|delay| now.checked_add(delay)).into_iter().for_each(|at| self.set_timer(key.clone(), at));
        let slot = self.slots.entry(key.clone()).or_default();
        if next.deferred && !std::mem::replace(&mut slot.deferred, true) {
            self.deferred.push_back((now, key.clone()));
        }
        if slot.wanted {
            self.line_up(key);
        } else if slot.timer.is_none() && !slot.deferred {
            self.slots.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests;
