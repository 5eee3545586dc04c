//! Draws the fleet as a table, and one instance as a tree. No text of a summary is printed as it came.

use super::board::Entry;
use crate::{
    api::{Cause, Endpoint, InstanceSummaryStatus, PartyReport, PartyRow, Phase, labels},
    cli::{
        colour::{Colour, Palette},
        output,
    },
    runtime::text,
};

const UNSEEN: &str = "the controller has not seen the latest change yet";
const BAR: usize = 20;

fn safe(words: &str) -> String {
    text::line(words, 2 * PartyReport::MAX_MESSAGE)
}

fn number(revision: Option<i64>) -> String {
    revision.map_or("-".to_owned(), |revision| revision.to_string())
}

/// What a summary of an earlier spec says of the whole is not repeated.
fn headline(entry: &Entry) -> (Phase, &str) {
    entry.current().map_or((Phase::Progressing, UNSEEN), |status| (status.phase, &status.message))
}

/// How many parties have the current revision. Those with no row are the best ones.
fn updated(status: &InstanceSummaryStatus) -> usize {
    let rows = status.parties.iter().filter(|row| row.revision.is_some() && row.revision == status.revision);
    rows.count() + usize::try_from(status.omitted_parties).unwrap_or_default()
}

pub fn fleet(entries: &[Entry], palette: Palette) -> String {
    let rows = entries.iter().map(|entry| {
        let (phase, message) = headline(entry);
        let status = entry.status().cloned().unwrap_or_default();
        [
            entry.namespace.clone(),
            entry.name.clone(),
            phase.to_string(),
            format!("{}/{}", status.available_parties, status.total_parties),
            format!("{}/{}", updated(&status), status.total_parties),
            number(status.revision),
            text::line(message, 160),
        ]
    });
    let table = output::table(["NAMESPACE", "NAME", "PHASE", "AVAILABLE", "UPDATED", "REVISION", "MESSAGE"], rows);
    // Names are in lower case, so the first match in a row is its phase.
    let painted = table.lines().skip(1).zip(entries).map(|(line, entry)| {
        let (phase, _) = headline(entry);
        line.replacen(&phase.to_string(), &palette.paint(Colour::of(phase), phase), 1)
    });
    table.lines().take(1).map(str::to_owned).chain(painted).collect::<Vec<_>>().join("\n")
}

pub fn tree(entry: &Entry, palette: Palette) -> String {
    let (phase, message) = headline(entry);
    let title = palette.paint(Colour::Bold, safe(&format!("{}/{}", entry.namespace, entry.name)));
    let title = format!("{title}  {}", palette.paint(Colour::of(phase), phase));
    let Some(status) = entry.status() else { return format!("{title}\n{message}") };
    let (available, total, revision) = (status.available_parties, status.total_parties, number(status.revision));
    let mut lines = vec![format!("{title}  revision {revision}, {available}/{total} parties available")];
    lines.extend((!message.is_empty()).then(|| safe(message)));
    lines.extend(progress(status));

    let width = status.parties.iter().map(|row| party_name(row).chars().count()).max().unwrap_or_default();
    for (index, row) in status.parties.iter().enumerate() {
        let is_last = index + 1 == status.parties.len() && status.omitted_parties == 0;
        let (branch, stem) = if is_last { ("└─", "  ") } else { ("├─", "│ ") };
        let PartyReport { phase, replicas, updated_replicas, available_replicas, .. } = row.report;
        lines.push(format!(
            "{branch} {:width$}  {}  revision {}, {available_replicas}/{replicas} replicas available, \
             {updated_replicas} updated",
            party_name(row),
            palette.paint(Colour::of(phase), phase),
            number(row.revision),
        ));
        lines.extend(details(&row.report).iter().map(|detail| format!("{stem}   {detail}")));
    }
    lines.extend((status.omitted_parties > 0).then(|| format!("└─ and {} more", status.omitted_parties)));
    lines.join("\n")
}

fn progress(status: &InstanceSummaryStatus) -> Option<String> {
    let total = usize::try_from(status.total_parties).ok().filter(|total| *total > 0)?;
    let on_it = updated(status).min(total);
    let is_unready = |row: &&PartyRow| row.revision == status.revision && row.report.phase != Phase::Available;
    let done = on_it.saturating_sub(status.parties.iter().filter(is_unready).count());
    let is_rolling = on_it < total || status.parties.iter().any(|row| row.report.phase == Phase::Progressing);
    let (full, begun) = (done * BAR / total, on_it * BAR / total);
    let bar = ["#".repeat(full), "+".repeat(begun - full), "-".repeat(BAR - begun)].concat();
    let revision = status.revision.filter(|_| is_rolling)?;
    Some(format!("rollout [{bar}] {done}/{total} parties are available on revision {revision}"))
}

