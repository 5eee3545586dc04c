//! The caches of all that the initiator watches on its own cluster. `start` hands each loop those that it needs.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    coordination::v1::Lease,
    core::v1::{ConfigMap, Namespace, Secret},
    rbac::v1::ClusterRoleBinding,
};

use super::{
    fleet::{FleetCache, Registered},
    instances::{history::Revision, mirrors},
};
use crate::{
    api::{ContentPiece, InstanceDeployment, InstancePromotion, InstanceSummary, MemberCluster, labels, names},
    link::heartbeats::Beat,
    model::{Instance, Mirror, Promotions, Summary},
    render::Shared,
    runtime::{
        crd::follow_owners,
        path::Path,
        rest::Rest,
        store::{Health, Store},
        stored::Meta,
        timing::Timing,
        watch::follow,
    },
};

pub struct Stores {
    pub instances: Arc<Store<Instance>>,
    pub summaries: Arc<Store<Summary>>,
    /// Nothing waits for this cache: while it is empty, what waits goes on waiting.
    pub promotions: Arc<Store<Promotions>>,
    pub revisions: Arc<Store<Revision>>,
    /// The mirrors in every outbox.
    pub mirrors: Arc<Store<Mirror>>,
    /// The Secrets beside those mirrors.
    pub companions: Arc<Store<Meta>>,
    /// The Secrets that hold rendered charts.
    pub renderings: Arc<Store<Meta>>,
    pub pieces: Arc<Store<Meta>>,
    /// The bindings that let members fetch pieces.
    pub piece_readers: Arc<Store<Meta>>,
    pub members: Arc<Store<Registered>>,
    /// The outbox namespaces.
    pub outboxes: Arc<Store<Meta>>,
    pub heartbeats: Arc<Store<Beat>>,
    /// The ConfigMaps that may be propagated.
    pub config_maps: Arc<Store<Shared>>,
    /// The Secrets that may be propagated.
    pub secrets: Arc<Store<Shared>>,
}

impl Stores {
    pub fn new() -> Self {
        Self {
            instances: Store::new(),
            summaries: Store::new(),
            promotions: Store::new(),
            revisions: Store::new(),
            mirrors: mirrors::new_cache(),
            companions: Store::new(),
            renderings: Store::new(),
            pieces: Store::new(),
            piece_readers: Store::new(),
            members: Store::new(),
            outboxes: Store::new(),
            heartbeats: Store::new(),
            config_maps: Store::reading(|json| Shared::ConfigMap(serde_json::from_str(json).unwrap_or_default())),
            secrets: Store::reading(|json| Shared::Secret(serde_json::from_str(json).unwrap_or_default())),
        }
    }

    /// Keeps them all current but for the mirrors, whose watch is shared with the member half.
    pub async fn watch(&self, rest: &Rest, timing: Timing) -> Infallible {
        let metadata = &rest.metadata_only();
        let in_outbox = format!("{}={}", labels::BOX, labels::OUTBOX);
        let shared = format!("{}=true", labels::SHARE);
        let (never, ..) = tokio::join!(
            follow_owners::<InstanceDeployment>(&self.instances, rest, timing),
            follow(&self.summaries, rest, Path::all::<InstanceSummary>(), timing),
            follow(&self.promotions, rest, Path::all::<InstancePromotion>(), timing),
            follow(&self.revisions, rest, Path::all::<ControllerRevision>().labelled(labels::REVISION_OF), timing),
            follow(&self.companions, metadata, Path::all::<Secret>().labelled(&in_outbox), timing),
            follow(&self.renderings, metadata, Path::all::<Secret>().labelled(labels::RENDERING_OF), timing),
            follow(&self.pieces, metadata, Path::all::<ContentPiece>().labelled(&in_outbox), timing),
            follow(&self.piece_readers, metadata, Path::all::<ClusterRoleBinding>().labelled(labels::MEMBER), timing),
            follow(&self.members, rest, Path::all::<MemberCluster>(), timing),
            follow(&self.outboxes, metadata, Path::all::<Namespace>().labelled(&in_outbox), timing),
            follow(&self.heartbeats, rest, Path::all::<Lease>().named(names::HEARTBEAT), timing),
            follow(&self.config_maps, rest, Path::all::<ConfigMap>().labelled(&shared), timing),
            follow(&self.secrets, rest, Path::all::<Secret>().labelled(&shared), timing),
        );
        never
    }

    /// Nothing may be decided before this: an empty cache would read as absence.
    pub async fn synced(&self) {
        tokio::join!(
            self.instances.until(is_synced),
            self.summaries.until(is_synced),
            self.revisions.until(is_synced),
            self.mirrors.until(is_synced),
            self.companions.until(is_synced),
            self.renderings.until(is_synced),
            self.pieces.until(is_synced),
            self.piece_readers.until(is_synced),
            self.members.until(is_synced),
            self.outboxes.until(is_synced),
            self.heartbeats.until(is_synced),
            self.config_maps.until(is_synced),
            self.secrets.until(is_synced),
        );
    }
}

/// The caches that pools read too, so that nothing is watched twice. The initiator keeps them current.
#[derive(Clone)]
pub struct Watched {
    pub instances: Arc<Store<Instance>>,
    pub summaries: Arc<Store<Summary>>,
    /// The Secrets that may be propagated.
    pub secrets: Arc<Store<Shared>>,
    pub fleet: FleetCache,
}

impl Watched {
    pub async fn synced(&self) {
        tokio::join!(
            self.instances.until(is_synced),
            self.summaries.until(is_synced),
            self.secrets.until(is_synced),
            self.fleet.synced(),
        );
    }
}

fn is_synced(health: &Health) -> bool {
    health.synced
}
