//! A simulated member's heartbeats. Their Lease, and the pauses between them, come from the real member's code.

use std::{convert::Infallible, time::Duration};

use fedsync::{
    api::names,
    link::{
        self, WANTED_ABSENCE,
        heartbeats::{self, Beat, Heartbeat, Session},
        pacer::Pacer,
    },
    runtime::{
        clock,
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
        timing::Pace,
    },
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{common::Common, outbox::Outbox};

const KUBERNETES_VERSION: &str = "v1.34.3";

pub struct Heart {
    rest: Rest,
    lease: Path,
    cluster_uid: String,
    session: Session,
    pacer: Mutex<Pacer>,
    /// What the initiator's last answer said that it knows.
    known_chart_support: Mutex<Option<String>>,
}

impl Heart {
    pub fn new(rest: Rest, member: &str, own_period: Duration, pace: Pace) -> Self {
        Self {
            rest,
            lease: link::heartbeat(&names::outbox(member)),
            cluster_uid: format!("uid-of-{member}"),
            session: Session::default(),
            pacer: Mutex::new(Pacer::new(own_period, pace)),
            known_chart_support: Mutex::default(),
        }
    }

    /// As on a real member, none is sent while the watch of the outbox is broken, and one as soon as it works again.
    pub async fn keep_beating(&self, outbox: &Outbox, common: &Common) -> Infallible {
        loop {
            outbox.mirrors.until(|health| health.works()).await;
            let started = Instant::now();
            let pause = if common.are_heartbeats_held() {
                common.timing.heartbeat_period
            } else {
                match self.beat(common).await {
                    Ok(answer) => self.pacer.lock().delivered(&answer),
                    Err(failure) => self.pacer.lock().failed(&failure),
                }
            };
            tokio::select! {
                () = sleep_until(started + pause) => {}
                () = outbox.mirrors.until(|health| !health.works()) => self.pacer.lock().interrupted(),
            }
        }
    }

    pub async fn beat(&self, common: &Common) -> Result<Beat, Failure> {
        let is_known = *self.known_chart_support.lock() == Some(heartbeats::hash_of(&common.chart_support));
        let patch = Heartbeat {
            cluster_uid: &self.cluster_uid,
            session: &self.session,
            kubernetes_version: KUBERNETES_VERSION,
            max_absence: Some(WANTED_ABSENCE),
            chart_support: if is_known { None } else { Some(&common.chart_support) },
            stale_reports: None,
            cadence: self.pacer.lock().cadence(),
            now: clock::now(),
        }
        .patch();
        let answer = Beat::from_answer(&self.rest.write(Write::Merge, &self.lease, &patch).await?);
        self.known_chart_support.lock().clone_from(&answer.known_chart_support);
        Ok(answer)
    }
}
