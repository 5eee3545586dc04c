//! Histories of an instance whose stages have bob as the canary, and carol in `prod`.

use super::{ON_BOTH, ON_EU, PAUSE, Script, script, unanswered, unsent_for_a_while};
use crate::{
    cast::{
        Cluster,
        Member::{Bob, Carol},
    },
    desired::{Edit, Gate, Label, Parties},
    history::{
        Action::*,
        Aftermath, DIVIDED,
        Disturbance::*,
        FAILOVER, PAST_SOAK, Progress, Sort,
        Step::{self, Act, Disturb, Wait},
        Symptom, with_stages,
    },
    milestones::Milestone::*,
};

fn behind(gate: Gate, steps: &[Step]) -> Vec<Step> {
    [&with_stages(gate), steps].concat()
}

pub fn all() -> Vec<Script> {
    let (edit, soak, promote) = (Act(NewVersion), Wait(PAST_SOAK), Act(Promote));
    let crash = unanswered(Cluster::Initiator, Sort::MirrorWrite, Aftermath::Crash);
    vec![
        script(
            "the initiator crashes as the canary gets a version, which then soaks",
            ON_BOTH,
            &behind(Gate::Automatic, &[crash, edit, soak]),
            &[WaitedForASoak, PassedByASoak],
        ),
        script(
            "a promotion is written after the next edit, and a member is made a canary behind the gate",
            ON_BOTH,
            &behind(
                Gate::Manual,
                &[
                    edit,
                    soak,
                    Act(BeginPromotion),
                    edit,
                    PAUSE,
                    promote,
                    soak,
                    Act(ToggleLabel(Carol, Label::Canary)),
                    soak,
                    soak,
                ],
            ),
            &[WaitedForAPromotion, StalePromotionPassedNothing, RelabelledAndStillHeld],
        ),
        script(
            "a member joins behind a closed gate, which then opens",
            ON_EU,
            &behind(Gate::Manual, &[edit, soak, Act(ToggleLabel(Carol, Label::Eu)), PAUSE, promote, PAUSE]),
            &[JoinedOnAnEarlierRelease, PassedByAPromotion],
        ),
        script(
            "the canary is scaled down as another member joins, and keeps its count until that one serves",
            ON_EU,
            &behind(
                Gate::Manual,
                &[Disturb(Crash(Cluster::Initiator)), Act(ToggleLabel(Carol, Label::Eu)), Act(Revert), PAUSE],
            ),
            &[],
        ),
        script(
            "the canary takes a version into prod by a relabelling, the status is lost, and a member joins",
            ON_EU,
            &behind(
                Gate::Manual,
                &[
                    edit,
                    soak,
                    Act(ToggleLabel(Bob, Label::Canary)),
                    PAUSE,
                    Act(LoseStatus),
                    PAUSE,
                    Act(ToggleLabel(Carol, Label::Eu)),
                    PAUSE,
                ],
            ),
            &[WaitedForAPromotion],
        ),
        script(
            "a member leaves, the canary takes its version into prod, the status is lost, and the member is added again",
            ON_BOTH,
            &behind(
                Gate::Manual,
                &[
                    edit,
                    soak,
                    Act(Apply(Edit::Place(Parties::Bob))),
                    PAUSE,
                    Act(ToggleLabel(Bob, Label::Canary)),
                    PAUSE,
                    Act(LoseStatus),
                    PAUSE,
                    Act(Apply(Edit::Place(Parties::Both))),
                    PAUSE,
                ],
            ),
            &[WaitedForAPromotion],
        ),
        script(
            "a rollback's number is not stored before the next edit, and a member returns behind the gate",
            DIVIDED,
            &behind(
                Gate::Manual,
                &[
                    Disturb(Workloads(Progress::Stalled)),
                    Disturb(Cut(Carol, Symptom::Reset)),
                    edit,
                    Wait(FAILOVER),
                    unanswered(Cluster::Initiator, Sort::MirrorWrite, Aftermath::Outage),
                    Act(Revert),
                    PAUSE,
                    Disturb(Reconnect(Carol)),
                    edit,
                    PAUSE,
                ],
            ),
            &[MemberUnreachable, RolloutHeldAMemberBack],
        ),
        script(
            "an instance that is created again is edited before it has a status, and a mirror behind the gate is lost",
            ON_BOTH,
            &behind(
                Gate::Manual,
                &[
                    edit,
                    soak,
                    Act(LoseInstance),
                    PAUSE,
                    unsent_for_a_while(Cluster::Initiator, Sort::StatusWrite),
                    edit,
                    PAUSE,
                    edit,
                    PAUSE,
                    Disturb(Crash(Cluster::Initiator)),
                    PAUSE,
                    Act(LoseOutboxMirror(Carol)),
                    PAUSE,
                ],
            ),
            &[MirrorStranded],
        ),
        script(
            "a member behind a closed gate stands in for the canary",
            DIVIDED,
            &behind(Gate::Manual, &[edit, soak, Disturb(Cut(Bob, Symptom::Reset)), Wait(FAILOVER)]),
            &[WaitedForAPromotion, FailedOver],
        ),
    ]
}
