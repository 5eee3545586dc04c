//! Prints what is said of each cluster, and says it once for many of which it is the same.

use crate::{
    api::{Leaves, PartyRow, labels},
    cli::{
        grouping::{FEW_PARTIES, Grouping, MAX_VARIANTS, alike, break_up_small},
        page::Page,
        status::view,
    },
    runtime::text,
};

/// About one party, or about a member that is none.
pub struct Paragraph<'a> {
    pub cluster: &'a str,
    pub role: &'a str,
    pub headline: String,
    pub reasons: Vec<String>,
    pub row: Option<&'a PartyRow>,
}

pub fn lines(paragraphs: &[Paragraph], grouping: Grouping, page: Page) -> Vec<String> {
    let sets = if grouping == Grouping::Expanded || paragraphs.len() <= FEW_PARTIES {
        paragraphs.iter().map(|paragraph| vec![paragraph]).collect()
    } else {
        let sets = alike(paragraphs, |it| {
            (it.role, &it.headline, &it.reasons, it.row.map(|row| (row.report.phase, row.report.reason)))
        });
        let mut sets = break_up_small(sets.into_iter().flat_map(by_message));
        sets.sort_by_key(Vec::len);
        sets
    };
    sets.iter().flat_map(|set| lines_of_set(set, page)).collect()
}

/// Messages that name a pod or a time differ on every cluster, and say the same.
fn by_message<'a, 'p>(set: Vec<&'a Paragraph<'p>>) -> Vec<Vec<&'a Paragraph<'p>>> {
    let sets = alike(set.iter().copied(), Paragraph::message);
    if sets.len() > MAX_VARIANTS { vec![set] } else { sets }
}

fn lines_of_set(set: &[&Paragraph], page: Page) -> Vec<String> {
    let Some(first) = set.first() else { return Vec::new() };
    let role = if first.role == labels::MAIN_ROLE { String::new() } else { format!("/{}", first.role) };
    let mut lines = Vec::new();
    if set.len() == 1 {
        lines.push(format!("{}{role}: {}", first.cluster, first.headline));
    } else {
        let clusters: Vec<_> = set.iter().map(|paragraph| paragraph.cluster).collect();
        lines.push(format!("{} clusters{role}: {}", set.len(), first.headline));
        lines.push(page.wrap("  ", "  ", &page.names(&clusters)));
    }
    lines.extend(first.reasons.iter().map(|reason| format!("  {reason}")));
    if let Some(row) = first.row {
        let is_same_for_all = set.iter().all(|paragraph| paragraph.message() == first.message());
        let attribution = if is_same_for_all { String::new() } else { format!("as on {}: ", first.cluster) };
        lines.push(format!("  {attribution}{}", state(row)));
        let of_regions = set.iter().filter_map(|paragraph| paragraph.row?.report.leaves.as_deref());
        if row.report.leaves.is_some() {
            lines.push(format!("  {}", of_regions.cloned().sum::<Leaves>()));
        }
        lines
            .extend(view::leaf_causes(&row.report).iter().map(|cause| format!("  {attribution}{}", view::leaf(cause))));
    }
    lines
}

impl Paragraph<'_> {
    fn message(&self) -> &str {
        self.row.map_or("", |row| &row.report.message)
    }
}

pub fn state(row: &PartyRow) -> String {
    let reason = row.report.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    // A region's causes follow on lines of their own.
    let told = if row.report.leaves.is_some() { view::message_without_cause(&row.report) } else { &row.report.message };
    let message = if told.is_empty() { String::new() } else { format!(": {told}") };
    text::line(&format!("it is {}{reason}{message}", row.report.phase), 2048)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_thousand_clusters_fit_a_screen_and_the_odd_one_comes_first() {
        let row = |number: usize| {
            let (phase, message) = match number {
                777 => ("Failed", "broken".to_owned()),
                0..100 => ("Progressing", format!("pod {number} starts")),
                _ => ("Available", String::new()),
            };
            let row = json!({"cluster": format!("c{number}"), "role": "main", "phase": phase, "message": message});
            serde_json::from_value(row).unwrap()
        };
        let rows: Vec<PartyRow> = (0..1000).map(row).collect();
        let paragraphs = rows.iter().map(|row| Paragraph {
            cluster: &row.cluster,
            role: "main",
            headline: "revision 1".to_owned(),
            reasons: vec!["selected".to_owned()],
            row: Some(row),
        });
        let paragraphs: Vec<_> = paragraphs.collect();
        let page = Page { width: Some(80), ..Page::default() };
        let grouped = lines(&paragraphs, Grouping::Grouped, page);
        assert_eq!(grouped.len(), 11, "{grouped:#?}");
        assert_eq!(
            grouped[..4],
            ["c777: revision 1", "  selected", "  it is Failed: broken", "100 clusters: revision 1"]
        );
        assert_eq!(grouped[6..8], ["  as on c0: it is Progressing: pod 0 starts", "899 clusters: revision 1"]);
        assert_eq!(lines(&paragraphs, Grouping::Expanded, page).len(), 3000);
        assert_eq!(lines(&paragraphs[..10], Grouping::Grouped, page).len(), 30);
    }
}
