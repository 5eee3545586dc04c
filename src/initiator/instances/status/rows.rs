//! Turns the scheduler's record and the members' reports into a row per party. A report counts only for its own
//! member's parties, for the current version, and while that member's heartbeat is fresh. Pure.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{images, room, untrusted::without_control_characters};
use crate::{
    api::{
        InstanceMirrorStatus, InstanceSummaryStatus, PROTOCOL, PartyReport, PartyRow, Peer, Phase, PhaseCount, Reason,
    },
    initiator::instances::mirrors::{Mirrors, current_report, running},
    model::{Mirror, versions},
    problem::Problem,
    runtime::text,
    schedule::{self, ClusterRecord, Fleet, Note, PartyRecord, Reach, Record},
};

/// The most parties that members are told of under `shareStatus`.
const MAX_PEERS: usize = 100;

#[derive(Default)]
pub struct Rows {
    /// In party order.
    pub parties: Vec<PartyRow>,
    /// The positions in `parties` of those whose work stand-ins do.
    pub stood_in_for: BTreeSet<usize>,
    /// The positions in `parties` of the silent ones that `maxUnknown` allows.
    pub tolerated: BTreeSet<usize>,
    /// Parties that are dropped, and still run. They count in no total.
    pub kept: Vec<PartyRow>,
    /// Parties that are being removed. They count in no total.
    pub leaving: Vec<PartyRow>,
}

/// `failed_writes` says, by cluster, why a mirror does not hold what `record` gives it.
pub fn rows(record: &Record, failed_writes: &BTreeMap<String, Problem>, mirrors: &Mirrors, fleet: &Fleet) -> Rows {
    let reach_of = |cluster: &str| fleet.get(cluster).map_or(&Reach::Never, |member| &member.reach);
    let observe = |cluster: &str| ObservedCluster {
        name: cluster.to_owned(),
        given: record.get(cluster).and_then(|decided| decided.revision),
        hold: failed_writes.get(cluster).or(record.get(cluster).and_then(ClusterRecord::hold)),
        mirror: mirrors.get(cluster).map(Arc::as_ref),
        reach: reach_of(cluster),
    };
    let mut rows = Rows { parties: Vec::with_capacity(record.clusters().len()), ..Rows::default() };
    for cluster in record.placed() {
        let observed = observe(&cluster.name);
        for party in &cluster.parties {
            if party.is_stood_in_for {
                rows.stood_in_for.insert(rows.parties.len());
            }
            rows.parties.push(observed.placed_row(party));
        }
    }
    // Whatever has a mirror has a row.
    for (cluster, mirror) in mirrors {
        let placed = record.get(cluster).filter(|decided| decided.is_placed());
        let roles = schedule::roles_of(mirror.spec.as_ref().ok()).into_iter();
        let dropped = roles.filter(|role| placed.is_none_or(|placed| placed.party(role).is_none()));
        if mirror.is_tombstone() {
            rows.leaving.extend(dropped.map(|role| leaving_row(cluster, role, mirror, reach_of(cluster))));
        } else {
            rows.kept.extend(dropped.map(|role| observe(cluster).kept_row(role)));
        }
    }
    rows
}

struct ObservedCluster<'a> {
    name: String,
    /// The revision that the record gives it.
    given: Option<i64>,
    /// Why it does not have what the spec asks for.
    hold: Option<&'a Problem>,
    mirror: Option<&'a Mirror>,
    reach: &'a Reach,
}

