//! Finds out which workloads have an autoscaler on the member.
//!
//! A cache may lack the autoscaler that has just set a count, and that count must not be undone. So the API server is
//! asked when someone else has set a count and the cache knows of no reason.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use super::live::Live;
use crate::{
    api::{ObjectId, labels},
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::{Cached, Index, Key, Store},
    },
};

#[derive(PartialEq)]
pub struct Autoscaler {
    /// What it scales, with the namespace spelt out.
    target: ObjectId,
    /// An instance has brought it. The others are the member's own.
    pub is_delivered: bool,
}

impl Cached for Autoscaler {
    fn read(json: &str) -> Self {
        let HorizontalPodAutoscaler { metadata, spec, .. } = serde_json::from_str(json).unwrap_or_default();
        let target = spec.unwrap_or_default().scale_target_ref;
        Self {
            target: ObjectId {
                api_version: target.api_version.unwrap_or_else(|| "apps/v1".to_owned()),
                kind: target.kind,
                name: target.name,
                namespace: metadata.namespace,
            },
            is_delivered: metadata.labels.is_some_and(|all| all.contains_key(labels::INITIATOR)),
        }
    }
}

/// The cache of every autoscaler on the member.
#[derive(Clone)]
pub struct Autoscalers {
    pub store: Arc<Store<Autoscaler>>,
    /// By the namespace and name of what they scale.
    by_target: Index<Key, Autoscaler>,
}

impl Default for Autoscalers {
    fn default() -> Self {
        let store = Store::new();
        let by_target =
            store.index(|key: &Key, autoscaler: &Autoscaler| vec![Key::new(&key.namespace, &autoscaler.target.name)]);
        Self { store, by_target }
    }
}

impl Autoscalers {
    /// Whether the workload `id`, whose namespace is spelt out, has an autoscaler. `None` if the cache cannot tell.
    pub fn scales(&self, id: &ObjectId, live: &Live) -> Option<bool> {
        if !self.store.health().works() {
            return None;
        }
        let named = self.by_target.get(&Key::new(id.namespace.as_deref()?, &id.name));
        let cached: Vec<_> = named.iter().map(|(_, it)| it.as_ref()).filter(|it| it.target.is_same(id)).collect();
        judge(&cached, live)
    }

    /// Asks the API server for the workloads that the autoscalers of a namespace scale, with that namespace spelt out.
    pub async fn list_targets(&self, rest: &Rest, namespace: &str) -> Result<Vec<ObjectId>, Failure> {
        let mut targets = Vec::new();
        let path = Path::within::<HorizontalPodAutoscaler>(namespace);
        // An apply may go on to carry an autoscaler's count. From then on only the cache tells that it is not ours.
        let listed = rest.try_list_each(&path, |json| {
            targets.push(self.store.keep(json.get().as_bytes())?.target.clone());
            Ok(())
        });
        listed.await?;
        Ok(targets)
    }
}

/// `cached` are the workload's autoscalers in the cache. Any of them may have gone, but the going of one of the member's
/// own starts another reconcile.
fn judge(cached: &[&Autoscaler], workload: &Live) -> Option<bool> {
    if cached.iter().any(|autoscaler| !autoscaler.is_delivered) {
        return Some(true);
    }
    // With no fields of ours on record, the record of others' may be lost too.
    let is_untouched = workload.owned_fields.is_some() && !workload.is_scaled_by_others;
    if cached.is_empty() && is_untouched { Some(false) } else { None }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_server_is_asked_about_a_count_that_another_has_set_or_an_autoscaler_that_may_go_unnoticed() {
        let managed = |entries: &[&Value]| {
            Live::read(("apps", "Deployment"), &json!({"metadata": {"managedFields": entries}}).to_string())
        };
        // Its first manifest named no count.
        let ours = json!({"manager": "fedsync", "operation": "Apply", "fieldsV1": {"f:spec": {"f:template": {}}}});
        let theirs = json!({"manager": "hpa", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let (untouched, scaled) = (managed(&[&ours]), managed(&[&ours, &theirs]));
        assert_eq!(judge(&[], &managed(&[])), None);
        let labelled = |labels| Autoscaler::read(&json!({"metadata": {"labels": labels}}).to_string());
        let (members, delivered) = (labelled(json!({})), labelled(json!({labels::INITIATOR: "hq"})));
        assert_eq!([judge(&[], &untouched), judge(&[], &scaled)], [Some(false), None]);
        for workload in [&untouched, &scaled] {
            assert_eq!(judge(&[&members], workload), Some(true));
            assert_eq!(judge(&[&delivered], workload), None);
        }
    }
}
