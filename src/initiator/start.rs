//! Starts the initiator: routes each change to the instances and members that it concerns.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use super::{caches::Caches, fleet::Registered, liveness::Beat, members, reconcile};
use crate::{
    api::{ConditionType, InstanceDeploymentSpec, InstanceMirrorStatus, Phase, PropagatedKind, labels, names},
    chart::Sources,
    runtime::{
        conditions,
        metrics::{self, Reading, Source},
        rest::Rest,
        store::Key,
        stored::{Instance, Mirror},
        watch::Pace,
    },
};

const INSTANCE_WORKERS: usize = 8;
const MEMBER_WORKERS: usize = 4;
/// A run looks at every party, so the reports that change no phase share one in this time.
const GATHER: Duration = Duration::from_millis(200);

/// The initiator's caches, which [`run`] fills. A listener that is added later hears of a change after the initiator.
pub fn caches(rest: Rest, pace: Pace, name: String, charts: Sources) -> Arc<Caches> {
    let caches = Arc::new(Caches::new(rest, pace, name, charts));
    listen(&caches);
    caches
}

/// Runs the initiator half. `ready` is called once its caches are filled.
pub async fn run(caches: Arc<Caches>, ready: impl FnOnce()) -> Infallible {
    metrics::register(Arc::downgrade(&caches) as Weak<dyn Source>);
    let work = async {
        caches.synced().await;
        ready();
        tokio::select! {
            never = caches.queue.run(INSTANCE_WORKERS, |key, turn| reconcile::run(caches.clone(), key, turn)) => never,
            never = caches.member_queue.run(MEMBER_WORKERS, |name, _| members::run(caches.clone(), name)) => never,
        }
    };
    tokio::select! {
        never = caches.watch() => never,
        never = work => never,
    }
}

fn listen(caches: &Arc<Caches>) {
    caches.instances.route(caches, |caches, key, old: Option<&Instance>, new| {
        // A run decides by these, so its own change of them is news.
        let record = |instance: Option<&Instance>| {
            let status = instance?.status.as_ref()?;
            Some((status.revision, status.last_available_revision, status.rolled_back_revision))
        };
        match old.map(|old| old.meta.generation) == new.map(|new| new.meta.generation) {
            true if record(old) == record(new) && caches.status_echoes.is_echo(key, old, new) => {}
            true => caches.queue.add(key.clone()),
            false => caches.queue.add_afresh(key.clone()),
        }
    });
    caches.summaries.route(caches, |caches, key, old, new| {
        if !caches.summary_echoes.is_echo(key, old, new) {
            caches.queue.add(key.clone());
        }
    });
    caches.revisions.route(caches, |caches, key, old, new| {
        if let (Some(gone), None) = (old, new) {
            caches.queue.add(Key::new(&key.namespace, &gone.instance.0));
        }
    });
    caches.mirrors.route(caches, |caches, key, old, new| {
        match instance_of(&key.name, new.or(old)) {
            Some(instance) if old.zip(new).is_some_and(is_detail) => caches.queue.add_within(instance, GATHER),
            Some(instance) => caches.queue.add(instance),
            None => {}
        }
        let orphaned =
            names::member_of(&key.namespace).filter(|member| caches.members.get(&Key::new("", member)).is_none());
        orphaned.into_iter().for_each(|member| caches.member_queue.add(member.to_owned()));
    });
    caches.companions.route(caches, |caches, key, old, new| {
        let Some(name) = new.or(old).and_then(|secret| secret.annotations.get(labels::MIRROR)) else { return };
        let mirror = caches.mirrors.get(&Key::new(&key.namespace, name));
        instance_of(name, mirror.as_deref()).into_iter().for_each(|instance| caches.queue.add(instance));
    });
    caches.renderings.route(caches, |caches, key, old, new| {
        let Some(secret) = new.or(old) else { return };
        let owner = secret.owner_references.first().map(|owner| owner.name.as_str());
        let instance = owner.or(secret.labels.get(labels::RENDERING_OF));
        instance.into_iter().for_each(|instance| caches.queue.add(Key::new(&key.namespace, instance)));
    });
    caches.members.route(caches, |caches, key, _: Option<&Registered>, _| caches.member_changed(&key.name));
    caches.outboxes.route(caches, |caches, key, _, _| {
        names::member_of(&key.name).into_iter().for_each(|member| caches.member_changed(member));
    });
    caches.leases.route(caches, |caches, key, old, new| {
        // A Lease that is only listed may be years old. One that is seen to change has a member behind it.
        if let (Some(member), Some(old), Some(new)) = (names::member_of(&key.namespace), old, new)
            && new.renewed.is_some()
            && old.renewed != new.renewed
        {
            caches.heard(member, new);
        }
    });
    caches.config_maps.route(caches, |caches, key, _, _| caches.shared_changed(PropagatedKind::ConfigMap, key));
    caches.secrets.route(caches, |caches, key, _, _| caches.shared_changed(PropagatedKind::Secret, key));
}