impl ObservedCluster<'_> {
    fn placed_row(&self, party: &PartyRecord) -> PartyRow {
        let mut row = PartyRow { stage: party.stage.clone(), ..self.row(&party.role) };
        // A gate may stay closed for days, and must not hide an outage. `Failed` would stall the rollout that mends it.
        if party.stage.is_some()
            && row.report.phase == Phase::Pending
            && let Some(outage) = self.outage(&party.role)
        {
            row.report.phase = Phase::Unavailable;
            row.report.reason = outage.reason;
        }
        for note in &party.notes {
            add_note(&mut row.report, note);
        }
        row
    }

    /// The member's report on what it runs, if it says that nothing of it serves.
    fn outage(&self, role: &str) -> Option<&PartyReport> {
        let party = self.current_report()?.parties.iter().find(|party| party.role == role)?;
        let has_failed_whole = party.phase == Phase::Failed && party.replicas > 0 && party.available_replicas == 0;
        if party.phase == Phase::Unavailable || has_failed_whole { Some(party) } else { None }
    }

    /// A dropped party is `Terminating` whatever its member says, and its figures show that it still runs.
    fn kept_row(&self, role: &str) -> PartyRow {
        let mut row = self.row(role);
        row.report.phase = Phase::Terminating;
        row.report.reason = self.hold.and_then(|hold| hold.reason);
        if self.hold.is_none() {
            row.report.message = "it is being removed".to_owned();
        }
        row
    }

    /// The figures are those of the member's last report, whichever version that was about.
    fn row(&self, role: &str) -> PartyRow {
        let reported = self.last_report().and_then(|report| report.parties.iter().find(|party| party.role == role));
        let mut reported = reported.map(without_control_characters);
        if let Some(party) = &mut reported
            && let Some(sent) = self.mirror.and_then(running).filter(|sent| sent.protocol == PROTOCOL)
            && self.current_report().is_some_and(|report| report.revision == Some(sent.revision))
        {
            images::take_from_mirror(party, sent);
        }
        let overruled = self.overruling_problem(reported.as_ref());
        let is_current = reported.is_some() && self.tells_what_runs();
        let mut report = reported.unwrap_or_else(|| PartyReport { role: role.to_owned(), ..PartyReport::default() });
        if let Some(problem) = overruled {
            if is_current && problem.phase != Phase::Failed {
                problem.mark_over_running(&mut report);
            } else {
                problem.mark(&mut report);
            }
            report.message = text::line(&report.message, PartyReport::MAX_MESSAGE);
        }
        if *self.reach != Reach::Fresh || report.is_silent() {
            report.leaves = report.leaves.map(|leaves| Box::new(leaves.all_unknown()));
        }
        PartyRow { cluster: self.name.clone(), revision: self.revision(), stage: None, report }
    }

    /// Whether the member's report is about what its mirror holds, and can be believed.
    fn tells_what_runs(&self) -> bool {
        *self.reach == Reach::Fresh && self.current_report().is_some()
    }

    /// What the row says in place of the phase that the member has `reported` for its role, if anything.
    fn overruling_problem(&self, reported: Option<&PartyReport>) -> Option<Problem> {
        if let Some(hold) = self.hold
            && hold.phase == Phase::Failed
        {
            return Some(hold.clone());
        }
        if let Some(mut silence) = silence(self.reach) {
            if let Some(hold) = self.hold {
                silence.message = format!("{}; {}", silence.message, hold.message);
            }
            return Some(silence);
        }
        if let Some(hold) = self.hold {
            return Some(hold.clone());
        }
        let awaiting = |message| Some(Problem::new(Phase::Pending, Reason::AwaitingMember, message));
        match self.current_report() {
            _ if *self.reach == Reach::Never => awaiting("the member has sent no heartbeat yet"),
            Some(_) if reported.is_some() => None,
            // A member that cannot read the mirror cannot name its roles.
            Some(whole) if whole.phase == Phase::Failed => {
                Some(Problem { phase: whole.phase, reason: whole.reason, message: whole.message.clone() })
            }
            _ => awaiting("the member has not reported on this version yet"),
        }
    }

    /// The revision that the member last applied. A cluster that a revision leaves as it is has that revision too.
    fn revision(&self) -> Option<i64> {
        let applied = self.last_report().and_then(|report| report.revision);
        let sent = self.mirror.and_then(running).map(|spec| spec.revision);
        if self.hold.is_none() && self.current_report().is_some() && applied == sent {
            return self.given;
        }
        applied
    }

    fn last_report(&self) -> Option<&InstanceMirrorStatus> {
        self.mirror?.status.as_ref()
    }

    fn current_report(&self) -> Option<&InstanceMirrorStatus> {
        self.mirror.filter(|mirror| !mirror.is_tombstone()).and_then(current_report)
    }
}

/// A reason that names a fault stays, since it is what a person has to mend.
fn add_note(report: &mut PartyReport, note: &Note) {
    let takes_its_reason = match (report.phase, report.reason, note.reason) {
        (_, _, Reason::Other) => false,
        (Phase::Available, None, _) | (_, Some(Reason::MemberUnreachable), Reason::FailedOver) => true,
        _ => false,
    };
    if takes_its_reason {
        report.reason = Some(note.reason);
    }
    let own = text::line(&report.message, PartyReport::MAX_MESSAGE.saturating_sub(note.message.len() + "; ".len()));
    report.message = if own.is_empty() { note.message.clone() } else { format!("{own}; {}", note.message) };
}

fn leaving_row(cluster: &str, role: &str, tombstone: &Mirror, reach: &Reach) -> PartyRow {
    let reported = current_report(tombstone).filter(|report| !report.message.is_empty());
    let (reason, message) = match (silence(reach), reported) {
        (Some(silence), _) => (silence.reason, format!("waiting for the member: {}", silence.message)),
        (None, Some(reported)) => (reported.reason, reported.message.clone()),
        (None, None) => (Some(Reason::AwaitingMember), "waiting for the member to confirm the removal".to_owned()),
    };
    let message = text::line(&message, PartyReport::MAX_MESSAGE);
    let report =
        PartyReport { role: role.to_owned(), phase: Phase::Terminating, reason, message, ..Default::default() };
    PartyRow { cluster: cluster.to_owned(), revision: None, stage: None, report }
}

