//! What status says when instances are sent to regional initiators, which send them on to their own members.

use std::{fmt, iter::Sum};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Phase, PropagatedKind, Reason, names, schema::is_default};

/// The clusters that run an instance in the end, through any number of regional initiators. Those that are neither
/// available, failing nor unknown are pending: they wait for the present version, or are rolling it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Leaves {
    /// How many there are. A region that has given no count yet counts as one.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub total: i32,
    /// How many are Available on the present version.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub available: i32,
    /// How many are Failed, Unavailable or PartialAvailable.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub failing: i32,
    /// How many are silent, or lie behind a region that is.
    #[serde(default)]
    #[schemars(range(min = 0, max = 2147483647))]
    pub unknown: i32,
    /// What is wrong with the five worst, as far as their regions share that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub causes: Vec<LeafCause>,
}

/// What is wrong with one leaf, or with a region on the way to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeafCause {
    /// Its name behind those of the regions in between, as in `eu/edge-17`.
    #[schemars(length(max = 255))]
    pub cluster: String,
    /// How it is doing.
    pub phase: Phase,
    /// Why, in one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The reason in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 512))]
    pub message: String,
}

impl LeafCause {
    /// In bytes.
    pub(crate) const MAX_CLUSTER: usize = 255;
    /// In bytes.
    pub(crate) const MAX_MESSAGE: usize = 512;
}

impl Leaves {
    const MAX_CAUSES: usize = 5;

    /// The same clusters, when nothing that was said of them can be believed any more.
    pub(crate) fn all_unknown(&self) -> Self {
        Self { total: self.total, unknown: self.total, ..Self::default() }
    }

    /// The counts for a column: `997/1000, 1 failing, 2 unknown`.
    pub(crate) fn tally(&self) -> String {
        format!("{}/{}{}", self.available, self.total, self.remainder())
    }

    fn remainder(&self) -> String {
        let pending = [self.available, self.failing, self.unknown].into_iter().fold(self.total, i32::saturating_sub);
        let counts = [(self.failing, "failing"), (self.unknown, "unknown"), (pending, "pending")];
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!(", {count} {word}")).collect()
    }
}

/// The counts in words: `997/1000 leaves available, 1 failing, 2 unknown`.
impl fmt::Display for Leaves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} leaves available{}", self.available, self.total, self.remainder())
    }
}

/// Adds up the counts, and keeps the first of the worst causes.
impl Sum for Leaves {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.total = sum.total.saturating_add(part.total);
            sum.available = sum.available.saturating_add(part.available);
            sum.failing = sum.failing.saturating_add(part.failing);
            sum.unknown = sum.unknown.saturating_add(part.unknown);
            sum.causes.extend(part.causes);
        }
        sum.causes.sort_by_key(|cause| std::cmp::Reverse(cause.phase.severity()));
        sum.causes.truncate(Self::MAX_CAUSES);
        sum
    }
}

/// What the initiator that sent an instance here must know of it, beyond its phase and its leaves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpstreamStatus {
    /// The ConfigMaps and Secrets that this status rests on. A change of one makes no new generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_inputs: Vec<ObservedInput>,
    /// A leaf has volume claims, so the region is failed over or drained only under failover.withVolumeClaims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_volume_claims: bool,
}

/// A ConfigMap or Secret that an instance propagates or reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObservedInput {
    /// ConfigMap or Secret.
    pub kind: PropagatedKind,
    /// Its name.
    pub name: String,
    /// Tells which delivery of it was read. It is absent if the object is missing, or is not labelled for sharing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl ObservedInput {
    /// `applied` is the object's annotation `fedsync.io/applied`. That of a Secret follows from its data, so it is salted
    /// with the UID, which only those know who may read the Secret.
    pub(crate) fn version_of(uid: &str, applied: Option<&str>) -> String {
        names::hash(format!("{uid}/{}", applied.unwrap_or_default()).as_bytes(), 16)
    }
}
