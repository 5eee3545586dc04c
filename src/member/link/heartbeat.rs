//! Sends a link's heartbeats, and shows how they fare: to the reconciles, and in the InitiatorCluster's `Ready`
//! condition.

use std::{convert::Infallible, time::Duration};

use tokio::time::Instant;

use super::invitation::Joiner;
use crate::{
    api::{ChartSupport, Reason, RenderRule, StaleReports, names},
    link::{
        self, Credential, Fault,
        heartbeats::{self, Beat, Heartbeat, Session},
        outage,
        pacer::Pacer,
        pending,
    },
    member::{
        caches::SharedCaches, charts, connection::Connection, local::LocalCluster, observe::pods::TemplatePods,
        pull::outbox::Outbox, router::Router,
    },
    runtime::{clock, failure::Failure, leadership::TermLocal, rest::Write, retry, timing::Timing},
};

pub struct HeartbeatLoop<'a> {
    /// The name of the InitiatorCluster.
    pub name: &'a str,
    pub local: &'a LocalCluster,
    pub timing: Timing,
    /// A heartbeat vouches for the member's reports, so it is sent only while the watches behind these three work.
    pub caches: &'a SharedCaches,
    pub outbox: &'a Outbox,
    pub pods: &'a TemplatePods,
    pub connection: &'a Connection,
    pub router: &'a Router,
    pub joiner: &'a Joiner<'a>,
}

/// What the loop carries from one round to the next.
struct State {
    /// Must be a new one in each term, or a replica that leads again would look like a second cluster.
    session: TermLocal<Session>,
    /// `None` at the start and after any break, which makes the next round bring the reports up to date first.
    kubernetes_version: Option<String>,
    /// What the initiator's last answer said that it knows.
    known_chart_support: Option<String>,
    /// The reports that the last heartbeat did not vouch for.
    stale_reports: Option<StaleReports>,
    /// When the link was last seen to work.
    last_worked: Instant,
    pacer: Pacer,
    /// When the next heartbeat is due. An initiator that has many members or is overloaded may ask to put it off.
    next_due: Instant,
}

enum Round {
    /// Nothing can be said of the link: its watches are starting, or this replica has just lost the lead.
    Skipped,
    /// The link works, and a heartbeat is not due and would say nothing new. A longer period thus does not make the
    /// member slower to notice a fault, or to tell of one.
    NotDue,
    /// The Lease, as the initiator returned it.
    Delivered(Box<Beat>),
    Failed(Fault),
}

