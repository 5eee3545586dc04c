//! Reconciles one member.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    budget::{HeartbeatBudget, Terms},
    heartbeats::Heartbeats,
    history::History,
    liveness::{self, Judgement, Observed, is_ready},
    retirement::Retirement,
    warnings::{EventLimit, warning_for},
};
use crate::{
    api::{MemberCluster, MemberClusterStatus, Reason, names},
    initiator::fleet::Registered,
    link::heartbeats::{self, Beat},
    model::metrics::QueueName,
    runtime::{
        clock, events,
        failure::{Failure, found},
        queue::{Queue, Requeue},
        rest::Rest,
        store::{Key, Store},
    },
};

/// A member that falls silent takes a read and a write, and hundreds may do so within one period.
const WORKERS: usize = 16;

pub struct MemberLoop {
    rest: Rest,
    members: Arc<Store<Registered>>,
    heartbeats: Arc<Heartbeats>,
    budget: HeartbeatBudget,
    retirement: Retirement,
    event_limit: Mutex<EventLimit>,
    /// Of members' names.
    queue: Arc<Queue<String>>,
}

impl MemberLoop {
    pub fn new(
        rest: Rest,
        members: Arc<Store<Registered>>,
        heartbeats: Arc<Heartbeats>,
        budget: HeartbeatBudget,
        retirement: Retirement,
    ) -> Arc<Self> {
        let member_loop = Arc::new(Self {
            rest,
            members,
            heartbeats,
            budget,
            retirement,
            event_limit: Mutex::new(EventLimit::new(Instant::now())),
            queue: Queue::new(QueueName::Members),
        });
        member_loop.listen();
        member_loop
    }

    pub async fn run(self: &Arc<Self>) -> Infallible {
        let reconcile = |name: String, _| {
            let span = tracing::info_span!("member", cluster = name);
            self.clone().reconcile(name).instrument(span)
        };
        tokio::join!(self.queue.run(self.rest.leadership(), WORKERS, reconcile), self.poll_while_watch_fails()).0
    }

    /// A member that is not ready has no timer, and only the watch of Leases would tell of its return.
    async fn poll_while_watch_fails(&self) -> Infallible {
        loop {
            self.heartbeats.leases.until(|health| health.failing.is_some()).await;
            tokio::time::sleep(self.heartbeats.timeout / 2).await;
            for (key, _) in self.members.matching(|_, member| !member.status.as_ref().is_some_and(is_ready)) {
                self.queue.add(key.name);
            }
        }
    }

    fn listen(self: &Arc<Self>) {
        self.members.route(self, |this, key, old, new| {
            this.heartbeats.note_grant(&key.name, old.and_then(granted_while_ready), new.and_then(granted_while_ready));
            this.queue.add(key.name.clone());
        });
        self.retirement.outboxes.route(self, |this, key, _, _| {
            if let Some(member) = names::member_of(&key.name) {
                this.queue.add(member.to_owned());
            }
        });
        // A retired member's outbox goes after its last mirror.
        self.retirement.mirrors.route(self, |this, key, _, _| {
            if let Some(member) = names::member_of(&key.namespace)
                && this.member(member).is_none()
            {
                this.queue.add(member.to_owned());
            }
        });
        // A Lease that is only listed may be years old. One that is seen to change has a member behind it.
        self.heartbeats.leases.route(self, |this, key, old, new| {
            if let (Some(member), Some(old), Some(new)) = (names::member_of(&key.namespace), old, new)
                && new.renewed.is_some()
                && old.renewed != new.renewed
            {
                this.heartbeat_arrived(member, new);
            }
        });
    }

    fn member(&self, name: &str) -> Option<Arc<Registered>> {
        self.members.get(&Key::new("", name))
    }

    fn heartbeat_arrived(&self, name: &str, beat: &Beat) {
        let Some(member) = self.member(name) else { return };
        let timeout = recorded_terms(&member).timeout(self.heartbeats.timeout);
        let is_news = self.heartbeats.record(name, beat, timeout);
        // A ready member has a timer running, so a heartbeat that only keeps it ready needs no run.
        if is_news || !member.status.as_ref().is_some_and(is_ready) {
            self.queue.add(name.to_owned());
        }
    }

    async fn reconcile(self: Arc<Self>, name: String) -> Requeue {
        let outcome = match self.member(&name) {
            Some(member) => {
                self.retirement.cancel(&name);
                self.update_status(&member).await
            }
            None => {
                self.heartbeats.forget(&name);
                self.retirement.retire(&name).await
            }
        };
        let mut requeue = Requeue::default();
        match outcome {
            Ok(look_again) => requeue.after = look_again,
            Err(failure) => {
                tracing::warn!(%failure, "cannot update a member");
                requeue.fail(failure.retry_after());
            }
        }
        requeue
    }

