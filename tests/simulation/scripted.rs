//! Histories that are written out: one for each race that a guard in the product is there to win.
//!
//! Which races a short random run meets changes with every change of the product's timing. These are met in every run,
//! and each says by its milestones that it still gets where it is meant to.

mod dependencies;
mod removals;
mod stages;

use crate::{
    cast::{
        Cluster,
        Member::{Bob, Carol},
        Part,
    },
    desired::{Edit, Label, Parties},
    history::{
        Action::*,
        Aftermath, CALM, DELETION_TIMEOUT, DIVIDED, Disguise,
        Disturbance::*,
        FAILOVER, Fault, History, MEMBER_TIMEOUT, Mishap, Progress, ROUND_TRIP, Sort, Start,
        Step::{self, Act, Disturb, Wait},
        Symptom, Watched,
    },
    milestones::Milestone::{self, *},
};

pub struct Script {
    pub name: &'static str,
    pub reaches: &'static [Milestone],
    pub history: History,
}

const ON_BOB: Start = Some(Parties::Bob);
const ON_BOTH: Start = Some(Parties::Both);
const ON_EU: Start = Some(Parties::Labelled(Label::Eu));
const PAUSE: Step = Wait(ROUND_TRIP);
/// Longer than the instance's `bulkRemovalDelay`.
const PAST_BULK_DELAY: Step = Wait(3 * CALM);

pub fn all() -> Vec<Script> {
    let topics = [
        status(),
        mirrors(),
        membership(),
        failovers(),
        foreign_objects(),
        removals::all(),
        stages::all(),
        dependencies::all(),
    ];
    topics.into_iter().flatten().collect()
}

fn script(name: &'static str, start: Start, steps: &[Step], reaches: &'static [Milestone]) -> Script {
    Script { name, reaches, history: History { start, steps: steps.to_vec(), restarts_at_rest: false, seed: 0 } }
}

/// The server carries out the controller's next request of this sort, and no answer comes.
fn unanswered(controller: Cluster, request: Sort, aftermath: Aftermath) -> Step {
    Disturb(Fail(Fault { controller, request, after: 0, mishap: Mishap::AnswerLost(aftermath) }))
}

/// The controller's next request of this sort never arrives.
fn unsent(controller: Cluster, request: Sort) -> Step {
    let mishap = Mishap::RequestLost(Aftermath::Recovery(Symptom::Reset));
    Disturb(Fail(Fault { controller, request, after: 0, mishap }))
}

/// As [`unsent`], and neither do its other requests until the next `Wait` ends.
fn unsent_for_a_while(controller: Cluster, request: Sort) -> Step {
    Disturb(Fail(Fault { controller, request, after: 0, mishap: Mishap::RequestLost(Aftermath::Outage) }))
}

