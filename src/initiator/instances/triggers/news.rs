//! Tells how pressing a change of a mirror is. Pure.

use crate::{
    api::{InstanceMirrorStatus, Phase, Reason},
    initiator::instances::{gathering::News, mirrors::current_report},
    model::Mirror,
};

/// `awaited` counts the instance's mirrors that are [awaited](is_awaited) after the change.
pub fn of(old: Option<&Mirror>, new: Option<&Mirror>, awaited: impl FnOnce() -> usize) -> News {
    let (Some(old), Some(new)) = (old, new) else { return News::Change };
    if only_details_changed(old, new) {
        News::Details
    } else if is_awaited(old) && !is_awaited(new) && awaited() == 0 {
        News::LastAnswer
    } else if is_setback(old, new) {
        News::Setback
    } else {
        News::Change
    }
}

/// Whether its member has yet to say how the present version has turned out.
pub fn is_awaited(mirror: &Mirror) -> bool {
    match current_report(mirror) {
        None => true,
        Some(report) if mirror.is_tombstone() => report.reason != Some(Reason::Removed),
        Some(report) => report.phase == Phase::Progressing,
    }
}

fn is_setback(old: &Mirror, new: &Mirror) -> bool {
    let severity = |mirror| current_report(mirror).map(|report| report.phase.severity());
    let before = severity(old).unwrap_or(Phase::Progressing.severity());
    severity(new).is_some_and(|after| after > before)
}

/// Whether all that has changed is a report's counts, addresses or words.
fn only_details_changed(old: &Mirror, new: &Mirror) -> bool {
    let (Some(old_report), Some(new_report)) = (&old.status, &new.status) else { return false };
    old.meta.is_same_but_for_version(&new.meta)
        && old.meta.generation == new.meta.generation
        && have_same_phases(old_report, new_report)
}

fn have_same_phases(old: &InstanceMirrorStatus, new: &InstanceMirrorStatus) -> bool {
    let old_parties = old.parties.iter().map(|party| (&party.role, party.phase, party.reason));
    let new_parties = new.parties.iter().map(|party| (&party.role, party.phase, party.reason));
    old.digest == new.digest
        && old.serial == new.serial
        && old.phase == new.phase
        && old.reason == new.reason
        && old_parties.eq(new_parties)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::{DeletionPolicy, InstanceMirrorSpec},
        initiator::instances::samples::mirror,
    };

    #[test]
    fn the_last_answer_and_a_setback_are_told_from_other_reports() {
        let share = &InstanceMirrorSpec::default().sealed();
        let tombstone = &share.tombstone(DeletionPolicy::Delete);
        let phase = |phase: &str| json!({"phase": phase});
        let cases = [
            (share, json!(null), phase("Available"), 0, News::LastAnswer),
            (share, phase("Progressing"), phase("Available"), 0, News::LastAnswer),
            (share, json!(null), phase("Available"), 1, News::Change),
            (share, json!(null), phase("Progressing"), 1, News::Change),
            (share, json!(null), phase("Failed"), 1, News::Setback),
            (share, phase("Available"), phase("PartialAvailable"), 0, News::Setback),
            (share, phase("Failed"), phase("Available"), 0, News::Change),
            (share, phase("Available"), json!({"message": "new"}), 0, News::Details),
            (tombstone, json!(null), phase("Terminating"), 1, News::Change),
            (tombstone, phase("Terminating"), json!({"reason": "Removed"}), 0, News::LastAnswer),
        ];
        for (spec, before, after, awaited, news) in cases {
            let (old, new) = (mirror(spec, before.clone()), mirror(spec, after.clone()));
            assert_eq!(of(Some(&old), Some(&new), || awaited), news, "{before} to {after}");
        }
    }
}
