//! A snapshot of the members, as instances see them.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use wildmatch::WildMatch;

use crate::{
    api::{Capability, ChartSupport, PROTOCOL, PROTOCOL_2, Phase, Reason, Scheduling},
    problem::Problem,
};

/// Whether a member's reports can be believed.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// Its heartbeat is fresh.
    Fresh,
    /// It has sent none yet.
    #[default]
    Never,
    /// It has stopped. The time is its last contact, if this initiator saw one.
    Lost(Option<Time>),
    /// Two clusters beat under its name, as the message says, so nobody can tell whose a report is.
    Duplicated(String),
    /// It is alive, and cannot write its report on the instance in question. The text says why.
    Unreported(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub labels: BTreeMap<String, String>,
    /// When this process last saw them change.
    pub relabelled_at: Option<Timestamp>,
    /// Its `spec.values`.
    pub values: BTreeMap<String, String>,
    /// Globs of the namespaces whose instances may use it. `None` lets all in.
    pub source_namespaces: Option<Vec<String>>,
    pub reach: Reach,
    /// While it is fresh: since when it has been so.
    pub heard_since: Option<Timestamp>,
    pub scheduling: Scheduling,
    pub has_outbox: bool,
    pub kubernetes_version: Option<String>,
    pub capabilities: Vec<Capability>,
    pub charts: Option<ChartSupport>,
}

impl Member {
    pub(super) fn is_open_to(&self, namespace: &str) -> bool {
        let matches = |glob: &String| WildMatch::new(glob).matches(namespace);
        self.source_namespaces.as_ref().is_none_or(|globs| globs.iter().any(matches))
    }

    /// The protocol in which it gets new content.
    pub fn protocol(&self) -> i32 {
        if self.capabilities.contains(&Capability::Protocol2) { PROTOCOL_2 } else { PROTOCOL }
    }

    /// Whether it is known not to read this protocol. A MemberCluster that was made again or restored lists no
    /// capabilities until the next heartbeat, which says nothing about the member.
    pub fn cannot_read(&self, protocol: i32) -> bool {
        let newest = if self.reach == Reach::Fresh { self.protocol() } else { PROTOCOL_2 };
        !(PROTOCOL..=newest).contains(&protocol)
    }
}

/// The members, by name. Clones share them, so a run's snapshot costs the same in a fleet of any size.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    members: Arc<BTreeMap<String, Arc<Member>>>,
    /// These take the place of their namesakes in `members`, and differ from them only in their reach.
    unreported: BTreeMap<String, Arc<Member>>,
    /// These two follow from `members`. Each is worked out when it is first needed, once for all clones.
    by_label: Arc<OnceLock<ByLabel>>,
    census: Arc<OnceLock<Census>>,
}

/// The members' names in their order, by a label's key and then its value.
type ByLabel = BTreeMap<String, BTreeMap<String, Vec<String>>>;

/// How the members that have joined are heard.
#[derive(Debug)]
struct Census {
    joined: usize,
    silent: usize,
    mostly_heard_since: Option<Timestamp>,
}

impl FromIterator<(String, Member)> for Fleet {
    fn from_iter<I: IntoIterator<Item = (String, Member)>>(members: I) -> Self {
        let members = members.into_iter().map(|(name, member)| (name, Arc::new(member)));
        Self { members: Arc::new(members.collect()), ..Self::default() }
    }
}

/// Changing it. Its clones stay as they were.
impl Fleet {
    pub fn insert(&mut self, name: String, member: Member) {
        if self.get(&name).is_none_or(|old| old.labels != member.labels) {
            self.by_label = Arc::default();
        }
        self.census = Arc::default();
        self.unreported.remove(&name);
        Arc::make_mut(&mut self.members).insert(name, Arc::new(member));
    }

    pub fn remove(&mut self, name: &str) {
        (self.by_label, self.census) = Default::default();
        self.unreported.remove(name);
        Arc::make_mut(&mut self.members).remove(name);
    }

    /// Stops believing a member that is fresh, and cannot write its report on the instance in question.
    pub fn mark_unreported(&mut self, name: &str, why: &str) {
        if let Some(member) = self.get(name).filter(|member| member.reach == Reach::Fresh) {
            let member = Member { reach: Reach::Unreported(why.to_owned()), ..member.clone() };
            self.unreported.insert(name.to_owned(), Arc::new(member));
        }
    }

    #[cfg(test)]
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Member> {
        (self.by_label, self.census) = Default::default();
        Arc::make_mut(&mut self.members).get_mut(name).map(Arc::make_mut)
    }
}

impl Fleet {
    pub fn get(&self, name: &str) -> Option<&Member> {
        self.entry(name).map(|(_, member)| &**member)
    }

