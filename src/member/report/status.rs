//! Turns findings into a mirror's status. It is pure.

use serde_json::Value;

use super::{
    findings::{Findings, Rollout},
    rules,
};
use crate::{
    api::{
        ActivePod, InstanceMirrorSpec, InstanceMirrorStatus, Leaves, ObjectId, PROTOCOL, PartyReport, Phase, Purpose,
        Reason, labels,
    },
    member::{
        admit::{
            desired::{Desired, Rank},
            target::{Mode, Target},
        },
        observe::pods::PodView,
    },
    model::{Mirror, versions},
    problem::Problem,
    render,
    runtime::text,
};

/// The version that a status is about.
struct Subject<'a> {
    digest: &'a str,
    serial: i64,
    protocol: i32,
    roles: &'a [String],
    /// The status that this one follows.
    before: Option<&'a InstanceMirrorStatus>,
}

impl<'a> Subject<'a> {
    fn of(spec: &'a InstanceMirrorSpec, before: Option<&'a InstanceMirrorStatus>) -> Self {
        Self { digest: &spec.digest, serial: spec.serial, protocol: spec.protocol, roles: &spec.roles, before }
    }

    fn party_before(&self, role: &str) -> Option<&'a PartyReport> {
        self.before?.parties.iter().find(|party| party.role == role)
    }

    fn rollout(&self, role: &str) -> Rollout {
        let is_same_version =
            self.before.is_some_and(|before| before.digest == self.digest && before.serial == self.serial);
        let had_finished = self.party_before(role).is_some_and(|party| shows_finished_rollout(party.phase))
            || self.before.is_some_and(|before| before.rolled_out.iter().any(|finished| finished == role));
        if is_same_version && had_finished { Rollout::Finished } else { Rollout::UnderWay }
    }

    /// A party that has rolled out can be `Progressing` again, as when it is scaled on the member. The end of its
    /// rollout is carried through that, since a Deployment's times are whole seconds and cannot always tell it.
    fn rolled_out(&self, parties: &[PartyReport]) -> Vec<String> {
        // An initiator of the first release would drop the field, and the report would never be as wanted.
        if self.protocol == PROTOCOL {
            return Vec::new();
        }
        let hidden = parties.iter().filter(|party| !shows_finished_rollout(party.phase));
        hidden.filter(|party| self.rollout(&party.role) == Rollout::Finished).map(|party| party.role.clone()).collect()
    }
}

fn shows_finished_rollout(phase: Phase) -> bool {
    matches!(phase, Phase::Available | Phase::PartialAvailable | Phase::Unavailable)
}

/// The report to the initiator, which is about the version that it offers. If that is not the version that `findings`
/// are about, `held` says why, and the figures are those of what runs.
pub fn for_outbox(offer: &Mirror, findings: Option<&Findings>, held: Option<&Problem>) -> InstanceMirrorStatus {
    let before = offer.status.as_ref();
    match &offer.spec {
        Ok(spec) => status(&Subject::of(spec, before), findings, held),
        // The initiator believes only a report that quotes its version, so that much is read from any spec.
        Err(unreadable) => {
            let digest: String = unreadable.field("digest").unwrap_or_default();
            let serial = unreadable.field("serial").unwrap_or_default();
            status(&Subject { digest: &digest, serial, protocol: PROTOCOL, roles: &[], before }, findings, held)
        }
    }
}

/// Which of a mirror's two statuses the inbox's next one follows. The outbox's is written sooner, so it knows better how
/// far the rollout has come, unless it is about a version that is held back.
pub fn before_for_inbox<'a>(
    running: &InstanceMirrorSpec,
    in_outbox: Option<&'a InstanceMirrorStatus>,
    in_inbox: Option<&'a InstanceMirrorStatus>,
) -> Option<&'a InstanceMirrorStatus> {
    let is_about_running =
        |status: &&InstanceMirrorStatus| status.digest == running.digest && status.serial == running.serial;
    in_outbox.filter(is_about_running).or(in_inbox.filter(is_about_running)).or(in_outbox).or(in_inbox)
}

