//! Watches a history from outside: what the user has really decided, what went wrong, and what was reached.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    object::Kind,
    wish::{Label, Wish},
};

/// What the user's decisions allow for an object that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Deleted,
    Released,
}

#[derive(Clone, Default)]
pub struct Witness {
    /// Counts the events.
    pub time: usize,
    /// The last time at which the true state of the initiator called for a fate, by member.
    decided: BTreeMap<(usize, Kind, Fate), usize>,
    pub violation: Option<String>,
    pub reached: BTreeSet<Milestone>,
}

impl Witness {
    #[track_caller]
    pub fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(violation);
        }
    }

    pub fn note(&mut self, milestone: Milestone, reached: bool) {
        self.reached.extend(reached.then_some(milestone));
    }

    /// Takes in an instance that exists now, and one member's labels. An instance that is absent decides nothing.
    pub fn observe(&mut self, wish: Wish, deleting: bool, member: usize, labels: Option<&[Label]>) {
        if wish.suspended && !deleting {
            return;
        }
        let is_out = deleting || wish.places(member, labels) == Some(false);
        for kind in Kind::ALL {
            let dropped = if kind == Kind::Claim && !wish.deletes_claims { Fate::Released } else { Fate::Deleted };
            let out = if wish.orphans { Fate::Released } else { dropped };
            let fates = is_out.then_some(out).into_iter().chain((!wish.has(kind)).then_some(dropped));
            self.decided.extend(fates.map(|fate| ((member, kind, fate), self.time)));
        }
    }

    /// Whether that was decided at or after the spec of time `since`, which the object was last applied for.
    pub fn allows(&self, member: usize, kind: Kind, fate: Fate, since: usize) -> bool {
        self.decided.get(&(member, kind, fate)).is_some_and(|time| *time >= since)
    }
}

/// States that some histories have to reach before their faults stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    AvailableAfterAnEdit,
    ReportOnAnEarlierVersionOfTheSameDigest,
    RolloutHeldAMemberBack,
    ObjectDroppedByAnEdit,
    ObjectDeletedByATombstone,
    WaitedForPodsToStop,
    ObjectReleased,
    ReleasedObjectTakenBack,
    DriftRepaired,
    ConflictWithAForeignObject,
    PreconditionRefusedAWrite,
    MirrorStranded,
    TombstoneConfirmed,
    TombstoneClearedWithItsMemberCluster,
    TombstoneRevived,
    FinalizerReleasedBeforeAConfirmation,
    StaleMemberClusterFoundOut,
    RepairWithNoOffer,
    InitiatorInDoubt,
    MemberInDoubt,
    InitiatorCrashedBetweenWrites,
    MemberCrashedBetweenWrites,
}

impl Milestone {
    pub const ALL: &[Self] = &[
        Self::AvailableAfterAnEdit,
        Self::ReportOnAnEarlierVersionOfTheSameDigest,
        Self::RolloutHeldAMemberBack,
        Self::ObjectDroppedByAnEdit,
        Self::ObjectDeletedByATombstone,
        Self::WaitedForPodsToStop,
        Self::ObjectReleased,
        Self::ReleasedObjectTakenBack,
        Self::DriftRepaired,
        Self::ConflictWithAForeignObject,
        Self::PreconditionRefusedAWrite,
        Self::MirrorStranded,
        Self::TombstoneConfirmed,
        Self::TombstoneClearedWithItsMemberCluster,
        Self::TombstoneRevived,
        Self::FinalizerReleasedBeforeAConfirmation,
        Self::StaleMemberClusterFoundOut,
        Self::RepairWithNoOffer,
        Self::InitiatorInDoubt,
        Self::MemberInDoubt,
        Self::InitiatorCrashedBetweenWrites,
        Self::MemberCrashedBetweenWrites,
    ];
}
