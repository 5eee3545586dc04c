//! Turns the members' reports into rows. A report counts only for its own member's parties, for the current
//! version, and while that member's heartbeat is fresh.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    deliver::{self, Mirrors},
    fleet::{Fleet, Reach},
};
use crate::{
    api::{InstanceSummaryStatus, PartyReport, PartyRow, Peer, Phase, Reason, labels},
    runtime::{problem::Problem, stored::Mirror, text},
};

/// The bytes of JSON that rows may take, of the summary's 256 KiB.
const ROOM: usize = 240 * 1024;
/// The most parties that members are told of under `shareStatus`.
const MAX_PEERS: usize = 100;

pub struct Observed<'a> {
    /// Each cluster and its roles, in party order.
    pub parties: &'a [(&'a str, Vec<&'a str>)],
    /// Those of them that do not have what they should run.
    pub held: &'a BTreeMap<String, Problem>,
    /// The revision that the others have.
    pub revision: Option<i64>,
    pub mirrors: &'a Mirrors,
    pub fleet: &'a Fleet,
}

pub struct Rows {
    /// In party order.
    pub parties: Vec<PartyRow>,
    /// Parties that are being removed. They count in no total.
    pub leaving: Vec<PartyRow>,
}

pub fn rows(observed: &Observed) -> Rows {
    let parties =
        observed.parties.iter().flat_map(|(cluster, roles)| roles.iter().map(|role| observed.row(cluster, role)));
    let placed: BTreeSet<_> = observed.parties.iter().map(|(cluster, _)| *cluster).collect();
    let tombstones =
        observed.mirrors.iter().filter(|(cluster, m)| !placed.contains(cluster.as_str()) && deliver::is_tombstone(m));
    let leaving = tombstones.flat_map(|(cluster, mirror)| {
        roles(mirror).into_iter().map(move |role| observed.leaving(cluster, role, mirror))
    });
    Rows { parties: parties.collect(), leaving: leaving.collect() }
}

/// The roles that a mirror was written for.
pub fn roles(mirror: &Mirror) -> Vec<&str> {
    let roles = mirror.spec.as_ref().ok().map(|spec| &spec.roles).filter(|roles| !roles.is_empty());
    roles.map_or(vec![labels::MAIN_ROLE], |roles| roles.iter().map(String::as_str).collect())
}

impl Observed<'_> {
    fn row(&self, cluster: &str, role: &str) -> PartyRow {
        let mirror = self.mirrors.get(cluster);
        let last = mirror.and_then(|mirror| mirror.status.as_ref());
        let said = last.and_then(|status| status.parties.iter().find(|party| party.role == role));
        let mut report = said.map_or_else(|| PartyReport { role: role.to_owned(), ..PartyReport::default() }, cleaned);
        let current =
            mirror.filter(|mirror| !deliver::is_tombstone(mirror)).and_then(|mirror| deliver::current_report(mirror));
        let held = self.held.get(cluster);
        let awaiting = |message: &str| Some(Problem::new(Phase::Pending, Reason::AwaitingMember, message));
        let problem = match (held, self.fleet.get(cluster).map(|member| &member.reach), current) {
            (Some(held), ..) if held.phase == Phase::Failed => Some(held.clone()),
            (_, Some(Reach::Lost(since)), _) => {
                let note = held.map(|held| format!("; {}", held.message)).unwrap_or_default();
                Some(Problem::new(
                    Phase::Unknown,
                    Reason::MemberUnreachable,
                    format!("{}{note}", silence(since.as_ref())),
                ))
            }
            (Some(held), _, Some(_)) if said.is_some() && report.phase != Phase::Available => Some(Problem {
                message: format!("{}; what runs is {}: {}", held.message, report.phase, report.message),
                ..held.clone()
            }),
            (Some(held), ..) => Some(held.clone()),
            (None, Some(Reach::Never) | None, _) => awaiting("the member has sent no heartbeat yet"),
            (None, _, Some(_)) if said.is_some() => None,
            // A member that cannot read the mirror cannot name its roles.
            (None, _, Some(whole)) if whole.phase == Phase::Failed => {
                Some(Problem { phase: whole.phase, reason: whole.reason, message: whole.message.clone() })
            }
            (None, ..) => awaiting("the member has not reported on this version yet"),
        };
        if let Some(problem) = &problem {
            problem.mark(&mut report);
            report.message = text::line(&report.message, PartyReport::MAX_MESSAGE);
        }
        // A cluster that a revision leaves as it is has that revision too.
        let applied = last.and_then(|status| status.revision);
        let is_applied =
            held.is_none() && current.is_some() && applied == mirror.and_then(|m| Some(deliver::running(m)?.revision));
        PartyRow { cluster: cluster.to_owned(), revision: self.revision.filter(|_| is_applied).or(applied), report }
    }

    fn leaving(&self, cluster: &str, role: &str, tombstone: &Mirror) -> PartyRow {
        let said = deliver::current_report(tombstone).filter(|report| !report.message.is_empty());
        let (reason, message) = match (self.fleet.get(cluster).map(|member| &member.reach), said) {
            (Some(Reach::Lost(since)), _) => {
                (Some(Reason::MemberUnreachable), format!("waiting for the member: {}", silence(since.as_ref())))
            }
            (_, Some(said)) => (said.reason, text::line(&said.message, PartyReport::MAX_MESSAGE)),
            (_, None) => (Some(Reason::AwaitingMember), "waiting for the member to confirm the removal".to_owned()),
        };
        let report =
            PartyReport { role: role.to_owned(), phase: Phase::Terminating, reason, message, ..PartyReport::default() };
        PartyRow { cluster: cluster.to_owned(), revision: None, report }
    }
}

