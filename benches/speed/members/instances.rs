//! 50 instances on each of 500 members: the controller's peak memory, and the time against that of the bare writes.
//!
//! Each instance selects every member. The time runs from before the first create until the last instance is `Available`.
//! The peak is that of a controller that started with the members alone, up to when its writes have stopped, so it takes
//! in the summaries and the history that follow. The initiator is then restored, and `bare_writes` has the baseline.

use anyhow::Result;
use fedsync::{
    api::{InstanceMirror, names},
    runtime::path::Path,
};

use super::{
    bare_writes,
    crowd::{Crowd, every_member},
    stopwatch::CpuStopwatch,
};
use crate::figures::{Comparison, Figure, Figures};

pub async fn run(crowd: &mut Crowd, figures: &mut Figures) -> Result<()> {
    let (instances, members) = (crowd.scale.count(50), crowd.members.len());
    let name = |what| format!("{instances} instances on each of {members} members: {what}");

    let writes_before = crowd.settled_writes().await?;
    let stopwatch = CpuStopwatch::start(crowd.alice.controller_pid())?;
    let measured = crowd.deploy("app", &vec![every_member(); instances]).await?.took;
    let detail = format!("{:.1?} of the controller's CPU; {}", stopwatch.elapsed()?, crowd.take_strain());
    figures.add(Figure::new(name("until Available"), measured.as_secs_f64(), "s").detail(detail));
    let writes = (crowd.settled_writes().await? - writes_before) / (instances * members) as f64;
    figures.add(Figure::new(name("writes for each mirror"), writes, "").detail("the bare writes are 2"));
    figures.add(Figure::new(name("peak memory"), crowd.peak_memory()?, "MiB").at_most(256.0));

    let first_outbox = Path::within::<InstanceMirror>(&names::outbox(&crowd.members[0].name));
    let mirrors = crowd.alice.rest.list(&first_outbox).await?;
    crowd.reset().await?;
    crowd.settled_writes().await?;
    let baseline = bare_writes::time(crowd, &mirrors).await?;
    figures.add(Figure::new(name("the bare writes"), baseline.as_secs_f64(), "s").detail(crowd.take_strain()));
    figures.add(Figure::ratio(name("time over the bare writes"), Comparison { measured, baseline }).at_most(1.5));
    Ok(())
}