/// The status for the member's own admin, which is about the version that runs. `held` says why a newer one does not,
/// and `stranded` why the initiator no longer looks after it.
pub fn for_inbox(
    findings: &Findings,
    before: Option<&InstanceMirrorStatus>,
    held: Option<&Problem>,
    stranded: Option<&str>,
) -> InstanceMirrorStatus {
    let status = status(&Subject::of(findings.target.spec, before), Some(findings), None);
    let (reason, message) = if let Some(why) = stranded {
        (Some(Reason::Stranded), format!("{why}: the workloads run on until it is back, or `fedsync prune`"))
    } else if let Some(held) = held {
        (held.reason, format!("a newer version is held: {}", held.message))
    } else {
        return status;
    };
    InstanceMirrorStatus { reason, message: text::line(&message, PartyReport::MAX_MESSAGE), ..status }
}

/// Every text is cut to the schema's limit, since much of it comes from the initiator or from the API server.
fn status(subject: &Subject, findings: Option<&Findings>, held: Option<&Problem>) -> InstanceMirrorStatus {
    let only_main = [labels::MAIN_ROLE.to_owned()];
    let roles = if subject.roles.is_empty() { &only_main[..] } else { subject.roles };
    let applied = findings.filter(|findings| findings.plan.problem.is_none()).map(|findings| findings.target);
    let mut parties = Vec::new();
    for role in roles.iter().take(InstanceMirrorStatus::MAX_PARTIES) {
        let mut party = findings.map(|findings| party(findings, role, subject)).unwrap_or_default();
        // An initiator of the first release would drop the fields, and the report would never be as wanted.
        if subject.protocol != PROTOCOL {
            add_version(&mut party, role, applied, subject.party_before(role));
        }
        if let Some(held) = held {
            mark_as_held(&mut party, held, findings);
        }
        // An initiator of the first release would drop the field, and the report would never be as wanted.
        if subject.protocol == PROTOCOL {
            party.running_phase = None;
        }
        party.role = text::line(role, 63);
        party.message = text::line(&party.message, PartyReport::MAX_MESSAGE);
        parties.push(party);
    }
    let worst = first_worst(&parties, |party| party.phase).cloned().unwrap_or_default();
    let revision = match applied {
        Some(applied) => Some(applied.spec.revision),
        None => subject.before.and_then(|before| before.revision),
    };
    InstanceMirrorStatus {
        digest: text::line(subject.digest, 64),
        serial: subject.serial,
        revision: revision.filter(|revision| *revision > 0),
        phase: worst.phase,
        reason: worst.reason,
        message: worst.message,
        // An initiator of the first release would drop the field, and the report would never be as wanted.
        awaits_removal: subject.protocol != PROTOCOL
            && findings.is_some_and(|findings| !findings.plan.awaiting_removal.is_empty()),
        has_volume_claims: subject.protocol != PROTOCOL && findings.is_some_and(has_volume_claims),
        rolled_out: subject.rolled_out(&parties),
        parties,
    }
}

/// Until a version is `applied` whole, the chart and images are those that were reported `before`.
fn add_version(party: &mut PartyReport, role: &str, applied: Option<&Target>, before: Option<&PartyReport>) {
    if let Some(applied) = applied {
        let runs_pods = |object: &&Desired| matches!(Rank::of(&object.id), Rank::Workloads | Rank::Others);
        let mut objects: Vec<_> = objects_of_role(applied, role).filter(runs_pods).collect();
        objects.retain(|object| object.hook.is_none());
        objects.sort_by_key(|object| object.purpose != Some(Purpose::Workload));
        versions::set_images(party, objects.iter().flat_map(|object| render::images_in(&object.manifest)));
        party.chart = applied.spec.chart.as_ref().map(|chart| text::line(&chart.title, PartyReport::MAX_CHART));
    } else if let Some(before) = before {
        party.chart.clone_from(&before.chart);
        party.images.clone_from(&before.images);
        party.omitted_images = before.omitted_images;
    }
}

/// An object with no role counts for every role on the cluster.
fn objects_of_role<'a>(target: &'a Target, role: &'a str) -> impl Iterator<Item = &'a Desired> {
    target.objects.iter().filter(move |object| object.role.as_deref().is_none_or(|own| own == role))
}

