//! What the member caches of an object on its own cluster, and whose that object is. None of a Secret's data is kept.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    endpoints,
    fields::{self, Entry},
    health::{self, Health, State},
    instances,
    replica_sets::FailedDeployment,
    secrets::Digests,
    status::{self, Object},
};
use crate::{
    api::{Endpoint, Json, labels},
    member::admit::identity::Identity,
    render::{hooks, manifest::LAST_APPLIED},
    runtime::stored::Meta,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub uid: String,
    pub resource_version: String,
    /// While it is being deleted: the finalizers that hold it.
    pub deleting: Option<Vec<String>>,
    pub has_finalizers: bool,
    pub marks: Marks,
    /// The fields that fedsync owns, as a tree of [`fields`].
    pub owned_fields: Option<Json>,
    /// `None` while nobody has written the object but by fedsync's apply, as is true of most.
    pub others: Option<Others>,
    /// Empty for anything but a Secret.
    pub secret_data: Digests,
    pub replicas: Option<i32>,
    /// Someone else owns `spec.replicas`, as whoever scales it does.
    pub is_scaled_by_others: bool,
    /// `spec.selector.matchLabels` of a workload.
    pub selector: Option<Json>,
    /// The addresses and node ports of a Service, which no other can have.
    pub allocated: Vec<String>,
    /// Its generation and status, for the rules that are not known when it is cached. `None` if it has no status.
    pub status: Option<Json>,
    /// The StorageClass of a claim that is not bound, and for which no node has been chosen.
    pub awaited_class: Option<String>,
    pub health: Health,
    /// For a Deployment whose `health` is a failure, which may be that of an earlier template.
    pub failed_deployment: Option<Box<FailedDeployment>>,
    pub endpoints: Vec<Endpoint>,
}

/// What it takes to tell others' edits from what is left to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Others {
    /// The fields that they own, as a tree of [`fields`].
    pub owned_fields: Json,
    /// The object, without its status or a Secret's data.
    pub object: Json,
}

/// The Helm release that installed an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HelmRelease {
    pub name: String,
    pub namespace: String,
}

/// fedsync's labels and annotations on an object. [`labels`] says what each means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub initiator: Option<String>,
    pub instance: Option<String>,
    pub owner: Option<String>,
    pub released_by: Option<String>,
    pub applied: Option<String>,
    pub autoscaled_from: Option<i32>,
    pub shared: bool,
    pub propagated_at: Option<Timestamp>,
    pub content: Option<String>,
    pub helm_release: Option<HelmRelease>,
    /// A chart asks that it is never deleted.
    pub keep: bool,
    /// It is a CRD from a chart's templates.
    pub templated: bool,
    /// It is a chart's hook.
    pub hook: bool,
    pub managed_by_fedsync: bool,
}

/// Whose an object is, as one instance sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    /// We left it behind, and may take it back.
    ReleasedByUs,
    /// It is a shared object, and another instance of our source namespace wrote it last.
    Sibling,
    /// Another instance, or fedsync itself, in words.
    Another(String),
    /// Nobody that fedsync knows.
    Stranger,
}

impl Live {
    /// The items of a list do not say what kind they are, so the caller does.
    pub fn read(group_kind: (&str, &str), json: &str) -> Self {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let ours = || Entry::all(&object).filter(|entry| entry.is_ours());
        let applied_at = ours().filter_map(|entry| entry.0["time"].as_str()).max().unwrap_or_default();
        let is_secret = group_kind == ("", "Secret");
        let judged = Object { json: &object, applied_at };
        let health = match group_kind {
            ("fedsync.io", "InstanceDeployment") => instances::state(&judged).into(),
            _ => health::of(group_kind, &judged),
        };
        let is_failed_deployment = group_kind == ("apps", "Deployment") && matches!(health.state, State::Failed(_));
        Self {
            marks: Marks::of(&meta),
            owned_fields: fields::union(ours()).map(Json::from),
            others: Others::of(&object, is_secret),
            secret_data: if is_secret { Digests::of_secret(&object) } else { Digests::default() },
            replicas: status::replicas(&object),
            is_scaled_by_others: Entry::all(&object).any(|entry| !entry.is_ours() && owns_replicas(entry)),
            selector: object["spec"]["selector"].get("matchLabels").cloned().map(Json::from),
            status: status_for_rules(&object, group_kind),
            awaited_class: awaited_class(&object, group_kind),
            health,
            failed_deployment: is_failed_deployment.then(|| Box::new(FailedDeployment::of(&judged))),
            endpoints: endpoints::of(group_kind, &object),
            allocated: if group_kind == ("", "Service") { allocations(&object["spec"]) } else { Vec::new() },
            has_finalizers: !meta.finalizers.is_empty(),
            deleting: meta.is_deleting().then(|| meta.finalizers.clone()),
            uid: meta.uid,
            resource_version: meta.resource_version,
        }
    }

    /// The state that `judge` finds, from nothing but the object's generation and status.
    pub fn judged_by(&self, judge: impl FnOnce(&Object) -> State) -> State {
        judge(&Object { json: &self.status.as_ref().map(Json::value).unwrap_or_default(), applied_at: "" })
    }