pub fn party_name(row: &PartyRow) -> String {
    match row.report.role.as_str() {
        labels::MAIN_ROLE => safe(&row.cluster),
        role => safe(&format!("{}/{role}", row.cluster)),
    }
}

fn details(report: &PartyReport) -> Vec<String> {
    let mut lines = troubles(report);
    lines.extend(report.active_pod.iter().map(|pod| safe(&format!("pod {} {}", pod.name, pod.ip))));
    lines.extend(report.endpoints.iter().map(endpoint));
    lines
}

/// A party's reason and its causes, with their logs.
pub fn troubles(report: &PartyReport) -> Vec<String> {
    // The message ends with the first cause, which gets a line of its own.
    let repeated = report.causes.first().map(|cause| format!("; {}: {}", cause.object, cause.message));
    let message = repeated.and_then(|tail| report.message.strip_suffix(&tail)).unwrap_or(&report.message);
    let mut lines = match report.reason {
        Some(reason) => vec![safe(&format!("{reason}: {message}"))],
        None => Vec::from_iter((!message.is_empty()).then(|| safe(message))),
    };
    for Cause { object, reason, message, log } in &report.causes {
        lines.push(safe(&format!("cause {reason}: {object}: {message}")));
        lines.extend(text::block(log, PartyReport::MAX_MESSAGE).lines().map(|line| format!("  | {line}")));
    }
    lines
}

fn endpoint(Endpoint { kind, name, address, port }: &Endpoint) -> String {
    let place = match port {
        Some(port) if address.contains(':') => format!("[{address}]:{port}"),
        Some(port) => format!("{address}:{port}"),
        None => address.clone(),
    };
    safe(&format!("endpoint {name} {kind} {place}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::store::Cached;

    fn entry(status: Value) -> Entry {
        let summary = Some(Arc::new(Cached::read(&json!({"status": status}).to_string())));
        Entry { namespace: "risk".into(), name: "web".into(), summary, instance: None }
    }

    #[test]
    fn a_halted_rollout_is_drawn_with_its_cause() {
        let cause = json!({"object": "Pod/p", "reason": "CrashLoopBackOff", "message": "code 1", "log": "a\nb"});
        let status = json!({"revision": 2, "phase": "Failed", "message": "halted", "totalParties": 2, "parties": [
            {"cluster": "bob", "role": "main", "phase": "Failed", "revision": 2, "replicas": 2, "updatedReplicas": 1,
             "reason": "ProgressDeadlineExceeded", "message": "late; Pod/p: code 1", "causes": [cause]},
            {"cluster": "carol", "role": "db", "phase": "Pending", "revision": 1, "replicas": 1, "availableReplicas": 1,
             "endpoints": [{"kind": "ClusterIP", "name": "web", "address": "fd00::1", "port": 80}]},
        ]});
        let wanted = "\
risk/web  Failed  revision 2, 0/2 parties available
halted
rollout [++++++++++----------] 0/2 parties are available on revision 2
├─ bob       Failed  revision 2, 0/2 replicas available, 1 updated
│    ProgressDeadlineExceeded: late
│    cause CrashLoopBackOff: Pod/p: code 1
│      | a
│      | b
└─ carol/db  Pending  revision 1, 1/1 replicas available, 0 updated
     endpoint web ClusterIP [fd00::1]:80";
        assert_eq!(tree(&entry(status), Palette::default()), wanted);
    }

    #[test]
    fn no_field_can_send_control_codes() {
        let bad = "x\x1b[2J\u{9b}\r\u{202e}";
        let entry = entry(json!({"message": bad, "parties": [{
            "cluster": bad, "role": bad, "phase": "Failed", "message": bad, "activePod": {"name": bad, "ip": bad},
            "endpoints": [{"kind": bad, "name": bad, "address": bad}],
            "causes": [{"object": bad, "reason": bad, "message": bad, "log": bad}],
        }]}));
        let drawn = tree(&entry, Palette::default()) + &fleet(&[entry], Palette::default());
        assert_eq!(drawn.matches("x[2J").count(), 13, "{drawn}");
        assert!(!drawn.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']), "{drawn:?}");
    }
}
