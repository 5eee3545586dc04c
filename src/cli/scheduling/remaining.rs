//! Finds what a draining member still has, and asks the scheduler which of it will leave.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use kube::Resource;

use crate::{
    api::{DeletionPolicy, InstanceDeployment, InstanceMirror, InstancePool, Scheduling, labels, names},
    cli::{instance, status::rollout},
    initiator::instances::{
        dependencies,
        mirrors::{self, DeferredRemoval, Mirrors, Policies},
    },
    model::{Instance, Mirror},
    pool::{self, Pool},
    runtime::{clock, path::Path, rest::Rest, store::Key, stored::Meta},
    schedule::{self, Dependencies, Drain, Fleet},
};

/// Instances are named as `namespace/name`.
#[derive(Default)]
pub struct Remaining {
    pub moving: Vec<String>,
    /// Each with the reason why it cannot move.
    pub staying: Vec<(String, String)>,
    /// Those that have moved, and whose removal the member cannot confirm while it is not ready.
    pub unconfirmed: Vec<String>,
    /// For those that move and are at a stage's gate: the command that passes it.
    pub gates: Vec<String>,
}

impl Remaining {
    pub async fn find(rest: &Rest, member: &str) -> anyhow::Result<Self> {
        let snapshot = Snapshot::read(rest).await?;
        let scheduling = snapshot.fleet.get(member).context("its MemberCluster was deleted")?.scheduling;
        ensure!(scheduling == Scheduling::Draining, "someone has set its spec.scheduling to {scheduling:?}");

        let mut drains = snapshot.drains(member);
        let mut remaining = Self::default();
        for (name, mirrors) in &snapshot.mirrors {
            let Some(mirror) = mirrors.get(member) else { continue };
            let shown = match &mirror.spec {
                Ok(spec) => format!("{}/{}", spec.source.namespace, spec.source.name),
                Err(_) => name.replacen('.', "/", 1),
            };
            if mirror.is_tombstone() && !snapshot.fleet.is_fresh(member) {
                remaining.unconfirmed.push(shown);
                continue;
            }
            let drain = drains.remove(name.as_str()).unwrap_or_else(moving);
            remaining.staying.extend(drain.obstacles.into_iter().map(|why| (shown.clone(), why)));
            if drain.is_moving {
                remaining.moving.push(shown);
                remaining.gates.extend(snapshot.instances.get(name).and_then(command_for_gate));
            }
        }
        Ok(remaining)
    }
}

struct Snapshot {
    fleet: Fleet,
    /// By the mirrors' name.
    mirrors: BTreeMap<String, Mirrors>,
    /// By their mirrors' name.
    instances: BTreeMap<String, Instance>,
    pools: BTreeMap<Key, Pool>,
}

impl Snapshot {
    async fn read(rest: &Rest) -> anyhow::Result<Self> {
        let fleet = instance::fleet(rest).await?;
        let in_outboxes = Path::all::<InstanceMirror>().labelled(&format!("{}={}", labels::BOX, labels::OUTBOX));
        let mut mirrors = BTreeMap::<_, Mirrors>::new();
        for mirror in instance::list::<Mirror>(rest, &in_outboxes).await? {
            if let Some(member) = names::member_of(&mirror.meta.namespace).map(str::to_owned) {
                mirrors.entry(mirror.meta.name.clone()).or_default().insert(member, Arc::new(mirror));
            }
        }
        // After the mirrors, so that an instance that is created meanwhile does not look as if it were missing.
        let instances = instance::list::<Instance>(rest, &Path::all::<InstanceDeployment>()).await?;
        let instances = instances
            .into_iter()
            .map(|instance| (names::mirror(&instance.meta.namespace, &instance.meta.name), instance))
            .collect();
        let pools = instance::list::<Pool>(rest, &Path::all::<InstancePool>()).await?;
        let pools = pools.into_iter().map(|pool| (pool.meta.key(), pool)).collect();
        Ok(Self { fleet, mirrors, instances, pools })
    }

    /// For each instance that runs on the member, by its mirrors' name. One that stays keeps its dependencies there.
    fn drains(&self, member: &str) -> BTreeMap<&str, Drain> {
        let mut drains = BTreeMap::new();
        for (name, mirrors) in &self.mirrors {
            if mirrors.get(member).is_some_and(|mirror| !mirror.is_tombstone()) {
                drains.insert(name.as_str(), self.drain(name, mirrors, member));
            }
        }
        let blocked = drains.iter().filter(|(_, drain)| !drain.obstacles.is_empty());
        let mut staying: Vec<_> = blocked.filter_map(|(name, _)| self.instances.get(*name)).collect();
        while let Some(dependent) = staying.pop() {
            let Meta { namespace, name, .. } = &dependent.meta;
            for key in dependencies::dependencies_of(dependent) {
                if let Some(dependency) = self.instance(&key)
                    && dependencies::is_visible(dependency, namespace)
                    && Policies::of(dependency).deletion == DeletionPolicy::Delete
                    && let Some(drain) = drains.get_mut(names::mirror(&key.namespace, &key.name).as_str())
                    && drain.obstacles.is_empty()
                {
                    *drain = Drain::blocked(format!("{namespace}/{name} depends on it, and stays"));
                    staying.push(dependency);
                }
            }
        }
        drains
    }

