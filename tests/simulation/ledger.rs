//! What the checks remember of a history. All of it comes from the history's steps and from the writes that the
//! servers have stored, and none from inside a controller.

use std::collections::{BTreeMap, BTreeSet};

use fedsync::{api::labels, runtime::clock};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{
    cast::{Actor, Cluster, Content, Member, Part, PerMember},
    decisions::{Decision, Decisions, Time},
    desired::{Contents, Release, Removal, differ_only_in_scale},
    operator::{self, Order},
    passes::Passes,
    server::Object,
    servers::{Mirror, Operation, Servers, Subject, Write},
};

#[derive(Clone, Default)]
pub struct Ledger {
    pub decisions: Decisions,
    pub passes: Passes,
    /// The instance depends on the operator, or did when it went.
    pub depends: bool,
    pub orders: PerMember<Order>,
    /// The initiator has shown, by a status, that it knows the spec of this time.
    initiator_knows: Time,
    /// The UIDs of the instances that have had fedsync's finalizer.
    pub finalized: BTreeSet<String>,
    /// An instance has gone with no cascade, and no later one has taken over. Its mirrors may stay.
    pub instance_is_lost: bool,
    pub outboxes: PerMember<Outbox>,
    pub members: PerMember<Holdings>,
}

/// The story of one member's outbox mirror.
#[derive(Clone, Default)]
pub struct Outbox {
    /// One for each digest that it has had, in order.
    versions: Vec<Version>,
    /// The last version's count rests on a decision of this time, or a later one.
    pub written_since: Time,
    /// The replicas of the last version that the member reported as available, whichever that was.
    pub last_available_count: Option<i64>,
    /// What the member has truthfully reported as available since the last version was written.
    pub reported_available: Option<Contents>,
    /// The member has reported `Removed` since the last version was written.
    pub reported_removed: bool,
    /// The MemberCluster has been missing at some time since the last version was written.
    pub was_unregistered: bool,
    /// The mirror has gone with no confirmation, and none has replaced it. What runs on the member may stay.
    pub is_abandoned: bool,
}

#[derive(Clone)]
struct Version {
    digest: Value,
    serial: Value,
    /// It rests on a decision of this time, or a later one.
    decided: Time,
}

/// The story of the instance's objects on one member.
#[derive(Clone, Default)]
pub struct Holdings {
    /// The member has shown, by its inbox, that it knows the decision of this time.
    recorded: Time,
    /// It has shown that by a removal. A Deployment holds no data, so it may go before the decision is recorded, and a
    /// crash may then undo its removal.
    acted_on: Time,
    /// Of each object that exists.
    pub owners: BTreeMap<Part, Owner>,
    /// What fedsync last applied and has not removed.
    applied: BTreeMap<Part, Applied>,
    /// The last content of each object that has taken effect.
    pub last_run: Contents,
    /// The objects that were in a version which the member has reported as available, and that it can know that of.
    pub served: BTreeSet<Part>,
    /// The member's last report says `Available`, so it can read that back after a crash.
    is_reported_available: bool,
    /// Someone has deleted the inbox mirror, and the member has not made another. It may not know yet.
    pub inbox_is_lost: bool,
    /// Objects whose inventory someone has deleted. They may leak.
    pub unlisted: BTreeSet<Part>,
    /// When the window opens that the member's admin set last.
    pub window_opens: Option<Timestamp>,
}

/// Whose an object really is, whatever its labels say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// Last applied for a decision of this time, or a later one.
    Fedsync {
        decided: Time,
    },
    Released,
    Foreign,
}

#[derive(Clone)]
struct Applied {
    content: Content,
    /// That content has taken effect at some time since it was applied.
    has_run: bool,
}

impl Ledger {
    /// The next version of the member's mirror must rest on a decision of this time, or a later one.
    pub fn next_version_since(&self, member: Member) -> Time {
        self.initiator_knows.max(self.outboxes[member].last_decided())
    }

    /// Whether the instance asks for failover now.
    pub fn fails_over(&self) -> bool {
        self.decisions.latest().instance.as_ref().is_some_and(|instance| instance.desired.fails_over())
    }

    pub fn record_decision(&mut self, decision: Decision) {
        self.passes.note_decision(&decision);
        if let Some(instance) = &decision.instance {
            self.depends = instance.desired.depends_on_operator;
        }
        self.decisions.push(decision);
    }

