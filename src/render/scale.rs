//! Sets the parties' replicas. Rendering ends with the step that rescaling takes, so the two agree.

use serde_json::Value;

use super::placement::Placed;
use crate::api::{InstanceMirrorSpec, MirrorObject, Purpose, labels};

/// `old` with nothing changed but the parties' replicas, sealed. A Pod that `old` lacks cannot be added.
///
/// `old` may be of an earlier revision than the spec, so patches count as `old` has them.
pub fn rescale(old: &InstanceMirrorSpec, placed: &Placed) -> InstanceMirrorSpec {
    let mut new = old.clone();
    if new.removal.is_none() {
        set_replicas(&mut new.objects, placed);
    }
    new.sealed()
}

pub fn set_replicas(objects: &mut Vec<MirrorObject>, placed: &Placed) {
    for party in &placed.parties {
        let is_own = |object: &MirrorObject| object.role.as_deref() == Some(party.entry.role());
        objects.retain_mut(|object| {
            if !is_own(object) || object.purpose != Some(Purpose::Workload) {
                return true;
            }
            let mut workload = object.manifest.value();
            if workload["kind"] == "Pod" {
                return party.replicas != Some(0);
            }
            let fixed = workload["metadata"]["annotations"].get(labels::FIXED_REPLICAS).is_some();
            if let (false, Some(Value::Object(spec))) = (fixed, workload.get_mut("spec")) {
                match party.replicas {
                    Some(count) => spec.insert("replicas".into(), count.into()),
                    None => spec.remove("replicas"),
                };
                object.manifest = workload.into();
            }
            true
        });
    }
}
