//! A seeded simulation: the product's own decisions, against a model of the API servers that loses writes, answers
//! late and crashes. `docs/simulation.md` describes it.

// A helper fails its test by panicking, as the test itself does.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cluster;
mod history;
mod initiator;
mod member;
mod object;
mod rest;
mod server;
mod wish;
mod witness;
mod world;

use std::{cell::RefCell, collections::BTreeMap};

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::{witness::Milestone, world::World};

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let Some(text) = std::env::var_os(name) else { return default };
    text.to_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("{name} must be a number, not {text:?}"))
}

#[test]
fn no_history_loses_leaks_or_lies() {
    let (seed, cases) = (setting("FEDSYNC_SIM_SEED", 1), setting("FEDSYNC_SIM_HISTORIES", 3000));
    println!("FEDSYNC_SIM_SEED={seed} FEDSYNC_SIM_HISTORIES={cases}");
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 4000,
        ..Config::default()
    };
    let starts = World::starts();
    let (passed, reached) = (RefCell::new(Vec::new()), RefCell::new(BTreeMap::<_, u32>::new()));
    let outcome = TestRunner::new(config).run(&history::any(), |history| {
        let played = starts[&history.start].clone().play(&history);
        passed.borrow_mut().push(played.is_ok());
        for milestone in played.map_err(TestCaseError::fail)? {
            *reached.borrow_mut().entry(milestone).or_default() += 1;
        }
        Ok(())
    });
    if let Err(TestError::Fail(violation, history)) = &outcome {
        let nth = passed.borrow().iter().take_while(|passed| **passed).count() + 1;
        panic!("FEDSYNC_SIM_SEED={seed}, history {nth}: {violation}\nshrunk to {history}");
    }
    outcome.unwrap();

    // Histories that never get anywhere would pass too.
    let reached = reached.into_inner();
    println!("histories that reached each state: {reached:#?}");
    let rare = |milestone: &&Milestone| reached.get(milestone).copied().unwrap_or_default() < cases / 1000;
    let missed: Vec<_> = Milestone::ALL.iter().filter(rare).collect();
    assert!(missed.is_empty(), "FEDSYNC_SIM_SEED={seed}: too few histories reached {missed:?}");
}
