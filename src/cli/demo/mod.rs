//! `fedsync demo`

mod stage;
mod tour;

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use self::stage::Stage;
use super::output;

/// As a shell reports a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// Clean up and exit after the guided run, in place of staying up
    #[arg(long)]
    exit: bool,
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut stopped = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let started = std::time::Instant::now();
    let guided = async {
        let stage = Stage::start().await?;
        tour::run(&stage).await?;
        anyhow::Ok(stage)
    };
    // Dropping the clusters, or the future that starts them, ends their processes and removes their folders.
    let stage = tokio::select! {
        stage = guided => stage?,
        () = stopped() => return Ok(ExitCode::from(INTERRUPTED)),
    };
    output::say(&format!("\nEvery step passed its checks, in {} s.", started.elapsed().as_secs()))?;
    if !args.exit {
        output::say(&stage.suggestions())?;
        stopped().await;
    }
    drop(stage);
    output::say("The clusters are stopped and removed.")?;
    Ok(ExitCode::SUCCESS)
}
