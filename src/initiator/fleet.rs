//! The members, as instances see them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    api::{ConditionType, InstanceDeploymentSpec, MemberClusterSpec, MemberClusterStatus, Phase, Reason},
    render::{
        Refusal,
        placement::{self, Candidate, Placed},
    },
    runtime::{conditions, glob, problem::Problem, stored::Stored},
};

/// The most parties of one instance.
pub const MAX_PARTIES: usize = 2000;

pub type Registered = Stored<MemberClusterSpec, MemberClusterStatus>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// Its heartbeat is fresh.
    Fresh,
    /// It has sent none yet.
    #[default]
    Never,
    /// It has stopped. The time is its last contact, if this initiator saw one.
    Lost(Option<Time>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub labels: BTreeMap<String, String>,
    pub source_namespaces: Option<Vec<String>>,
    pub reach: Reach,
    pub has_outbox: bool,
    pub kubernetes_version: Option<String>,
}

impl Member {
    pub fn of(registered: &Registered, has_outbox: bool) -> Self {
        let status = registered.status.clone().unwrap_or_default();
        let reach = match conditions::find(&status.conditions, ConditionType::Ready) {
            Some(ready) if ready.status == "True" => Reach::Fresh,
            Some(ready) if ready.reason == Reason::MemberUnreachable.to_string() => Reach::Lost(status.last_contact),
            _ => Reach::Never,
        };
        Self {
            labels: registered.meta.labels.to_map(),
            // A rule that cannot be read lets nobody in.
            source_namespaces: registered.spec.as_ref().map_or(Some(Vec::new()), |spec| spec.source_namespaces.clone()),
            reach,
            has_outbox,
            kubernetes_version: status.kubernetes_version,
        }
    }

    fn accepts(&self, namespace: &str) -> bool {
        self.source_namespaces.as_ref().is_none_or(|globs| glob::any_matches(globs, namespace))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet(pub BTreeMap<String, Member>);

impl Fleet {
    pub fn get(&self, name: &str) -> Option<&Member> {
        self.0.get(name)
    }

    pub fn is_fresh(&self, name: &str) -> bool {
        self.get(name).is_some_and(|member| member.reach == Reach::Fresh)
    }

    /// A selector passes over a member that is closed to the namespace, unless the instance `runs_on` it already:
    /// closing a member deletes nothing.
    pub fn place<'a>(
        &self,
        spec: &'a InstanceDeploymentSpec,
        namespace: &str,
        runs_on: impl Fn(&str) -> bool,
    ) -> Result<Vec<Placed<'a>>, Refusal> {
        let selects = spec.parties.iter().any(|party| party.selector.is_some());
        let open =
            self.0.iter().take_while(|_| selects).filter(|(name, member)| member.accepts(namespace) || runs_on(name));
        let candidates: Vec<_> = open.map(|(name, member)| Candidate { name, labels: &member.labels }).collect();
        let placed = placement::place(spec, &candidates)?;
        match placed.iter().map(|placed| placed.parties.len()).sum::<usize>() {
            count if count > MAX_PARTIES => Err(Refusal {
                reason: Reason::TooLarge,
                message: format!("{count} parties, and the limit is {MAX_PARTIES}"),
            }),
            _ => Ok(placed),
        }
    }

    /// The member, if instances of `namespace` can be delivered to it.
    pub fn admit(&self, name: &str, namespace: &str) -> Result<&Member, Problem> {
        let invite = format!("run `fedsync invite {name}`");
        match self.get(name) {
            None => Err(Problem::new(
                Phase::Pending,
                Reason::MemberNotFound,
                format!("there is no MemberCluster {name:?}: {invite}"),
            )),
            Some(member) if !member.accepts(namespace) => Err(Problem::failed(
                Reason::PolicyDenied,
                format!("namespace {namespace:?} is not in spec.sourceNamespaces of MemberCluster {name:?}"),
            )),
            Some(member) if !member.has_outbox => {
                Err(Problem::new(Phase::Pending, Reason::AwaitingMember, format!("the member has no outbox: {invite}")))
            }
            Some(member) => Ok(member),
        }
    }
}
