//! Writes an instance's mirrors, and their companion Secrets, into its members' outboxes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use super::{
    observed::{Mirrors, of_instance, running},
    precondition::Precondition,
    write::{Cause, MirrorWrite, Writes},
};
use crate::{
    api::{InstanceDeployment, InstanceMirror, InstanceMirrorSpec, MemberCluster, Phase, Reason, labels, names},
    model::{Companions, Instance, Mirror},
    problem::Problem,
    render::SecretData,
    runtime::{
        failure::{Failure, found},
        path::Path,
        queue::Requeuer,
        rest::Rest,
        store::{Cached, Key, Store},
        stored::{Meta, new_meta},
        writer::{MetadataPatch, Writer},
    },
    schedule::Fleet,
};

/// How many of one instance's members are written to at a time.
const CONCURRENT_WRITES: usize = 16;

static NO_SECRETS: BTreeMap<String, SecretData> = BTreeMap::new();

pub struct Outboxes {
    rest: Rest,
    pub mirrors: Arc<Store<Mirror>>,
    pub companions: Arc<Store<Meta>>,
}

/// The writes of one run, and what they were planned from.
pub struct Batch<'a> {
    instance_key: &'a Key,
    instance: Option<&'a Instance>,
    fleet: &'a Fleet,
    mirrors: &'a Mirrors,
    writes: &'a Writes,
    secrets: &'a BTreeMap<String, SecretData>,
}

impl<'a> Batch<'a> {
    pub fn new(instance_key: &'a Key, fleet: &'a Fleet, mirrors: &'a Mirrors, writes: &'a Writes) -> Self {
        Self { instance_key, instance: None, fleet, mirrors, writes, secrets: &NO_SECRETS }
    }

    /// The writes follow from this instance's spec.
    pub fn for_instance(self, instance: &'a Instance) -> Self {
        Self { instance: Some(instance), ..self }
    }

    /// The data of the companions that the mirrors may refer to, by name.
    pub fn with_secrets(self, secrets: &'a BTreeMap<String, SecretData>) -> Self {
        Self { secrets, ..self }
    }

    fn clusters(&self) -> BTreeSet<&'a str> {
        let mut clusters: BTreeSet<_> = self.writes.keys().map(String::as_str).collect();
        // A companion that someone has deleted comes back, though its mirror needs no write.
        if !self.secrets.is_empty() {
            clusters.extend(self.mirrors.keys().map(String::as_str));
        }
        clusters
    }
}

impl Outboxes {
    pub fn new(rest: Rest, mirrors: Arc<Store<Mirror>>, companions: Arc<Store<Meta>>) -> Self {
        Self { rest, mirrors, companions }
    }

    pub fn mirrors_of(&self, instance: &Key) -> Mirrors {
        of_instance(&self.mirrors, instance)
    }

    pub fn count_mirrors(&self, instance: &Key) -> usize {
        self.mirrors.count_named(&names::mirror(&instance.namespace, &instance.name))
    }

    pub fn has_companions(&self, cluster: &str, spec: &InstanceMirrorSpec) -> bool {
        spec.companions().all(|name| self.companions.get(&Key::new(&names::outbox(cluster), name)).is_some())
    }

    /// Makes each member's write, whatever becomes of the others'. Returns why some failed, by member, and adds those
    /// members to `uncertain_writes`.
    pub async fn write(
        &self,
        batch: &Batch<'_>,
        uncertain_writes: &mut BTreeSet<String>,
        requeuer: &mut Requeuer<'_, Key>,
    ) -> BTreeMap<String, Problem> {
        let (mut under_way, mut results) = (FuturesUnordered::new(), Vec::new());
        for cluster in batch.clusters() {
            if under_way.len() == CONCURRENT_WRITES {
                results.extend(under_way.next().await);
            }
            let write = self.write_to(cluster, batch).instrument(tracing::info_span!("outbox", cluster));
            under_way.push(write.map(move |result| (cluster, result)).boxed());
        }
        results.extend(under_way.collect::<Vec<_>>().await);
        if !batch.writes.is_empty() {
            requeuer.mark_busy();
        }
        let mut problems = BTreeMap::new();
        for (cluster, result) in results {
            if let Err(failure) = result {
                uncertain_writes.insert(cluster.to_owned());
                problems.insert(cluster.to_owned(), problem_of(&failure));
                requeuer.retry_if_failed(&format!("the mirror for {cluster}"), Err(failure));
            }
        }
        problems
    }

