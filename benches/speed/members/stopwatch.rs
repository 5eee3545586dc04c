//! A process's processor time, to the nanosecond. `meter::cpu` counts ticks of 10 ms, which is more than one event costs.

use std::{collections::BTreeMap, ffi::OsString, fs, time::Duration};

use anyhow::{Context, Result, ensure};

pub struct CpuStopwatch {
    pid: u32,
    at_start: BTreeMap<OsString, Duration>,
}

impl CpuStopwatch {
    pub fn start(pid: Option<u32>) -> Result<Self> {
        let pid = pid.context("the process is not running")?;
        Ok(Self { pid, at_start: time_by_thread(pid)? })
    }

    /// The kernel keeps this time for each thread, so it leaves out a thread that has ended since the start.
    pub fn elapsed(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for (thread, time) in time_by_thread(self.pid)? {
            total += time.saturating_sub(self.at_start.get(&thread).copied().unwrap_or_default());
        }
        Ok(total)
    }
}

fn time_by_thread(pid: u32) -> Result<BTreeMap<OsString, Duration>> {
    let mut times = BTreeMap::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = thread?;
        // A thread can end between the listing and this read.
        let Ok(statistics) = fs::read_to_string(thread.path().join("schedstat")) else { continue };
        let nanoseconds = statistics.split(' ').next().unwrap_or_default().parse()?;
        times.insert(thread.file_name(), Duration::from_nanos(nanoseconds));
    }
    ensure!(!times.is_empty(), "this kernel has no /proc/{pid}/task/*/schedstat");
    Ok(times)
}
