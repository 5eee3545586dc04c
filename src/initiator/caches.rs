//! Everything that the initiator watches on its own cluster.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    coordination::v1::Lease,
    core::v1::{ConfigMap, Namespace, Secret},
};
use parking_lot::Mutex;

use super::{
    charts::Renderer,
    deliver::Mirrors,
    fleet::{Fleet, Member, Registered},
    history::{self, Revision},
    liveness::Beat,
    reconcile::Notes,
};
use crate::{
    api::{
        InstanceDeployment, InstanceDeploymentStatus, InstanceMirror, InstanceSummary, InstanceSummaryStatus,
        MemberCluster, PropagatedKind, labels, names,
    },
    chart::Sources,
    render::Shared,
    runtime::{
        definition::Definition,
        echo::Echoes,
        metrics::QueueName,
        path::Path,
        queue::Queue,
        rest::Rest,
        store::{Health, Key, Store},
        stored::{Instance, Meta, Mirror, Summary},
        watch::{Pace, follow},
    },
};

pub struct Caches {
    pub rest: Rest,
    pub pace: Pace,
    /// This cluster's name.
    pub name: String,
    pub instances: Arc<Store<Instance>>,
    pub crd: Definition,
    pub summaries: Arc<Store<Summary>>,
    pub status_echoes: Echoes<InstanceDeploymentStatus>,
    pub summary_echoes: Echoes<InstanceSummaryStatus>,
    pub revisions: Arc<Store<Revision>>,
    pub mirrors: Arc<Store<Mirror>>,
    pub companions: Arc<Store<Meta>>,
    pub members: Arc<Store<Registered>>,
    pub outboxes: Arc<Store<Meta>>,
    pub leases: Arc<Store<Beat>>,
    pub config_maps: Arc<Store<Shared>>,
    pub secrets: Arc<Store<Shared>>,
    pub renderings: Arc<Store<Meta>>,
    pub renderer: Arc<Renderer>,
    pub queue: Arc<Queue<Key>>,
    pub member_queue: Arc<Queue<String>>,
    pub notes: Mutex<HashMap<Key, Notes>>,
    /// Each member's last heartbeat, and when it arrived.
    pub beats: Mutex<HashMap<String, (Beat, Instant)>>,
    /// Members that are gone, and when their access was ended.
    pub revoked: Mutex<HashMap<String, Instant>>,
    /// Built when it is asked for, and dropped when a member changes.
    fleet: Mutex<Option<Arc<Fleet>>>,
    synced_at: OnceLock<Instant>,
}

impl Caches {
    pub fn new(rest: Rest, pace: Pace, name: String, charts: Sources) -> Self {
        Self {
            rest,
            pace,
            name,
            instances: Store::new(),
            crd: Definition::of::<InstanceDeployment>(),
            summaries: Store::new(),
            status_echoes: Echoes::default(),
            summary_echoes: Echoes::default(),
            revisions: Store::new(),
            mirrors: Store::new(),
            companions: Store::new(),
            members: Store::new(),
            outboxes: Store::new(),
            leases: Store::new(),
            config_maps: Store::reading(|json| Shared::ConfigMap(serde_json::from_str(json).unwrap_or_default())),
            secrets: Store::reading(|json| Shared::Secret(serde_json::from_str(json).unwrap_or_default())),
            renderings: Store::new(),
            renderer: Renderer::new(charts),
            queue: Queue::new(QueueName::Instances),
            member_queue: Queue::new(QueueName::Members),
            notes: Mutex::default(),
            beats: Mutex::default(),
            revoked: Mutex::default(),
            fleet: Mutex::default(),
            synced_at: OnceLock::new(),
        }
    }