/// Whether all that has changed is a report's counts, addresses or words.
fn is_detail((old, new): (&Mirror, &Mirror)) -> bool {
    old.meta.is_same_but_for_version(&new.meta)
        && old.meta.generation == new.meta.generation
        && old.status.as_ref().zip(new.status.as_ref()).is_some_and(|(old, new)| {
            let states = |status: &InstanceMirrorStatus| -> Vec<_> {
                status.parties.iter().map(|party| (party.role.clone(), party.phase, party.reason)).collect()
            };
            (&old.digest, old.serial, old.phase, old.reason) == (&new.digest, new.serial, new.phase, new.reason)
                && states(old) == states(new)
        })
}

/// The instance that a mirror's name stands for. Only a name that was cut needs the mirror to tell.
fn instance_of(name: &str, mirror: Option<&Mirror>) -> Option<Key> {
    let source = mirror.and_then(|mirror| mirror.spec.as_ref().ok()).map(|spec| &spec.source);
    let stated = source.filter(|source| names::mirror(&source.namespace, &source.name) == name);
    let (namespace, name) = stated.map(|source| (&*source.namespace, &*source.name)).or(name.split_once('.'))?;
    Some(Key::new(namespace, name))
}

impl Caches {
    fn requeue(&self, concerned: impl Fn(&Key, &InstanceDeploymentSpec) -> bool) {
        let instances =
            self.instances.matching(|key, instance| instance.spec.as_ref().is_ok_and(|spec| concerned(key, spec)));
        instances.into_iter().for_each(|(key, _)| self.queue.add(key));
    }

    fn member_changed(&self, member: &str) {
        self.forget_fleet();
        self.member_queue.add(member.to_owned());
        if self.listening().is_zero() {
            // Every instance and mirror is queued by its own first listing.
            return;
        }
        self.requeue(|_, spec| {
            spec.parties.iter().any(|party| party.cluster.as_ref().is_none_or(|name| name == member))
        });
        let outbox = names::outbox(member);
        for (key, mirror) in self.mirrors.matching(|key, _| key.namespace == outbox) {
            instance_of(&key.name, Some(&mirror)).into_iter().for_each(|instance| self.queue.add(instance));
        }
    }

    fn shared_changed(&self, kind: PropagatedKind, object: &Key) {
        self.requeue(|key, spec| {
            key.namespace == object.namespace
                && spec
                    .workload
                    .propagate
                    .iter()
                    .chain(&spec.token_source())
                    .any(|p| p.kind == kind && p.name == object.name)
        });
    }

    fn heard(&self, member: &str, beat: &Beat) {
        let Some(registered) = self.members.get(&Key::new("", member)) else { return };
        let before = self.beats.lock().insert(member.to_owned(), (beat.clone(), Instant::now()));
        let is_ready = registered
            .status
            .as_ref()
            .is_some_and(|status| conditions::holds(&status.conditions, ConditionType::Ready));
        // A ready member has a timer running, and a changed version can wait for that.
        if !is_ready || before.is_none() {
            self.member_queue.add(member.to_owned());
        }
    }
}

impl Source for Caches {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        let summaries = self.summaries.all();
        let rows =
            || summaries.iter().filter_map(|(_, summary)| summary.status.as_ref()).flat_map(|status| &status.parties);
        for phase in Phase::ALL {
            let count = rows().filter(|row| row.report.phase == phase).count();
            report(Reading::Parties, &phase.to_string(), count.try_into().unwrap_or(i64::MAX));
        }
        let fleet = self.fleet();
        for name in fleet.0.keys() {
            report(Reading::MemberReady, name, fleet.is_fresh(name).into());
            let age = self.beats.lock().get(name).map_or(self.listening(), |(_, at)| at.elapsed());
            report(Reading::HeartbeatAge, name, age.as_secs().try_into().unwrap_or(i64::MAX));
        }
    }
}
