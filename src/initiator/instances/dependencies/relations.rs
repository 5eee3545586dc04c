//! Shows a run its instance's dependencies, and finds the instances that another's change concerns.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    decided::Decided,
    graph::{self, Graph},
    standing,
};
use crate::{
    api::{self, Reason, Schedule, names},
    initiator::{
        fleet::FleetCache,
        instances::mirrors::{self, Mirrors},
    },
    model::{Instance, Mirror},
    problem::Problem,
    runtime::{
        leadership::{Leadership, TermLocal},
        store::{Key, Store},
        stored::Meta,
    },
    schedule::{Dependency, Dependents},
};

pub struct Relations {
    graph: Graph,
    fleet: FleetCache,
    /// The last decision on each instance that has dependents. Under load its status can be a minute behind.
    decisions: TermLocal<HashMap<Key, Arc<Decided>>>,
    /// The dependents that wait for a dependency, or are just finding out. No report on one matters to the others.
    waiting: Mutex<BTreeSet<Key>>,
}

/// What a run asks.
impl Relations {
    pub fn new(
        leadership: &Leadership,
        instances: Arc<Store<Instance>>,
        mirrors: Arc<Store<Mirror>>,
        fleet: FleetCache,
    ) -> Self {
        let graph = Graph::new(instances, mirrors);
        Self { graph, fleet, decisions: TermLocal::new(leadership), waiting: Mutex::default() }
    }

    /// The instances that `dependent` lists in `depends_on`. It fails if they lead back to it.
    pub fn dependencies(
        &self,
        dependent: &Key,
        depends_on: &[api::Dependency],
    ) -> Result<Vec<Dependency<'_>>, Problem> {
        if depends_on.is_empty() {
            return Ok(Vec::new());
        }
        self.graph.check_for_cycle(dependent)?;
        self.waiting.lock().insert(dependent.clone());
        let keys = graph::keys_of(&dependent.namespace, depends_on);
        Ok(keys.iter().map(|key| self.dependency(&dependent.namespace, key)).collect())
    }

    /// Those that keep the instance `key`, whose mirrors are `own`, on its clusters.
    pub fn dependents(&self, key: &Key, own: &Mirrors) -> Dependents {
        self.graph.dependents_beside(key, own)
    }

    /// The decision is read before any mirror, and is noted after they are written. So no mirror is older than it.
    fn dependency(&self, namespace: &str, key: &Key) -> Dependency<'_> {
        let Some(instance) = self.graph.visible(key, namespace) else { return standing::out_of_sight(namespace, key) };
        let stored = || Arc::new(Decided::stored(&instance));
        let decided = self.decisions.lock().entry(key.clone()).or_insert_with(stored).clone();
        let fleet = self.fleet.snapshot_for(key);
        let mirror_name = names::mirror(&key.namespace, &key.name);
        let on = move |cluster: &str| {
            let mirror = self.graph.mirrors.get(&Key::new(&names::outbox(cluster), &mirror_name));
            standing::standing(&instance.meta, &decided, cluster, mirror.as_deref(), &fleet)
        };
        Dependency { name: graph::name_from(namespace, key), on: Box::new(on) }
    }
}

/// Whom a change concerns, besides the instance that it is about.
impl Relations {
    /// Call it once the mirrors are written. `unwritten` are the clusters where that failed.
    pub fn decision_made(&self, instance: &Meta, schedule: &Schedule, unwritten: &BTreeSet<String>) -> Vec<Key> {
        let key = instance.key();
        let waits = schedule.groups.iter().any(|group| group.held_by == Some(Reason::AwaitingDependency));
        if !waits && schedule.omitted_parties == 0 {
            self.waiting.lock().remove(&key);
        }
        let dependents = self.graph.dependents.keys(&key);
        if dependents.is_empty() {
            self.decisions.lock().remove(&key);
            return Vec::new();
        }
        let decided = Arc::new(Decided::new(instance, schedule, unwritten));
        let before = self.decisions.lock().insert(key, decided.clone());
        if before == Some(decided) { Vec::new() } else { dependents }
    }

    /// A change in the graph can make or break a cycle, and each instance on that depends on the one that has changed.
    pub fn instance_changed(&self, key: &Key, old: Option<&Instance>, new: Option<&Instance>) -> Vec<Key> {
        if new.is_none() {
            self.decisions.lock().remove(key);
            self.waiting.lock().remove(key);
        }
        let place_in_graph = |instance: &Instance| {
            (graph::dependencies_of(instance), mirrors::is_shared(instance), instance.meta.is_deleting())
        };
        if old.map(place_in_graph) == new.map(place_in_graph) {
            return Vec::new();
        }
        let mut concerned = self.graph.all_dependents(key);
        concerned.extend(old.into_iter().chain(new).flat_map(graph::dependencies_of));
        concerned
    }

    /// For more than a report's details. The mirror is one of the instance `key`.
    pub fn mirror_changed(&self, key: &Key, old: Option<&Mirror>, new: Option<&Mirror>) -> Vec<Key> {
        let mut concerned = self.graph.dependents.keys(key);
        if !concerned.is_empty() {
            let waiting = self.waiting.lock();
            concerned.retain(|dependent| waiting.contains(dependent));
        }
        if let Some(old) = old
            && new.is_none_or(|new| new.is_tombstone() != old.is_tombstone())
        {
            concerned.extend(graph::recorded_in(old));
            concerned.extend(self.graph.instances.get(key).as_deref().map(graph::dependencies_of).unwrap_or_default());
        }
        concerned
    }
}
