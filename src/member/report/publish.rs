//! Writes a mirror's status when it is due: to the outbox for the initiator, and to the inbox for the member's admin.

use tokio::time::Instant;

use super::{findings::Findings, status};
use crate::{
    api::InstanceMirrorStatus,
    member::{
        connection::Connection,
        pacing::{InboxStatusPace, ReportPace, Urgency, When},
        pull::{inbox::Inbox, mirrors::Mirrors, outbox::Outbox},
        queue::Requeuer,
    },
    model::Mirror,
    problem::Problem,
    runtime::failure::Failure,
};

/// Since when each of one mirror's two statuses has been out of date.
#[derive(Default)]
pub struct StatusPace {
    outbox: ReportPace,
    inbox: InboxStatusPace,
}

pub struct Publisher<'a, 'q> {
    pub outbox: &'a Outbox,
    pub inbox: &'a Inbox,
    pub connection: &'a Connection,
    pub pace: &'a mut StatusPace,
    pub requeuer: &'a mut Requeuer<'q>,
}

impl Publisher<'_, '_> {
    /// `held` says why the offer is not the version that `findings` are about.
    pub async fn publish(&mut self, mirrors: &Mirrors<'_>, findings: Option<&Findings<'_>>, held: Option<&Problem>) {
        let offer = mirrors.offer.map(|offer| &offer.mirror);
        match offer {
            Some(offer) => self.write_to_outbox(offer, &status::for_outbox(offer, findings, held)).await,
            None => self.connection.note_written(mirrors.name),
        }
        self.connection.note_reported(mirrors.name);

        if let (Some(record), Some(findings)) = (&mirrors.record, findings) {
            let in_outbox = offer.and_then(|offer| offer.status.as_ref());
            let before = status::before_for_inbox(findings.target.spec, in_outbox, record.status.as_ref());
            let stranded = self.why_stranded(mirrors);
            self.write_to_inbox(record, &status::for_inbox(findings, before, held, stranded.as_deref())).await;
        }
    }

    /// Why the initiator no longer looks after this instance, if it does not.
    fn why_stranded(&self, mirrors: &Mirrors) -> Option<String> {
        if let Some(why) = self.connection.state().stranded {
            Some(why)
        } else if mirrors.offered().is_some_and(|spec| spec.stranded) {
            Some("the instance is missing on the initiator".to_owned())
        } else if mirrors.offer.is_none() && self.outbox.is_listed() {
            Some("the mirror is missing from the outbox".to_owned())
        } else {
            None
        }
    }

    async fn write_to_outbox(&mut self, offer: &Mirror, status: &InstanceMirrorStatus) {
        let name = &offer.meta.name;
        let is_current = offer.status.as_ref() == Some(status);
        if is_current {
            self.connection.note_written(name);
        }
        // A link that comes back reconciles every mirror again, so nothing needs to wait on one that is down.
        if is_current || !self.outbox.is_reachable() {
            self.pace.outbox.reset();
            return;
        }
        let urgency = match self.connection.urgency_of_report(name) {
            Urgency::Normal if self.requeuer.has_hung() => Urgency::NextRunIsFar,
            urgency => urgency,
        };
        let when = self.pace.outbox.decide(offer.status.as_ref(), status, urgency, Instant::now());
        if self.is_due(when) {
            match self.outbox.write_status(offer, status).await {
                Ok(()) => {
                    self.pace.outbox.reset();
                    self.connection.note_written(name);
                }
                Err(failure) => {
                    self.connection.note_unwritten(name, &failure);
                    self.note_failure(offer, &failure);
                }
            }
        }
    }

    async fn write_to_inbox(&mut self, record: &Mirror, status: &InstanceMirrorStatus) {
        if record.status.as_ref() == Some(status) {
            self.pace.inbox.reset();
            return;
        }
        let when = self.pace.inbox.decide(record.status.as_ref(), status.phase, Instant::now());
        if self.is_due(when) {
            match self.inbox.write_status(record, status).await {
                Ok(()) => self.pace.inbox.reset(),
                Err(failure) => self.note_failure(record, &failure),
            }
        }
    }

    /// Whether to write now. If not, the mirror is queued for the time at which to.
    fn is_due(&mut self, when: When) -> bool {
        match when {
            When::Now => {
                self.requeuer.mark_busy();
                true
            }
            When::Idle => !self.requeuer.should_defer(),
            When::After(delay) => {
                self.requeuer.again_in(delay);
                false
            }
        }
    }

    fn note_failure(&mut self, mirror: &Mirror, failure: &Failure) {
        tracing::info!(namespace = mirror.meta.namespace, %failure, "cannot write a status");
        self.requeuer.retry_after(failure);
    }
}