fn silence(since: Option<&k8s_openapi::apimachinery::pkg::apis::meta::v1::Time>) -> String {
    since.map_or("no heartbeat".to_owned(), |since| format!("no heartbeat since the last contact at {}", since.0))
}

/// The schema bounds a report's size. Its characters are our concern.
fn cleaned(said: &PartyReport) -> PartyReport {
    let mut report = said.clone();
    let pod = report.active_pod.iter_mut().flat_map(|pod| [&mut pod.name, &mut pod.ip]);
    let endpoints = report.endpoints.iter_mut().flat_map(|e| [&mut e.kind, &mut e.name, &mut e.address]);
    let causes = report.causes.iter_mut().flat_map(|cause| [&mut cause.object, &mut cause.message]);
    for words in pod.chain(endpoints).chain(causes).chain([&mut report.message]) {
        *words = text::line(words, PartyReport::MAX_MESSAGE);
    }
    report.causes.iter_mut().for_each(|cause| cause.log = text::block(&cause.log, PartyReport::MAX_MESSAGE));
    report
}

impl Rows {
    /// The first of the worst parties.
    pub fn worst(&self) -> Option<&PartyRow> {
        self.parties.iter().rev().max_by_key(|row| row.report.phase.severity())
    }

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

    /// Puts the rows into `summary`, the worst first. If they do not fit, each gets an equal share of the room, so
    /// that no member's long report pushes out another's row; if even bare rows do not, the best are left out.
    pub fn fill(self, summary: &mut InstanceSummaryStatus) {
        let size = |row: &PartyRow| serde_json::to_vec(row).map_or(0, |json| json.len() + 1);
        let mut rows: Vec<_> = self.parties.into_iter().chain(self.leaving).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.report.phase.severity()));
        let total = rows.len();
        if rows.iter().map(size).sum::<usize>() > ROOM {
            let share = (ROOM / total).max(320);
            let trims: [fn(&mut PartyReport); 4] = [
                |report| report.causes.clear(),
                |report| report.message = text::line(&report.message, 512),
                |report| (report.endpoints, report.active_pod) = (Vec::new(), None),
                |report| report.message = text::line(&report.message, 100),
            ];
            let mut used = 0;
            rows.retain_mut(|row| {
                trims.iter().for_each(|trim| {
                    if size(row) > share {
                        trim(&mut row.report)
                    }
                });
                used += size(row);
                used <= ROOM
            });
        }
        summary.omitted_parties = i32::try_from(total - rows.len()).unwrap_or(i32::MAX);
        summary.parties = rows;
    }
}

#[cfg(test)]
mod tests;
