//! `fedsync why`

mod paragraphs;

use std::collections::BTreeSet;

use anyhow::Context;
use kube::core::SelectorExt;

use self::paragraphs::{Paragraph, state};
use super::{
    dependencies::{self, Missing},
    grouping, instance, output,
    page::Page,
    status::view,
    target::Target,
};
use crate::{
    api::{
        InstanceDeploymentSpec, PartyRow, Phase, Reason, ReplicaMode, Schedule, ScheduleGroup, Scheduling, Stage,
        StageStatus, labels,
    },
    link,
    runtime::text,
    schedule::{self, Dependencies, Fleet, Member, Reach},
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(value_parser = instance::parse_name)]
    name: String,
    /// Only about this member [default: every party, and every member that an entry matches]
    #[arg(long, value_name = "MEMBER", value_parser = link::parse_name)]
    cluster: Option<String>,
    #[command(flatten)]
    grouping: grouping::Args,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let name = &args.name;
    let instance = instance::read_whole(&rest, name).await?;
    let spec = instance::spec_of(&instance)?;
    let summary = instance::summary(&rest, name).await?.unwrap_or_default();
    if instance.meta.is_deleting() {
        let awaited =
            if summary.phase == Phase::Terminating { format!(" ({})", summary.message) } else { String::new() };
        anyhow::bail!("instance {name:?} is being deleted{}: see `fedsync status {name}`", text::line(&awaited, 1024));
    }
    let status = instance::current_status(&instance);
    let schedule = status.and_then(|status| status.schedule.as_ref());
    let schedule =
        schedule.with_context(|| format!("the controller has not seen the latest change of {name:?} yet"))?;
    let fleet = instance::fleet_if_allowed(&rest).await?;
    let dependencies = &dependencies::read(&rest, &instance.meta.namespace, spec, Missing::PlacedNowhere).await?;

    let facts = Facts {
        namespace: &instance.meta.namespace,
        spec,
        schedule,
        rows: &summary.parties,
        fleet: fleet.as_ref(),
        dependencies,
    };
    let mut lines = vec![format!("{}/{name} is {}", instance.meta.namespace, summary.phase)];
    lines.extend(summary.leaves.as_ref().map(|leaves| format!("  {leaves}")));
    if !summary.message.is_empty() && !is_repeated(&summary.message, &summary.parties, args.cluster.as_deref()) {
        lines.push(format!("  {}", summary.message));
    }
    let (clusters, unmatched) = match &args.cluster {
        Some(cluster) => (BTreeSet::from([cluster]), 0),
        None => facts.clusters(),
    };
    let paragraphs: Vec<_> = clusters.into_iter().flat_map(|cluster| facts.about(cluster)).collect();
    lines.extend(paragraphs::lines(&paragraphs, args.grouping.grouping(), Page::for_stdout()));
    if unmatched > 0 {
        lines.push(format!("Other members that no entry of spec.parties names or selects: {unmatched}"));
    }
    lines.extend(status.iter().flat_map(|status| &status.stages).map(stage_line));
    lines.extend(promotion_lines(name, schedule));
    // Members write much of a row.
    output::say(&text::block(&lines.join("\n"), usize::MAX))
}

fn promotion_lines(name: &str, schedule: &Schedule) -> Vec<String> {
    let mut lines = Vec::new();
    for awaited in schedule.awaited_promotions() {
        let flag = match (&awaited.stage, &schedule.also_awaited) {
            (Some(stage), _) => format!(" --stage {stage}"),
            (None, Some(_)) => " --removal".to_owned(),
            (None, None) => String::new(),
        };
        lines.push(format!("`fedsync promote {name}{flag}` {}.", awaited.message));
    }
    lines
}

/// Whether the instance's `message` is only that of a party whose own lines are printed. It may be cut sooner.
fn is_repeated(message: &str, rows: &[PartyRow], only_cluster: Option<&str>) -> bool {
    let mut printed = rows.iter().filter(|row| only_cluster.is_none_or(|cluster| row.cluster == cluster));
    let with_name = |row: &PartyRow| format!("{}: {}", view::party_name(row), row.report.message);
    printed.any(|row| with_name(row).starts_with(message.trim_end_matches("...")))
}

struct Facts<'a> {
    namespace: &'a str,
    spec: &'a InstanceDeploymentSpec,
    schedule: &'a Schedule,
    rows: &'a [PartyRow],
    /// `None` for a user who may not list MemberClusters.
    fleet: Option<&'a Fleet>,
    dependencies: &'a Dependencies<'a>,
}