/// Why the reports of a member that has joined cannot be believed.
fn silence(reach: &Reach) -> Option<Problem> {
    let (reason, message) = match reach {
        Reach::Fresh | Reach::Never => return None,
        Reach::Lost(None) => (Reason::MemberUnreachable, "no heartbeat".to_owned()),
        Reach::Lost(Some(since)) => {
            (Reason::MemberUnreachable, format!("no heartbeat since the last contact at {}", since.0))
        }
        Reach::Duplicated(message) => (Reason::DuplicateMember, message.clone()),
        Reach::Unreported(why) => (Reason::ReportFailing, format!("the member cannot write its report: {why}")),
    };
    Some(Problem::new(Phase::Unknown, reason, message))
}

impl Rows {
    /// Says, in the rows that have nothing else to say, that their cluster's chart was rendered on the initiator.
    pub fn add_notes(&mut self, notes: &BTreeMap<String, String>) {
        for PartyRow { cluster, report, .. } in &mut self.parties {
            if let Some(note) = notes.get(cluster)
                && report.phase == Phase::Available
                && report.reason.is_none()
            {
                report.reason = Some(Reason::RenderedOnInitiator);
                report.message.clone_from(note);
            }
        }
    }

    /// Gives a row the chart of its revision, where the member has named none. `titles` are by revision.
    pub fn add_charts(&mut self, titles: &BTreeMap<i64, String>) {
        for row in self.parties.iter_mut().chain(&mut self.kept).filter(|row| row.report.chart.is_none()) {
            let title = row.revision.and_then(|revision| titles.get(&revision));
            row.report.chart = title.map(|title| text::line(title, PartyReport::MAX_CHART));
        }
    }

    /// The parties that have a say in how the instance is doing: those that nobody stands in for, if there are any,
    /// less the tolerated ones.
    pub fn deciding(&self) -> impl Iterator<Item = &PartyRow> {
        let all_decide = self.stood_in_for.len() == self.parties.len();
        let rows = self.parties.iter().enumerate();
        let has_no_say = |position: &usize| self.stood_in_for.contains(position) || self.tolerated.contains(position);
        rows.filter(move |(position, _)| all_decide || !has_no_say(position)).map(|(_, row)| row)
    }

    /// The first of the worst of them.
    pub fn worst(&self) -> Option<&PartyRow> {
        self.deciding().min_by_key(|row| Reverse(row.report.phase.severity()))
    }

    /// A dropped party whose removal is held back. Until it goes, the instance is not as its spec says.
    pub fn awaiting_removal(&self) -> Option<&PartyRow> {
        self.kept.iter().find(|row| matches!(row.report.reason, Some(Reason::AwaitingRemoval | Reason::Suspended)))
    }

    /// Gives each row's revision the number under which the history has it now.
    pub fn renumber(&mut self, present_numbers: &BTreeMap<i64, i64>) {
        for revision in self.parties.iter_mut().chain(&mut self.kept).filter_map(|row| row.revision.as_mut()) {
            *revision = *present_numbers.get(revision).unwrap_or(revision);
        }
    }

    /// The phase of the instance as a whole.
    pub fn phase(&self) -> Phase {
        match self.worst().map(|row| row.report.phase) {
            None | Some(Phase::Pending | Phase::Terminating) => Phase::Progressing,
            Some(phase) => phase,
        }
    }

    pub fn available(&self) -> usize {
        self.parties.iter().filter(|row| row.report.phase == Phase::Available).count()
    }

    /// What members learn of each other: no messages, pods or causes.
    pub fn peers(&self) -> Vec<Peer> {
        let peers = self.parties.iter().take(MAX_PEERS).map(|PartyRow { cluster, report, .. }| Peer {
            cluster: cluster.clone(),
            role: report.role.clone(),
            phase: report.phase,
            replicas: report.replicas,
            available_replicas: report.available_replicas,
            endpoints: report.endpoints.clone(),
        });
        peers.collect()
    }

    /// Puts as many rows as fit into `summary`, the worst first.
    pub fn fill(self, summary: &mut InstanceSummaryStatus) {
        summary.versions = versions::tally(self.parties.iter().map(|row| &row.report));
        let mut rows = self.parties;
        rows.extend(self.kept.into_iter().chain(self.leaving));
        rows.sort_by_cached_key(|row| Reverse(row.report.phase.severity()));
        let phases: Vec<_> = rows.iter().map(|row| row.report.phase).collect();
        summary.parties = room::fit(rows);
        let omitted = phases.get(summary.parties.len()..).unwrap_or_default();
        let count = |parties: &[Phase]| i32::try_from(parties.len()).unwrap_or(i32::MAX);
        summary.omitted_parties = count(omitted);
        for alike in omitted.chunk_by(|one, next| one == next) {
            summary.omitted_by_phase.push(PhaseCount { phase: alike[0], parties: count(alike) });
        }
    }
}

#[cfg(test)]
mod tests;
