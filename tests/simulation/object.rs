//! A delivered object on a member: how its API server stores it, and what Kubernetes' controllers do to it.

use std::sync::Arc;

use fedsync::{
    api::{ObjectId, labels},
    member::live::Live,
};
use serde_json::{Map, Value, json};

use crate::world::{INITIATOR, INSTANCE};

/// The instance has at most one object of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Map,
    Workload,
    Claim,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Map, Self::Workload, Self::Claim];

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Map => ("v1", "ConfigMap"),
            Self::Workload => ("apps/v1", "Deployment"),
            Self::Claim => ("v1", "PersistentVolumeClaim"),
        }
    }

    pub fn id(self) -> ObjectId {
        let (api_version, kind) = self.names();
        ObjectId { api_version: api_version.to_owned(), kind: kind.to_owned(), name: INSTANCE.to_owned() }
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::ALL.into_iter().find(|kind| kind.names().1 == id.kind).unwrap()
    }
}

/// What tells one version of an object from another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub version: Option<String>,
    pub replicas: Option<i64>,
}

/// Whose an object really is, whatever its labels say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whose {
    /// Last applied for the spec that the user wrote at this time.
    Ours(usize),
    Released,
    Foreign,
}

#[derive(Clone)]
pub struct Object {
    kind: Kind,
    pub whose: Whose,
    pub content: Content,
    pub deleting: bool,
    pub uid: String,
    generation: i64,
    /// Labels and annotations.
    marks: Arc<Value>,
    /// fedsync's `fieldsV1`, two levels deep.
    fields: Option<Arc<Value>>,
    /// The generation that its controller has seen, the replicas that it then had, and whether they are up.
    progress: Option<(i64, i64, bool)>,
    /// As the product reads it.
    pub live: Arc<Live>,
}

impl Object {
    pub fn new(kind: Kind, uid: String) -> Self {
        Self {
            kind,
            whose: Whose::Foreign,
            content: Content::default(),
            deleting: false,
            uid,
            generation: 1,
            marks: Arc::new(json!({})),
            fields: None,
            progress: None,
            live: Arc::default(),
        }
    }

    pub fn copy_labels(&mut self) {
        self.patch(&json!({"metadata": {"labels": {labels::INITIATOR: INITIATOR, labels::INSTANCE: INSTANCE}}}));
    }

    /// A server-side apply, with force.
    pub fn apply(&mut self, manifest: &Value) {
        let spec = &manifest["spec"];
        let version =
            spec["template"]["spec"]["containers"][0]["image"].as_str().or(manifest["data"]["version"].as_str());
        self.set(Content { version: version.map(str::to_owned), replicas: spec["replicas"].as_i64() });
        self.patch(manifest);
        let owned = |value: &Value| {
            let keys = value.as_object().into_iter().flat_map(Map::keys);
            Value::Object(keys.map(|key| (format!("f:{key}"), Value::Object(Map::new()))).collect())
        };
        let tops = ["metadata", "spec", "data"].into_iter().filter_map(|top| Some((top, manifest.get(top)?)));
        self.fields = Some(Arc::new(tops.map(|(top, value)| (format!("f:{top}"), owned(value))).collect()));
    }

    /// A merge patch of the metadata. A Deployment's generation counts its annotations too.
    pub fn patch(&mut self, patch: &Value) {
        let before = self.marks.clone();
        json_patch::merge(Arc::make_mut(&mut self.marks), &patch["metadata"]);
        self.generation += i64::from(before["annotations"] != self.marks["annotations"]);
    }

    /// Someone else changes the version, or the replicas, and so comes to own that field.
    pub fn tamper(&mut self, rescale: bool) {
        let mut content = self.content.clone();
        let (top, field) = match self.kind {
            Kind::Workload if rescale => ("f:spec", "f:replicas"),
            Kind::Workload => ("f:spec", "f:template"),
            Kind::Map => ("f:data", "f:version"),
            Kind::Claim => ("f:spec", "f:volumeMode"),
        };
        match rescale {
            true => content.replicas = Some((content.replicas.unwrap_or_default() + 1) % 3),
            false => content.version = Some("edited".to_owned()),
        }
        self.set(content);
        self.disown(top, field);
    }

    /// Someone takes it out of the watches' sight.
    pub fn unlabel(&mut self) {
        self.patch(&json!({"metadata": {"labels": {labels::INITIATOR: null}}}));
        self.disown("f:metadata", "f:labels");
    }

    fn disown(&mut self, top: &str, field: &str) {
        if let Some(owned) = self.fields.as_mut().and_then(|fields| Arc::make_mut(fields)[top].as_object_mut()) {
            owned.remove(field);
            // An empty set would read as owning all that is below it.
            owned.insert(".".to_owned(), json!({}));
        }
    }

    fn set(&mut self, content: Content) {
        self.generation += i64::from(self.content != content);
        self.content = content;
    }

    pub fn is_ready(&self) -> bool {
        match self.kind {
            Kind::Map => true,
            Kind::Claim => self.progress.is_some_and(|(.., up)| up),
            Kind::Workload => self.progress.is_some_and(|(seen, _, up)| up && seen == self.generation),
        }
    }

    /// Its controller first sees a new spec, and later has it running.
    pub fn progress(&mut self) {
        let is_seen = self.progress.is_some_and(|(seen, ..)| seen == self.generation);
        self.progress = Some((self.generation, self.content.replicas.unwrap_or_default(), is_seen));
    }

    /// The finalizer that keeps it for a while after a delete.
    pub fn finalizer(&self, foreground: bool) -> Option<&'static str> {
        match self.kind {
            Kind::Claim => Some("kubernetes.io/pvc-protection"),
            _ => foreground.then_some("foregroundDeletion"),
        }
    }

    /// As it is stored under `version`, less the parts that the product does not read.
    pub fn stored(mut self, version: String) -> Self {
        let status = match (self.kind, self.progress) {
            (Kind::Claim, Some((.., true))) => r#"{"phase":"Bound"}"#.to_owned(),
            (Kind::Workload, Some((seen, count, up))) => {
                // During a rollout the old pods are still available.
                let (all, updated) = if up { (count, count) } else { (count.max(1), 0) };
                format!(
                    r#"{{"observedGeneration":{seen},"replicas":{all},"availableReplicas":{all},"updatedReplicas":{updated}}}"#
                )
            }
            _ => "{}".to_owned(),
        };
        let mut metadata =
            format!(r#""uid":"{}","resourceVersion":"{version}","generation":{}"#, self.uid, self.generation);
        for (key, map) in ["labels", "annotations"].into_iter().filter_map(|key| Some((key, self.marks.get(key)?))) {
            metadata += &format!(r#","{key}":{map}"#);
        }
        if let Some(fields) = &self.fields {
            metadata +=
                &format!(r#","managedFields":[{{"manager":"fedsync","operation":"Apply","fieldsV1":{fields}}}]"#);
        }
        if let Some(finalizer) = self.finalizer(true).filter(|_| self.deleting) {
            metadata += &format!(r#","deletionTimestamp":"2030-01-01T00:00:00Z","finalizers":["{finalizer}"]"#);
        }
        let replicas = Value::from(self.content.replicas);
        let json = format!(r#"{{"metadata":{{{metadata}}},"spec":{{"replicas":{replicas}}},"status":{status}}}"#);
        self.live = Arc::new(Live::read(self.kind.id().group_kind(), &json));
        self
    }
}
