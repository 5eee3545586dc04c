//! Half of 1,000 members are cut off, and then all return at once. Five instances are on every member.
//!
//! That half reaches the initiator through a proxy, which closes their connections and each new one. The members go on
//! trying, with the real backoff. A member's timeout runs from when a watch of the Leases showed its last heartbeat, and
//! the figure is the longest time from any member's timeout until any summary has its row `Unknown`.
//!
//! The proxy then opens for all. They have converged when every summary and every instance is `Available` again. A return
//! takes a list, a watch and a heartbeat, so members that all came in the same second would make three requests each in it.
//! "No stampede" is: at most one request for each returning member in any second, as the proxy counts them; at most two
//! writes for each besides its heartbeats; and no read by an admin, who makes ten a second, that takes over a second.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fedsync::{
    api::{MemberCluster, names},
    link::heartbeats::Beat,
    model::Summary,
    runtime::{path::Path, store::Key},
    testbed::{Fault, FaultProxy, until},
};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;

use super::{
    crowd::{Crowd, every_member},
    events::unknown_members,
};
use crate::{
    figures::{Figure, Figures, median},
    fleet::Watched,
    steps::is_available,
};

const SAMPLE_PERIOD: Duration = Duration::from_millis(100);

pub async fn run(crowd: &mut Crowd, figures: &mut Figures) -> Result<()> {
    let proxy = FaultProxy::start(&crowd.alice.cluster.plane).await?;
    let cut_off = crowd.members.len() / 2;
    crowd.restart_members(0..cut_off, &proxy.url()).await?;
    let (_leases, last_heartbeats) = watch_heartbeats(crowd).await;
    let instances = crowd.deploy("app", &vec![every_member(); crowd.scale.count(5)]).await?.keys;
    crowd.settled_writes().await?;
    let summaries = crowd.watch_summaries().await;
    let partition = Partition { crowd, proxy, cut_off, instances, summaries, last_heartbeats };
    figures.add(partition.cut().await?);
    partition.heal(figures).await
}

/// A time for each member, by its name.
type Times = Arc<Mutex<HashMap<String, Instant>>>;

/// When each member's last heartbeat arrived, for as long as the watch is kept.
async fn watch_heartbeats(crowd: &Crowd) -> (Watched<Beat>, Times) {
    let leases = Watched::<Beat>::start(&crowd.alice.rest, Path::all::<Lease>().named(names::HEARTBEAT)).await;
    let arrivals = Times::default();
    let noted = arrivals.clone();
    leases.store.on_change(move |key, old, new| {
        if let (Some(member), Some(old), Some(new)) = (names::member_of(&key.namespace), old, new)
            && old.renewed != new.renewed
        {
            noted.lock().insert(member.to_owned(), Instant::now());
        }
    });
    (leases, arrivals)
}

struct Partition<'a> {
    crowd: &'a Crowd,
    proxy: FaultProxy,
    /// How many members are behind the proxy. They are the first ones.
    cut_off: usize,
    instances: Vec<Key>,
    summaries: Watched<Summary>,
    last_heartbeats: Times,
}

