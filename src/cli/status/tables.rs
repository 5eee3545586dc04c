//! Draws many instances: a row for each, or a row for each group of their parties.

use super::{
    groups::{Group, groups},
    shown::Shown,
    view::{revision_or_dash, with_role},
};
use crate::{
    api::InstanceSummaryStatus,
    cli::{
        grouping::Grouping,
        page::{Footnotes, Page},
        table::{Cell, Fit, Table},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Namespaces {
    One,
    All,
}

#[derive(Clone, Copy)]
pub struct Tables {
    pub namespaces: Namespaces,
    pub grouping: Grouping,
    pub page: Page,
}

impl Tables {
    pub fn instances(self, instances: &[Shown]) -> String {
        let mut table = Table::new([
            ("NAME", Fit::Whole),
            ("PHASE", Fit::Whole),
            ("AVAILABLE", Fit::Whole),
            ("UPDATED", Fit::Optional),
            ("REVISION", Fit::Optional),
            ("VERSION", Fit::Cut),
            ("MESSAGE", Fit::Note),
        ]);
        for instance in instances {
            let status = &instance.status;
            table.push([
                self.name(instance),
                Cell::phase(status.phase),
                Cell::from(available_parties(status)),
                Cell::from(format!("{}/{}", instance.updated_parties(), status.total_parties)),
                Cell::from(revision_or_dash(status.revision)),
                Cell::from(if status.versions.is_empty() { "-" } else { &status.versions }),
                Cell::from(&status.message),
            ]);
        }
        table.draw(self.page)
    }

    pub fn parties(self, instances: &[Shown]) -> String {
        let mut table = Table::new([
            ("NAME", Fit::Whole),
            ("CLUSTER", Fit::Whole),
            ("PHASE", Fit::Whole),
            ("REPLICAS", Fit::Optional),
            ("REVISION", Fit::Optional),
            ("VERSION", Fit::Cut),
            ("MESSAGE", Fit::Note),
        ]);
        let mut footnotes = Footnotes::default();
        for instance in instances {
            if has_news_of_its_own(instance) {
                let status = &instance.status;
                let revision = revision_or_dash(status.revision);
                let rest = ["-", &revision, "-", &status.message].map(Cell::from);
                table.push([self.name(instance), Cell::from("-"), Cell::phase(status.phase)].into_iter().chain(rest));
            }
            for group in groups(&instance.parties, self.grouping) {
                let row = &group.first.row;
                table.push([
                    self.name(instance),
                    place_of(&group, &mut footnotes),
                    Cell::phase(row.report.phase),
                    Cell::from(available_replicas(&group)),
                    Cell::from(revision_or_dash(row.revision)),
                    Cell::from(version_of(&group)),
                    Cell::from(message_of(&group)),
                ]);
            }
        }
        footnotes.below(table.draw(self.page), self.page)
    }

    /// The cells of a matrix that is too wide for a grid.
    pub fn versions(self, instances: &[Shown]) -> String {
        let columns = [("NAME", Fit::Whole), ("CLUSTER", Fit::Whole), ("PHASE", Fit::Whole), ("VERSION", Fit::Cut)];
        let (mut table, mut footnotes) = (Table::new(columns), Footnotes::default());
        for instance in instances {
            for group in groups(&instance.parties, self.grouping) {
                let (place, phase) = (place_of(&group, &mut footnotes), group.first.row.report.phase);
                table.push([self.name(instance), place, Cell::phase(phase), Cell::from(version_of(&group))]);
            }
        }
        footnotes.below(table.draw(self.page), self.page)
    }

    pub fn name(self, instance: &Shown) -> Cell {
        match self.namespaces {
            Namespaces::One => Cell::from(&instance.name),
            Namespaces::All => Cell::from(format!("{}/{}", instance.namespace, instance.name)),
        }
    }
}

/// Whether something is wrong with the instance that none of its parties tells of.
fn has_news_of_its_own(instance: &Shown) -> bool {
    let status = &instance.status;
    let mut messages = status.parties.iter().map(|row| &row.report.message).filter(|message| !message.is_empty());
    // The summary's own message is cut sooner than a row's.
    let told = status.message.split_once(": ").map_or("", |(_, told)| told).trim_end_matches("...");
    instance.is_unwell() && !messages.any(|message| !told.is_empty() && message.contains(told))
}

fn available_parties(status: &InstanceSummaryStatus) -> String {
    let parties = format!("{}/{}", status.available_parties, status.total_parties);
    match &status.leaves {
        Some(leaves) => format!("{parties} ({}/{} leaves)", leaves.available, leaves.total),
        None => parties,
    }
}

/// A region has no replicas of its own.
fn available_replicas(group: &Group) -> String {
    match group.leaves() {
        Some(leaves) => format!("{}/{} leaves", leaves.available, leaves.total),
        None => format!("{}/{}", group.sum(|it| it.available_replicas), group.sum(|it| it.replicas)),
    }
}

fn place_of<'a>(group: &Group<'a>, footnotes: &mut Footnotes<'a>) -> Cell {
    Cell::from(with_role(&footnotes.refer_to(group.clusters()), &group.first.row.report.role))
}

fn version_of(group: &Group) -> String {
    match Vec::from_iter(group.versions())[..] {
        [Some(only)] => only.to_owned(),
        [None] => group.first.row.revision.map_or("-".to_owned(), |revision| format!("revision {revision}")),
        ref several => format!("{} versions", several.len()),
    }
}

fn message_of(group: &Group) -> String {
    let report = &group.first.row.report;
    let reason = report.reason.map(|reason| format!("{reason}: ")).unwrap_or_default();
    format!("{}{reason}{}", group.attribution(), report.message)
}
