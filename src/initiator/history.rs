//! Revisions: what an instance ran, without its scale, kept in ControllerRevisions.

use k8s_openapi::{
    api::apps::v1::ControllerRevision,
    apimachinery::pkg::{apis::meta::v1::OwnerReference, runtime::RawExtension},
};
use kube::Resource;
use serde::{Deserialize, Serialize};

use crate::{
    api::{InstanceDeployment, InstanceDeploymentSpec, InstanceDeploymentStatus, Json, Party, Workload, labels, names},
    runtime::{
        store::Cached,
        stored::{Meta, new_meta},
    },
};

const DEFAULT_LIMIT: usize = 10;

/// The `data` of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub workload: Workload,
    /// With no replicas or weights.
    #[serde(default)]
    pub parties: Vec<Party>,
}

impl Snapshot {
    pub fn of(spec: &InstanceDeploymentSpec) -> Self {
        Self { workload: spec.workload.clone(), parties: spec.parties.iter().map(unscaled).collect() }
    }

    /// `spec` with what ran then. Its parties and their scale stay; one that was there then gets back its patches,
    /// config and values.
    pub fn restore(&self, spec: &InstanceDeploymentSpec) -> InstanceDeploymentSpec {
        let parties = spec.parties.iter().map(|party| {
            let find = |like: &Party| {
                let key = (&like.cluster, &like.selector, like.role());
                self.parties.iter().find(|then| (&then.cluster, &then.selector, then.role()) == key)
            };
            let then = find(party).or_else(|| find(repeats(party, &spec.parties)?)).unwrap_or(party);
            let Party { cluster, selector, role, replicas, weight, .. } = party.clone();
            Party { cluster, selector, role, replicas, weight, ..then.clone() }
        });
        InstanceDeploymentSpec { workload: self.workload.clone(), parties: parties.collect(), ..spec.clone() }
    }

    /// The name of its ControllerRevision. The UID keeps it apart from those of an instance that was deleted. An
    /// entry that only repeats a selector's does not count, so that scaling one cluster makes no revision.
    pub fn name(&self, instance: &Meta) -> String {
        let parties: Vec<_> = self.parties.iter().filter(|party| repeats(party, &self.parties).is_none()).collect();
        let content = Json::from(serde_json::to_value((&instance.uid, &self.workload, parties)).unwrap_or_default());
        format!("{}{}", prefix(&instance.name), names::hash(content.text().as_bytes(), 10))
    }

    pub fn to_revision(&self, instance: &Meta, number: i64, stored: &[Revision]) -> ControllerRevision {
        let labels =
            [(labels::MANAGED_BY, labels::MANAGER), (labels::REVISION_OF, &names::label_value(&instance.name))];
        let mut metadata = new_meta(&self.name(instance), &labels);
        metadata.owner_references = Some(vec![owner(instance)]);
        metadata.annotations = cause(instance, stored).map(|(key, cause)| [(key.to_owned(), cause.to_owned())].into());
        ControllerRevision { metadata, revision: number, data: serde_json::to_value(self).ok().map(RawExtension) }
    }
}

/// The annotation for a new revision. An instance keeps its change-cause through edits that set none, and then that
/// is not their cause.
pub fn cause<'a>(instance: &'a Meta, stored: &[Revision]) -> Option<(&'static str, &'a str)> {
    let cause = instance.annotations.get(labels::CHANGE_CAUSE)?;
    let before = stored.iter().max_by_key(|revision| revision.number).and_then(|newest| newest.cause.as_deref());
    Some((if before == Some(cause) { labels::EARLIER_CAUSE } else { labels::CHANGE_CAUSE }, cause))
}

fn unscaled(party: &Party) -> Party {
    Party { replicas: None, weight: None, ..party.clone() }
}

/// The selector entry that `party` repeats for one cluster with other replicas, as `fedsync scale --cluster` writes it.
fn repeats<'a>(party: &Party, parties: &'a [Party]) -> Option<&'a Party> {
    let bare = |party: &Party| Party { cluster: None, selector: None, ..unscaled(party) };
    let mut selectors = parties.iter().filter(|other| other.selector.is_some());
    party.cluster.as_ref().and_then(|_| selectors.find(|other| bare(other) == bare(party)))
}

/// What the names of an instance's revisions start with.
pub fn prefix(instance: &str) -> String {
    format!("{}-", names::fit(instance, 200))
}

