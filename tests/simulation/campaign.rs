//! Plays the random histories of many seeds on several threads, and goes on past those that fail.

use std::{
    collections::BTreeMap,
    panic, thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use proptest::strategy::ValueTree;

use crate::{
    history::History,
    milestones::{Milestone, Reached},
    panics,
    play::{Recording, play},
    random,
};

const BETWEEN_PROGRESS_LINES: Duration = Duration::from_secs(10);

pub struct Campaign {
    pub first_seed: u64,
    pub stride: u64,
    pub histories: u64,
    pub threads: u64,
    /// No history starts after this long.
    pub time_limit: Duration,
}

pub struct Tally {
    pub played: u64,
    /// By seed, the promise that its history broke.
    pub failures: BTreeMap<u64, String>,
    /// How many of the clean histories reached each milestone.
    pub milestones: BTreeMap<Milestone, u64>,
}

/// What the threads share.
struct Progress {
    began: Instant,
    last_printed: Instant,
    /// How many seeds have been handed to a thread.
    taken: u64,
    tally: Tally,
}

impl Campaign {
    pub fn run(&self) -> Tally {
        let milestones = Milestone::ALL.iter().map(|milestone| (*milestone, 0)).collect();
        let tally = Tally { played: 0, failures: BTreeMap::new(), milestones };
        let progress = Mutex::new(Progress { began: Instant::now(), last_printed: Instant::now(), taken: 0, tally });
        thread::scope(|scope| {
            for _ in 0..self.threads {
                scope.spawn(|| {
                    while let Some(seed) = self.take_seed(&progress) {
                        let history = random::generate(seed).current();
                        let outcome = outcome_of(&history);
                        progress.lock().record(&history, outcome);
                    }
                });
            }
        });
        let mut progress = progress.into_inner();
        progress.print();
        progress.tally
    }

    fn take_seed(&self, progress: &Mutex<Progress>) -> Option<u64> {
        let mut progress = progress.lock();
        if progress.taken == self.histories || progress.began.elapsed() >= self.time_limit {
            return None;
        }
        let seed = self.first_seed + progress.taken * self.stride;
        progress.taken += 1;
        Some(seed)
    }
}

impl Progress {
    fn record(&mut self, history: &History, outcome: Result<Reached, String>) {
        self.tally.played += 1;
        match outcome {
            Ok(reached) => {
                for milestone in reached.0 {
                    *self.tally.milestones.entry(milestone).or_default() += 1;
                }
            }
            Err(violation) => {
                println!("FEDSYNC_SIM_SEED={} fails: {violation}\n{history}", history.seed);
                self.tally.failures.insert(history.seed, violation);
            }
        }
        if self.last_printed.elapsed() >= BETWEEN_PROGRESS_LINES {
            self.print();
        }
    }

    fn print(&mut self) {
        let failed = self.tally.failures.len() as u64;
        let (clean, seconds) = (self.tally.played - failed, self.began.elapsed().as_secs());
        println!("after {seconds} s, {clean} histories were clean and {failed} failed");
        self.last_printed = Instant::now();
    }
}

/// A panic in a check fails its history, and not the thread.
pub fn outcome_of(history: &History) -> Result<Reached, String> {
    let played = panic::catch_unwind(|| play(history, Recording::Off).outcome);
    played.unwrap_or_else(|_| Err(panics::take().unwrap_or_default()))
}
