//! Makes a member's report safe to print.

use crate::{
    api::{LeafCause, PartyReport},
    runtime::text,
};

/// A member may be a stranger. The schema bounds its report's size, and this keeps it from writing to terminals.
pub fn without_control_characters(reported: &PartyReport) -> PartyReport {
    let mut report = reported.clone();
    let clean = |words: &mut String| *words = text::line(words, PartyReport::MAX_MESSAGE);
    clean(&mut report.message);
    for words in report.images.iter_mut().chain(&mut report.chart) {
        clean(words);
    }
    if let Some(pod) = &mut report.active_pod {
        clean(&mut pod.name);
        clean(&mut pod.ip);
    }
    for endpoint in &mut report.endpoints {
        clean(&mut endpoint.kind);
        clean(&mut endpoint.name);
        clean(&mut endpoint.address);
    }
    for cause in &mut report.causes {
        clean(&mut cause.object);
        clean(&mut cause.message);
        cause.log = text::block(&cause.log, PartyReport::MAX_MESSAGE);
    }
    for cause in report.leaves.iter_mut().flat_map(|leaves| &mut leaves.causes) {
        cause.cluster = text::line(&cause.cluster, LeafCause::MAX_CLUSTER);
        cause.message = text::line(&cause.message, LeafCause::MAX_MESSAGE);
    }
    report
}
