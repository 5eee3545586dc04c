//! Reads outbox mirrors into as little memory as they need. There is one for each instance on each member, and those of
//! one instance have mostly the same manifests.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

use crate::{
    api::Json,
    model::Mirror,
    runtime::store::{Cached, Store},
};

/// Unused manifests are looked for when this many bytes of new ones have come, and a quarter of those in use.
const LEAST_GROWTH: usize = 64 << 10;

/// A cache in which equal manifests share their text.
pub fn new_cache() -> Arc<Store<Mirror>> {
    let manifests = Mutex::new(Manifests::default());
    Store::reading(move |json| {
        let mut mirror = Mirror::read(json);
        if let Ok(spec) = &mut mirror.spec {
            let mut manifests = manifests.lock();
            for object in &mut spec.objects {
                object.manifest = manifests.share(&object.manifest);
            }
            // A list that is read from JSON has room for four items at least, and most of these have one.
            spec.objects.shrink_to_fit();
            spec.roles.shrink_to_fit();
        }
        if let Some(report) = &mut mirror.status {
            report.parties.shrink_to_fit();
        }
        mirror
    })
}

#[derive(Default)]
struct Manifests {
    known: HashSet<Json>,
    /// How many more bytes may be added before the unused ones are dropped.
    room: usize,
}

impl Manifests {
    fn share(&mut self, manifest: &Json) -> Json {
        if let Some(known) = self.known.get(manifest) {
            return known.clone();
        }
        self.room = self.room.saturating_sub(manifest.text().len());
        if self.room == 0 {
            self.known.retain(Json::has_clones);
            self.room = LEAST_GROWTH + self.known.iter().map(|used| used.text().len()).sum::<usize>() / 4;
        }
        self.known.insert(manifest.clone());
        manifest.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{InstanceMirrorSpec, MirrorObject};

    #[test]
    fn mirrors_read_as_they_are_and_share_equal_manifests() {
        let cache = new_cache();
        let spec = InstanceMirrorSpec { objects: vec![MirrorObject::new(json!({"kind": "A"}))], ..Default::default() };
        let [bob, carol] = ["bob", "carol"].map(|outbox| {
            let json = json!({"metadata": {"name": "web", "namespace": outbox}, "spec": spec}).to_string();
            let cached = cache.keep(json.as_bytes()).unwrap();
            assert_eq!(*cached, Mirror::read(&json));
            cached.spec.as_ref().unwrap().objects[0].manifest.clone()
        });
        assert!(std::ptr::eq(bob.text(), carol.text()));
    }

    #[test]
    fn manifests_that_no_mirror_has_are_let_go_of() {
        let manifest = |number: usize| Json::from(json!({"number": number, "data": "x".repeat(1024)}));
        let mut manifests = Manifests::default();
        let used = manifests.share(&manifest(0));
        for number in 1..1000 {
            manifests.share(&manifest(number));
        }
        assert!(manifests.known.len() < 70, "{}", manifests.known.len());
        assert!(std::ptr::eq(manifests.share(&manifest(0)).text(), used.text()));
    }
}
