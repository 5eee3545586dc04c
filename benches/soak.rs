//! `cargo bench --bench soak -- --minutes 20 --seed 1`: see docs/soak.md.

use std::{collections::BTreeMap, path::Path, process::ExitCode, time::Duration};

use clap::Parser;
use fedsync::{
    cli::output::{self, Format},
    testbed::soak::{self, Happening, Options, Report},
};

/// Runs real controllers on three local clusters under steady change and random faults
#[derive(Parser)]
struct Args {
    /// How long faults go on
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Chooses the changes and the faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many instances there are
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=2000))]
    instances: u16,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    if !std::env::args().any(|arg| arg == "--bench") {
        output::note("the soak runs only under `cargo bench --bench soak`");
        return Ok(ExitCode::SUCCESS);
    }
    let args = Args::parse();
    let options = Options {
        seed: args.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        duration: Duration::from_secs(args.minutes * 60),
        instances: args.instances.into(),
        between_changes: Duration::from_millis(333),
        longest_fault: Duration::from_secs(12),
        converge_within: Some(Duration::from_secs(45)),
    };
    output::note(&format!("seed {}: starting three clusters and {} instances", options.seed, options.instances));
    let progress = |report: &Report| {
        let Report { seconds, operations, .. } = report;
        let verdict = if report.is_sound() { "sound" } else { "VIOLATED" };
        output::note(&format!("{seconds} s, {operations} operations: {verdict}"));
    };
    let report = soak::run(Path::new(env!("CARGO_BIN_EXE_fedsync")), &options, progress).await?;
    output::say(&table(&report))?;
    output::value(&report, Format::Json)?;
    let untested = report.untested();
    if !untested.is_empty() {
        output::note(&format!("these never happened, so the run was too short or too small: {untested:?}"));
    }
    Ok(if report.is_sound() && untested.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(report: &Report) -> String {
    let seconds = |seconds: Option<f64>| seconds.map_or("never".to_owned(), |seconds| format!("{seconds} s"));
    let memory = |sizes: &BTreeMap<&str, u64>| {
        sizes.iter().map(|(name, size)| format!("{name} {size} MiB")).collect::<Vec<_>>().join(", ")
    };
    let rounds = report.converge_seconds.iter().copied();
    let rows = [
        ("seed", report.seed.to_string()),
        ("duration", format!("{} s", report.seconds)),
        ("instances", report.instances.to_string()),
        ("operations", report.operations.to_string()),
        ("faults", report.faults.values().sum::<usize>().to_string()),
        ("deletions", report.deletions.to_string()),
        ("wrong deletions", report.wrong_deletions.len().to_string()),
        ("wrong deliveries", report.wrong_deliveries.len().to_string()),
        ("leaked objects", report.leaked.len().to_string()),
        ("stranded and taken back", report.stranded.to_string()),
        ("other violations", report.failures.len().to_string()),
        ("time to converge, last round", seconds(rounds.clone().next_back())),
        ("time to converge, worst round", seconds(rounds.reduce(f64::max))),
        ("memory at start", memory(&report.start_memory_mib)),
        ("memory at end", memory(&report.end_memory_mib)),
    ];
    let happenings = Happening::ALL.map(|happening| {
        [format!("{happening:?}"), report.happenings.get(&happening).copied().unwrap_or_default().to_string()]
    });
    let rows = rows.map(|(figure, value)| [figure.to_owned(), value]);
    output::table(["FIGURE", "VALUE"], rows.into_iter().chain(happenings))
}
