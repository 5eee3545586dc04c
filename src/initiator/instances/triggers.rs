//! Queues the instances that each change in a cache concerns. Indexes find them, so no change looks at every instance.

mod inputs;
mod news;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use self::inputs::{Input, inputs, inputs_met_by, selected_keys};
use super::{
    dependencies::Relations,
    gathering::{Gathering, News},
    reconcile::InstanceLoop,
};
use crate::{
    api::{Propagated, PropagatedKind, labels, names},
    chart::kept,
    initiator::fleet::MemberChange,
    link::inspection::slot,
    model::{Instance, Mirror},
    runtime::{
        queue::Queue,
        store::{Index, Key, Store},
        stored::Meta,
    },
};

pub struct Triggers {
    queue: Arc<Queue<Key>>,
    gathering: Arc<Gathering>,
    mirrors: Arc<Store<Mirror>>,
    /// By their name: the mirrors whose members have yet to answer.
    awaited: Index<String, Mirror>,
    instances: Arc<Store<Instance>>,
    readers: Index<Input, Instance>,
    /// By the keys of each `matchLabels` of theirs. Many instances select by the same few.
    by_selected_keys: Index<Vec<String>, Instance>,
    relations: Arc<Relations>,
    has_started: AtomicBool,
}

impl Triggers {
    /// The caches call the result for as long as it lives.
    pub fn listen(instance_loop: &Arc<InstanceLoop>) -> Arc<Self> {
        let InstanceLoop { queue, instances, fleet, history, shares, outboxes, statuses, .. } = &**instance_loop;
        let triggers = Arc::new(Self {
            queue: queue.clone(),
            gathering: instance_loop.gathering.clone(),
            mirrors: outboxes.mirrors.clone(),
            awaited: outboxes
                .mirrors
                .index(|key, mirror| if news::is_awaited(mirror) { vec![key.name.clone()] } else { Vec::new() }),
            instances: instances.clone(),
            readers: instances.index(inputs),
            by_selected_keys: instances.index(|_, instance| selected_keys(instance)),
            relations: instance_loop.surroundings.relations.clone(),
            has_started: AtomicBool::new(false),
        });
        instances.route(instance_loop, instance_changed);
        instances.route(&triggers, Self::queue_related);
        statuses.summaries.route(instance_loop, |instance_loop, key, old, new| {
            if !instance_loop.statuses.is_own_summary_write(key, old, new) {
                instance_loop.queue.add(key.clone());
            }
        });
        instance_loop.surroundings.promotions.route(&triggers, |triggers, key, _, _| triggers.queue.add(key.clone()));
        history.revisions.route(&triggers, |triggers, key, old, new| {
            if let (Some(deleted), None) = (old, new) {
                triggers.queue.add(Key::new(&key.namespace, &deleted.instance_name));
            }
        });
        outboxes.mirrors.route(&triggers, Self::mirror_changed);
        outboxes.companions.route(&triggers, |triggers, _, old, new| triggers.companion_changed(new.or(old)));
        shares.pieces.store.route(&triggers, |triggers, _, old, new| triggers.companion_changed(new.or(old)));
        shares.pieces.readers.route(&triggers, |triggers, key, _, new| {
            if let (Some(member), None) = (names::member_of(&key.name), new) {
                triggers.queue_those_on(member);
            }
        });
        shares.charts.renderings().route(&triggers, |triggers, _, old, new| triggers.rendering_changed(new.or(old)));
        shares.propagated.config_maps.route(&triggers, |triggers, key, _, _| {
            triggers.propagated_changed(PropagatedKind::ConfigMap, key);
        });
        shares.propagated.secrets.route(&triggers, |triggers, key, _, _| {
            triggers.propagated_changed(PropagatedKind::Secret, key);
        });
        let weak = Arc::downgrade(&triggers);
        fleet.on_change(move |change| {
            if let Some(triggers) = weak.upgrade() {
                triggers.member_changed(change);
            }
        });
        triggers
    }

    /// Call it before the first run. Until then every instance is in the queue anyway, from its own listing, and
    /// queueing it again for each member that is listed would take members times instances.
    pub fn start(&self) {
        self.has_started.store(true, Ordering::SeqCst);
    }