/// Makes the garbage collector remove an object with its instance. Never for workloads.
pub fn owner(instance: &Meta) -> OwnerReference {
    OwnerReference {
        api_version: InstanceDeployment::api_version(&()).into_owned(),
        kind: InstanceDeployment::kind(&()).into_owned(),
        name: instance.name.clone(),
        uid: instance.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// A revision without its data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub name: String,
    /// The name and UID of its instance.
    pub instance: (String, String),
    pub number: i64,
    /// The change-cause that the instance carried, its own or not.
    pub cause: Option<String>,
}

impl Cached for Revision {
    fn read(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Meta,
            revision: i64,
        }
        let Head { metadata, revision } = serde_json::from_str(json).unwrap_or_default();
        let instance = metadata.owner_references.into_iter().next().map(|owner| (owner.name, owner.uid));
        let cause =
            [labels::CHANGE_CAUSE, labels::EARLIER_CAUSE].into_iter().find_map(|key| metadata.annotations.get(key));
        let cause = cause.map(str::to_owned);
        Self { name: metadata.name, instance: instance.unwrap_or_default(), number: revision, cause }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The number of the spec's revision.
    pub number: i64,
    pub write: Option<Record>,
    /// Names of revisions past the limit.
    pub expired: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record {
    Create,
    /// The spec is back at an earlier revision, which becomes the newest.
    Renumber,
}

/// `name` is that of the spec's snapshot, and `stored` are the instance's revisions.
pub fn plan(
    instance: &Meta,
    spec: &InstanceDeploymentSpec,
    status: &InstanceDeploymentStatus,
    name: &str,
    stored: &[Revision],
) -> Plan {
    let newest = stored.iter().map(|revision| revision.number).max().unwrap_or_default();
    let reported = status.revision.unwrap_or_default();
    let unchanged = status.observed_generation == Some(instance.generation) && reported > newest;
    let next = if unchanged { reported } else { newest.max(reported).saturating_add(1) };
    let (number, write) = match stored.iter().find(|revision| revision.name == name) {
        Some(own) if own.number == newest => (newest, None),
        Some(_) => (next, Some(Record::Renumber)),
        None if crate::render::holds_secret_data(spec) => (next, None),
        None => (next, Some(Record::Create)),
    };
    let mut earlier: Vec<_> = stored.iter().filter(|revision| revision.name != name).collect();
    earlier.sort_by_key(|revision| std::cmp::Reverse(revision.number));
    let limit = spec.revision_history_limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(DEFAULT_LIMIT);
    let rolls_back = spec.rollout.as_ref().is_some_and(|rollout| rollout.auto_rollback);
    let is_fallback = |revision: &Revision| rolls_back && Some(revision.number) == status.last_available_revision;
    let expired = earlier.into_iter().skip(limit).filter(|revision| !is_fallback(revision)).map(|r| r.name.clone());
    Plan { number, write, expired: expired.collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(image: &str, parties: Value) -> InstanceDeploymentSpec {
        serde_json::from_value(json!({"template": {"image": image}, "parties": parties})).unwrap()
    }

    #[test]
    fn scaling_makes_no_revision() {
        let eu = json!({"selector": {"matchLabels": {"region": "eu"}}});
        let before = spec("a", json!([{"cluster": "bob"}, eu]));
        let mut after = spec("a", json!([{"cluster": "bob", "replicas": 3}, {"cluster": "carol", "replicas": 9}, eu]));
        after.replicas = Some(7);
        assert_eq!(Snapshot::of(&before).name(&Meta::default()), Snapshot::of(&after).name(&Meta::default()));
    }

    #[test]
    fn a_restore_keeps_todays_parties_and_scale() {
        let then = spec("a", json!([{"cluster": "bob", "config": {"f": "1"}}, {"cluster": "gone"}]));
        let now = spec(
            "b",
            json!([{"cluster": "bob", "replicas": 3, "config": {"f": "2"}}, {"cluster": "new", "config": {"f": "3"}}]),
        );
        let wanted = spec(
            "a",
            json!([{"cluster": "bob", "replicas": 3, "config": {"f": "1"}}, {"cluster": "new", "config": {"f": "3"}}]),
        );
        assert_eq!(Snapshot::of(&then).restore(&now), wanted);
    }

    #[test]
    fn a_spec_with_a_secrets_data_is_not_recorded() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}});
        let mut listed = spec("a", json!([]));
        listed.workload.manifests = vec![json!({"apiVersion": "v1", "kind": "List", "items": [secret]}).into()];
        let patch = json!({"target": {"kind": "Secret"}, "patch": [{"op": "add", "path": "/data/a", "value": "Yg=="}]});
        for spec in [listed, spec("a", json!([{"cluster": "bob", "patches": [patch]}]))] {
            assert_eq!(plan(&Meta::default(), &spec, &Default::default(), "new", &[]).write, None);
        }
    }

    #[test]
    fn numbers_grow_and_the_oldest_expire_but_for_the_fallback() {
        let stored: Vec<_> =
            (1..=4).map(|number| Revision { name: format!("r{number}"), number, ..Revision::default() }).collect();
        let mut spec = spec("a", json!([]));
        spec.revision_history_limit = Some(1);
        spec.rollout = Some(crate::api::Rollout { auto_rollback: true, ..Default::default() });
        let status =
            InstanceDeploymentStatus { revision: Some(4), last_available_revision: Some(1), ..Default::default() };
        let plan = |name| plan(&Meta::default(), &spec, &status, name, &stored);
        assert_eq!(plan("r4"), Plan { number: 4, write: None, expired: vec!["r2".into()] });
        assert_eq!(plan("r2"), Plan { number: 5, write: Some(Record::Renumber), expired: vec!["r3".into()] });
        assert_eq!(
            plan("new"),
            Plan { number: 5, write: Some(Record::Create), expired: vec!["r3".into(), "r2".into()] }
        );
    }
}