    /// Whether the manifest that was last applied to it has this hash. A hook's is followed by a dot and its run.
    pub fn has_manifest(&self, hash: &str) -> bool {
        let rest = self.marks.applied.as_deref().and_then(|applied| applied.strip_prefix(hash));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Whether the watches of this initiator's link show the object. They select by label, so an object that has
    /// lost the label changes and goes with no event.
    pub fn is_watched_for(&self, initiator: &str) -> bool {
        self.marks.initiator.as_deref() == Some(initiator)
    }

    /// Whether the instance manages the object, alone or with others that share it.
    pub fn is_managed_by(&self, us: &Identity) -> bool {
        matches!(self.owner(us), Owner::Us | Owner::Sibling)
    }

    pub fn owner(&self, us: &Identity) -> Owner {
        let has_our_initiator = self.is_watched_for(&us.initiator);
        if let Some(owner) = &self.marks.owner {
            return if *owner == us.owner {
                Owner::Us
            } else if self.marks.shared && has_our_initiator && us.is_neighbour_of(owner) {
                Owner::Sibling
            } else {
                Owner::Another(format!("instance {owner}"))
            };
        }
        if let Some(former_owner) = &self.marks.released_by {
            return if *former_owner == us.owner { Owner::ReleasedByUs } else { Owner::Stranger };
        }
        let Some(initiator) = &self.marks.initiator else { return Owner::Stranger };
        // Someone may have removed our annotation. Labels alone prove nothing, since controllers copy them to what
        // they make, but together with fields that our apply owns they do.
        let has_our_labels = has_our_initiator && self.marks.instance.as_ref() == Some(&us.instance);
        if has_our_labels && self.owned_fields.is_some() {
            Owner::Us
        } else {
            Owner::Another(format!("initiator {initiator}"))
        }
    }
}

impl Marks {
    fn of(meta: &Meta) -> Self {
        let label = |key| meta.labels.get(key).map(str::to_owned);
        let annotation = |key| meta.annotations.get(key).map(str::to_owned);
        Self {
            initiator: label(labels::INITIATOR),
            instance: label(labels::INSTANCE),
            owner: annotation(labels::OWNER),
            released_by: annotation(labels::RELEASED_BY),
            applied: annotation(labels::APPLIED),
            autoscaled_from: meta.annotations.get(labels::AUTOSCALED_FROM).and_then(|count| count.parse().ok()),
            shared: meta.annotations.get(labels::SHARED).is_some(),
            propagated_at: meta.annotations.get(labels::PROPAGATED_AT).and_then(|time| time.parse().ok()),
            content: annotation(labels::CONTENT),
            helm_release: annotation("meta.helm.sh/release-name")
                .zip(annotation("meta.helm.sh/release-namespace"))
                .map(|(name, namespace)| HelmRelease { name, namespace }),
            keep: annotation(labels::RESOURCE_POLICY).is_some_and(|word| word.trim().eq_ignore_ascii_case("keep")),
            templated: meta.annotations.get(labels::TEMPLATED).is_some(),
            hook: meta.annotations.get(hooks::ANNOTATION).is_some(),
            managed_by_fedsync: meta.labels.get(labels::MANAGED_BY) == Some(labels::MANAGER),
        }
    }
}

fn owns_replicas(entry: Entry) -> bool {
    entry.tree()["f:spec"].get("f:replicas").is_some()
}

fn allocations(service_spec: &Value) -> Vec<String> {
    let items = |field: &str| service_spec[field].as_array().into_iter().flatten();
    let addresses = items("clusterIPs").filter_map(Value::as_str).filter(|address| *address != "None");
    let ports = items("ports").map(|port| &port["nodePort"]).chain([&service_spec["healthCheckNodePort"]]);
    addresses.map(str::to_owned).chain(ports.filter_map(Value::as_u64).map(|port| port.to_string())).collect()
}

impl Others {
    fn of(object: &Value, is_secret: bool) -> Option<Self> {
        if Entry::all(object).all(|entry| entry.is_of_subresource() || (entry.is_ours() && entry.is_apply())) {
            return None;
        }
        let owned_fields = fields::owned_by_others(object);
        let mut kept = object.as_object()?.clone();
        kept.retain(|field, _| field != "status" && !(is_secret && field == "data"));
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.remove(LAST_APPLIED);
        kept.insert("metadata".to_owned(), json!({"labels": object["metadata"]["labels"], "annotations": annotations}));
        Some(Self { owned_fields: owned_fields.into(), object: Value::from(kept).into() })
    }
}

/// Most cached objects are workloads that are well, so their conditions are cut to what a rule can ask about.
fn status_for_rules(object: &Value, (group, _): (&str, &str)) -> Option<Json> {
    let mut status = object.get("status").filter(|status| !fields::is_blank(status))?.clone();
    if matches!(group, "" | "apps") {
        for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
            if condition["status"] == "True" {
                *condition = json!({"type": condition["type"], "status": "True"});
            }
        }
    }
    Some(json!({"metadata": {"generation": object["metadata"]["generation"]}, "status": status}).into())
}

fn awaited_class(object: &Value, group_kind: (&str, &str)) -> Option<String> {
    let awaits_a_pod = group_kind == ("", "PersistentVolumeClaim")
        && object["status"]["phase"] == "Pending"
        && object["spec"]["volumeName"].is_null()
        && object["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].is_null();
    let class = object["spec"]["storageClassName"].as_str()?;
    (awaits_a_pod && !class.is_empty()).then(|| class.to_owned())
}
