//! The words for one party. Members write much of a summary, so all of its text loses its control codes before it is
//! printed.

use crate::{
    api::{Cause, Endpoint, LeafCause, PartyReport, PartyRow, labels},
    runtime::text,
};

/// Starts each line of a log.
pub const LOG_MARK: &str = "  | ";

pub fn safe(words: &str) -> String {
    text::line(words, 4 * PartyReport::MAX_MESSAGE)
}

pub fn revision_or_dash(revision: Option<i64>) -> String {
    revision.map_or("-".to_owned(), |revision| revision.to_string())
}

pub fn party_name(row: &PartyRow) -> String {
    with_role(&row.cluster, &row.report.role)
}

/// `place` is a cluster, or stands for several.
pub fn with_role(place: &str, role: &str) -> String {
    if role == labels::MAIN_ROLE { safe(place) } else { safe(&format!("{place}/{role}")) }
}

/// The chart, and the images in full.
pub fn version(report: &PartyReport) -> Vec<String> {
    let mut lines = Vec::from_iter(report.chart.iter().map(|chart| safe(&format!("chart {chart}"))));
    match (report.images.as_slice(), report.omitted_images) {
        ([], _) => {}
        ([only], 0) => lines.push(safe(&format!("image {only}"))),
        (images, 0) => lines.push(safe(&format!("images {}", images.join(", ")))),
        (images, more) => lines.push(safe(&format!("images {} and {more} more", images.join(", ")))),
    }
    lines
}

pub fn addresses(report: &PartyReport) -> Vec<String> {
    let pod = report.active_pod.iter().map(|pod| safe(&format!("pod {} {}", pod.name, pod.ip)));
    pod.chain(report.endpoints.iter().map(endpoint)).collect()
}

/// Why a party is not available, with the last lines of any log that its member has shared.
pub fn reason_and_causes(report: &PartyReport) -> Vec<String> {
    let mut lines = Vec::new();
    let message = message_without_cause(report);
    if let Some(reason) = report.reason {
        lines.push(safe(&format!("{reason}: {message}")));
    } else if !message.is_empty() {
        lines.push(safe(message));
    }
    for Cause { object, reason, message, log } in &report.causes {
        lines.push(safe(&format!("cause {reason}: {object}: {message}")));
        for line in text::block(log, PartyReport::MAX_MESSAGE).lines() {
            lines.push(format!("{LOG_MARK}{line}"));
        }
    }
    lines.extend(leaf_causes(report).iter().map(leaf));
    lines
}

pub fn leaf_causes(report: &PartyReport) -> &[LeafCause] {
    report.leaves.as_ref().map_or(&[], |leaves| &leaves.causes)
}

pub fn leaf(LeafCause { cluster, phase, reason, message }: &LeafCause) -> String {
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    safe(&format!("leaf {cluster} is {phase}{reason}: {message}"))
}

/// A member ends its message with the first cause, and a region with its worst leaf's. Here those get lines of their own,
/// and are not said twice.
pub fn message_without_cause(report: &PartyReport) -> &str {
    let own = report.causes.first().map(|cause| (cause.object.as_str(), &cause.message));
    let of_leaves =
        leaf_causes(report).iter().filter_map(|cause| Some((cause.cluster.rsplit('/').next()?, &cause.message)));
    let mut endings = own.into_iter().chain(of_leaves).map(|(name, message)| format!("; {name}: {message}"));
    endings.find_map(|ending| report.message.strip_suffix(&ending)).unwrap_or(&report.message)
}

fn endpoint(Endpoint { kind, name, address, port }: &Endpoint) -> String {
    let place = match port {
        // An IPv6 address needs brackets before a port.
        Some(port) if address.contains(':') => format!("[{address}]:{port}"),
        Some(port) => format!("{address}:{port}"),
        None => address.clone(),
    };
    safe(&format!("endpoint {name} {kind} {place}"))
}
