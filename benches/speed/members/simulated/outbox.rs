//! A simulated member's mirrors. For each new version it fetches the pieces, and then reports `Available`, one mirror at a
//! time. It keeps none of a mirror's objects.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Context, Result, anyhow};
use fedsync::{
    api::{ActivePod, Content, InstanceMirror, InstanceMirrorStatus, PartyReport, Phase, Piece, Source, labels},
    model::pieces,
    runtime::{
        rest::Rest,
        store::{Key, Store},
        stored::Stored,
    },
};
use serde::Deserialize;
use tokio::sync::Notify;

use super::common::Common;
use crate::steps::REPLICAS;

/// The part of a mirror's spec that a report needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    source: Source,
    digest: String,
    serial: i64,
    revision: i64,
    #[serde(default)]
    packed: Content,
    #[serde(default)]
    piece_names: Vec<String>,
    chart: Option<Chart>,
}

#[derive(Deserialize)]
struct Chart {
    archive: Content,
}

/// The version that a mirror's status is about.
#[derive(Deserialize)]
pub struct Reported {
    serial: i64,
}

type Mirror = Stored<Offer, Reported>;

fn is_reported(mirror: &Mirror) -> bool {
    match (&mirror.spec, &mirror.status) {
        (Ok(offer), Some(reported)) => offer.serial == reported.serial,
        _ => false,
    }
}

pub struct Outbox {
    pub mirrors: Arc<Store<Mirror>>,
    rest: Rest,
    has_news: Arc<Notify>,
}

impl Outbox {
    pub fn new(rest: Rest) -> Self {
        let (mirrors, has_news) = (Store::<Mirror>::new(), Arc::new(Notify::new()));
        let notify = has_news.clone();
        mirrors.on_change(move |_, _, new| {
            if new.is_some_and(|mirror| !is_reported(mirror)) {
                notify.notify_one();
            }
        });
        Self { mirrors, rest, has_news }
    }

    pub fn count_reported(&self) -> usize {
        self.mirrors.matching(|_, mirror| is_reported(mirror)).len()
    }

    pub async fn answer_offers(&self, common: &Common) -> Infallible {
        loop {
            self.has_news.notified().await;
            for (key, mirror) in self.mirrors.matching(|_, mirror| !is_reported(mirror)) {
                if let Ok(offer) = &mirror.spec {
                    self.fetch_pieces(&key.name, offer, common).await;
                }
                common.retries.until_done(|| self.report(&mirror, Phase::Available, "")).await;
            }
        }
    }

    async fn fetch_pieces(&self, mirror: &str, offer: &Offer, common: &Common) {
        let archive = offer.chart.iter().flat_map(|chart| &chart.archive.0);
        let wanted: Vec<_> = offer.packed.0.iter().chain(archive).collect();
        for piece in wanted {
            common.retries.until_done(|| self.fetch(mirror, offer, piece)).await;
            common.fetched_bytes.fetch_add(piece.bytes as usize, Ordering::Relaxed);
        }
    }

    async fn fetch(&self, mirror: &str, offer: &Offer, piece: &Piece) -> Result<()> {
        let name = offer.piece_names.iter().find(|name| pieces::is_name_of(name, mirror, piece));
        let name = name.context("the mirror does not name one of its pieces")?;
        let gzip = pieces::fetch(&self.rest, &offer.source.namespace, name).await?.context("a piece is missing")?;
        pieces::decompress(piece, &gzip)?;
        Ok(())
    }

    pub async fn report_on(&self, key: &Key, phase: Phase, message: &str) -> Result<()> {
        let mirror = self.mirrors.get(key).with_context(|| format!("there is no mirror {key:?}"))?;
        self.report(&mirror, phase, message).await
    }

    async fn report(&self, mirror: &Mirror, phase: Phase, message: &str) -> Result<()> {
        let offer = mirror.spec.as_ref().map_err(|unreadable| anyhow!("cannot read a mirror: {}", unreadable.error))?;
        let party = PartyReport {
            role: labels::MAIN_ROLE.to_owned(),
            phase,
            message: message.to_owned(),
            replicas: REPLICAS,
            updated_replicas: REPLICAS,
            available_replicas: REPLICAS,
            images: vec!["app:1".to_owned()],
            active_pod: Some(ActivePod {
                name: format!("{}-6d4cf56db6-x7k2p", offer.source.name),
                ip: "10.244.1.17".to_owned(),
            }),
            ..PartyReport::default()
        };
        let status = InstanceMirrorStatus {
            digest: offer.digest.clone(),
            serial: offer.serial,
            revision: Some(offer.revision),
            phase,
            parties: vec![party],
            ..InstanceMirrorStatus::default()
        };
        self.mirrors.writer::<InstanceMirror>(&self.rest).replace_status(&mirror.meta, &status).await?;
        Ok(())
    }
}