impl Facts<'_> {
    /// Those that are parties or that an entry matches, and the number of the other members.
    fn clusters(&self) -> (BTreeSet<&String>, usize) {
        let parties = self.schedule.groups.iter().flat_map(|group| &group.clusters);
        let mut clusters: BTreeSet<_> = parties.chain(self.rows.iter().map(|row| &row.cluster)).collect();
        let mut unmatched = 0;
        for (name, member) in self.fleet.iter().flat_map(|fleet| fleet.iter()) {
            if self.matching_entry(name, member).is_some() {
                clusters.insert(name);
            } else if !clusters.contains(name) {
                unmatched += 1;
            }
        }
        (clusters, unmatched)
    }

    fn about<'a>(&'a self, cluster: &'a str) -> Vec<Paragraph<'a>> {
        let groups = self.schedule.groups.iter().filter(|group| group.clusters.iter().any(|name| name == cluster));
        let mut paragraphs = Vec::new();
        for group in groups {
            let row = self.rows.iter().find(|row| row.cluster == cluster && row.report.role == group.role);
            let reasons = self.reasons(cluster, group);
            paragraphs.push(Paragraph { cluster, role: &group.role, headline: headline(group, row), reasons, row });
        }
        if paragraphs.is_empty() {
            let headline = self.why_not(cluster);
            paragraphs.push(Paragraph { cluster, role: labels::MAIN_ROLE, headline, reasons: Vec::new(), row: None });
        }
        paragraphs
    }

    fn reasons(&self, cluster: &str, group: &ScheduleGroup) -> Vec<String> {
        let mut reasons = vec![placed_by(group, self.spec)];
        reasons.extend(self.count_from(cluster, group));
        reasons.extend(group.stage.as_deref().map(|stage| self.in_stage(cluster, stage)));
        if let Some(scheduling @ (Scheduling::Cordoned | Scheduling::Draining)) =
            self.member(cluster).map(|it| it.scheduling)
        {
            reasons.push(format!("the member is {scheduling:?}, so it gains nothing"));
        }
        reasons
    }

    fn in_stage(&self, cluster: &str, stage: &str) -> String {
        match self.member(cluster).and_then(|member| self.stage_by_labels(member)) {
            Some(labelled) if labelled != stage => {
                format!("it is in stage {stage} until the present change is through, though its labels say {labelled}")
            }
            _ => format!("it is in stage {stage}"),
        }
    }

    /// The record has the spec's stages in their order, and then that of the rest.
    fn stage_by_labels(&self, member: &Member) -> Option<&str> {
        let selects =
            |stage: &Stage| schedule::parse_selector(&stage.selector).is_ok_and(|it| it.matches(&member.labels));
        let listed = self.spec.stages();
        let position = listed.iter().position(selects).unwrap_or(listed.len());
        Some(&self.schedule.stages.get(position)?.name)
    }

    /// Where the party's own count comes from.
    fn count_from(&self, cluster: &str, group: &ScheduleGroup) -> Option<String> {
        if group.reason == Some(Reason::StandingIn) {
            return None;
        }
        let index = usize::try_from(group.entry?).ok()?;
        let entry = self.spec.parties.get(index)?;
        if let Some(own) = entry.replicas {
            return Some(format!("spec.parties[{index}].replicas is {own}"));
        }
        let total = self.spec.replicas?;
        if self.spec.replica_mode == ReplicaMode::PerParty {
            return Some(format!("spec.replicas is {total}"));
        }
        let share = group.share.or(group.replicas)?;
        if share == 0 && self.member(cluster).is_some_and(|member| member.reach == Reach::Never) {
            return Some(format!("it has no share of spec.replicas ({total}), since the member has not joined"));
        }
        let tier = entry.tier.map(|tier| format!(" in tier {tier}")).unwrap_or_default();
        Some(format!(
            "its share of spec.replicas ({total}) is {share}, by a weight of {}{tier}",
            entry.weight.unwrap_or(1)
        ))
    }

    fn why_not(&self, cluster: &str) -> String {
        if let Some(row) = self.rows.iter().find(|row| row.cluster == cluster) {
            return state(row);
        }
        let Some(fleet) = self.fleet else {
            return "not a party; telling why takes the right to list MemberClusters".to_owned();
        };
        let Some(member) = fleet.get(cluster) else { return "not a party: there is no such MemberCluster".to_owned() };
        let Some(index) = self.matching_entry(cluster, member) else {
            return "not a party: no entry of spec.parties names it, or matches its labels".to_owned();
        };
        let why = match (fleet.admit(cluster, self.namespace), member.scheduling, &member.reach) {
            (Err(problem), ..) => problem.message,
            (_, Scheduling::Cordoned, _) => "the member is Cordoned".to_owned(),
            (_, Scheduling::Draining, _) => "the member is Draining".to_owned(),
            (_, _, Reach::Never) => "the member has not joined".to_owned(),
            (_, _, Reach::Lost(_) | Reach::Duplicated(_) | Reach::Unreported(_)) => {
                "the member is not ready".to_owned()
            }
            (_, _, Reach::Fresh) => match self.dependencies.lacking_on(cluster) {
                Some(dependency) => format!("it needs {dependency}"),
                None => "other clusters were picked, and they stay while they match".to_owned(),
            },
        };
        format!("not a party: spec.parties[{index}] matches it, but {why}")
    }

    fn member(&self, cluster: &str) -> Option<&Member> {
        self.fleet?.get(cluster)
    }

    fn matching_entry(&self, cluster: &str, member: &Member) -> Option<usize> {
        self.spec.parties.iter().position(|entry| schedule::entry_matches(entry, cluster, member))
    }
}

