//! The member's own cluster: the caches that all of its links share.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::api::core::v1::{Namespace, Secret};

use super::autoscalers::{self, Autoscaler};
use crate::{
    api::{InitiatorCluster, InitiatorClusterSpec, InitiatorClusterStatus, InstanceMirror, labels, names},
    link::{CREDENTIAL, Credential},
    runtime::{
        path::Path,
        rest::Rest,
        store::{Health, Key, Store},
        stored::{Data, Meta, Mirror, Stored},
        watch::{Pace, follow},
    },
};

pub type Initiator = Stored<InitiatorClusterSpec, InitiatorClusterStatus>;

pub struct Home {
    pub rest: Rest,
    pub pace: Pace,
    pub cluster_uid: String,
    pub initiators: Arc<Store<Initiator>>,
    /// The mirrors and proposals of every inbox.
    pub inbox: Arc<Store<Mirror>>,
    /// Credentials and companion Secrets.
    pub secrets: Arc<Store<Data>>,
    pub namespaces: Arc<Store<Meta>>,
    /// Nothing is decided from these, so the member works on without them.
    pub autoscalers: Arc<Store<Autoscaler>>,
}

impl Home {
    pub fn new(rest: Rest, pace: Pace, cluster_uid: String) -> Self {
        let (initiators, inbox, secrets, namespaces) = (Store::new(), Store::new(), Store::new(), Store::new());
        Self { rest, pace, cluster_uid, initiators, inbox, secrets, namespaces, autoscalers: Store::new() }
    }

    pub async fn watch(&self) -> Infallible {
        let inboxes = format!("{}={}", labels::BOX, labels::INBOX);
        let metadata = self.rest.metadata_only();
        tokio::select! {
            never = follow(&self.initiators, &self.rest, Path::all::<InitiatorCluster>(), self.pace) => never,
            never = follow(&self.inbox, &self.rest, Path::all::<InstanceMirror>().labelled(&inboxes), self.pace) => never,
            never = follow(&self.secrets, &self.rest, Path::all::<Secret>().labelled(&inboxes), self.pace) => never,
            never = follow(&self.namespaces, &metadata, Path::all::<Namespace>(), self.pace) => never,
            never = follow(&self.autoscalers, &self.rest, autoscalers::watched(), self.pace) => never,
        }
    }

    pub async fn synced(&self) {
        let synced = |health: &Health| health.synced;
        tokio::join!(
            self.initiators.until(synced),
            self.inbox.until(synced),
            self.secrets.until(synced),
            self.namespaces.until(synced),
            self.autoscalers.until(|health| health.synced || health.failing.is_some()),
        );
    }

    pub fn health(&self) -> [Health; 4] {
        [self.initiators.health(), self.inbox.health(), self.secrets.health(), self.namespaces.health()]
    }

    pub fn credential(&self, initiator: &str) -> Option<(Arc<Data>, Credential)> {
        let secret = self.secrets.get(&Key::new(&names::inbox(initiator), CREDENTIAL))?;
        Credential::from_data(&secret.data).map(|credential| (secret, credential))
    }
}
