//! Reads what processes cost from `/proc`, and what API servers were asked from their own metrics.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use fedsync::runtime::{path::Path, rest::Rest};
use futures::future::try_join_all;

/// The unit of the times in `/proc/PID/stat`.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// Longer than fedsync holds back a write once deliveries have stopped.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
const MAX_QUIET_PERIODS: usize = 200;

fn read_proc(pid: Option<u32>, file: &str) -> Result<String> {
    let pid = pid.context("the process is not running")?;
    Ok(std::fs::read_to_string(format!("/proc/{pid}/{file}"))?)
}

/// Processor time so far, over all of a process's threads.
pub fn cpu(pid: Option<u32>) -> Result<Duration> {
    let stat = read_proc(pid, "stat")?;
    // The program's name is in brackets and may hold spaces. The 12th and 13th fields after it are the times in user
    // mode and in the kernel.
    let fields_after_name = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks: u32 = fields_after_name.skip(11).take(2).map(str::parse::<u32>).sum::<Result<_, _>>()?;
    Ok(CLOCK_TICK * ticks)
}

/// The most resident memory so far, in MiB.
pub fn peak_memory(pid: Option<u32>) -> Result<f64> {
    let status = read_proc(pid, "status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    let kibibytes: f64 = peak.trim().trim_end_matches(" kB").parse()?;
    Ok(kibibytes / 1024.0)
}

/// Requests for objects, other than watches and those for Leases.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub writes: f64,
    pub reads: f64,
}

/// Those requests, by their verb and their resource.
pub struct Tally(BTreeMap<(String, String), f64>);

impl Tally {
    pub fn totals(&self) -> Requests {
        let mut totals = Requests::default();
        for ((verb, _), count) in &self.0 {
            match verb.as_str() {
                "GET" | "LIST" => totals.reads += count,
                _ => totals.writes += count,
            }
        }
        totals
    }

    /// Names the requests since `before`, with their number for each of `instances`. It leaves out the rare ones.
    pub fn describe_since(&self, before: &Self, instances: usize) -> String {
        let mut parts = Vec::new();
        for (request @ (verb, resource), count) in &self.0 {
            let each = (count - before.0.get(request).unwrap_or(&0.0)) / instances as f64;
            if each >= 0.05 {
                parts.push(format!("{each:.1} {verb} {resource}"));
            }
        }
        parts.join(", ")
    }
}

/// What these API servers have been asked since they started.
pub async fn tally(servers: impl IntoIterator<Item = &Rest>) -> Result<Tally> {
    let mut counts = BTreeMap::new();
    for metrics in
        try_join_all(servers.into_iter().map(async |server| server.read(&Path::root("metrics")).await)).await?
    {
        for sample in String::from_utf8_lossy(&metrics).lines() {
            if !sample.starts_with("apiserver_request_total{") || !is_counted(sample) {
                continue;
            }
            let count: f64 = sample.rsplit(' ').next().unwrap_or_default().parse()?;
            let resource = match label(sample, "subresource") {
                "" => label(sample, "resource").to_owned(),
                subresource => format!("{}/{subresource}", label(sample, "resource")),
            };
            *counts.entry((label(sample, "verb").to_owned(), resource)).or_default() += count;
        }
    }
    Ok(Tally(counts))
}

pub async fn requests(servers: impl IntoIterator<Item = &Rest>) -> Result<Requests> {
    Ok(tally(servers).await?.totals())
}

fn is_counted(sample: &str) -> bool {
    match (label(sample, "resource"), label(sample, "verb")) {
        (_, "WATCH") | ("leases", _) => false,
        // A path such as /metrics has no resource.
        ("", _) => false,
        // An API server asks for these by itself, now and then.
        ("endpoints" | "endpointslices" | "services" | "servicecidrs", _) => false,
        // It also reads a ServiceAccount and its namespace whenever it checks a token afresh.
        ("serviceaccounts" | "namespaces", "GET") => false,
        // The testbed makes a token for each controller that it starts.
        ("serviceaccounts", "POST") => label(sample, "subresource") != "token",
        _ => true,
    }
}

/// The value of any label but the sample's first, or an empty text.
fn label<'a>(sample: &'a str, key: &str) -> &'a str {
    let Some((_, rest)) = sample.split_once(&format!(",{key}=\"")) else { return "" };
    rest.split('"').next().unwrap_or_default()
}

/// Waits until the writes have stopped, and returns the counts.
pub async fn settle(servers: &[&Rest]) -> Result<Requests> {
    let mut before = requests(servers.iter().copied()).await?;
    for _ in 0..MAX_QUIET_PERIODS {
        tokio::time::sleep(QUIET_PERIOD).await;
        let after = requests(servers.iter().copied()).await?;
        if after.writes == before.writes {
            return Ok(after);
        }
        before = after;
    }
    anyhow::bail!("the writes did not settle")
}
