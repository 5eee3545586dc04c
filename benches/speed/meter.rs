//! Reads what processes cost from `/proc`, and what API servers were asked from their own metrics.

use std::time::Duration;

use anyhow::{Context, Result};
use fedsync::runtime::{path::Path, rest::Rest};

/// Processor time so far, over all of a process's threads.
pub fn cpu(pid: Option<u32>) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.context("the process is not running")?))?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_millis(ticks * 10))
}

/// The most resident memory so far, in MiB.
pub fn peak_memory(pid: Option<u32>) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.context("the process is not running")?))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    Ok(kib.context("no VmHWM")? / 1024.0)
}

/// Requests for objects, other than watches and those for Leases.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub writes: f64,
    pub reads: f64,
}

pub async fn requests(servers: impl IntoIterator<Item = &Rest>) -> Result<Requests> {
    // An API server reads these by itself, now and then.
    const OWN: [&str; 6] = ["", "leases", "endpoints", "endpointslices", "services", "servicecidrs"];
    let mut total = Requests::default();
    for server in servers {
        let text = server.read(&Path::root("metrics")).await?;
        for line in String::from_utf8_lossy(&text).lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |key: &str| line.split_once(&format!(",{key}=\"")).and_then(|(_, rest)| rest.split('"').next());
            let count: f64 = line.rsplit(' ').next().unwrap_or_default().parse()?;
            match (label("resource").unwrap_or_default(), label("verb").unwrap_or_default()) {
                (resource, verb) if OWN.contains(&resource) || verb == "WATCH" => {}
                // So it does a ServiceAccount, and what its token is bound to, at each fresh authentication.
                ("serviceaccounts" | "namespaces", "GET") => {}
                // The testbed makes a token for each controller that it starts.
                ("serviceaccounts", "POST") if label("subresource") == Some("token") => {}
                (_, "GET" | "LIST") => total.reads += count,
                _ => total.writes += count,
            }
        }
    }
    Ok(total)
}

/// Waits until nothing has been written for longer than fedsync ever holds a write back, and returns the counts.
pub async fn settle(servers: &[&Rest]) -> Result<Requests> {
    let mut before = requests(servers.iter().copied()).await?;
    for _ in 0..200 {
        tokio::time::sleep(Duration::from_secs(3)).await;
        let now = requests(servers.iter().copied()).await?;
        if std::mem::replace(&mut before, now).writes == now.writes {
            return Ok(now);
        }
    }
    anyhow::bail!("the writes did not settle")
}
