//! The namespace on the initiator that holds this member's mirrors. The member reads them, and writes their status.

use std::{convert::Infallible, sync::Arc};

use crate::{
    api::{InstanceMirror, InstanceMirrorStatus},
    member::admit::offer::Offer,
    model::Mirror,
    runtime::{
        echo::Echoes,
        failure::{Failure, found},
        path::Path,
        rest::Rest,
        store::{Index, Key, Store},
        timing::{Pace, Timing},
        watch::follow_at_pace,
    },
};

/// The way to an initiator's API server.
pub struct Peer {
    pub rest: Rest,
    /// The name of the outbox namespace.
    pub outbox: String,
}

pub struct Outbox {
    /// `None` while there is no usable credential. The outbox then looks empty, and what runs is still repaired.
    pub peer: Option<Peer>,
    pub mirrors: Arc<Store<Offer>>,
    /// The reports that are being written, so that their own events start no reconcile.
    pub echoes: Echoes<InstanceMirrorStatus>,
    /// The heartbeat period that is agreed with the initiator, which the watch keeps to as well.
    pub pace: Pace,
    /// The mirrors with `adopt`.
    adopting: Index<(), Offer>,
}

impl Outbox {
    pub fn new(peer: Option<Peer>) -> Self {
        let mirrors = Store::new();
        let adopting =
            mirrors.index(
                |_, offer: &Offer| {
                    if offer.mirror.spec.as_ref().is_ok_and(|spec| spec.adopt) { vec![()] } else { Vec::new() }
                },
            );
        Self { peer, mirrors, echoes: Echoes::default(), pace: Pace::default(), adopting }
    }

    /// The name and the digest of each mirror with `adopt`, other than `except`.
    pub fn adopting(&self, except: &str) -> Vec<(String, String)> {
        let others = self.adopting.get(&()).into_iter().filter(|(key, _)| key.name != except);
        others.filter_map(|(key, offer)| Some((key.name, offer.mirror.spec.as_ref().ok()?.digest.clone()))).collect()
    }

    pub async fn watch(&self, timing: Timing) -> Infallible {
        let Some(peer) = &self.peer else { return std::future::pending().await };
        follow_at_pace(&self.mirrors, &peer.rest, Path::within::<InstanceMirror>(&peer.outbox), timing, &self.pace)
            .await
    }

    /// Waits until the first list has come or failed.
    pub async fn first_answer(&self) {
        if self.peer.is_some() {
            self.mirrors.until(|health| health.synced || health.failing.is_some()).await;
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Offer>> {
        self.mirrors.get(&Key::new(&self.peer.as_ref()?.outbox, name))
    }

    pub fn names(&self) -> Vec<String> {
        self.mirrors.all().into_iter().map(|(key, _)| key.name).collect()
    }

    /// Whether it has been listed, so that a mirror which the cache lacks was not there.
    pub fn is_listed(&self) -> bool {
        self.mirrors.health().synced
    }

    pub fn is_reachable(&self) -> bool {
        self.peer.is_some() && self.mirrors.health().works()
    }

    /// A mirror that is gone needs no report, and counts as written.
    pub async fn write_status(&self, mirror: &Mirror, status: &InstanceMirrorStatus) -> Result<(), Failure> {
        let Some(peer) = &self.peer else { return Err(Failure::Transport("there is no credential".to_owned())) };
        let writer = self.mirrors.writer::<InstanceMirror>(&peer.rest);
        found(self.echoes.expect(&mirror.meta, status, writer.replace_status(&mirror.meta, status)).await)?;
        Ok(())
    }
}