impl HeartbeatLoop<'_> {
    pub async fn run(&self) -> Infallible {
        let leadership = self.local.rest.leadership();
        let mut state = State {
            session: TermLocal::new(leadership),
            kubernetes_version: None,
            known_chart_support: None,
            stale_reports: None,
            last_worked: Instant::now(),
            pacer: Pacer::new(self.timing.heartbeat_period, self.outbox.pace.clone()),
            next_due: Instant::now(),
        };
        loop {
            if !leadership.is_leading() {
                state.kubernetes_version = None;
                leadership.until_leading().await;
                // The initiator was not asked during the pause, so the pause is no sign that it is missing.
                state.last_worked = Instant::now();
            }
            let started = Instant::now();
            let next_round = started + self.timing.heartbeat_period;
            let render_rules = self.render_rules();
            let round = self.send_heartbeat(&mut state, started).await;
            let works = matches!(round, Round::Delivered(_) | Round::NotDue);
            let wake_at = if works {
                state.last_worked = Instant::now();
                state.next_due.min(next_round)
            } else {
                state.kubernetes_version = None;
                state.pacer.interrupted();
                state.next_due.max(next_round)
            };
            self.publish_round(round, state.last_worked.elapsed()).await;
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(wake_at) => continue,
                // A link that comes up, and an invitation that fails, show in the condition at once.
                () = self.until_watches_work(), if !works && !self.watches_work() => {}
                () = self.joiner.progress_changed() => {}
                // The initiator chooses by these rules where a chart is rendered, and the choice lasts.
                () = self.until_render_rules_differ(&render_rules), if works => {}
            }
            state.next_due = Instant::now();
        }
    }

    fn render_rules(&self) -> Vec<RenderRule> {
        let initiator = self.caches.initiators.get(self.name);
        let spec = initiator.as_ref().and_then(|initiator| initiator.spec.as_ref().ok());
        spec.map(|spec| charts::render_rules(&spec.policy)).unwrap_or_default()
    }

    async fn until_render_rules_differ(&self, before: &[RenderRule]) {
        loop {
            let changed = self.caches.initiators.changed.notified();
            if self.render_rules() != before {
                return;
            }
            changed.await;
        }
    }

    fn watches_work(&self) -> bool {
        self.outbox.mirrors.health().works() && self.pods.store.health().works()
    }

    async fn until_watches_work(&self) {
        tokio::join!(
            self.outbox.mirrors.until(|health| health.works()),
            self.pods.store.until(|health| health.works())
        );
    }

    async fn send_heartbeat(&self, state: &mut State, started: Instant) -> Round {
        // Only a round that finds the link well may leave a heartbeat for later.
        let due = std::mem::replace(&mut state.next_due, started);
        let Some(peer) = &self.outbox.peer else {
            return Round::Failed(outage::credential_missing(self.name, &self.member_name()));
        };
        if let Some(fault) = self.watch_fault() {
            return Round::Failed(fault);
        }
        if !self.watches_work() {
            return Round::Skipped;
        }
        if state.kubernetes_version.is_none() {
            self.report_everything().await;
            let before = self.caches.facts.version();
            state.kubernetes_version = self.caches.facts.read_version(&self.local.rest).await.ok();
            // A chart is rendered again for a new minor version.
            if self.caches.facts.version() != before {
                for mirror in self.caches.renderings.mirrors_in(&names::inbox(self.name)) {
                    self.router.requeue(&mirror);
                }
            }
        } else if started < due && state.stale_reports == self.connection.unwritten_reports() {
            state.next_due = due;
            return Round::NotDue;
        }
        let Some(kubernetes_version) = &state.kubernetes_version else { return Round::Skipped };
        let api_versions = self.caches.facts.api_versions(&self.local.rest).await;
        let support = ChartSupport { render_charts: self.render_rules(), api_versions };
        let is_known = state.known_chart_support == Some(heartbeats::hash_of(&support));
        state.stale_reports = self.connection.unwritten_reports();
        let patch = Heartbeat {
            cluster_uid: &self.local.uid,
            session: &state.session.lock(),
            kubernetes_version,
            max_absence: self.credential().map(|credential| credential.max_absence()),
            chart_support: (!is_known).then_some(&support),
            stale_reports: state.stale_reports.clone(),
            cadence: state.pacer.cadence(),
            now: clock::now(),
        }
        .patch();
        match peer.rest.write(Write::Merge, &link::heartbeat(&peer.outbox), &patch).await {
            Ok(answer) => {
                let beat = Beat::from_answer(&answer);
                state.known_chart_support.clone_from(&beat.known_chart_support);
                state.next_due = started + state.pacer.delivered(&beat);
                Round::Delivered(Box::new(beat))
            }
            Err(Failure::Fenced) => Round::Skipped,
            Err(failure) => {
                let asked_for = Instant::now() + failure.retry_after().min(retry::CAP);
                state.next_due = asked_for.max(started + state.pacer.failed(&failure));
                Round::Failed(self.explain(&failure))
            }
        }
    }

    fn watch_fault(&self) -> Option<Fault> {
        if let Some((failure, _)) = self.outbox.mirrors.health().failing {
            return Some(self.explain(&failure));
        }
        let of_pods = self.pods.store.health().failing.map(|(failure, _)| failure);
        let failure = self.caches.failure().or(of_pods)?;
        Some(Fault::new(Reason::WatchFailing, format!("the member cannot watch its own cluster: {failure}")))
    }

    /// A heartbeat after a break would vouch for reports from before it, so they are brought up to date first.
    async fn report_everything(&self) {
        self.connection.mark_reports_stale(self.outbox.names());
        self.router.requeue_all();
        let deadline = Instant::now() + self.timing.member_timeout / 2;
        while self.connection.has_stale_reports() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// `silence` is the time since the link was last seen to work.
    async fn publish_round(&self, round: Round, silence: Duration) {
        let outcome = match round {
            Round::Skipped | Round::NotDue => return,
            Round::Failed(fault) => Err(fault),
            Round::Delivered(beat) => beat.duplicate_notice.map_or(Ok(()), |notice| {
                let message = format!("the initiator says: {notice}. This cluster's UID is {}", self.local.uid);
                Err(Fault::new(Reason::DuplicateMember, message))
            }),
        };
        let stranded_before = self.connection.state().stranded;
        self.connection.note_heartbeat(outcome.as_ref().err().map(|fault| fault.reason), silence);
        // Each inbox mirror's status says whether it is stranded.
        if self.connection.state().stranded != stranded_before {
            self.router.requeue_all();
        }
        let initiators = &self.caches.initiators;
        if let Some(initiator) = initiators.get(self.name) {
            initiators.set_readiness(&initiator, pending::readiness(outcome, &self.joiner.progress())).await;
        }
    }

    fn credential(&self) -> Option<Credential> {
        self.caches.initiators.credential(self.name)
    }

    fn member_name(&self) -> String {
        let initiator = self.caches.initiators.get(self.name);
        let spec = initiator.as_ref().and_then(|initiator| initiator.spec.as_ref().ok());
        spec.map(|spec| spec.member.clone()).unwrap_or_default()
    }

    fn explain(&self, failure: &Failure) -> Fault {
        outage::explain(failure, &self.member_name(), self.credential().as_ref(), clock::now())
    }
}