fn status() -> Vec<Script> {
    let edit = Act(Apply(Edit::Version));
    vec![
        script(
            "the spec returns to a version that an old report is about",
            ON_BOB,
            &[Disturb(Lag(Watched::Outbox)), edit, PAUSE, Act(Revert), Wait(CALM)],
            &[ReportOnAnEarlierVersionOfTheSameDigest],
        ),
        script(
            "a report on another digest has the present serial",
            ON_BOB,
            &[Disturb(Lag(Watched::Outbox)), edit, PAUSE, Act(RenumberReport(Bob)), Wait(CALM)],
            &[],
        ),
        script(
            "a Deployment's status is that of its earlier spec",
            ON_BOB,
            &[
                Disturb(Workloads(Progress::Stalled)),
                edit,
                Wait(CALM),
                Disturb(Workloads(Progress::Working)),
                Wait(CALM),
            ],
            &[AvailableAfterAnEdit],
        ),
        script(
            "a staged rollout waits for its first member, and is scaled meanwhile",
            ON_BOTH,
            &[
                Disturb(Workloads(Progress::Observing)),
                Act(Apply(Edit::Turns)),
                edit,
                Wait(CALM),
                Act(Apply(Edit::Scale)),
                Wait(CALM),
            ],
            &[RolloutHeldAMemberBack],
        ),
        script(
            "a member's mirror misses a smaller count, and the next count is between the two",
            ON_BOTH,
            &[
                Act(Apply(Edit::Scale)),
                Wait(CALM),
                unsent_for_a_while(Cluster::Initiator, Sort::MirrorWrite),
                Act(Apply(Edit::Scale)),
                PAUSE,
                Act(Apply(Edit::Scale)),
            ],
            &[],
        ),
        script(
            "a change waits for a window, is scaled meanwhile, and is taken as that opens",
            ON_BOB,
            &[Act(CloseWindow(Bob)), PAUSE, edit, PAUSE, Act(Apply(Edit::Scale)), Wait(2 * CALM)],
            &[ChangeTakenAsAWindowOpened],
        ),
        script(
            "a report comes due during a break of the link that falls between two heartbeats",
            ON_BOB,
            &[
                Wait(CALM),
                Disturb(Workloads(Progress::Observing)),
                edit,
                Wait(CALM),
                Disturb(Cut(Bob, Symptom::Reset)),
                PAUSE,
                Disturb(Workloads(Progress::Working)),
                PAUSE,
                Disturb(Reconnect(Bob)),
                Wait(CALM),
            ],
            &[],
        ),
        script(
            "a member falls silent",
            ON_BOTH,
            &[Disturb(Cut(Carol, Symptom::Silence)), Wait(MEMBER_TIMEOUT)],
            &[MemberUnreachable],
        ),
    ]
}

fn failovers() -> Vec<Script> {
    let (cut, back, long) = (Disturb(Cut(Carol, Symptom::Silence)), Disturb(Reconnect(Carol)), Wait(FAILOVER));
    let (scale, edit) = (Act(Apply(Edit::Scale)), Act(Apply(Edit::Version)));
    vec![
        script(
            "the instance is scaled and edited while a member is stood in for, which then returns",
            DIVIDED,
            &[cut, long, scale, Wait(CALM), edit, Wait(CALM), back, long],
            &[FailedOver, StandInLeft],
        ),
        script(
            "the initiator crashes as it writes a stand-in",
            DIVIDED,
            &[unanswered(Cluster::Initiator, Sort::MirrorWrite, Aftermath::Crash), cut, long, long],
            &[InitiatorCrashedAtAWrite, FailedOver],
        ),
        script(
            "a stand-in falls silent too, and the instance is deleted",
            DIVIDED,
            &[cut, long, Disturb(Cut(Bob, Symptom::Reset)), long, back, long, Act(Delete), Wait(CALM)],
            &[FailedOver],
        ),
        script(
            "a stand-in falls silent too, misses an edit, and the status is lost",
            DIVIDED,
            &[
                cut,
                PAUSE,
                scale,
                long,
                Disturb(Cut(Bob, Symptom::Reset)),
                PAUSE,
                edit,
                long,
                Act(LoseStatus),
                Wait(CALM),
            ],
            &[FailedOver],
        ),
        script(
            "a member falls silent just before it is made a stand-in, and the status is lost",
            DIVIDED,
            &[
                cut,
                PAUSE,
                scale,
                Wait(FAILOVER / 2),
                Disturb(Cut(Bob, Symptom::Reset)),
                long,
                Act(LoseStatus),
                Wait(CALM),
            ],
            &[FailedOver],
        ),
        script(
            "a member has returned, both miss a larger count, and the status is lost",
            DIVIDED,
            &[
                cut,
                long,
                back,
                Disturb(Crash(Cluster::Member(Carol))),
                Wait(CALM),
                Disturb(Cut(Bob, Symptom::Reset)),
                cut,
                scale,
                PAUSE,
                Act(LoseStatus),
                Wait(CALM),
            ],
            &[FailedOver],
        ),
        script(
            "a stand-in's mirror misses a smaller count, and the next count is between the two",
            DIVIDED,
            &[scale, cut, long, unsent_for_a_while(Cluster::Initiator, Sort::MirrorWrite), scale, PAUSE, scale],
            &[FailedOver],
        ),
        // The restart makes carol heard at once. Bob's write is carried out, carol's is lost, and `returnAfter` passes.
        script(
            "a stand-in's time is up while the larger count for the member that has returned is not written yet",
            DIVIDED,
            &[
                cut,
                long,
                back,
                Disturb(Crash(Cluster::CAROL)),
                Wait(CALM),
                unanswered(Cluster::Initiator, Sort::MirrorWrite, Aftermath::Outage),
                scale,
                Wait(4 * CALM),
                Wait(MEMBER_TIMEOUT),
            ],
            &[FailedOver, StandInLeft],
        ),
    ]
}

