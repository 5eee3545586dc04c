//! Members and mirrors in few words, for the tests of the initiator's decisions.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::InstanceMirrorSpec,
    model::{Instance, Mirror},
    runtime::store::Cached,
    schedule::{Fleet, Member, Reach},
};

pub fn fleet<'a>(members: impl IntoIterator<Item = (&'a str, Reach)>) -> Fleet {
    let member = |(name, reach): (&str, _)| (name.to_owned(), Member { reach, has_outbox: true, ..Member::default() });
    members.into_iter().map(member).collect()
}

/// With `report` merged over a report that is about `spec` and says that `main` is available; null for none.
pub fn mirror(spec: &InstanceMirrorSpec, report: Value) -> Arc<Mirror> {
    let parties = json!([{"role": "main", "phase": "Available"}]);
    let mut status = json!({"digest": spec.digest, "serial": spec.serial, "phase": "Available", "parties": parties});
    json_patch::merge(&mut status, &report);
    Arc::new(Mirror::read(&json!({"spec": spec, "status": status}).to_string()))
}

pub fn instance(metadata: Value, spec: Value) -> Instance {
    Instance::read(&json!({"metadata": metadata, "spec": spec}).to_string())
}
