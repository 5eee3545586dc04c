//! Events, for warnings and a person's milestones only: each is a write.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use kube::Resource;

use super::{
    conditions,
    path::Path,
    rest::{Rest, Write},
    stored::Meta,
    text,
};
use crate::api::{PartyReport, Reason, labels::MANAGER, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub warning: bool,
    pub reason: Reason,
    pub message: String,
}

/// Records `note` on an object. The status says the same, so a lost event is not retried.
pub async fn record<K: Resource<DynamicType = ()>>(rest: &Rest, about: &Meta, note: &Note) {
    let namespaced = !about.namespace.is_empty();
    let now = Some(conditions::time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{}.{:016x}", names::fit(&about.name, 200), fastrand::u64(..))),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(K::api_version(&()).into_owned()),
            kind: Some(K::kind(&()).into_owned()),
            namespace: namespaced.then(|| about.namespace.clone()),
            name: Some(about.name.clone()),
            uid: Some(about.uid.clone()),
            ..ObjectReference::default()
        },
        type_: Some(if note.warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(note.reason.to_string()),
        message: Some(text::line(&note.message, PartyReport::MAX_MESSAGE)),
        source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    let path = Path::within::<Event>(if namespaced { &about.namespace } else { "default" });
    if let Err(failure) = rest.write(Write::Create, &path, &event).await {
        tracing::debug!(%failure, "an event was not recorded");
    }
}