    /// A write whose answer was lost may have changed a mirror in a way that the cache does not show yet. This asks
    /// the server about each of those, so that nothing is decided from the state before that write.
    pub async fn read_back(&self, instance: &Key, uncertain_writes: &mut BTreeSet<String>) -> Result<(), Failure> {
        while let Some(cluster) = uncertain_writes.first() {
            self.writer().refresh(&mirror_key(instance, cluster)).await?;
            uncertain_writes.pop_first();
        }
        Ok(())
    }

    /// Deletes the instance's companions that no mirror refers to any more.
    pub async fn prune_companions(&self, instance: &Key) -> Result<(), Failure> {
        let mirror_name = names::mirror(&instance.namespace, &instance.name);
        let stored = self.companions.prefixed(&names::companion_prefix(&mirror_name));
        let outboxes: BTreeSet<_> = stored.into_iter().map(|(key, _)| key.namespace).collect();
        for outbox in outboxes {
            let key = Key::new(&outbox, &mirror_name);
            let mirror = self.mirrors.get(&key);
            let spec = mirror.as_ref().and_then(|mirror| mirror.spec.as_ref().ok());
            self.companions_of(&key).prune(&[spec]).await?;
        }
        Ok(())
    }

    async fn write_to(&self, cluster: &str, batch: &Batch<'_>) -> Result<(), Failure> {
        let key = mirror_key(batch.instance_key, cluster);
        let mirror = batch.mirrors.get(cluster).map(Arc::as_ref);
        let write = batch.writes.get(cluster);
        if let Some(precondition) =
            write.and_then(|write| Precondition::of(cluster, write, batch.instance, batch.fleet))
            && !self.server_confirms(&precondition, cluster, batch.instance_key).await?
        {
            // The cache that is behind starts another run when it catches up.
            return Ok(());
        }
        // Companions come first, so that a member never finds a mirror whose Secrets' data is missing.
        if let Some(spec) = write.and_then(MirrorWrite::spec).or(mirror.and_then(running)) {
            self.create_companions(&key, spec, batch.secrets).await?;
        }
        match (write, mirror) {
            (Some(MirrorWrite::Put(spec, cause)), None) => self.create(&key, batch.instance_key, spec, *cause).await,
            (Some(MirrorWrite::Put(spec, cause)), Some(mirror)) => self.change(&mirror.meta, spec, *cause).await,
            (Some(MirrorWrite::DeleteTombstone), Some(mirror)) => self.delete_tombstone(&mirror.meta).await,
            (Some(MirrorWrite::AvailableSince(since)), Some(mirror)) => {
                self.annotate(&mirror.meta, labels::AVAILABLE_SINCE, since.clone()).await
            }
            (Some(MirrorWrite::Promote(serial)), Some(mirror)) => {
                self.annotate(&mirror.meta, labels::PROMOTED, Some(serial.to_string())).await
            }
            (Some(MirrorWrite::DeferRemoval(how)), Some(mirror)) => {
                self.annotate(&mirror.meta, labels::DEFERRED_REMOVAL, how.clone()).await
            }
            (None, _) | (_, None) => Ok(()),
        }
    }

    async fn server_confirms(
        &self,
        precondition: &Precondition<'_>,
        cluster: &str,
        key: &Key,
    ) -> Result<bool, Failure> {
        let member = self.read_meta(Path::all::<MemberCluster>().join(cluster)).await?;
        let instance = self.read_meta(Path::within::<InstanceDeployment>(&key.namespace).join(&key.name)).await?;
        Ok(precondition.holds(member.as_ref(), instance.as_ref()))
    }

