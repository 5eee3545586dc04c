//! Specs, fleets and decisions in few words.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::{InstanceDeploymentSpec, InstanceMirrorSpec, MirrorObject, Purpose},
    schedule::{
        Decision, Fleet, Hearing, Inputs, Member, NO_DEPENDENCIES, Previous, Reach, Revision, ShareChange, Versions,
        schedule,
    },
};

/// The revision that the samples' specs are.
pub const REVISION: i64 = 2;

pub fn spec(fields: Value) -> InstanceDeploymentSpec {
    serde_json::from_value(fields).unwrap()
}

/// Members with the label `region`. One whose name is in upper case is unreachable.
pub fn fleet<'a>(members: impl IntoIterator<Item = (&'a str, &'a str)>) -> Fleet {
    let members = members.into_iter().map(|(name, region)| {
        let reach = if name.to_lowercase() == name { Reach::Fresh } else { Reach::Lost(None) };
        let labels = [("region".to_owned(), region.to_owned())].into();
        (name.to_owned(), Member { labels, reach, has_outbox: true, ..Member::default() })
    });
    members.collect()
}

pub const UID: &str = "uid-1";

pub fn inputs<'a>(spec: &'a InstanceDeploymentSpec, fleet: &'a Fleet, previous: &'a Previous) -> Inputs<'a> {
    Inputs {
        spec,
        namespace: "risk",
        name: "web",
        uid: UID,
        generation: 1,
        revision: Revision { number: REVISION, ..Revision::default() },
        versions: Versions::default(),
        fleet,
        previous,
        promotions: &[],
        deselected_from: &|_| 0,
        dependencies: &NO_DEPENDENCIES,
        hearing: Hearing::default(),
        now: Timestamp::from_second(1000).unwrap(),
    }
}

/// A mirror of revision 1 that runs this many replicas.
pub fn mirror(replicas: i32) -> InstanceMirrorSpec {
    let objects = vec![workload("main", Some(replicas))];
    InstanceMirrorSpec { revision: 1, roles: vec!["main".to_owned()], objects, ..Default::default() }
}

pub fn workload(role: &str, replicas: Option<i32>) -> MirrorObject {
    MirrorObject {
        role: Some(role.to_owned()),
        purpose: Some(Purpose::Workload),
        ..MirrorObject::new(json!({"kind": "Deployment", "spec": {"replicas": replicas}}))
    }
}

/// The decision, where each cluster's share is what `share_of` says.
pub fn decide(inputs: &Inputs, share_of: impl Fn(&str) -> ShareChange) -> Decision {
    let placement = inputs.place().unwrap();
    let clusters = placement.on_this_revision();
    let shares: Vec<_> = clusters.iter().map(|placed| share_of(&placed.cluster)).collect();
    schedule(inputs, placement, &clusters.iter().zip(&shares).collect::<Vec<_>>())
}