impl Partition<'_> {
    fn figure(&self, what: &str, value: f64, unit: &'static str) -> Figure {
        Figure::new(format!("{} of {} members cut off: {what}", self.cut_off, self.crowd.members.len()), value, unit)
    }

    async fn cut(&self) -> Result<Figure> {
        let cut_off = &self.crowd.members[..self.cut_off];
        let timeout = self.crowd.timing_of(&cut_off[0])?.member_timeout;
        until("a heartbeat of each member", timeout, || async {
            ensure!(self.last_heartbeats.lock().len() == self.crowd.members.len(), "some have sent none");
            Ok(())
        })
        .await?;
        let shown = self.note_when_members_turn_unknown();
        self.proxy.set(Fault::Cut);
        self.summaries
            .wait_for_all(&self.instances, |summary| unknown_members(summary).count() >= self.cut_off)
            .await?;
        self.crowd.settled_writes().await?;

        let mut delays = Vec::new();
        for member in cut_off {
            let last_heartbeat = *self.last_heartbeats.lock().get(&member.name).context("it sent no heartbeat")?;
            let shown_at = *shown.lock().get(&member.name).context("a member that was cut off is not Unknown")?;
            delays.push(shown_at.saturating_duration_since(last_heartbeat + timeout));
        }
        let longest = delays.iter().max().copied().unwrap_or_default();
        let others = shown.lock().len() - self.cut_off;
        let detail =
            format!("median {:.1?}; the timeout is {timeout:?}; {others} other members were Unknown", median(delays));
        Ok(self.figure("timeout to the last summary", longest.as_secs_f64(), "s").at_most(10.0).detail(detail))
    }

    /// When each member's row last turned `Unknown` in any summary.
    fn note_when_members_turn_unknown(&self) -> Times {
        let times = Times::default();
        let noted = times.clone();
        self.summaries.store.on_change(move |_, old, new| {
            let unknown_before: HashSet<_> = unknown_members(old).collect();
            let turned = unknown_members(new).filter(|member| !unknown_before.contains(member));
            noted.lock().extend(turned.map(|member| (member.to_owned(), Instant::now())));
        });
        times
    }

    async fn heal(&self, figures: &mut Figures) -> Result<()> {
        let writes_before = self.crowd.writes().await?;
        let (mut request_counts, mut read_times) = (Vec::new(), Vec::new());
        self.proxy.set(Fault::Pass);
        let (took, writes_after) = tokio::select! {
            converged = self.converge() => converged?,
            never = self.count_requests(&mut request_counts) => match never {},
            Err(error) = self.time_reads(&mut read_times) => return Err(error.context("an admin's read failed")),
        };
        figures.add(self.figure("return to converged", took.as_secs_f64(), "s").at_most(30.0));

        let returned = self.cut_off as f64;
        let peak = peak_rate(&request_counts);
        figures.add(self.figure("their peak requests a second", peak, "").at_most(returned));
        figures.add(
            self.figure("writes for each that returns", (writes_after - writes_before) / returned, "").at_most(2.0),
        );
        let slowest = read_times.iter().max().copied().unwrap_or_default();
        let detail = format!("of {} reads; median {:.1?}", read_times.len(), median(read_times));
        figures.add(
            self.figure("an admin's slowest read", slowest.as_secs_f64() * 1000.0, "ms").at_most(1000.0).detail(detail),
        );
        figures.add(self.figure("peak memory", self.crowd.peak_memory()?, "MiB"));
        Ok(())
    }

    /// Returns how long that took, and the number of writes once they have stopped.
    async fn converge(&self) -> Result<(Duration, f64)> {
        let started = Instant::now();
        let is_whole = |summary: Option<&Summary>| {
            let status = summary.and_then(|summary| summary.status.as_ref());
            status.is_some_and(|status| status.available_parties == status.total_parties)
        };
        self.summaries.wait_for_all(&self.instances, is_whole).await?;
        let took = self.crowd.alice.instances.wait_for_all(&self.instances, is_available).await? - started;
        Ok((took, self.crowd.settled_writes().await?))
    }

    async fn count_requests(&self, counts: &mut Vec<(Instant, usize)>) -> Infallible {
        loop {
            counts.push((Instant::now(), self.proxy.requests()));
            tokio::time::sleep(SAMPLE_PERIOD).await;
        }
    }

    async fn time_reads(&self, times: &mut Vec<Duration>) -> Result<Infallible> {
        let path = Path::all::<MemberCluster>().join(&self.crowd.members[0].name);
        loop {
            let started = Instant::now();
            self.crowd.alice.rest.read(&path).await?;
            times.push(started.elapsed());
            tokio::time::sleep(SAMPLE_PERIOD).await;
        }
    }
}

/// The most that a count has grown in a second.
fn peak_rate(counts: &[(Instant, usize)]) -> f64 {
    let mut peak = 0.0;
    for (start, count_at_start) in counts {
        if let Some((end, count_at_end)) = counts.iter().find(|(at, _)| *at >= *start + Duration::from_secs(1)) {
            peak = f64::max(peak, (count_at_end - count_at_start) as f64 / (*end - *start).as_secs_f64());
        }
    }
    peak
}
