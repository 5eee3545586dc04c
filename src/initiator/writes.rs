//! Writes an instance's mirrors, their companion Secrets, and its finalizer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, StreamExt, stream};
use serde_json::json;

use super::{
    deliver::{self, Change, Mirrors},
    premise::Premise,
    reconcile::Run,
};
use crate::{
    api::{
        InstanceDeployment, InstanceMirror, InstanceMirrorSpec, InstanceSummary, MemberCluster, Phase, Reason, labels,
        names,
    },
    render::SecretData,
    runtime::{
        companion::Companions,
        failure::{Failure, found},
        path::Path,
        problem::Problem,
        rest::Write,
        store::{Cached, Key},
        stored::{Instance, Meta, Mirror, new_meta},
    },
};

/// How many of one instance's members are written to at a time.
const AT_ONCE: usize = 16;

impl Run<'_> {
    /// Makes the changes, each member's whatever becomes of the others'. Returns those that failed.
    pub(super) async fn carry_out(
        &mut self,
        changes: &[(String, Change)],
        mirrors: &Mirrors,
        companions: &BTreeMap<String, SecretData>,
    ) -> BTreeMap<String, Problem> {
        let mut work: BTreeMap<_, _> = changes.iter().map(|(cluster, change)| (cluster, Some(change))).collect();
        // A companion that someone deleted comes back, though its mirror needs no change.
        mirrors.keys().filter(|_| !companions.is_empty()).for_each(|cluster| _ = work.entry(cluster).or_default());
        let this = &*self;
        let writes: Vec<_> = work
            .into_iter()
            .map(|(cluster, change)| {
                this.change(cluster, change, mirrors.get(cluster).map(Arc::as_ref), companions)
                    .map(move |done| (cluster, done))
                    .boxed()
            })
            .collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(AT_ONCE).collect().await;
        if !changes.is_empty() {
            self.caches.queue.hurry();
        }
        let mut failed = BTreeMap::new();
        for (cluster, failure) in outcomes.into_iter().filter_map(|(cluster, done)| Some((cluster, done.err()?))) {
            self.failed(&format!("the mirror for {cluster}"), &failure);
            self.notes.doubts.insert(cluster.clone());
            let message = format!("cannot write the mirror: {failure}");
            let problem = match failure.code() == Some(413) || message.contains("too large") {
                true => Problem::failed(Reason::TooLarge, message),
                false => Problem::new(Phase::Pending, Reason::Retrying, message),
            };
            failed.insert(cluster.clone(), problem);
        }
        failed
    }

    async fn change(
        &self,
        cluster: &str,
        change: Option<&Change>,
        mirror: Option<&Mirror>,
        data: &BTreeMap<String, SecretData>,
    ) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.mirrors, &self.caches.rest);
        let (key, path) = self.place(cluster);
        let premise = change.and_then(|change| Premise::of(cluster, change, self.instance.as_deref(), &self.fleet));
        // The cache that is behind starts another run when it catches up.
        if let Some(premise) = premise
            && !self.confirms(cluster, &premise).await?
        {
            return Ok(());
        }
        let spec = if let Some(Change::Put(spec)) = change { Some(&**spec) } else { mirror.and_then(deliver::running) };
        let companions = self.companions(&key);
        for (name, data) in
            spec.into_iter().flat_map(|spec| spec.companions()).filter_map(|name| data.get_key_value(name))
        {
            if !companions.has(name) {
                companions.create(name, data).await?;
            }
        }
        match (change, mirror) {
            (Some(Change::Put(spec)), None) => self.create(&key, &path, spec).await,
            (Some(Change::Put(spec)), Some(mirror)) => store
                .write(rest, Write::JsonPatch, &path, &mirror.meta.set_if_spec_unchanged("/spec", spec))
                .await
                .map(drop),
            (Some(Change::Delete), Some(mirror)) => store.delete(rest, &key, &path, mirror.meta.same_version()).await,
            (Some(Change::AvailableSince(stamp)), Some(mirror)) => {
                let patch =
                    json!({"metadata": {"uid": mirror.meta.uid, "annotations": {labels::AVAILABLE_SINCE: stamp}}});
                store.write(rest, Write::Merge, &path, &patch).await.map(drop)
            }
            (None, _) | (_, None) => Ok(()),
        }
    }

    async fn confirms(&self, cluster: &str, premise: &Premise<'_>) -> Result<bool, Failure> {
        let member = self.read_meta(Path::all::<MemberCluster>().join(cluster)).await?;
        let instance =
            self.read_meta(Path::within::<InstanceDeployment>(&self.key.namespace).join(&self.key.name)).await?;
        Ok(premise.holds(member.as_ref(), instance.as_ref()))
    }

    async fn read_meta(&self, path: Path) -> Result<Option<Meta>, Failure> {
        let json = found(self.caches.rest.metadata_only().read(&path).await)?;
        Ok(json.map(|json| Meta::read(&String::from_utf8_lossy(&json))))
    }

    async fn create(&self, key: &Key, path: &Path, spec: &InstanceMirrorSpec) -> Result<(), Failure> {
        let (store, rest) = (&self.caches.mirrors, &self.caches.rest);
        let instance = names::label_value(&self.key.name);
        let metadata = new_meta(&key.name, &[(labels::BOX, labels::OUTBOX), (labels::INSTANCE, &instance)]);
        let mirror = InstanceMirror { metadata, spec: spec.clone(), status: None };
        match store.write(rest, Write::Create, &Path::within::<InstanceMirror>(&key.namespace), &mirror).await {
            // One that lost its label is out of the watch's sight until it has it back.
            Err(failure) if failure.is_conflict() => {
                store.write(rest, Write::Merge, path, &json!({"metadata": {"labels": mirror.metadata.labels}})).await?;
                Err(failure)
            }
            written => written.map(drop),
        }
    }

    fn place(&self, cluster: &str) -> (Key, Path) {
        let outbox = names::outbox(cluster);
        (Key::new(&outbox, &self.mirror), Path::within::<InstanceMirror>(&outbox).join(&self.mirror))
    }

    fn companions<'a>(&'a self, mirror: &'a Key) -> Companions<'a, Meta> {
        Companions { rest: &self.caches.rest, store: &self.caches.companions, side: labels::OUTBOX, mirror }
    }

    /// A write whose answer was lost may have made a mirror that the cache does not show yet. No finalizer is
    /// released before that is known.
    pub(super) async fn settle_doubts(&mut self) -> Result<(), Failure> {
        while let Some(cluster) = self.notes.doubts.first() {
            let (key, path) = self.place(cluster);
            self.caches.mirrors.refresh(&self.caches.rest, &key, &path).await?;
            self.notes.doubts.pop_first();
        }
        Ok(())
    }

    pub(super) async fn prune_companions(&self) -> Result<(), Failure> {
        let stored = self.caches.companions.prefixed(&names::companion_prefix(&self.mirror));
        let outboxes: BTreeSet<_> = stored.into_iter().map(|(key, _)| key.namespace).collect();
        for outbox in outboxes.iter().filter(|_| self.next.retry.is_none()) {
            let key = Key::new(outbox, &self.mirror);
            let mirror = self.caches.mirrors.get(&key);
            self.companions(&key).prune(&[mirror.as_ref().and_then(|mirror| mirror.spec.as_ref().ok())]).await?;
        }
        Ok(())
    }

    /// Adds or removes our finalizer. `None` if the instance has changed or gone, which starts another run.
    pub(super) async fn set_finalizer(&self, meta: &Meta, wanted: bool) -> Result<Option<Arc<Instance>>, Failure> {
        let (store, rest) = (&self.caches.instances, &self.caches.rest);
        let others = meta.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != labels::FINALIZER);
        let finalizers: Vec<_> = others.chain(wanted.then_some(labels::FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}});
        let path = Path::within::<InstanceDeployment>(&meta.namespace).join(&meta.name);
        match store.write(rest, Write::Merge, &path, &patch).await {
            Err(failure) if failure.is_conflict() || failure.is_not_found() => {
                store.refresh(rest, self.key, &path).await.map(|()| None)
            }
            Ok(_) if finalizers.is_empty() => {
                store.evict_if(self.key, |instance| instance.meta.uid == meta.uid);
                Ok(None)
            }
            written => written.map(Some),
        }
    }

    /// Lets a deleted instance go, its summary first. Its revisions are left to the garbage collector.
    pub(super) async fn release(&self, meta: &Meta) -> Result<(), Failure> {
        if let Some(summary) = self.caches.summaries.get(self.key) {
            let path = Path::within::<InstanceSummary>(&meta.namespace).join(&meta.name);
            found(self.caches.summaries.delete(&self.caches.rest, self.key, &path, summary.meta.same_object()).await)?;
        }
        if meta.finalizers.iter().any(|finalizer| finalizer == labels::FINALIZER) {
            self.set_finalizer(meta, false).await?;
        }
        Ok(())
    }
}