/// A wait, as for an approval or a window, may last for days, and must not hide meanwhile that what runs is not well.
fn mark_as_held(party: &mut PartyReport, held: &Problem, running: Option<&Findings>) {
    if held.phase != Phase::Failed && running.is_some() {
        held.mark_over_running(party);
    } else {
        held.mark(party);
    }
}

fn has_volume_claims(findings: &Findings) -> bool {
    let mounts_one = |manifest: &Value| {
        let volumes =
            ["/spec/volumes", "/spec/template/spec/volumes"].into_iter().filter_map(|at| manifest.pointer(at));
        volumes.filter_map(Value::as_array).flatten().any(|volume| volume.get("persistentVolumeClaim").is_some())
    };
    findings.target.objects.iter().any(|object @ Desired { id, manifest, .. }| {
        if id.is_instance() {
            // One that has yet to say may have some.
            return findings.sent_instance(object).and_then(|instance| instance.has_volume_claims()).unwrap_or(true);
        }
        id.group_kind() == ("", "PersistentVolumeClaim")
            || manifest.pointer("/spec/volumeClaimTemplates/0").is_some()
            || mounts_one(manifest)
    })
}

fn first_worst<T>(items: &[T], phase_of: impl Fn(&T) -> Phase) -> Option<&T> {
    // Of equal items, `max_by_key` gives the last.
    items.iter().rev().max_by_key(|item| phase_of(item).severity())
}

fn party(findings: &Findings, role: &str, subject: &Subject) -> PartyReport {
    if findings.target.is_tombstone() {
        return terminating(findings.plan.problem.as_ref());
    }
    let objects: Vec<_> = objects_of_role(findings.target, role).collect();
    let template_workload = objects.iter().copied().find(|object| object.purpose == Some(Purpose::Workload));
    // A party's replicas are those of its template or, if it has none, of all its objects but hooks.
    let counted: Vec<_> = match template_workload {
        Some(workload) => vec![workload],
        None => objects.iter().copied().filter(|object| object.hook.is_none()).collect(),
    };

    let mut party = PartyReport { phase: Phase::Available, ..PartyReport::default() };
    add_counts(&mut party, findings, &counted);
    // An initiator of the first release would drop the field, and the report would never be as wanted.
    if subject.protocol != PROTOCOL {
        party.unplaced_replicas = counted.iter().map(|object| findings.unplaced(object)).fold(0, i32::saturating_add);
    }
    if let Some(workload) = template_workload {
        let before = subject.party_before(role).and_then(|party| party.active_pod.as_ref());
        party.active_pod = active_pod(findings.pods_of(workload), before);
    }
    let endpoints = objects.iter().filter_map(|object| findings.live(&object.id)).flat_map(|live| &live.endpoints);
    party.endpoints = endpoints.take(PartyReport::MAX_ENDPOINTS).cloned().collect();

    let mut problems = Vec::new();
    for object in &objects {
        if let Some(problem) = findings.problem_of(object, subject.rollout(role)) {
            problems.push(problem);
            party.causes.extend(findings.causes.get(&object.id).into_iter().flatten().cloned());
        }
    }
    party.causes.truncate(PartyReport::MAX_CAUSES);
    let worst = first_worst(&problems, |problem| problem.phase);
    match findings.plan.problem.as_ref().or(worst).or(findings.init.as_ref()) {
        Some(problem) => problem.mark(&mut party),
        None => add_caveat(&mut party, findings, &counted),
    }
    // An initiator of the first release would drop the field, and the report would never be as wanted.
    if subject.protocol != PROTOCOL {
        add_leaves(&mut party, findings, &objects, subject.party_before(role));
    }
    if party.phase != Phase::Available {
        name_what_stays(&mut party, &findings.plan.awaiting_removal);
    }
    if let Some(cause) = party.causes.first() {
        party.reason = party.reason.or(Some(cause.reason));
        party.message = format!("{}; {}: {}", party.message.trim_end_matches('.'), cause.object, cause.message);
    }
    party
}

