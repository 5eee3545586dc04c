//! A seeded simulation: the product's own controllers, against API servers in memory, over a network that loses
//! requests and answers and lets watches lag. `docs/simulation.md` describes it.

// A helper fails its test by panicking, as the test itself does.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod at_rest;
mod campaign;
mod cast;
mod controllers;
mod decisions;
mod desired;
mod faults;
mod history;
mod invariants;
mod kubernetes;
mod ledger;
mod lists;
mod milestones;
mod network;
mod operator;
mod panics;
mod passes;
mod people;
mod play;
mod random;
mod scripted;
mod server;
mod servers;
mod setup;
mod transcript;
mod world;

use std::{collections::BTreeSet, time::Duration};

use proptest::{
    strategy::ValueTree,
    test_runner::{Config, TestCaseError, TestError, TestRunner},
};

use crate::{
    campaign::{Campaign, Tally},
    history::History,
    milestones::Milestone,
    play::{Recording, play},
    scripted::Script,
};

/// The controller's own allocator. A history makes and frees little else than small strings and maps.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_HISTORIES: u64 = 60;

fn setting(name: &str, default: u64) -> u64 {
    let Some(text) = std::env::var_os(name) else { return default };
    text.to_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("{name} must be a number, not {text:?}"))
}

/// Plays a history again, and prints all that happens in it.
fn print_story(name: &str, history: &History) {
    let transcript = play(history, Recording::On).transcript.unwrap();
    println!("{name}: {history}{}\n", transcript.lines.join("\n"));
}

/// Shrinks the history of a seed that fails, and prints it.
fn print_shrunk_history(seed: u64) {
    let name = format!("FEDSYNC_SIM_SEED={seed}");
    let limits = Config {
        max_shrink_iters: setting("FEDSYNC_SIM_SHRINK", 300).try_into().unwrap(),
        max_shrink_time: (1000 * setting("FEDSYNC_SIM_SHRINK_SECONDS", 60)).max(1).try_into().unwrap(),
        failure_persistence: None,
        ..Config::default()
    };
    let test = |history| campaign::outcome_of(&history).map(drop).map_err(TestCaseError::fail);
    let Err(TestError::Fail(violation, shrunk)) = TestRunner::new(limits).run_one(random::generate(seed), test) else {
        println!("{name} fails only now and then, so a seed does not replay exactly");
        return;
    };
    print_story(&name, &shrunk);
    println!("{name}: {violation}\nshrunk to {shrunk}");
}

#[test]
fn no_random_history_loses_leaks_or_lies() {
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    let campaign = Campaign {
        first_seed: setting("FEDSYNC_SIM_SEED", 1),
        stride: setting("FEDSYNC_SIM_STRIDE", 1),
        histories: setting("FEDSYNC_SIM_HISTORIES", DEFAULT_HISTORIES),
        threads: setting("FEDSYNC_SIM_THREADS", cores),
        time_limit: Duration::from_secs(setting("FEDSYNC_SIM_SECONDS", u64::MAX)),
    };
    let Tally { played, failures, mut milestones } = campaign.run();
    assert!(played > 0, "no history was played: the numbers of histories, threads and seconds must be above 0");
    println!(
        "of {played} histories from seed {}, so many reached each milestone: {milestones:#?}",
        campaign.first_seed
    );
    if let Some(first) = failures.keys().next() {
        print_shrunk_history(*first);
        panic!("these seeds fail: {failures:#?}");
    }
    // With a stride, some themes are left out.
    if campaign.stride > 1 {
        return;
    }
    milestones.retain(|_, reached| *reached < played / 1000);
    assert!(milestones.is_empty(), "fewer than one history in 1,000 reached these: {milestones:?}");
}

#[test]
fn no_scripted_history_loses_leaks_or_lies() {
    let mut failures = Vec::new();
    for Script { name, reaches, history } in scripted::all() {
        match play(&history, Recording::Off).outcome {
            Ok(reached) if reaches.iter().all(|milestone| reached.0.contains(milestone)) => {}
            Ok(reached) => {
                print_story(name, &history);
                failures.push(format!("{name}: it is meant to reach {reaches:?}, and reaches {:?}", reached.0));
            }
            Err(violation) => {
                print_story(name, &history);
                failures.push(format!("{name}: {violation}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_milestone_has_a_script() {
    let scripted: BTreeSet<_> = scripted::all().iter().flat_map(|script| script.reaches).collect();
    let missed: Vec<_> = Milestone::ALL.iter().filter(|milestone| !scripted.contains(milestone)).collect();
    assert!(missed.is_empty(), "no script reaches {missed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let first = setting("FEDSYNC_SIM_SEED", 1);
    for seed in first..first + setting("FEDSYNC_SIM_REPLAYS", 4) {
        let history = random::generate(seed).current();
        let record = || play(&history, Recording::On).transcript.unwrap();
        // The second run has a thread of its own, so that it shares no thread-local state with the first.
        let (once, again) = (record(), std::thread::scope(|scope| scope.spawn(record).join().unwrap()));
        let advice = "look for a `select!` that is not `biased`, a HashMap's order, or the system's clock";
        for (line, other) in once.lines.iter().zip(&again.lines) {
            assert_eq!(line, other, "two runs of seed {seed} part here: {advice}");
        }
        assert_eq!(once.fingerprint(), again.fingerprint(), "two runs of seed {seed} differ: {advice}");
    }
}
