//! Draws one instance: its rollout, and a tree of its parties.

use super::{
    groups::{Group, groups},
    rollout,
    shown::Shown,
    view::{self, revision_or_dash, safe},
};
use crate::{
    api::{InstanceSummaryStatus, PartyReport},
    cli::{colour::Colour, grouping::Grouping, page::Page},
};

pub fn tree(instance: &Shown, grouping: Grouping, page: Page) -> String {
    let InstanceSummaryStatus { phase, message, revision, available_parties, total_parties, .. } = &instance.status;
    let name = page.palette.paint(Colour::Bold, safe(&format!("{}/{}", instance.namespace, instance.name)));
    let mut title = format!("{name}  {}", page.palette.phase(*phase));
    if instance.has_summary {
        let revision = revision_or_dash(*revision);
        title += &format!("  revision {revision}, {available_parties}/{total_parties} parties available");
    }
    let mut lines = vec![page.wrap("", "  ", &title)];
    lines.extend(instance.status.leaves.as_ref().map(|leaves| page.paragraph(&leaves.to_string())));
    let wait = rollout::Wait::of(instance);
    if !message.is_empty() && wait.as_ref().is_none_or(|wait| !wait.repeats(message)) {
        lines.push(page.paragraph(&safe(message)));
    }
    lines.extend(rollout::progress(instance, page));
    lines.extend(wait.as_ref().map(|wait| format!("\n{}", wait.draw(page))));
    if (wait.is_some() || !instance.status.stages.is_empty()) && !instance.parties.is_empty() {
        lines.push(String::new());
    }
    lines.extend(branches(&groups(&instance.parties, grouping), instance.status.omitted_parties, page));
    lines.join("\n")
}

/// A line for each group, with its details below it.
fn branches(groups: &[Group], omitted: i32, page: Page) -> Vec<String> {
    // Clusters and roles are DNS labels, so each character takes one column.
    let name_width = groups.iter().map(|group| name(group).chars().count()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let is_last = index + 1 == groups.len() && omitted == 0;
        let (branch, stem) = if is_last { ("└─ ", "     ") } else { ("├─ ", "│    ") };
        let continued = format!("{stem}  ");
        let phase = page.palette.phase(group.first.row.report.phase);
        lines.push(page.wrap(branch, &continued, &format!("{:name_width$}  {phase}  {}", name(group), counts(group))));
        for detail in details(group, page) {
            let continued = if detail.starts_with(view::LOG_MARK) {
                format!("{stem}{}", view::LOG_MARK)
            } else {
                continued.clone()
            };
            lines.push(page.wrap(stem, &continued, &detail));
        }
    }
    if omitted > 0 {
        lines.push(page.wrap("└─ ", "   ", &format!("and {omitted} more, which the summary has no room for")));
    }
    lines
}

fn name(group: &Group) -> String {
    match group.parties.len() {
        1 => view::party_name(&group.first.row),
        count => view::with_role(&format!("{count} clusters"), &group.first.row.report.role),
    }
}

fn counts(group: &Group) -> String {
    let revision = revision_or_dash(group.first.row.revision);
    let (wanted, updated) = (group.sum(|party| party.replicas), group.sum(|party| party.updated_replicas));
    let available = group.sum(|party| party.available_replicas);
    let stage = group.first.row.stage.as_ref().map(|stage| safe(&format!("stage {stage},")) + " ").unwrap_or_default();
    if let Some(leaves) = group.leaves() {
        return format!("{stage}revision {revision}, {leaves}");
    }
    let counts = format!("{stage}revision {revision}, {available}/{wanted} replicas available");
    if updated == wanted { counts } else { format!("{counts}, {updated} updated") }
}

fn details(group: &Group, page: Page) -> Vec<String> {
    let report = &group.first.row.report;
    let mut words = view::reason_and_causes(report);
    if group.parties.len() == 1 {
        return [words, view::version(report), view::addresses(report)].concat();
    }
    if let Some(first) = words.first_mut() {
        *first = safe(&format!("{}{first}", group.attribution()));
    }
    [vec![page.names(&group.clusters())], words, versions(group)].concat()
}

fn versions(group: &Group) -> Vec<String> {
    let PartyReport { chart, images, .. } = &group.first.row.report;
    let mut reports = group.parties.iter().map(|party| &party.row.report);
    if reports.all(|report| report.chart == *chart && report.images == *images) {
        return view::version(&group.first.row.report);
    }
    let names: Vec<_> = group.versions().into_iter().flatten().collect();
    match names[..] {
        [] => Vec::new(),
        [only] => vec![safe(&format!("version {only}"))],
        [first, ..] => vec![safe(&format!("{} versions, such as {first}", names.len()))],
    }
}
