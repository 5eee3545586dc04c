//! The caches of the member's own cluster that all of its links share, and the watches that fill them.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{Namespace, Secret},
};

use super::{
    charts::{ClusterFacts, KeptRenderings},
    initiators::Initiators,
    observe::autoscalers::Autoscalers,
    pull::inbox::Inboxes,
};
use crate::{
    api::{ContentPiece, InitiatorCluster, labels},
    runtime::{
        failure::Failure,
        path::Path,
        rest::Rest,
        store::{Health, Store},
        stored::Meta,
        timing::Timing,
        watch::follow,
    },
};

#[derive(Clone)]
pub struct SharedCaches {
    pub initiators: Arc<Initiators>,
    pub inboxes: Inboxes,
    pub renderings: KeptRenderings,
    pub facts: Arc<ClusterFacts>,
    pub namespaces: Arc<Store<Meta>>,
    /// While this cache does not work the API server is asked, so the member works on without it.
    pub autoscalers: Autoscalers,
}

impl SharedCaches {
    pub fn new(rest: &Rest) -> Self {
        let inboxes = Inboxes::default();
        let initiators = Arc::new(Initiators::new(rest.clone(), inboxes.secrets.clone()));
        let (renderings, facts) = (KeptRenderings(Store::new()), ClusterFacts::new());
        Self { initiators, inboxes, renderings, facts, namespaces: Store::new(), autoscalers: Autoscalers::default() }
    }

    /// Keeps them all current but for the mirrors, whose watch is shared with the initiator half.
    pub async fn watch(&self, rest: &Rest, timing: Timing) -> Infallible {
        let in_an_inbox = format!("{}={}", labels::BOX, labels::INBOX);
        let metadata_only = rest.metadata_only();
        let (never, ..) = tokio::join!(
            follow(&self.initiators.store, rest, Path::all::<InitiatorCluster>(), timing),
            follow(&self.inboxes.secrets, rest, Path::all::<Secret>().labelled(&in_an_inbox), timing),
            follow(&self.inboxes.pieces, &metadata_only, Path::all::<ContentPiece>().labelled(&in_an_inbox), timing),
            follow(&self.renderings.0, &metadata_only, KeptRenderings::watch_path(), timing),
            self.facts.watch(rest, timing),
            follow(&self.namespaces, &metadata_only, Path::all::<Namespace>(), timing),
            follow(&self.autoscalers.store, rest, Path::all::<HorizontalPodAutoscaler>(), timing),
        );
        never
    }

    pub async fn until_synced(&self) {
        let is_synced = |health: &Health| health.synced;
        tokio::join!(
            self.initiators.store.until(is_synced),
            self.inboxes.mirrors.until(is_synced),
            self.inboxes.secrets.until(is_synced),
            self.inboxes.pieces.until(is_synced),
            self.renderings.0.until(is_synced),
            self.namespaces.until(is_synced),
            self.autoscalers.store.until(|health| health.synced || health.failing.is_some()),
        );
    }

    /// Why a watch that decisions rest on does not work, if one does not.
    pub fn failure(&self) -> Option<Failure> {
        let healths = [
            self.initiators.store.health(),
            self.inboxes.mirrors.health(),
            self.inboxes.secrets.health(),
            self.inboxes.pieces.health(),
            self.renderings.0.health(),
            self.namespaces.health(),
        ];
        healths.into_iter().find_map(|health| health.failing).map(|(failure, _)| failure)
    }
}