fn headline(group: &ScheduleGroup, row: Option<&PartyRow>) -> String {
    // The record keeps a held party's number from before a rollback, and the row has the one that `history` lists.
    let revision = match row {
        Some(row) if group.held_by.is_some() => row.revision.or(group.revision),
        _ => group.revision,
    };
    match (revision, group.replicas) {
        (None, _) => "has been given nothing yet".to_owned(),
        (Some(revision), None) => format!("revision {revision}"),
        (Some(revision), Some(1)) => format!("1 replica of revision {revision}"),
        (Some(revision), Some(replicas)) => format!("{replicas} replicas of revision {revision}"),
    }
}

fn stage_line(stage: &StageStatus) -> String {
    let StageStatus { name, state, available, clusters, message, .. } = stage;
    let passed = stage.revision.map_or("nothing".to_owned(), |revision| format!("revision {revision}"));
    let progress = format!("{available} of {clusters} clusters are available with the present change");
    let line = format!("Stage {name} is {state}: it has been passed {passed}, and {progress}");
    if message.is_empty() { line } else { format!("{line}\n  {message}") }
}

fn placed_by(group: &ScheduleGroup, spec: &InstanceDeploymentSpec) -> String {
    let index = group.entry.and_then(|index| usize::try_from(index).ok());
    let entry = index.and_then(|index| spec.parties.get(index));
    let place = index.map_or("an entry of spec.parties".to_owned(), |index| format!("spec.parties[{index}]"));
    match group.reason {
        Some(Reason::Named) => format!("{place} names it"),
        Some(Reason::Selected) => format!("the selector of {place} matches its labels"),
        Some(Reason::Picked) => match entry.and_then(|entry| entry.spread_by.as_ref()) {
            Some(label) => format!("{place} picked it from its selector's matches, spread by {label}"),
            None => format!("{place} picked it from its selector's matches"),
        },
        Some(Reason::StandingIn) => format!("it stands in for a pick of {place}"),
        Some(Reason::Dropped) => "no entry of spec.parties places it any more".to_owned(),
        _ => "it keeps what it has".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_silent_partys_message_is_said_once() {
        let bob = json!([{"cluster": "bob", "role": "main", "phase": "Unknown", "message": "no heartbeat"}]);
        let rows: Vec<PartyRow> = serde_json::from_value(bob).unwrap();
        assert!(is_repeated("bob: no heartbeat", &rows, None));
        assert!(is_repeated("bob: no hea...", &rows, Some("bob")));
        assert!(!is_repeated("bob: no heartbeat", &rows, Some("carol")));
        assert!(!is_repeated("1 party is Unknown, which spec.maxUnknown allows: bob", &rows, None));
    }

    #[test]
    fn a_held_party_has_the_number_that_a_rollback_gave_its_revision() {
        let row = serde_json::json!({"cluster": "bob", "role": "main", "phase": "Pending", "revision": 3});
        let row: PartyRow = serde_json::from_value(row).unwrap();
        let held = ScheduleGroup { revision: Some(1), held_by: Some(Reason::AwaitingPromotion), ..Default::default() };
        assert_eq!(headline(&held, Some(&row)), "revision 3");
        let changing = ScheduleGroup { revision: Some(4), ..Default::default() };
        assert_eq!(headline(&changing, Some(&row)), "revision 4");
    }
}