/// Adds up the leaves of the instances among `objects`. While none has a count, the number stays that of `before`, so
/// that a total does not shrink when the member loses sight of an instance.
fn add_leaves(party: &mut PartyReport, findings: &Findings, objects: &[&Desired], before: Option<&PartyReport>) {
    if !objects.iter().any(|object| object.id.is_instance()) {
        return;
    }
    let counted: Vec<_> = objects.iter().filter_map(|object| findings.sent_instance(object)?.leaves()).collect();
    let leaves = match before.and_then(|before| before.leaves.as_deref()) {
        _ if !counted.is_empty() => counted.into_iter().sum(),
        Some(before) => Leaves { total: before.total, ..Leaves::default() },
        None => return,
    };
    if party.phase == Phase::Available && party.reason.is_none() && (leaves.unknown > 0 || leaves.failing > 0) {
        party.reason = Some(if leaves.failing > 0 { Reason::RegionFailing } else { Reason::LeavesUnknown });
        party.message = format!("{leaves}, which the region's instance allows for");
    }
    party.leaves = Some(Box::new(leaves));
}

/// Puts the objects that wait for this party ahead of what it waits for itself, since a long message is cut at its end.
fn name_what_stays(party: &mut PartyReport, dropped: &[ObjectId]) {
    // The workloads are what a reader looks for.
    let Some(named) = dropped.iter().min_by_key(|id| Rank::of(id) != Rank::Workloads) else { return };
    let subject = match dropped.len() {
        1 => format!("{named} stays"),
        count => format!("{named} and {} more stay", count - 1),
    };
    party.reason = party.reason.or(Some(Reason::AwaitingRemoval));
    party.message = format!("{subject} until this revision is available, or `fedsync promote`; {}", party.message);
}

/// The party of a tombstone. With nothing `awaited`, it confirms the removal.
fn terminating(awaited: Option<&Problem>) -> PartyReport {
    let (reason, message) = match awaited {
        Some(problem) => (problem.reason, problem.message.clone()),
        None => (Some(Reason::Removed), String::new()),
    };
    PartyReport { phase: Phase::Terminating, reason, message, ..PartyReport::default() }
}

fn add_counts(party: &mut PartyReport, findings: &Findings, counted: &[&Desired]) {
    for counts in counted.iter().filter_map(|object| findings.live(&object.id)?.health.counts) {
        party.replicas = party.replicas.saturating_add(counts.wanted);
        party.updated_replicas = party.updated_replicas.saturating_add(counts.updated);
        party.available_replicas = party.available_replicas.saturating_add(counts.available);
    }
}

/// A pod that serves. The one that was reported before stays, so that the summary does not change for nothing.
fn active_pod<'a>(pods: impl Iterator<Item = &'a PodView>, before: Option<&ActivePod>) -> Option<ActivePod> {
    let is_new = |pod: &PodView| before.is_none_or(|before| before.name != pod.name);
    let pod = pods.filter(|pod| pod.serves()).min_by_key(|pod| (is_new(pod), &pod.name))?;
    Some(ActivePod { name: pod.name.clone(), ip: pod.ip.clone() })
}

/// Adds what the initiator's admin should know about a party that is available all the same.
fn add_caveat(party: &mut PartyReport, findings: &Findings, counted: &[&Desired]) {
    if let Mode::Frozen(rule) = &findings.target.mode {
        party.reason = rule.reason;
        party.message = format!("changes and repairs are blocked: {}", rule.message);
    } else if let Some((id, by)) = counted.iter().find_map(|object| findings.plan.overruled.get_key_value(&object.id)) {
        // This comes before the lesser caveats, since `scale --wait` goes by it.
        party.reason = Some(Reason::ReplicasIgnored);
        party.message = format!("{id}: {by}");
    } else if let Some(rule) = rules::first_unmatched(findings) {
        party.reason = Some(Reason::RuleUnmatched);
        party.message = rule;
    } else if let Some((reason, message)) = &findings.chart_caveat {
        party.reason = Some(*reason);
        party.message.clone_from(message);
    } else if let Some(id) = findings.plan.borrowed.first() {
        party.message = format!("{id} is not this instance's, and is used as it is");
    }
}

#[cfg(test)]
mod tests;