    pub async fn watch(&self) -> Infallible {
        let (rest, metadata, pace) = (&self.rest, &self.rest.metadata_only(), self.pace);
        let outbox = format!("{}={}", labels::BOX, labels::OUTBOX);
        let shared = format!("{}=true", labels::SHARE);
        tokio::select! {
            never = follow(&self.instances, rest, Path::all::<InstanceDeployment>(), pace) => never,
            never = follow(&self.summaries, rest, Path::all::<InstanceSummary>(), pace) => never,
            never = follow(&self.revisions, rest, Path::all::<ControllerRevision>().labelled(labels::REVISION_OF), pace) => never,
            never = follow(&self.mirrors, rest, Path::all::<InstanceMirror>().labelled(&outbox), pace) => never,
            never = follow(&self.companions, metadata, Path::all::<Secret>().labelled(&outbox), pace) => never,
            never = follow(&self.renderings, metadata, Path::all::<Secret>().labelled(labels::RENDERING_OF), pace) => never,
            never = follow(&self.members, rest, Path::all::<MemberCluster>(), pace) => never,
            never = follow(&self.outboxes, metadata, Path::all::<Namespace>().labelled(&outbox), pace) => never,
            never = follow(&self.leases, rest, Path::all::<Lease>().named(names::HEARTBEAT), pace) => never,
            never = follow(&self.config_maps, rest, Path::all::<ConfigMap>().labelled(&shared), pace) => never,
            never = follow(&self.secrets, rest, Path::all::<Secret>().labelled(&shared), pace) => never,
        }
    }

    /// Nothing may be decided before this: an empty cache would read as absence.
    pub async fn synced(&self) {
        let synced = |health: &Health| health.synced;
        tokio::join!(
            self.instances.until(synced),
            self.summaries.until(synced),
            self.revisions.until(synced),
            self.mirrors.until(synced),
            self.companions.until(synced),
            self.renderings.until(synced),
            self.members.until(synced),
            self.outboxes.until(synced),
            self.leases.until(synced),
            self.config_maps.until(synced),
            self.secrets.until(synced),
        );
        let _ = self.synced_at.set(Instant::now());
    }

    /// Waits until the caches that decide deletions all follow the server. After a restore they are listed again one
    /// by one, and an instance from before it beside mirrors from after it would read as a decision.
    pub async fn current(&self) {
        tokio::join!(
            self.instances.until(Health::is_current),
            self.mirrors.until(Health::is_current),
            self.members.until(Health::is_current)
        );
    }

    /// How long heartbeats could have been heard.
    pub fn listening(&self) -> Duration {
        self.synced_at.get().map(Instant::elapsed).unwrap_or_default()
    }

    pub fn fleet(&self) -> Arc<Fleet> {
        let build = || {
            let members = self.members.all().into_iter().map(|(key, registered)| {
                let outbox = self.outboxes.get(&Key::new("", &names::outbox(&key.name)));
                (key.name, Member::of(&registered, outbox.is_some_and(|outbox| !outbox.is_deleting())))
            });
            Arc::new(Fleet(members.collect()))
        };
        self.fleet.lock().get_or_insert_with(build).clone()
    }

    pub fn forget_fleet(&self) {
        *self.fleet.lock() = None;
    }

    pub fn mirrors_named(&self, name: &str) -> Mirrors {
        let found = self.mirrors.named(name).into_iter();
        found.filter_map(|(key, mirror)| Some((names::member_of(&key.namespace)?.to_owned(), mirror))).collect()
    }

    pub fn revisions_of(&self, instance: &Meta) -> Vec<Revision> {
        let near = self.revisions.prefixed(&history::prefix(&instance.name)).into_iter();
        let own =
            near.filter(|(key, revision)| key.namespace == instance.namespace && revision.instance.1 == instance.uid);
        own.map(|(_, revision)| (*revision).clone()).collect()
    }

    pub fn shared(&self, kind: PropagatedKind) -> &Store<Shared> {
        match kind {
            PropagatedKind::ConfigMap => &self.config_maps,
            PropagatedKind::Secret => &self.secrets,
        }
    }
}