    fn queue_readers(&self, input: &Input) {
        if !self.has_started.load(Ordering::SeqCst) {
            return;
        }
        for instance in self.readers.keys(input) {
            self.gathering.queue(instance, News::Change);
        }
    }

    fn queue_related(&self, key: &Key, old: Option<&Instance>, new: Option<&Instance>) {
        if !self.has_started.load(Ordering::SeqCst) {
            return;
        }
        for related in self.relations.instance_changed(key, old, new) {
            self.queue.add(related);
        }
    }

    fn member_changed(&self, change: &MemberChange) {
        self.queue_readers(&Input::Member(change.name.to_owned()));
        self.queue_readers(&Input::EveryMember);
        let selected_keys = self.by_selected_keys.values();
        for labels in &change.labels {
            for input in inputs_met_by(labels, &selected_keys) {
                self.queue_readers(&input);
            }
        }
        // These include the instances that it is leaving, and those that are missing.
        self.queue_those_on(change.name);
    }

    fn queue_those_on(&self, member: &str) {
        for (key, mirror) in self.mirrors.in_namespace(&names::outbox(member)) {
            if let Some(instance) = instance_of(&key.name, Some(&mirror)) {
                self.gathering.queue(instance, News::Change);
            }
        }
    }

    fn mirror_changed(&self, key: &Key, old: Option<&Mirror>, new: Option<&Mirror>) {
        if slot::only_announces(old, new) {
            return;
        }
        let Some(instance) = instance_of(&key.name, new.or(old)) else { return };
        let news = news::of(old, new, || self.awaited.count(&key.name));
        let related =
            if news == News::Details { Vec::new() } else { self.relations.mirror_changed(&instance, old, new) };
        self.gathering.queue(instance, news);
        for instance in related {
            self.gathering.queue(instance, news);
        }
    }

    /// For a companion Secret or a piece.
    fn companion_changed(&self, secret: Option<&Meta>) {
        let Some(secret) = secret else { return };
        let Some(mirror_name) = secret.annotations.get(labels::MIRROR) else { return };
        let mirror = self.mirrors.get(&Key::new(&secret.namespace, mirror_name));
        if let Some(instance) = instance_of(mirror_name, mirror.as_deref()) {
            self.gathering.queue(instance, News::Change);
        }
    }

    fn rendering_changed(&self, secret: Option<&Meta>) {
        let Some(secret) = secret else { return };
        let prefix = kept::prefix_of(&secret.name);
        self.queue_readers(&Input::Chart(Key::new(&secret.namespace, prefix)));
        // An instance that has dropped its chart still keeps the renderings of its earlier revisions.
        if let Some(name) = secret.labels.get(labels::RENDERING_OF) {
            let instance = Key::new(&secret.namespace, name);
            if self.instances.get(&instance).is_some() {
                self.queue.add(instance);
            }
        }
    }

    fn propagated_changed(&self, kind: PropagatedKind, object: &Key) {
        let propagated = Propagated { kind, name: object.name.clone() };
        self.queue_readers(&Input::Propagated(object.namespace.clone(), propagated));
    }
}

fn instance_changed(instance_loop: &InstanceLoop, key: &Key, old: Option<&Instance>, new: Option<&Instance>) {
    let generation = |instance: Option<&Instance>| instance.map(|instance| instance.meta.generation);
    // The next run decides by these, so the loop's own write of them is news too.
    let revisions = |instance: Option<&Instance>| {
        let status = instance?.status.as_ref()?;
        Some([status.revision, status.last_available_revision, status.rolled_back_revision])
    };
    if generation(old) != generation(new) {
        instance_loop.queue.reset_and_add(key.clone());
    } else if revisions(old) != revisions(new) || !instance_loop.statuses.is_own_status_write(key, old, new) {
        instance_loop.queue.add(key.clone());
    }
}

/// The instance that a mirror's name stands for. Only a name that was cut to fit needs the mirror to tell.
fn instance_of(mirror_name: &str, mirror: Option<&Mirror>) -> Option<Key> {
    if let Some(Ok(spec)) = mirror.map(|mirror| &mirror.spec)
        && names::mirror(&spec.source.namespace, &spec.source.name) == mirror_name
    {
        return Some(Key::new(&spec.source.namespace, &spec.source.name));
    }
    let (namespace, name) = mirror_name.split_once('.')?;
    Some(Key::new(namespace, name))
}