    pub(super) fn entry(&self, name: &str) -> Option<(&String, &Arc<Member>)> {
        self.unreported.get_key_value(name).or_else(|| self.members.get_key_value(name))
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().map(|(name, member)| (name, &**self.unreported.get(name).unwrap_or(member)))
    }

    /// The names of the members that have this label, in their order.
    pub(super) fn labelled(&self, key: &str, value: &str) -> &[String] {
        let by_label = self.by_label.get_or_init(|| {
            let mut by_label = ByLabel::new();
            for (name, member) in self.iter() {
                for (key, value) in &member.labels {
                    by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().push(name.clone());
                }
            }
            by_label
        });
        by_label.get(key).and_then(|by_value| by_value.get(value)).map_or(&[], Vec::as_slice)
    }

    pub fn is_fresh(&self, name: &str) -> bool {
        self.get(name).is_some_and(|member| member.reach == Reach::Fresh)
    }

    pub(super) fn has_joined(&self, name: &str) -> bool {
        self.get(name).is_some_and(|member| member.reach != Reach::Never)
    }

    pub(super) fn scheduling(&self, name: &str) -> Scheduling {
        self.get(name).map(|member| member.scheduling).unwrap_or_default()
    }

    fn census(&self) -> &Census {
        self.census.get_or_init(|| {
            let joined: Vec<_> = self.members.values().filter(|member| member.reach != Reach::Never).collect();
            let mut times: Vec<_> = joined.iter().filter_map(|member| member.heard_since).collect();
            times.sort_unstable();
            Census {
                joined: joined.len(),
                silent: joined.iter().filter(|member| matches!(member.reach, Reach::Lost(_))).count(),
                mostly_heard_since: times.get(joined.len().div_ceil(2).saturating_sub(1)).copied(),
            }
        })
    }

    /// How many members are silent, and how many have joined, if that is more than half of three or more.
    pub(super) fn silent_majority(&self) -> Option<(usize, usize)> {
        let Census { joined, silent, .. } = *self.census();
        (joined >= 3 && silent * 2 > joined).then_some((silent, joined))
    }

    /// Since when at least half of the members have been heard with no break.
    pub(super) fn mostly_heard_since(&self) -> Option<Timestamp> {
        self.census().mostly_heard_since
    }

    /// The member, if instances of `namespace` can be delivered to it. It keeps its `Arc` until it changes.
    pub fn admit(&self, name: &str, namespace: &str) -> Result<&Arc<Member>, Problem> {
        let Some((_, member)) = self.entry(name) else {
            let message = format!("there is no MemberCluster {name:?}: run `fedsync invite {name}`");
            return Err(Problem::new(Phase::Pending, Reason::MemberNotFound, message));
        };
        if !member.is_open_to(namespace) {
            let message = format!("namespace {namespace:?} is not in spec.sourceNamespaces of MemberCluster {name:?}");
            return Err(Problem::failed(Reason::PolicyDenied, message));
        }
        if !member.has_outbox {
            let message = format!("the member has no outbox: run `fedsync invite {name}`");
            return Err(Problem::new(Phase::Pending, Reason::AwaitingMember, message));
        }
        Ok(member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(region: &str, reach: Reach) -> Member {
        Member { labels: [("region".to_owned(), region.to_owned())].into(), reach, ..Member::default() }
    }

    #[test]
    fn what_is_worked_out_follows_each_change_and_a_clone_stays_as_it_was() {
        let mut fleet: Fleet =
            ["a", "b", "c"].map(|name| (name.into(), member("eu", Reach::Fresh))).into_iter().collect();
        let answers = |fleet: &Fleet| (fleet.labelled("region", "eu").concat(), fleet.silent_majority());
        let before = fleet.clone();
        assert_eq!(answers(&fleet), ("abc".into(), None));

        fleet.insert("a".into(), member("us", Reach::Lost(None)));
        assert_eq!(answers(&fleet), ("bc".into(), None));
        fleet.insert("b".into(), member("eu", Reach::Lost(None)));
        assert_eq!(answers(&fleet), ("bc".into(), Some((2, 3))));
        fleet.remove("b");
        assert_eq!(answers(&fleet), ("c".into(), None));
        assert_eq!(answers(&before), ("abc".into(), None));
    }

    #[test]
    fn a_member_is_unreported_in_one_clone_only_and_only_if_it_is_fresh() {
        let fleet = Fleet::from_iter([("a".into(), member("eu", Reach::Fresh)), ("b".into(), Member::default())]);
        let mut of_one_instance = fleet.clone();
        for name in ["a", "b", "missing"] {
            of_one_instance.mark_unreported(name, "quota");
        }
        let reaches: Vec<_> = of_one_instance.iter().map(|(_, member)| member.reach.clone()).collect();
        assert_eq!(reaches, [Reach::Unreported("quota".into()), Reach::Never]);
        assert!(fleet.is_fresh("a") && !of_one_instance.is_fresh("a"));
    }
}