    /// Takes in a write that the invariants have passed. `servers` already show it.
    pub fn record(&mut self, write: &Write, servers: &Servers) {
        operator::record(&mut self.orders, write, servers);
        match write.subject {
            Subject::Instance => self.record_instance(write, servers),
            Subject::MemberCluster(member) => self.outboxes[member].was_unregistered |= write.new.is_none(),
            Subject::OutboxMirror(member) => self.record_outbox_mirror(member, write, servers),
            Subject::InboxMirror(member) => self.record_inbox_mirror(member, write),
            Subject::Object(member, part) => self.record_object(member, part, write),
            Subject::Heartbeat | Subject::Summary | Subject::Operator | Subject::OperatorMirror(_) | Subject::Other => {
            }
        }
    }

    pub fn record_crash(&mut self, controller: Cluster) {
        if let Cluster::Member(member) = controller {
            let holdings = &mut self.members[member];
            holdings.acted_on = 0;
            if !holdings.is_reported_available {
                holdings.served.clear();
            }
        }
    }

    fn record_instance(&mut self, write: &Write, servers: &Servers) {
        let Some(instance) = write.new else {
            let last_state = self.decisions.latest().instance.as_ref();
            let is_deleted = last_state.is_some_and(|instance| instance.is_deleted);
            let has_cascaded = is_deleted && write.is_by_fedsync() && servers.keeps_instance_definition();
            self.instance_is_lost = !has_cascaded;
            return;
        };
        if instance.has_finalizer(labels::FINALIZER) {
            self.finalized.insert(instance.uid().to_owned());
            self.instance_is_lost = false;
        }
        let generation = instance["status"]["observedGeneration"].as_i64().unwrap_or_default();
        let spec_time = self.decisions.spec_at(instance.uid(), generation).map(|(time, _)| time);
        self.initiator_knows = self.initiator_knows.max(spec_time.unwrap_or_default());
        if write.old.is_none_or(|old| old["status"] != instance["status"]) {
            self.passes.note_status(&instance["status"], spec_time, &self.decisions);
        }
    }

    fn record_outbox_mirror(&mut self, member: Member, write: &Write, servers: &Servers) {
        if let Some((_, mirror)) = write.new_mirror_version() {
            let decided = if is_rescale(write) {
                self.outboxes[member].last_decided()
            } else {
                let since = self.next_version_since(member);
                self.decisions.behind_mirror(member, mirror, since, |_| true).unwrap_or(since)
            };
            let written_since = self.next_version_since(member);
            let Outbox { mut versions, last_available_count, .. } = std::mem::take(&mut self.outboxes[member]);
            versions.push(Version { digest: mirror.digest().clone(), serial: mirror.serial().clone(), decided });
            let was_unregistered = servers.labels(member).is_none();
            self.outboxes[member] =
                Outbox { versions, written_since, last_available_count, was_unregistered, ..Outbox::default() };
        }
        self.members[member].note_report(write);
        let outbox = &mut self.outboxes[member];
        if let Some((_, mirror)) = write.report() {
            outbox.reported_removed |= mirror.current_report()["reason"] == "Removed";
            if mirror.current_report()["phase"] == "Available" {
                outbox.reported_available = Some(mirror.contents());
                outbox.last_available_count = mirror.replicas();
                self.passes.note_available(Release::of(&mirror.contents()), clock::now());
            }
        }
        if write.new.is_none() {
            outbox.is_abandoned = !outbox.reported_removed;
        }
    }

    fn record_inbox_mirror(&mut self, member: Member, write: &Write) {
        let holdings = &mut self.members[member];
        match write.new.map(Mirror) {
            Some(inbox) => {
                holdings.inbox_is_lost = false;
                // What a tombstone has given up waits for no replacement if the instance then comes back without it.
                if inbox.is_tombstone() {
                    holdings.served.clear();
                }
                holdings.unlisted.retain(|part| !inbox.inventory_lists(*part));
                let mut versions = self.outboxes[member].versions.iter();
                let accepted = versions.find(|version| {
                    version.decided >= holdings.recorded
                        && version.digest == *inbox.digest()
                        && version.serial == *inbox.serial()
                });
                if let Some(accepted) = accepted {
                    holdings.recorded = accepted.decided;
                }
            }
            None if write.actor == Actor::Person => {
                holdings.inbox_is_lost = true;
                holdings.served.clear();
                holdings.unlisted = holdings.ours().collect();
            }
            None => {}
        }
    }

