//! The process's metrics. No label holds an instance's name, so their number does not grow with instances.

use std::{
    sync::{LazyLock, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text::encode},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::api::ClaimSource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QueueName {
    Instances,
    Members,
    /// The queues of all initiators, added up.
    Mirrors,
    /// Inbox mirrors whose link is gone.
    Unlinked,
    Pools,
    Claims,
}

/// A label whose value is a variant's name in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Lower<T>(T);

impl<T: std::fmt::Debug> EncodeLabelValue for Lower<T> {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        format!("{:?}", self.0).to_lowercase().encode(encoder)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ByQueue {
    queue: Lower<QueueName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ByRequest {
    verb: Lower<Verb>,
    /// 0 when no answer came.
    code: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct BySource {
    source: Lower<ClaimSource>,
}

/// A gauge that is read from a cache at each scrape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reading {
    Leader,
    Parties,
    MemberReady,
    HeartbeatAge,
    LinkReady,
    CredentialExpiry,
    Claims,
    PoolInstances,
}

impl Reading {
    const ALL: [Self; 8] = [
        Self::Leader,
        Self::Parties,
        Self::MemberReady,
        Self::HeartbeatAge,
        Self::LinkReady,
        Self::CredentialExpiry,
        Self::Claims,
        Self::PoolInstances,
    ];

    /// Its name, its label and its help.
    fn describe(self) -> (&'static str, Option<&'static str>, &'static str) {
        match self {
            Self::Leader => ("leader", None, "1 on the replica that holds the leader lease"),
            Self::Parties => ("parties", Some("phase"), "Parties of this initiator's instances"),
            Self::MemberReady => ("member_ready", Some("member"), "1 while a member's heartbeats arrive"),
            Self::HeartbeatAge => {
                ("member_heartbeat_age_seconds", Some("member"), "Time since a member's last heartbeat")
            }
            Self::Claims => ("claims", Some("phase"), "Claims on this initiator's pools"),
            Self::PoolInstances => ("pool_instances", Some("state"), "Instances of this initiator's pools"),
            Self::LinkReady => ("link_ready", Some("initiator"), "1 while the link to an initiator works"),
            Self::CredentialExpiry => {
                ("credential_expiry_timestamp_seconds", Some("initiator"), "When a link's credential runs out")
            }
        }
    }
}

/// Something that has gauges to give.
pub trait Source: Send + Sync {
    /// Calls `report` with each gauge, its label's value and its value.
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64));
}

struct Metrics {
    depth: Family<ByQueue, Gauge>,
    retries: Family<ByQueue, Counter>,
    durations: Family<ByQueue, Histogram>,
    requests: Family<ByRequest, Counter>,
    bindings: Family<BySource, Histogram>,
    collisions: Counter,
    sources: Mutex<Vec<Weak<dyn Source>>>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    depth: Family::default(),
    retries: Family::default(),
    durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
    requests: Family::default(),
    bindings: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 3.0, 10))),
    collisions: Counter::default(),
    sources: Mutex::default(),
});

/// Reads `source` at each scrape, for as long as it lives.
pub fn register(source: Weak<dyn Source>) {
    let mut sources = METRICS.sources.lock();
    sources.retain(|source| source.strong_count() > 0);
    sources.push(source);
}

pub(super) fn request(verb: Verb, code: Option<u16>) {
    METRICS.requests.get_or_create(&ByRequest { verb: Lower(verb), code: code.unwrap_or_default() }).inc();
}

pub(super) fn reconciled(queue: QueueName, took: Duration, failed: bool) {
    let labels = ByQueue { queue: Lower(queue) };
    METRICS.durations.get_or_create(&labels).observe(took.as_secs_f64());
    METRICS.retries.get_or_create(&labels).inc_by(failed.into());
}

pub fn claim_bound(source: ClaimSource, took: Duration) {
    METRICS.bindings.get_or_create(&BySource { source: Lower(source) }).observe(took.as_secs_f64());
}

pub fn claim_collided() {
    METRICS.collisions.inc();
}

/// One queue's part of a depth gauge that several may share.
pub(super) struct QueueDepth {
    gauge: Gauge,
    depth: i64,
}

impl QueueDepth {
    pub(super) fn new(queue: QueueName) -> Self {
        let labels = ByQueue { queue: Lower(queue) };
        METRICS.retries.get_or_create(&labels).inc_by(0);
        Self { gauge: METRICS.depth.get_or_create(&labels).clone(), depth: 0 }
    }

    pub(super) fn set(&mut self, depth: usize) {
        let depth = i64::try_from(depth).unwrap_or(i64::MAX);
        self.gauge.inc_by(depth - std::mem::replace(&mut self.depth, depth));
    }
}

impl Drop for QueueDepth {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Everything, as OpenMetrics text.
pub fn scrape() -> String {
    let mut registry = Registry::with_prefix("fedsync");
    registry.register("queue_depth", "Keys that wait for a worker", METRICS.depth.clone());
    registry.register("queue_retries", "Runs that failed and will be tried again", METRICS.retries.clone());
    registry.register("reconcile_duration_seconds", "Time of one run", METRICS.durations.clone());
    registry.register("requests", "Calls to API servers; code 0 is no answer", METRICS.requests.clone());
    registry.register("claim_bind_duration_seconds", "Time until a claim is Bound", METRICS.bindings.clone());
    registry.register("claim_collisions", "Locks that found their instance changed", METRICS.collisions.clone());
    let gauges = Reading::ALL.map(|reading| (reading, Family::<Vec<(&str, String)>, Gauge>::default()));
    let leader: Gauge = Gauge::default();
    let sources: Vec<_> = METRICS.sources.lock().iter().filter_map(Weak::upgrade).collect();
    for source in sources {
        source.read(&mut |reading, label, value| {
            match (reading.describe().1, gauges.iter().find(|(candidate, _)| *candidate == reading)) {
                (Some(key), Some((_, family))) => family.get_or_create(&vec![(key, label.to_owned())]).set(value),
                _ => leader.set(value),
            };
        });
    }
    for (reading, family) in gauges {
        match reading.describe() {
            (name, Some(_), help) => registry.register(name, help, family),
            (name, None, help) => registry.register(name, help, leader.clone()),
        }
    }
    let mut text = String::new();
    let _ = encode(&mut text, &registry);
    text
}
