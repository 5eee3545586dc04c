//! Gathers what a plan needs to know about a mirror's objects: from the caches, and from the server where the plan
//! asked for that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    gate::Target,
    kinds::Kind,
    link::Link,
    live::Live,
    plan::{self, Seen},
};
use crate::{
    api::{InstanceMirrorSpec, ObjectId},
    runtime::failure::Failure,
};

/// What one reconcile has learnt beyond the caches.
#[derive(Default)]
pub struct Sight {
    /// By apiVersion and kind. `None` is a kind that is not served.
    kinds: BTreeMap<(String, String), Option<Arc<Kind>>>,
    /// Objects that no watch shows: absent, or without our label.
    looked: BTreeMap<ObjectId, Option<Arc<Live>>>,
    pub autoscaled: Option<Vec<ObjectId>>,
}

/// The state of a mirror's objects at one moment.
#[derive(Default)]
pub struct View {
    pub seen: BTreeMap<ObjectId, Seen>,
    pub cluster_wide: BTreeSet<ObjectId>,
    pub held_by_others: BTreeSet<ObjectId>,
}

impl Sight {
    pub fn kind(&self, id: &ObjectId) -> Result<Arc<Kind>, Failure> {
        let kind = self.kinds.get(&(id.api_version.clone(), id.kind.clone())).cloned().flatten();
        kind.ok_or_else(|| Failure::Transport(format!("the kind {} is not served", id.kind)))
    }

    /// The kinds in use. Their watches run for as long as these are held.
    pub fn kinds(&self) -> Vec<Arc<Kind>> {
        self.kinds.values().flatten().cloned().collect()
    }

    /// We have written the object, so the cache knows best again.
    pub fn wrote(&mut self, id: &ObjectId) {
        self.looked.remove(id);
    }

    pub async fn view(
        &mut self,
        link: &Link,
        mirror: &str,
        target: &Target<'_>,
        accepted: Option<&InstanceMirrorSpec>,
    ) -> View {
        let mut view = View::default();
        for id in plan::ids(target, accepted) {
            let wanted = target.objects.iter().find(|object| object.id == id);
            let seen = match self.resolve(link, &id, wanted.is_none()).await {
                Err(failure) => Seen::Blind(failure.to_string()),
                Ok(None) => Seen::Unserved,
                Ok(Some(kind)) => {
                    view.cluster_wide.extend((!kind.served.namespaced).then(|| id.clone()));
                    let cached = kind.store.get(&kind.served.key(&target.identity.namespace, &id.name));
                    match (kind.blind(link.home.pace), cached, self.looked.get(&id)) {
                        (Some(why), ..) => Seen::Blind(why),
                        (None, _, Some(None)) => Seen::Absent,
                        (None, _, Some(Some(live))) => Seen::Present(live.clone()),
                        (None, Some(live), None) => Seen::Present(live),
                        (None, None, None) => Seen::Unlabelled,
                    }
                }
            };
            if matches!(&seen, Seen::Present(live) if live.marks.shared) && !link.holders(mirror, &id).is_empty() {
                view.held_by_others.insert(id.clone());
            }
            view.seen.insert(id, seen);
        }
        view
    }

    async fn resolve(&mut self, link: &Link, id: &ObjectId, any_version: bool) -> Result<Option<Arc<Kind>>, Failure> {
        let key = (id.api_version.clone(), id.kind.clone());
        if let Some(known) = self.kinds.get(&key) {
            return Ok(known.clone());
        }
        let kind = link.kinds.of(id, any_version).await?;
        self.kinds.insert(key, kind.clone());
        Ok(kind)
    }

    pub async fn look(&mut self, link: &Link, namespace: &str, id: &ObjectId) -> Result<(), Failure> {
        let kind = self.kind(id)?;
        let key = kind.served.key(namespace, &id.name);
        let cached = kind.store.get(&key);
        let json = kind.served.look(&link.home.rest, namespace, &id.name).await?;
        let live = json.as_deref().map(|json| Arc::new(kind.served.read(json)));
        if let (Some(json), Some(live)) = (&json, &live)
            && live.marks.initiator.as_ref() == Some(&link.name)
        {
            kind.store.keep(json.as_bytes())?;
        } else if let Some(cached) = cached {
            // Or the next run would believe in it again, until the watch catches up.
            kind.store.evict_if(&key, |now| now.resource_version == cached.resource_version);
        }
        self.looked.insert(id.clone(), live);
        Ok(())
    }
}