    /// Returns when the status would change if no further heartbeat came.
    async fn update_status(&self, member: &Registered) -> Result<Option<Duration>, Failure> {
        let name = &member.meta.name;
        let before = member.status.clone().unwrap_or_default();
        let (mut judgement, mut terms) = self.judge(member, &before).await?;
        // The silence may be this controller's own: a watch can stall with no sign. So the server has the last word.
        let is_watch_failing = self.heartbeats.leases.health().failing.is_some();
        if !is_ready(&judgement.status) && (is_ready(&before) || is_watch_failing) {
            self.heartbeats.ask_server(&self.rest, name).await?;
            (judgement, terms) = self.judge(member, &before).await?;
        }
        let Judgement { status, expires_in } = judgement;

        if status != before {
            found(self.members.writer::<MemberCluster>(&self.rest).set_status(&member.meta, &status).await)?;
            if let Some(warning) = warning_for(name, &before, &status) {
                tracing::warn!(reason = %warning.reason, cause = warning.message, "the member is not ready");
                let is_admitted = self.event_limit.lock().admit(Instant::now());
                if is_admitted {
                    events::record::<MemberCluster>(&self.rest, &member.meta, &warning).await;
                }
            }
        }
        // The status comes first, so that no member learns of a period that its timeout does not allow for yet.
        if let Some(terms) = terms {
            self.heartbeats.offer(&self.rest, name, terms.offer).await?;
        }
        self.update_duplicate_notice(name, &status).await?;
        self.acknowledge_chart_support(name, &status).await?;
        Ok(expires_in)
    }

    /// A member's list of APIs is long, so its heartbeats carry that only until the Lease says that the status has it.
    async fn acknowledge_chart_support(&self, name: &str, status: &MemberClusterStatus) -> Result<(), Failure> {
        let known = status.charts.as_ref().map(heartbeats::hash_of);
        if self.heartbeats.lease(name).is_some_and(|lease| lease.known_chart_support != known) {
            heartbeats::set_known_chart_support(&self.rest, name, known.as_deref()).await?;
        }
        Ok(())
    }

    /// Also returns the member's terms, if they could be renewed.
    async fn judge(
        &self,
        member: &Registered,
        before: &MemberClusterStatus,
    ) -> Result<(Judgement, Option<Terms>), Failure> {
        let name = &member.meta.name;
        let history = self.believable_heartbeats(name, before).await?;
        let duplicate = history.as_ref().and_then(|history| history.duplicate.as_ref());
        let recorded = recorded_terms(member);
        let renewed = history.as_ref().and_then(|history| self.renew_terms(name, recorded, history));
        let terms = renewed.unwrap_or(recorded);
        let mut judgement = liveness::judge(&Observed {
            name,
            generation: member.meta.generation,
            before,
            beat: history.as_ref().map(|history| (&history.last, history.last_at.elapsed())),
            duplicate: duplicate.map(|duplicate| (&duplicate.senders, duplicate.seen_at.elapsed())),
            listening: self.heartbeats.listening_for(),
            timeout: terms.timeout(self.heartbeats.timeout),
            now: clock::now(),
        });
        if renewed.is_some() || before.heartbeat.is_some() {
            judgement.status.heartbeat = Some(terms.to_status(self.heartbeats.timeout));
        }
        Ok((judgement, renewed))
    }

    /// Terms change only while one cluster is heard. A fleet that changes in size queues nobody: each member's timer
    /// follows its heartbeats, so the writes are spread as those are.
    fn renew_terms(&self, name: &str, recorded: Terms, history: &History) -> Option<Terms> {
        let timeout = recorded.timeout(self.heartbeats.timeout);
        let is_duplicated = history.duplicate.as_ref().is_some_and(|duplicate| duplicate.seen_at.elapsed() < timeout);
        if is_duplicated || history.last_at.elapsed() >= timeout {
            return None;
        }
        let on_lease = self.heartbeats.lease(name).and_then(|lease| lease.offered_period);
        Some(self.budget.renew(recorded, history.last.cadence, on_lease, self.members.usage("").objects))
    }

    /// The first heartbeat pins the member's UID for good, and the one in memory may be from an earlier member of this
    /// name. So until the UID is pinned, a heartbeat counts only if the Lease on the server still has its sender.
    async fn believable_heartbeats(
        &self,
        name: &str,
        status: &MemberClusterStatus,
    ) -> Result<Option<History>, Failure> {
        let Some(history) = self.heartbeats.history(name) else { return Ok(None) };
        let heard_uid = &history.last.sender.cluster_uid;
        if status.cluster_uid.is_none() && heard_uid.is_some() {
            let lease = Beat::fetch(&self.rest, name).await?;
            if lease.is_none_or(|lease| lease.sender.cluster_uid != *heard_uid) {
                return Ok(None);
            }
        }
        Ok(Some(history))
    }

    /// Neither of two clusters that act as one member can see the other, so the initiator tells both through the Lease.
    async fn update_duplicate_notice(&self, name: &str, status: &MemberClusterStatus) -> Result<(), Failure> {
        let Some(lease) = self.heartbeats.lease(name) else { return Ok(()) };
        let notice = liveness::ready_with_reason(status, Reason::DuplicateMember).map(|ready| ready.message.as_str());
        if notice.is_some() != lease.duplicate_notice.is_some() {
            heartbeats::set_duplicate_notice(&self.rest, name, notice).await?;
        }
        Ok(())
    }
}

fn recorded_terms(member: &Registered) -> Terms {
    Terms::recorded(member.status.as_ref().and_then(|status| status.heartbeat.as_ref()))
}

fn granted_while_ready(member: &Registered) -> Option<Duration> {
    if member.status.as_ref().is_some_and(is_ready) { recorded_terms(member).granted } else { None }
}