    async fn read_meta(&self, path: Path) -> Result<Option<Meta>, Failure> {
        let json = found(self.rest.metadata_only().read(&path).await)?;
        Ok(json.map(|json| Meta::read(&String::from_utf8_lossy(&json))))
    }

    async fn create_companions(
        &self,
        mirror: &Key,
        spec: &InstanceMirrorSpec,
        secrets: &BTreeMap<String, SecretData>,
    ) -> Result<(), Failure> {
        let companions = self.companions_of(mirror);
        for name in spec.companions() {
            if let Some(data) = secrets.get(name)
                && !companions.has(name)
            {
                companions.create(name, data).await?;
            }
        }
        Ok(())
    }

    async fn create(&self, key: &Key, instance: &Key, spec: &InstanceMirrorSpec, cause: Cause) -> Result<(), Failure> {
        let instance = names::label_value(&instance.name);
        let metadata = new_meta(&key.name, &[(labels::BOX, labels::OUTBOX), (labels::INSTANCE, &instance)]);
        let mirror = InstanceMirror { metadata, spec: spec.clone(), status: None };
        if let Err(failure) = self.writer().create(&key.namespace, &mirror).await {
            if failure.is_conflict() {
                // A mirror that has lost its label is out of the watch's sight until it has it back.
                self.writer().patch_metadata(key, &MetadataPatch::labels_of(&mirror.metadata)).await?;
            }
            return Err(failure);
        }
        tracing::info!(revision = spec.revision, digest = spec.digest, cause = cause.words(), "created the mirror");
        Ok(())
    }

    async fn change(&self, mirror: &Meta, spec: &InstanceMirrorSpec, cause: Cause) -> Result<(), Failure> {
        self.writer().set_spec_if_unchanged(mirror, spec).await?;
        if let Some(removal) = spec.removal {
            tracing::info!(?removal, cause = cause.words(), "made the mirror a tombstone");
        } else if cause == Cause::PeersChanged {
            tracing::debug!(cause = cause.words(), "changed the mirror");
        } else {
            tracing::info!(revision = spec.revision, digest = spec.digest, cause = cause.words(), "changed the mirror");
        }
        Ok(())
    }

    async fn delete_tombstone(&self, tombstone: &Meta) -> Result<(), Failure> {
        self.writer().delete(&tombstone.key(), tombstone.same_version()).await?;
        tracing::info!(cause = "its member has confirmed, or is no longer a member", "deleted the tombstone");
        Ok(())
    }

    async fn annotate(&self, mirror: &Meta, key: &str, value: Option<String>) -> Result<(), Failure> {
        let patch = MetadataPatch {
            uid: Some(mirror.uid.clone()),
            annotations: [(key.to_owned(), value)].into(),
            ..MetadataPatch::default()
        };
        self.writer().patch_metadata(&mirror.key(), &patch).await?;
        Ok(())
    }

    fn writer(&self) -> Writer<'_, InstanceMirror, Mirror> {
        self.mirrors.writer(&self.rest)
    }

    fn companions_of<'a>(&'a self, mirror: &'a Key) -> Companions<'a, Meta> {
        Companions { rest: &self.rest, store: &self.companions, side: labels::OUTBOX, mirror }
    }
}

fn mirror_key(instance: &Key, cluster: &str) -> Key {
    Key::new(&names::outbox(cluster), &names::mirror(&instance.namespace, &instance.name))
}

fn problem_of(failure: &Failure) -> Problem {
    let message = format!("cannot write the mirror: {failure}");
    // The API server's own limit is a 413, and etcd's a 500 that only its words tell apart.
    if failure.code() == Some(413) || message.contains("too large") {
        return Problem::failed(Reason::TooLarge, message);
    }
    Problem::new(Phase::Pending, Reason::Retrying, message)
}
