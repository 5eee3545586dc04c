//! Keeps a stored rendering while a revision or a mirror could need it. Each lists the revisions that have used it.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::stored;
use crate::{
    api::labels,
    initiator::{caches::Caches, deliver, history, reconcile::Run},
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::Write,
        store::Key,
        stored::Meta,
    },
};

pub struct Needed {
    /// The revision that runs.
    pub revision: i64,
    /// The renderings that it uses now.
    pub names: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
enum Fate {
    Stay,
    /// Own it, and list these revisions on it.
    Note(BTreeSet<i64>),
    Delete,
}

/// It is on its way out with an earlier instance of this name, so nothing may come to depend on it.
pub fn is_leftover(secret: &Meta, instance: &Meta) -> bool {
    secret.owner_references.first().is_some_and(|owner| owner.uid != instance.uid)
}

pub fn stored(caches: &Caches, instance: &Meta) -> Vec<Arc<Meta>> {
    let near = caches.renderings.prefixed(&stored::prefix(&instance.name)).into_iter();
    near.filter(|(key, _)| key.namespace == instance.namespace).map(|(_, secret)| secret).collect()
}

/// `alive` are the revisions that are kept or that a mirror runs.
fn fate(secret: &Meta, needed: &Needed, alive: &BTreeSet<i64>) -> Fate {
    let listed = secret.annotations.get(labels::REVISIONS).unwrap_or_default().split(',');
    let mut users: BTreeSet<_> = listed.filter_map(|n| n.parse().ok()).filter(|n| alive.contains(n)).collect();
    // A restore from a backup drops the owner, and the revisions' numbers may start again.
    let is_restored = secret.owner_references.is_empty();
    let is_newly_used = (is_restored || needed.names.contains(&secret.name)) && users.insert(needed.revision);
    match (is_restored || is_newly_used, users.is_empty()) {
        (true, _) => Fate::Note(users),
        (false, true) => Fate::Delete,
        (false, false) => Fate::Stay,
    }
}

impl Run<'_> {
    /// Also stops the renderings that nothing waits for.
    pub(in crate::initiator) async fn keep_renderings(&mut self, instance: &Meta, needed: &Needed) {
        let mut own = stored(self.caches, instance);
        own.retain(|secret| !is_leftover(secret, instance));
        let is_stored = |name: &str| own.iter().any(|secret| secret.name == name);
        self.notes.renders.retain(|name| needed.names.contains(name) && !is_stored(name));
        if own.is_empty() {
            return;
        }
        let mirrors = self.mirrors();
        let running = mirrors.values().filter_map(|mirror| deliver::running(mirror)).map(|spec| spec.revision);
        let kept = self.caches.revisions_of(instance).into_iter().map(|revision| revision.number);
        let alive = running.chain(kept).chain([needed.revision]).collect();
        for secret in own {
            if let Err(failure) = self.settle(&secret, instance, fate(&secret, needed, &alive)).await {
                self.failed("a rendered chart", &failure);
            }
        }
    }

    async fn settle(&self, secret: &Meta, instance: &Meta, fate: Fate) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.renderings, &self.caches.rest);
        let path = Path::within::<Secret>(&secret.namespace).join(&secret.name);
        match fate {
            Fate::Note(users) => {
                let users = users.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
                let owners = [history::owner(instance)];
                let metadata = json!({"annotations": {labels::REVISIONS: users}, "ownerReferences": owners});
                found(store.write(rest, Write::Merge, &path, &json!({"metadata": metadata})).await).map(drop)
            }
            // After a failed write, a mirror or a revision may be missing from the caches.
            Fate::Delete if self.next.retry.is_none() => {
                store.delete(rest, &Key::new(&secret.namespace, &secret.name), &path, secret.same_object()).await
            }
            Fate::Delete | Fate::Stay => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rendering_lasts_as_long_as_a_revision_that_used_it() {
        let needed = Needed { revision: 5, names: ["used".to_owned()].into() };
        for (name, listed, is_owned, wanted) in [
            ("used", "1,5", true, Fate::Stay),
            ("used", "1,2", true, Fate::Note([2, 5].into())),
            ("other", "1,2", true, Fate::Stay),
            ("other", "5", true, Fate::Stay),
            ("other", "1,3", true, Fate::Delete),
            ("other", "40", false, Fate::Note([5].into())),
        ] {
            let secret = Meta {
                name: name.to_owned(),
                annotations: std::collections::BTreeMap::from([(labels::REVISIONS.into(), listed.into())]).into(),
                owner_references: is_owned.then(Default::default).into_iter().collect(),
                ..Meta::default()
            };
            assert_eq!(fate(&secret, &needed, &[2, 4, 5].into()), wanted, "{name} {listed}");
        }
    }
}