fn mirrors() -> Vec<Script> {
    let lost_write = |aftermath| unanswered(Cluster::Initiator, Sort::MirrorWrite, aftermath);
    vec![
        script(
            "the instance is deleted while its first mirror is in doubt",
            None,
            &[
                Disturb(Lag(Watched::Mirrors)),
                lost_write(Aftermath::Outage),
                Act(Apply(Edit::Version)),
                PAUSE,
                Act(Delete),
                Wait(CALM),
            ],
            &[InitiatorInDoubt],
        ),
        script(
            "the tombstone for a member that is not waited for is lost",
            ON_BOB,
            &[Act(ToggleMember(Bob)), PAUSE, unsent(Cluster::Initiator, Sort::MirrorWrite), Act(Delete), Wait(CALM)],
            &[FinalizerReleasedBeforeAConfirmation],
        ),
        script(
            "the initiator crashes between two tombstones",
            ON_BOTH,
            &[lost_write(Aftermath::Crash), Act(Delete), Wait(CALM)],
            &[InitiatorCrashedAtAWrite, TombstoneConfirmed, ObjectDeletedByATombstone],
        ),
        script(
            "a member that never confirms is given up, and the instance comes back",
            ON_BOB,
            &[Disturb(Workloads(Progress::Stalled)), Act(Delete), Wait(DELETION_TIMEOUT), Act(Revert), Wait(CALM)],
            &[WaitedForPodsToStop, FinalizerReleasedBeforeAConfirmation, TombstoneRevived],
        ),
        script(
            "a suspended instance is moved",
            ON_BOB,
            &[Act(Apply(Edit::Suspend)), Act(Apply(Edit::Place(Parties::Carol))), PAUSE],
            &[],
        ),
        script("the instance is lost", ON_BOB, &[Act(LoseInstance), PAUSE], &[MirrorStranded]),
        script(
            "the CRD of instances is deleted",
            ON_BOB,
            &[Act(ToggleDefinition), Wait(CALM)],
            &[InstanceWentWithItsDefinition],
        ),
        // The pauses let Kubernetes delete the instance, and then its CRD once it is gone.
        script(
            "the CRD is installed again before the initiator hears that the instance went with it",
            ON_BOB,
            &[
                Disturb(Lag(Watched::Instances)),
                Act(ToggleDefinition),
                PAUSE,
                Disturb(Fail(Fault {
                    controller: Cluster::Initiator,
                    request: Sort::Any,
                    after: 0,
                    mishap: Mishap::Delayed,
                })),
                Disturb(DeliverOne(Watched::Instances)),
                PAUSE,
                Act(LoseInstance),
                PAUSE,
                Act(ToggleDefinition),
                Wait(CALM),
            ],
            &[MirrorStranded],
        ),
        script(
            "the instance and its CRD go, and the watch ends before it has shown that",
            ON_BOB,
            &[Disturb(Lag(Watched::Instances)), Act(LoseInstance), Act(ToggleDefinition), Wait(CALM)],
            &[MirrorStranded],
        ),
    ]
}

