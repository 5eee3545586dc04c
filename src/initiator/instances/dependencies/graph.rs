//! Who depends on whom. An instance's spec says so and, once it has gone, the mirrors that it has left behind.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use crate::{
    api::{Dependency, Reason},
    initiator::instances::mirrors::{self, DeferredRemoval, Mirrors, Policies},
    model::{Instance, Mirror},
    problem::Problem,
    runtime::store::{Index, Key, Store},
    schedule::{Dependent, Dependents},
};

/// The most instances that a message lists on the way round a cycle.
const SHOWN_OF_A_CYCLE: usize = 8;

pub struct Graph {
    pub instances: Arc<Store<Instance>>,
    pub mirrors: Arc<Store<Mirror>>,
    /// By the instances that they depend on.
    pub dependents: Index<Key, Instance>,
    /// Tombstones and deferred removals, by the instances that theirs depended on.
    leaving: Index<Key, Mirror>,
}

impl Graph {
    pub fn new(instances: Arc<Store<Instance>>, mirrors: Arc<Store<Mirror>>) -> Self {
        let dependents = instances.index(|_, instance| dependencies_of(instance));
        let leaving = mirrors.index(|_, mirror| recorded_in(mirror));
        Self { instances, mirrors, dependents, leaving }
    }

    /// The instance `key`, if one in `namespace` may depend on it.
    pub fn visible(&self, key: &Key, namespace: &str) -> Option<Arc<Instance>> {
        self.instances.get(key).filter(|instance| is_visible(instance, namespace))
    }

    fn dependencies(&self, key: &Key) -> Vec<Key> {
        if let Some(instance) = self.instances.get(key) {
            return dependencies_of(&instance);
        }
        let left_behind = mirrors::of_instance(&self.mirrors, key);
        let recorded: BTreeSet<_> = left_behind.values().flat_map(|mirror| recorded_in(mirror)).collect();
        recorded.into_iter().collect()
    }

    /// Those that depend on `key`, directly or through others.
    pub fn all_dependents(&self, key: &Key) -> Vec<Key> {
        reachable(key, |key| self.dependents.keys(key)).into_keys().collect()
    }

    /// Fails if the instance depends on itself. A dependency that it may not have closes no cycle, since that would tell
    /// of an instance which is not shared.
    pub fn check_for_cycle(&self, key: &Key) -> Result<(), Problem> {
        let reached_from = reachable(key, |dependent| {
            let mut dependencies = self.instances.get(dependent).as_deref().map(dependencies_of).unwrap_or_default();
            dependencies.retain(|dependency| self.visible(dependency, &dependent.namespace).is_some());
            dependencies
        });
        let Some(last) = reached_from.get(key) else { return Ok(()) };
        let backwards = std::iter::successors(Some(last), |step| reached_from.get(*step));
        let between: Vec<_> = backwards.take_while(|step| *step != key).collect();

        let mut names = vec![key.name.clone()];
        for step in between.iter().rev().take(SHOWN_OF_A_CYCLE) {
            let is_visible = self.visible(step, &key.namespace).is_some();
            names.push(if is_visible { name_from(&key.namespace, step) } else { "(not shared)".to_owned() });
        }
        if between.len() > SHOWN_OF_A_CYCLE {
            names.push(format!("({} more)", between.len() - SHOWN_OF_A_CYCLE));
        }
        names.push(key.name.clone());
        Err(Problem::failed(Reason::Invalid, format!("spec.dependsOn makes a cycle: {}", names.join(" -> "))))
    }

    /// Those that still have a mirror on a cluster where the instance `key` runs. `own` are its mirrors. One that it
    /// depends on in turn does not count, since each would wait for the other.
    pub fn dependents_beside(&self, key: &Key, own: &Mirrors) -> Dependents {
        let needed = reachable(key, |key| self.dependencies(key));
        let is_shared = self.is_shared(key, own);
        let mut found = Dependents::default();
        for dependent in self.direct_dependents(key) {
            let is_in_other_namespace = dependent.namespace != key.namespace;
            if needed.contains_key(&dependent) || (is_in_other_namespace && !is_shared) {
                continue;
            }
            let is_deleted = self.instances.get(&dependent).is_none_or(|instance| instance.meta.is_deleting());
            for (cluster, mirror) in mirrors::of_instance(&self.mirrors, &dependent) {
                if own.get(&cluster).is_some_and(|own| !own.is_tombstone()) {
                    let name = name_from(&key.namespace, &dependent);
                    let is_leaving = is_deleted || mirror.is_tombstone();
                    found.0.entry(cluster).or_default().push(Dependent { name, is_leaving, is_in_other_namespace });
                }
            }
        }
        found
    }

    /// What a mirror has recorded counts only once its instance has gone, so that an edit can end a wait.
    fn direct_dependents(&self, key: &Key) -> BTreeSet<Key> {
        let leaving = self.leaving.get(key).into_iter().filter_map(|(_, mirror)| {
            let source = &mirror.spec.as_ref().ok()?.source;
            Some(Key::new(&source.namespace, &source.name))
        });
        let gone = leaving.filter(|dependent| self.instances.get(dependent).is_none());
        gone.chain(self.dependents.keys(key)).collect()
    }

    fn is_shared(&self, key: &Key, own: &Mirrors) -> bool {
        match self.instances.get(key) {
            Some(instance) => mirrors::is_shared(&instance),
            None => own.values().filter_map(|mirror| DeferredRemoval::of(mirror)).any(|removal| removal.is_shared),
        }
    }
}

/// Whether an instance in `namespace` may depend on this one.
pub fn is_visible(instance: &Instance, namespace: &str) -> bool {
    instance.meta.namespace == namespace || mirrors::is_shared(instance)
}

/// What messages for `namespace` call the instance.
pub fn name_from(namespace: &str, instance: &Key) -> String {
    if instance.namespace == namespace {
        return instance.name.clone();
    }
    format!("{}/{}", instance.namespace, instance.name)
}

/// `dependencies` are those of an instance in `namespace`.
pub fn keys_of(namespace: &str, dependencies: &[Dependency]) -> Vec<Key> {
    let key =
        |dependency: &Dependency| Key::new(dependency.namespace.as_deref().unwrap_or(namespace), &dependency.name);
    dependencies.iter().map(key).collect()
}

pub fn dependencies_of(instance: &Instance) -> Vec<Key> {
    keys_of(&instance.meta.namespace, &Policies::of(instance).depends_on)
}

/// The dependencies that a tombstone or a deferred removal has recorded.
pub fn recorded_in(mirror: &Mirror) -> Vec<Key> {
    let Ok(spec) = &mirror.spec else { return Vec::new() };
    match DeferredRemoval::of(mirror) {
        Some(removal) => keys_of(&spec.source.namespace, &removal.policies.depends_on),
        None => keys_of(&spec.source.namespace, &spec.depends_on),
    }
}

/// All that `next` leads to from `start`, each with the one before it on a shortest way. `start` is among them only if
/// there is a cycle.
fn reachable(start: &Key, next: impl Fn(&Key) -> Vec<Key>) -> BTreeMap<Key, Key> {
    let mut reached_from = BTreeMap::new();
    let mut frontier = VecDeque::from([start.clone()]);
    while let Some(from) = frontier.pop_front() {
        for key in next(&from) {
            if !reached_from.contains_key(&key) {
                reached_from.insert(key.clone(), from.clone());
                frontier.push_back(key);
            }
        }
    }
    reached_from
}
