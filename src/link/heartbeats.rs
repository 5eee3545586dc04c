//! The heartbeat Lease: what a member writes in it, and what its initiator answers there.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::{SignedDuration, Timestamp},
};
use serde::Deserialize;

use super::access;
use crate::{
    api::{Build, Capability, ChartSupport, StaleReports, labels, names},
    runtime::{
        failure::{Failure, found},
        rest::{Rest, Write},
        store::Cached,
        stored::Stored,
        text,
    },
};

/// Annotation, by the member: `<renewTime in microseconds> <session>`.
const SESSION: &str = "fedsync.io/session";
/// Annotation, by the member: `<renewTime in microseconds> <StaleReports as JSON>`.
const STALE_REPORTS: &str = "fedsync.io/stale-reports";
/// Annotation, by the member: for how many seconds it can be cut off before its credential may expire.
const MAX_ABSENCE: &str = "fedsync.io/max-absence-seconds";
/// Annotation, by the initiator: the message of `DuplicateMember`, for as long as two clusters send heartbeats.
const DUPLICATE: &str = "fedsync.io/duplicate";
/// Annotation, by the member: its [`ChartSupport`] as JSON, or nothing once the initiator knows that.
const CHART_SUPPORT: &str = "fedsync.io/chart-support";
/// Annotation, by the initiator: a hash of the [`ChartSupport`] that the MemberCluster's status has.
const KNOWN_CHART_SUPPORT: &str = "fedsync.io/known-chart-support";
/// Annotation, by the member: `<renewTime in microseconds> <own period> <accepted offer, or 0>`, both in milliseconds.
const CADENCE: &str = "fedsync.io/cadence";
/// Annotation, by the initiator: the period in seconds that the member should keep, unless its own is longer.
pub const OFFERED_PERIOD: &str = "fedsync.io/offered-period-seconds";

const MAX_WORD: usize = 96;

/// One term of one controller process. Each [`Default`] is a new one.
pub struct Session(String);

impl Default for Session {
    fn default() -> Self {
        // In a pod, the host's name is the pod's, which tells an admin where to look.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "fedsync".to_owned());
        Self(format!("{}/{:08x}", names::fit(&host, 63), fastrand::u32(..)))
    }
}

/// A member's next heartbeat comes within the longer of these two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cadence {
    /// Its `--heartbeat-period`.
    pub own_period: Duration,
    pub accepted_offer: Option<Duration>,
}

impl Cadence {
    fn to_text(self) -> String {
        format!("{} {}", self.own_period.as_millis(), self.accepted_offer.unwrap_or_default().as_millis())
    }

    fn read(text: &str) -> Option<Self> {
        let milliseconds = |text: &str| text.parse::<u32>().ok().map(|count| Duration::from_millis(count.into()));
        let (own_period, accepted_offer) = text.split_once(' ')?;
        Some(Self {
            own_period: milliseconds(own_period)?,
            accepted_offer: milliseconds(accepted_offer).filter(|offer| !offer.is_zero()),
        })
    }
}

/// What a member says in a heartbeat.
pub struct Heartbeat<'a> {
    pub cluster_uid: &'a str,
    pub session: &'a Session,
    pub kubernetes_version: &'a str,
    pub max_absence: Option<SignedDuration>,
    /// `None` if the initiator knows it already.
    pub chart_support: Option<&'a ChartSupport>,
    pub stale_reports: Option<StaleReports>,
    pub cadence: Cadence,
    pub now: Timestamp,
}

impl Heartbeat<'_> {
    /// The merge patch that renews the Lease.
    pub fn patch(&self) -> Lease {
        // A Lease keeps microseconds, and the annotations must quote the time as it is kept.
        let renew_time = MicroTime(Timestamp::from_microsecond(self.now.as_microsecond()).unwrap_or(self.now));
        let build = serde_json::to_string(&Build::own(renew_time.clone())).unwrap_or_default();
        let chart_support = self.chart_support.and_then(|support| serde_json::to_string(support).ok());
        let dated = |text: &str| format!("{} {text}", self.now.as_microsecond());
        let mut annotations = BTreeMap::from([
            (CADENCE.to_owned(), dated(&self.cadence.to_text())),
            (CHART_SUPPORT.to_owned(), chart_support.unwrap_or_default()),
            (labels::BUILD.to_owned(), build),
            (labels::KUBERNETES_VERSION.to_owned(), self.kubernetes_version.to_owned()),
            (SESSION.to_owned(), dated(&self.session.0)),
        ]);
        if let Some(max_absence) = self.max_absence {
            annotations.insert(MAX_ABSENCE.to_owned(), max_absence.as_secs().to_string());
        }
        if let Some(stale) = &self.stale_reports {
            annotations.insert(STALE_REPORTS.to_owned(), dated(&serde_json::to_string(stale).unwrap_or_default()));
        }
        let spec = LeaseSpec {
            holder_identity: Some(self.cluster_uid.to_owned()),
            renew_time: Some(renew_time),
            ..LeaseSpec::default()
        };
        Lease { metadata: ObjectMeta { annotations: Some(annotations), ..ObjectMeta::default() }, spec: Some(spec) }
    }
}

/// Who sent a heartbeat, as far as it says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sender {
    pub cluster_uid: Option<String>,
    /// A member of the first release names none.
    pub session: Option<String>,
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cluster UID {}", self.cluster_uid.as_deref().unwrap_or("unknown"))?;
        if let Some(session) = &self.session {
            write!(f, " (controller {session})")?;
        }
        Ok(())
    }
}