fn membership() -> Vec<Script> {
    let toggle = Act(ToggleMember(Bob));
    let lag = Disturb(Lag(Watched::MemberClusters));
    vec![
        script(
            "a selected member loses its MemberCluster, and repairs on its own",
            ON_EU,
            &[toggle, PAUSE, Act(Remove(Bob, Part::ConfigMap)), Wait(CALM)],
            &[RepairWithNoOffer],
        ),
        script(
            "a new selector meets a member's old labels",
            ON_EU,
            &[lag, Act(Reselect(Label::Gpu)), PAST_BULK_DELAY],
            &[StaleMemberClusterFoundOut],
        ),
        script(
            "a member is back, and the initiator has yet to hear of it",
            ON_BOB,
            &[
                toggle,
                PAUSE,
                lag,
                toggle,
                Disturb(Cut(Bob, Symptom::Reset)),
                Act(Apply(Edit::Place(Parties::Carol))),
                PAST_BULK_DELAY,
            ],
            &[StaleMemberClusterFoundOut],
        ),
        script(
            "a tombstone's member is gone for good",
            ON_BOB,
            &[toggle, Disturb(Cut(Bob, Symptom::Reset)), PAUSE, Act(Delete), Wait(CALM)],
            &[TombstoneClearedWithItsMemberCluster],
        ),
    ]
}

fn foreign_objects() -> Vec<Script> {
    let replace = |disguise| Act(Replace(Bob, Part::ConfigMap, disguise));
    let lag = Disturb(Lag(Watched::Objects));
    vec![
        script(
            "a foreign object has our labels",
            ON_BOB,
            &[replace(Disguise::CopiedLabels), Wait(CALM), Act(Delete), Wait(CALM)],
            &[ConflictWithAForeignObject],
        ),
        script(
            "a foreign object has the name of one that is to be made",
            ON_BOB,
            &[replace(Disguise::None), Wait(CALM)],
            &[PreconditionRefusedAWrite, ConflictWithAForeignObject],
        ),
        script(
            "an object is replaced just before its update",
            ON_BOB,
            &[lag, replace(Disguise::None), Act(Apply(Edit::Version)), Wait(CALM)],
            &[PreconditionRefusedAWrite],
        ),
        script(
            "an object is replaced just before its deletion",
            ON_BOB,
            &[lag, replace(Disguise::None), Act(Apply(Edit::ConfigMap)), Wait(CALM)],
            &[PreconditionRefusedAWrite],
        ),
        script(
            "an object is replaced just before its release",
            ON_BOB,
            &[lag, replace(Disguise::None), Act(Apply(Edit::Orphan)), Act(Delete), Wait(CALM)],
            &[PreconditionRefusedAWrite],
        ),
        script(
            "an edit waits for its repair behind an object that is in conflict",
            ON_BOB,
            &[
                unanswered(Cluster::Member(Bob), Sort::ObjectWrite(Part::Claim), Aftermath::Crash),
                Act(Apply(Edit::Claim)),
                Wait(30),
                replace(Disguise::None),
                PAUSE,
                Act(Tamper(Bob, Part::Claim)),
                Wait(MEMBER_TIMEOUT),
            ],
            &[ConflictWithAForeignObject],
        ),
        script(
            "an object that a refused version has written is edited, and loses its label",
            ON_BOB,
            &[
                unanswered(Cluster::Member(Bob), Sort::ObjectWrite(Part::ConfigMap), Aftermath::Crash),
                Act(Apply(Edit::Version)),
                Wait(30),
                Act(Replace(Bob, Part::Deployment, Disguise::None)),
                Wait(CALM),
                Act(Tamper(Bob, Part::ConfigMap)),
                Act(Unlabel(Bob, Part::ConfigMap)),
                Wait(CALM),
            ],
            &[ConflictWithAForeignObject],
        ),
        script("someone edits an object", ON_BOB, &[Act(Tamper(Bob, Part::Deployment)), Wait(CALM)], &[DriftRepaired]),
    ]
}
