//! What a failed test prints about its clusters.

use std::cell::RefCell;
use std::time::Duration;

use super::{Site, block_on, objects};

const LOG_LINES: usize = 15;

thread_local! {
    /// The clusters of the test on this thread.
    static SITES: RefCell<Vec<Site>> = const { RefCell::new(Vec::new()) };
}

pub fn include(site: &Site) {
    SITES.with_borrow_mut(|sites| sites.push(site.clone()));
}

pub fn forget() {
    SITES.take();
}

/// Empty the second time, so that a failure is described once.
pub fn take() -> String {
    SITES.take().iter().map(describe).collect()
}

fn describe(site: &Site) -> String {
    let mut text = format!("\n=== {}, namespace {}\n", site.name(), site.ns);
    let list = objects::fetch_all(site, "InstanceSummary");
    match block_on(async { tokio::time::timeout(Duration::from_secs(5), list).await? }) {
        Ok(summaries) => {
            for summary in summaries {
                text += &format!("InstanceSummary {}: {:#}\n", summary["metadata"]["name"], summary["status"]);
            }
        }
        Err(error) => text += &format!("no summaries: {error:#}\n"),
    }
    // The tail may be all about other tests, so the last lines about this one are kept as well.
    let log = site.log();
    let mut own = 0;
    let mut lines = Vec::new();
    for (age, line) in log.lines().rev().enumerate() {
        let is_own = line.contains(&site.ns);
        own += usize::from(is_own);
        if age < LOG_LINES || (is_own && own <= LOG_LINES) {
            lines.push(line);
        }
    }
    lines.reverse();
    text + &lines.join("\n")
}