/// What is read from a heartbeat Lease. The other party can write any of it, so all text is cleaned and bounded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Beat {
    /// The member's clock is not trusted, so this is only compared with the value before it.
    pub renewed: Option<String>,
    pub sender: Sender,
    pub kubernetes_version: Option<String>,
    /// A member of the first release names none.
    pub fedsync_version: Option<String>,
    pub capabilities: Vec<Capability>,
    pub max_absence: Option<SignedDuration>,
    pub stale_reports: Option<StaleReports>,
    /// A member of the first release names none.
    pub cadence: Option<Cadence>,
    pub offered_period: Option<Duration>,
    /// What the initiator tells the clusters that send heartbeats beside each other.
    pub duplicate_notice: Option<String>,
    /// It is only ever matched against, and so is not cleaned. An API server bounds it as it does any annotation.
    pub chart_support: Option<ChartSupport>,
    pub known_chart_support: Option<String>,
}

impl Cached for Beat {
    fn read(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder_identity: Option<String>,
            renew_time: Option<String>,
        }
        let Stored::<Spec, ()> { meta, spec, .. } = Stored::read(json);
        let spec = spec.unwrap_or_default();
        let renewal = Renewal(spec.renew_time.as_ref().and_then(|time| time.parse().ok()));
        let session = renewal.current(meta.annotations.get(SESSION));
        let stale_reports = renewal.current(meta.annotations.get(STALE_REPORTS)).and_then(read_stale_reports);
        let build = meta.annotations.get(labels::BUILD).and_then(read_build);
        let build = build.filter(|build| renewal.was_at(build.renew_time.0.as_microsecond()));
        let max_absence = meta.annotations.get(MAX_ABSENCE).and_then(|seconds| seconds.parse::<u32>().ok());
        let offered_period = meta.annotations.get(OFFERED_PERIOD).and_then(|seconds| seconds.parse::<u32>().ok());
        Self {
            sender: Sender { cluster_uid: word(spec.holder_identity.as_deref()), session: word(session) },
            renewed: spec.renew_time,
            fedsync_version: word(build.as_ref().map(|build| build.version.as_str())),
            capabilities: build.map(|build| build.capabilities).unwrap_or_default(),
            kubernetes_version: word(meta.annotations.get(labels::KUBERNETES_VERSION)),
            max_absence: max_absence.map(|seconds| SignedDuration::from_secs(seconds.into())),
            stale_reports,
            cadence: renewal.current(meta.annotations.get(CADENCE)).and_then(Cadence::read),
            offered_period: offered_period.map(|seconds| Duration::from_secs(seconds.into())),
            duplicate_notice: meta.annotations.get(DUPLICATE).map(|notice| text::line(notice, 1024)),
            chart_support: meta.annotations.get(CHART_SUPPORT).and_then(|json| serde_json::from_str(json).ok()),
            known_chart_support: word(meta.annotations.get(KNOWN_CHART_SUPPORT)),
        }
    }
}

impl Beat {
    /// Reads the Lease in an API server's answer.
    pub fn from_answer(answer: &[u8]) -> Self {
        Self::read(&String::from_utf8_lossy(answer))
    }

    /// Reads the Lease of `member` from the initiator's API server.
    pub async fn fetch(initiator: &Rest, member: &str) -> Result<Option<Self>, Failure> {
        let answer = found(initiator.read(&access::heartbeat(&names::outbox(member))).await)?;
        Ok(answer.map(|answer| Self::from_answer(&answer)))
    }
}

/// The time of a Lease's last renewal. An annotation stays when a later heartbeat does not set it, and a member of the
/// first release sets none of these. So each quotes its heartbeat's time, and counts only while that is the last.
struct Renewal(Option<Timestamp>);

impl Renewal {
    fn was_at(&self, microsecond: i64) -> bool {
        self.0.is_some_and(|renewed| renewed.as_microsecond() == microsecond)
    }

    /// The text of an annotation that starts with its time, if that is this renewal's.
    fn current<'a>(&self, annotation: Option<&'a str>) -> Option<&'a str> {
        let (written_at, text) = annotation?.split_once(' ')?;
        self.was_at(written_at.parse().ok()?).then_some(text)
    }
}

/// Less the capabilities that no MemberCluster could hold.
fn read_build(json: &str) -> Option<Build> {
    let mut build: Build = serde_json::from_str(json).ok()?;
    build.capabilities.retain(Capability::is_well_formed);
    build.capabilities.truncate(Capability::MAX);
    Some(build)
}

fn read_stale_reports(json: &str) -> Option<StaleReports> {
    let StaleReports { mirrors, message } = serde_json::from_str(json).ok()?;
    let mirrors = mirrors.iter().take(StaleReports::MAX).map(|name| text::line(name, 253)).collect();
    Some(StaleReports { mirrors, message: text::line(&message, 512) })
}

fn word(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(|text| text::line(text, MAX_WORD))
}

/// Puts a notice on the Lease of `member`, or takes it off. Each cluster reads it in the answer to its next heartbeat.
pub async fn set_duplicate_notice(initiator: &Rest, member: &str, notice: Option<&str>) -> Result<(), Failure> {
    annotate(initiator, member, DUPLICATE, notice).await
}

/// `known` is what [`hash_of`] gives for the member's status.
pub async fn set_known_chart_support(initiator: &Rest, member: &str, known: Option<&str>) -> Result<(), Failure> {
    annotate(initiator, member, KNOWN_CHART_SUPPORT, known).await
}

pub fn hash_of(support: &ChartSupport) -> String {
    names::hash(&serde_json::to_vec(support).unwrap_or_default(), 16)
}

async fn annotate(initiator: &Rest, member: &str, key: &str, value: Option<&str>) -> Result<(), Failure> {
    let patch = serde_json::json!({"metadata": {"annotations": {key: value}}});
    found(initiator.write(Write::Merge, &access::heartbeat(&names::outbox(member)), &patch).await)?;
    Ok(())
}

#[cfg(test)]
mod tests;
