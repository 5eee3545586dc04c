//! 3,500 members at rest for five minutes.
//!
//! Each member is a party of one instance, which it shares with 99 others. Members keep their watches open, and send
//! heartbeats at the period that the initiator tells them. A member counts as falsely `Unknown` if a watch shows its
//! MemberCluster as not ready, or its row in a summary as `Unknown`, at any moment of the five minutes. Requests are
//! counted from the API server's metrics, where a watch counts when it ends.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use fedsync::{cli::output, runtime::path::Path, testbed::Metrics};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    crowd::Crowd,
    events::unknown_members,
    simulated::{GROUP_LABEL, GROUP_SIZE},
};
use crate::{
    figures::{Figure, Figures},
    meter,
};

const REST: Duration = Duration::from_secs(300);
const PROGRESS_NOTES: u32 = 5;

pub async fn run(crowd: &Crowd, figures: &mut Figures) -> Result<()> {
    let (members, rest) = (crowd.members.len(), crowd.scale.wait(REST));
    let groups = 0..members.div_ceil(GROUP_SIZE);
    let parties: Vec<_> =
        groups.map(|group| json!([{"selector": {"matchLabels": {GROUP_LABEL: group.to_string()}}}])).collect();
    crowd.deploy("group", &parties).await?;
    crowd.settled_writes().await?;
    crowd.until_periods_are_settled().await?;
    output::note(&format!("before the rest, {}", crowd.take_strain()));

    let summaries = crowd.watch_summaries().await;
    let unknown = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = unknown.clone();
    summaries.store.on_change(move |_, _, summary| noted.lock().extend(unknown_members(summary).map(str::to_owned)));
    let before = Counters::read(crowd).await?;
    for _ in 0..PROGRESS_NOTES {
        tokio::time::sleep(rest / PROGRESS_NOTES).await;
        output::note(&format!(
            "at rest for {:.0?}; {} members were Unknown",
            before.at.elapsed(),
            unknown.lock().len()
        ));
    }
    let after = Counters::read(crowd).await?;
    unknown.lock().extend(crowd.take_lapsed_members());

    let figure =
        |what, value, unit| Figure::new(format!("{members} members at rest for {rest:.0?}: {what}"), value, unit);
    let a_second =
        |counter: fn(&Counters) -> f64| (counter(&after) - counter(&before)) / (after.at - before.at).as_secs_f64();
    let timing = crowd.timing_of(&crowd.members[0])?;
    let detail =
        format!("a heartbeat every {:?}, and a timeout of {:?}", timing.heartbeat_period, timing.member_timeout);
    figures.add(figure("falsely Unknown", unknown.lock().len() as f64, "").at_most(0.0).detail(detail));
    figures.add(figure("the controller's CPU", 100.0 * a_second(|it| it.controller_cpu), "% of a core").at_most(10.0));
    let detail = format!("the simulated members take {:.1}%", 100.0 * a_second(|it| it.members_cpu));
    figures.add(figure("the API server's CPU", 100.0 * a_second(|it| it.api_server_cpu), "% of a core").detail(detail));
    let detail =
        format!("{:.1} for Leases, {:.1} watches", a_second(|it| it.lease_requests), a_second(|it| it.watches));
    figures.add(figure("requests a second", a_second(|it| it.requests), "").detail(detail));
    figures.add(figure("writes other than heartbeats", after.writes - before.writes, "").at_most(0.0));
    let detail =
        format!("the API server's is {:.0} MiB", meter::peak_memory(crowd.alice.cluster.plane.api_server_pid())?);
    figures.add(figure("peak memory", crowd.peak_memory()?, "MiB").detail(detail));
    Ok(())
}

/// Totals so far. Processor times are in seconds.
struct Counters {
    at: Instant,
    controller_cpu: f64,
    api_server_cpu: f64,
    members_cpu: f64,
    requests: f64,
    lease_requests: f64,
    watches: f64,
    writes: f64,
}

impl Counters {
    async fn read(crowd: &Crowd) -> Result<Self> {
        let alice = &crowd.alice;
        let writes = crowd.writes().await?;
        let metrics = Metrics(String::from_utf8(alice.rest.read(&Path::root("metrics")).await?.into())?);
        let requests = |labels: &[(&str, &str)]| metrics.sum("apiserver_request_total", labels).unwrap_or_default();
        let cpu = |pid| meter::cpu(pid).map(|time| time.as_secs_f64());
        Ok(Self {
            at: Instant::now(),
            controller_cpu: cpu(alice.controller_pid())?,
            api_server_cpu: cpu(alice.cluster.plane.api_server_pid())?,
            members_cpu: cpu(Some(std::process::id()))?,
            requests: requests(&[]),
            lease_requests: requests(&[("resource", "leases")]),
            watches: requests(&[("verb", "WATCH")]),
            writes,
        })
    }
}