    fn record_object(&mut self, member: Member, part: Part, write: &Write) {
        let holdings = &mut self.members[member];
        match write.operation() {
            Some((.., Operation::Apply)) => {
                let content = part.content(write.new.unwrap());
                let decided = self.decisions.behind_apply(part, &content.version, holdings.knows());
                holdings.owners.insert(part, Owner::Fedsync { decided: decided.unwrap_or(holdings.knows()) });
                holdings.applied.insert(part, Applied { content, has_run: false });
                if holdings.inbox_is_lost {
                    holdings.unlisted.insert(part);
                }
            }
            Some((.., Operation::Remove(removal))) => {
                let decided = self.decisions.behind_removal(member, part, removal, holdings.knows_about(part));
                holdings.acted_on = decided.unwrap_or(holdings.acted_on);
                if part != Part::Deployment {
                    holdings.recorded = holdings.knows();
                }
                holdings.applied.remove(&part);
                holdings.served.remove(&part);
                if removal == Removal::Release {
                    holdings.owners.insert(part, Owner::Released);
                }
            }
            None if write.old.is_none() => {
                holdings.owners.insert(part, Owner::Foreign);
            }
            None => {}
        }
        match write.new {
            Some(object) => holdings.note_progress(part, object),
            None => {
                holdings.owners.remove(&part);
                holdings.served.remove(&part);
            }
        }
    }
}

/// A mirror that a rollout holds back is still scaled. Its objects then remain those of the earlier decision.
pub fn is_rescale(write: &Write) -> bool {
    let (Some(old), Some(new)) = (write.old.map(Mirror), write.new.map(Mirror)) else { return false };
    !old.is_tombstone()
        && !new.is_tombstone()
        && old.deletes_claims() == new.deletes_claims()
        && differ_only_in_scale(&old.contents(), &new.contents())
}

impl Outbox {
    fn last_decided(&self) -> Time {
        self.versions.last().map_or(0, |version| version.decided)
    }
}

impl Holdings {
    /// The member's next write must rest on a decision of this time, or a later one.
    pub fn knows(&self) -> Time {
        self.recorded.max(self.acted_on)
    }

    /// As [`Self::knows`], for the removal of an object, which cannot rest on a decision older than its last apply.
    pub fn knows_about(&self, part: Part) -> Time {
        match self.owners.get(&part) {
            Some(Owner::Fedsync { decided }) => self.knows().max(*decided),
            _ => self.knows(),
        }
    }

    /// The objects that exist and are fedsync's.
    pub fn ours(&self) -> impl Iterator<Item = Part> {
        self.owners.iter().filter(|(_, owner)| matches!(owner, Owner::Fedsync { .. })).map(|(part, _)| *part)
    }

    /// Those of them that fedsync has no excuse to lose track of.
    pub fn accountable(&self) -> impl Iterator<Item = Part> {
        self.ours().filter(|part| !self.unlisted.contains(part))
    }

    /// What the member could truthfully call available. Others' later edits reach it only through a watch, which may
    /// lag, so they do not count against it.
    pub fn has_run(&self) -> Contents {
        let run = self.applied.iter().filter(|(_, applied)| applied.has_run);
        run.map(|(part, applied)| (*part, applied.content.clone())).collect()
    }

    fn note_progress(&mut self, part: Part, object: &Object) {
        if let Some(applied) = self.applied.get_mut(&part) {
            applied.has_run |= part.is_running(object) && part.content(object) == applied.content;
            if applied.has_run {
                self.last_run.insert(part, applied.content.clone());
            }
        }
    }

    /// `write` is to the member's outbox mirror.
    fn note_report(&mut self, write: &Write) {
        let Some((_, mirror)) = write.report() else {
            if write.new.is_none() {
                self.served.clear();
            }
            return;
        };
        self.is_reported_available = mirror.current_report()["phase"] == "Available";
        if self.is_reported_available && !self.inbox_is_lost {
            self.served.extend(mirror.contents().into_keys());
        }
    }
}
