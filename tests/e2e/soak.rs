//! A short, small run of the soak that `benches/soak.rs` runs in full.

use std::{path::Path, time::Duration};

use fedsync::testbed::soak::{self, Happening, KINDS_OF_FAULT, Options};

use crate::world::{FEDSYNC, must};

#[test]
fn a_short_soak_meets_every_fault_and_loses_and_leaks_nothing() {
    let options = Options {
        seed: 1,
        duration: Duration::from_secs(10),
        instances: 6,
        between_changes: Duration::from_millis(400),
        longest_fault: Duration::from_millis(1200),
        converge_within: None,
    };
    let report = must(soak::run(Path::new(FEDSYNC), &options, |_| ()));
    println!("{report:#?}");
    assert!(report.is_sound() && report.deletions > 0);
    assert_eq!(report.faults.len(), KINDS_OF_FAULT);
    // Whether the others happen in so short a run is up to chance.
    assert!(!report.untested().contains(&Happening::ChartInstalled));
}
