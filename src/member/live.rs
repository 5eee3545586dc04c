//! What the member remembers of an object on its own cluster. None of a Secret's data is among it.

use serde::Deserialize;
use serde_json::Value;

use super::{
    endpoints,
    health::{self, Health},
};
use crate::{
    api::{Endpoint, Json, labels},
    runtime::stored::Meta,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub uid: String,
    pub resource_version: String,
    /// While it is being deleted: the finalizers that hold it.
    pub deleting: Option<Vec<String>>,
    pub marks: Marks,
    /// fedsync's entry in `managedFields`.
    pub fields: Option<Json>,
    /// The place in `managedFields` of the entry that our patch of the strategy has left.
    pub patched: Option<usize>,
    pub replicas: Option<i32>,
    /// `spec.selector.matchLabels` of a workload.
    pub selector: Option<Json>,
    pub health: Health,
    pub endpoints: Vec<Endpoint>,
}

/// fedsync's labels and annotations on an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub initiator: Option<String>,
    pub instance: Option<String>,
    pub owner: Option<String>,
    pub released_by: Option<String>,
    pub applied: Option<String>,
    pub autoscaled_from: Option<i32>,
    pub shared: bool,
    /// A chart asks that it is never deleted.
    pub keep: bool,
    pub managed_by_fedsync: bool,
}

impl Live {
    /// The items of a list do not say what kind they are, so the caller does.
    pub fn read(group_kind: (&str, &str), json: &str) -> Self {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let managers = || object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let ours = managers().find(|entry| entry["manager"] == labels::MANAGER && entry["operation"] == "Apply");
        let applied_at = ours.and_then(|entry| entry["time"].as_str()).unwrap_or_default();
        let label = |key| meta.labels.get(key).map(str::to_owned);
        let annotation = |key| meta.annotations.get(key).map(str::to_owned);
        Self {
            marks: Marks {
                initiator: label(labels::INITIATOR),
                instance: label(labels::INSTANCE),
                owner: annotation(labels::OWNER),
                released_by: annotation(labels::RELEASED_BY),
                applied: annotation(labels::APPLIED),
                autoscaled_from: meta.annotations.get(labels::AUTOSCALED_FROM).and_then(|count| count.parse().ok()),
                shared: meta.annotations.get(labels::SHARED).is_some(),
                keep: annotation(labels::RESOURCE_POLICY).is_some_and(|word| word.trim().eq_ignore_ascii_case("keep")),
                managed_by_fedsync: meta.labels.get(labels::MANAGED_BY) == Some(labels::MANAGER),
            },
            fields: ours.map(|entry| entry["fieldsV1"].clone().into()),
            patched: managers().position(|entry| {
                entry["manager"] == labels::MANAGER
                    && entry["operation"] == "Update"
                    && entry["fieldsV1"]["f:spec"].get("f:strategy").is_some()
            }),
            replicas: health::count(&object["spec"]["replicas"]),
            selector: object["spec"]["selector"].get("matchLabels").cloned().map(Json::from),
            health: health::of(group_kind, &health::Object { json: &object, applied_at }),
            endpoints: endpoints::of(group_kind, &object),
            deleting: meta.is_deleting().then(|| meta.finalizers.clone()),
            uid: meta.uid,
            resource_version: meta.resource_version,
        }
    }
}

/// An instance, as its member names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// The name of the InitiatorCluster, which the member chose.
    pub initiator: String,
    /// The value of the instance label.
    pub instance: String,
    /// The value of the owner annotation.
    pub owner: String,
    /// The member's namespace that holds the objects.
    pub namespace: String,
}

/// Whose an object is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    /// We left it behind, and may take it back.
    ReleasedByUs,
    /// A shared object that another instance of our initiator wrote last.
    Sibling,
    /// Another instance, or fedsync itself.
    Another(String),
    /// Nobody that fedsync knows.
    Stranger,
}

impl Identity {
    /// Whether a watch shows the object. One that has lost our label goes with no event.
    pub fn watches(&self, live: &Live) -> bool {
        live.marks.initiator.as_ref() == Some(&self.initiator)
    }

    pub fn owner_of(&self, live: &Live) -> Owner {
        let Marks { initiator, instance, owner, released_by, shared, .. } = &live.marks;
        let our_initiator = initiator.as_ref() == Some(&self.initiator);
        match (owner, released_by, initiator) {
            (Some(owner), _, _) if *owner == self.owner => Owner::Us,
            (Some(_), _, _) if *shared && our_initiator => Owner::Sibling,
            (Some(owner), _, _) => Owner::Another(format!("instance {owner}")),
            (None, Some(owner), _) if *owner == self.owner => Owner::ReleasedByUs,
            (None, Some(_), _) | (None, None, None) => Owner::Stranger,
            // Labels alone prove nothing, since controllers copy them to what they make. Our own apply does.
            (None, None, Some(_))
                if our_initiator && instance.as_ref() == Some(&self.instance) && live.fields.is_some() =>
            {
                Owner::Us
            }
            (None, None, Some(initiator)) => Owner::Another(format!("initiator {initiator}")),
        }
    }
}