    fn instance(&self, key: &Key) -> Option<&Instance> {
        self.instances.get(&names::mirror(&key.namespace, &key.name))
    }

    fn dependencies(&self, dependent: &Instance) -> Dependencies<'static> {
        let stored = |key| dependencies::as_stored(&dependent.meta.namespace, &key, self.instance(&key));
        let instances = dependencies::dependencies_of(dependent).into_iter().map(stored).collect();
        Dependencies { instances, ..Dependencies::default() }
    }

    fn drain(&self, mirror_name: &str, mirrors: &Mirrors, member: &str) -> Drain {
        let Some(instance) = self.instances.get(mirror_name) else {
            if mirrors.get(member).is_some_and(|mirror| DeferredRemoval::of(mirror).is_some()) {
                return moving();
            }
            return Drain::blocked("its instance is missing: see `fedsync prune`".to_owned());
        };
        if instance.meta.is_deleting() {
            return moving();
        }
        if let Some(claim) = instance.meta.labels.get(labels::CLAIM) {
            return Drain::blocked(format!("claim {claim} holds it, and a claimed instance never moves"));
        }
        if let Some(pool) = self.pool_of(instance) {
            return pool::why_it_stays_on(member, pool, &self.fleet).map_or_else(moving, Drain::blocked);
        }
        let spec = match instance::spec_of(instance) {
            Ok(spec) => spec,
            Err(unreadable) => return Drain::blocked(unreadable.to_string()),
        };
        let inputs = schedule::Inputs {
            spec,
            namespace: &instance.meta.namespace,
            name: &instance.meta.name,
            uid: &instance.meta.uid,
            generation: instance.meta.generation,
            revision: schedule::Revision::default(),
            versions: schedule::Versions::default(),
            fleet: &self.fleet,
            previous: &mirrors::previous(instance.status.as_ref(), mirrors),
            promotions: &[],
            deselected_from: &|_| 0,
            dependencies: &self.dependencies(instance),
            // The stand-ins stay as the controller has them.
            hearing: schedule::Hearing { since: clock::now(), notices_within: Duration::MAX },
            now: clock::now(),
        };
        inputs.drain(member)
    }

    fn pool_of(&self, instance: &Instance) -> Option<&Pool> {
        let owner = instance.meta.controller().filter(|owner| owner.kind == InstancePool::kind(&()))?;
        self.pools.get(&Key::new(&instance.meta.namespace, &owner.name))
    }
}

fn command_for_gate(instance: &Instance) -> Option<String> {
    let status = instance::current_status(instance)?;
    let stage = status.schedule.as_ref()?.awaited_promotions().find_map(|awaited| awaited.stage.as_deref())?;
    Some(rollout::promote_command(&instance.meta.namespace, &instance.meta.name, Some(stage), status.revision))
}

fn moving() -> Drain {
    Drain { is_moving: true, obstacles: Vec::new() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        runtime::store::Cached,
        schedule::{Member, Reach},
    };

    #[test]
    fn a_stages_gate_is_named_with_the_command_that_passes_it() {
        let command = |awaited: Value| {
            let status = json!({"observedGeneration": 1, "revision": 2, "schedule": {"awaitedPromotion": awaited}});
            let instance = json!({"metadata": {"namespace": "a", "name": "web", "generation": 1}, "status": status});
            command_for_gate(&Instance::read(&instance.to_string()))
        };
        let at_gate = command(json!({"hash": "h", "message": "m", "stage": "prod"}));
        assert_eq!(at_gate.as_deref(), Some("fedsync promote web -n a --stage prod --revision 2"));
        assert_eq!(command(json!({"hash": "h", "message": "m"})), None);
    }

    #[test]
    fn a_dependency_that_could_move_stays_with_a_dependent_that_cannot() {
        let member = |scheduling| Member { reach: Reach::Fresh, has_outbox: true, scheduling, ..Member::default() };
        let members = [("bob".into(), member(Scheduling::Draining)), ("carol".into(), member(Scheduling::Open))];
        let (mut mirrors, mut instances) = (BTreeMap::new(), BTreeMap::new());
        let picking = json!([{"selector": {}, "pick": 1}]);
        let specs: [(&str, &str, Value); 4] = [
            ("a", "app", json!({"parties": [{"cluster": "bob"}], "dependsOn": [{"name": "operator"}]})),
            ("a", "operator", json!({"parties": picking})),
            (
                "b",
                "stranger",
                json!({"parties": [{"cluster": "bob"}], "dependsOn": [{"namespace": "a", "name": "own"}]}),
            ),
            ("a", "own", json!({"parties": picking})),
        ];
        for (namespace, name, spec) in specs {
            let instance = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
            instances.insert(names::mirror(namespace, name), Instance::read(&instance.to_string()));
            let mirror = Mirror::read(&json!({"spec": crate::api::InstanceMirrorSpec::default()}).to_string());
            mirrors.insert(names::mirror(namespace, name), Mirrors::from([("bob".into(), Arc::new(mirror))]));
        }
        let snapshot = Snapshot { fleet: Fleet::from_iter(members), mirrors, instances, pools: BTreeMap::new() };
        let drains = snapshot.drains("bob");
        assert_eq!(drains["a.operator"], Drain::blocked("a/app depends on it, and stays".to_owned()));
        assert_eq!(drains["a.own"], moving());
    }
}
