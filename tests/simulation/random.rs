//! Makes random histories.
//!
//! A race needs a few particular steps in a row, which histories drawn from everything seldom have. So each history
//! has a theme: a few actions, and the disturbances that can come between them. A value that is listed twice is twice
//! as likely, and a failing history shrinks towards the first of each list.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    cast::{
        Cluster,
        Member::{self, Bob, Carol},
        Part,
    },
    desired::{Edit, Gate, Label, Parties},
    history::{
        Action::{self, *},
        Aftermath, CALM, DELETION_TIMEOUT, DIVIDED, Disguise,
        Disturbance::{self, *},
        FAILOVER, Fault, History, MEMBER_TIMEOUT, Mishap, PAST_SOAK, Progress, ROUND_TRIP, STARTS, Sort, Start, Step,
        Symptom, Watched, with_operator, with_stages,
    },
};

const MOST_ROUNDS: usize = 16;
const THEMES: &[fn() -> Theme] = &[
    everything,
    versions,
    moves,
    membership,
    dropped_objects,
    meddling,
    stages,
    everything,
    losses,
    failovers,
    promotions,
    staged_failovers,
    dependencies,
];

struct Theme {
    starts: Vec<Start>,
    /// One of these comes before the rounds.
    openings: Vec<Vec<Step>>,
    actions: Vec<Action>,
    /// One group is drawn, and then one of its disturbances, so that a large group does not crowd out the others.
    disturbances: Vec<Vec<Disturbance>>,
}

/// The history of a seed, and the ways to shrink it.
pub fn generate(seed: u64) -> impl ValueTree<Value = History> {
    let config = Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    histories(seed).new_tree(&mut TestRunner::new(config)).unwrap()
}

fn histories(seed: u64) -> impl Strategy<Value = History> {
    let Theme { starts, openings, actions, disturbances } = THEMES[usize::try_from(seed).unwrap() % THEMES.len()]();
    let disturbance = prop::strategy::Union::new(disturbances.into_iter().map(select));
    let waits = if starts == [DIVIDED] {
        prop_oneof![3 => waits(), 1 => Just(FAILOVER)].boxed()
    } else if openings.is_empty() {
        waits().boxed()
    } else {
        prop_oneof![3 => waits(), 2 => Just(PAST_SOAK)].boxed()
    };
    let openings = if openings.is_empty() { vec![Vec::new()] } else { openings };
    let round = (vec(disturbance, 0..=2), prop::option::weighted(0.9, select(actions)), waits);
    let round = round.prop_map(|(disturbances, action, wait)| {
        let disturbances = disturbances.into_iter().map(Step::Disturb);
        disturbances.chain(action.map(Step::Act)).chain([Step::Wait(wait)]).collect::<Vec<_>>()
    });
    (select(starts), select(openings), vec(round, 1..=MOST_ROUNDS), prop::bool::weighted(0.2)).prop_map(
        move |(start, opening, rounds, restarts_at_rest)| History {
            start,
            steps: [opening, rounds.concat()].concat(),
            restarts_at_rest,
            seed,
        },
    )
}

/// Most waits are short: the controllers are then still at work when the next thing happens, and time costs.
fn waits() -> impl Strategy<Value = u64> {
    prop_oneof![
        100 => Just(ROUND_TRIP),
        100 => 0..40_u64,
        50 => Just(CALM),
        6 => Just(MEMBER_TIMEOUT),
        1 => Just(DELETION_TIMEOUT),
    ]
}

/// The spec goes back and forth, and reports come late.
fn versions() -> Theme {
    Theme {
        starts: vec![Some(Parties::Bob), Some(Parties::Both)],
        openings: Vec::new(),
        actions: [
            edits(&[Edit::Version, Edit::Version, Edit::Scale, Edit::Turns]),
            vec![Revert, RenumberReport(Bob), CloseWindow(Bob), CloseWindow(Bob)],
        ]
        .concat(),
        disturbances: vec![
            lags(&[Watched::Outbox, Watched::Outbox, Watched::Mirrors, Watched::Objects, Watched::Summaries]),
            workloads(),
            faults(&[Cluster::Initiator, Cluster::BOB], &[Sort::StatusWrite, Sort::MirrorWrite]),
            cuts(&[Bob]),
        ],
    }
}

/// Mirrors are made, turned into tombstones and revived, and the initiator is not sure which.
fn moves() -> Theme {
    let places = [Parties::Bob, Parties::Carol, Parties::Both].map(Edit::Place);
    Theme {
        starts: vec![Some(Parties::Bob), None],
        openings: Vec::new(),
        actions: [edits(&places), vec![Delete, Delete, Revert, Revert, Apply(Edit::Orphan)]].concat(),
        disturbances: vec![
            lags(&[Watched::Mirrors, Watched::Mirrors, Watched::Instances, Watched::Outbox]),
            faults(&[Cluster::Initiator], &[Sort::MirrorWrite, Sort::MirrorWrite, Sort::Any]),
            [workloads(), cuts(&Member::ALL), restarts()].concat(),
        ],
    }
}

/// Labels, selectors and MemberClusters change beside one another.
fn membership() -> Theme {
    let selections =
        [Reselect(Label::Gpu), Reselect(Label::Eu), ToggleLabel(Bob, Label::Eu), ToggleLabel(Bob, Label::Gpu)];
    let others = [ToggleMember(Bob), ToggleMember(Bob), ToggleLabel(Carol, Label::Eu), Delete, Revert];
    Theme {
        starts: vec![Some(Parties::Labelled(Label::Eu))],
        openings: Vec::new(),
        actions: [&selections[..], &others].concat(),
        disturbances: vec![
            lags(&[Watched::MemberClusters]),
            lags(&[Watched::MemberClusters, Watched::Instances, Watched::Outbox]),
            [faults(&[Cluster::Initiator], &[Sort::Any]), cuts(&[Bob]), restarts()].concat(),
        ],
    }
}

/// Objects come and go, and the member is not sure which of its writes went through.
fn dropped_objects() -> Theme {
    let changes = [Edit::ConfigMap, Edit::ConfigMap, Edit::Claim, Edit::Claim, Edit::Orphan, Edit::DeleteClaims];
    Theme {
        starts: vec![Some(Parties::Bob)],
        openings: Vec::new(),
        actions: [edits(&changes), vec![Revert, Revert, Revert, Delete, Delete, Unlabel(Bob, Part::ConfigMap)]]
            .concat(),
        disturbances: vec![
            lags(&[Watched::Objects, Watched::Inbox]),
            faults(&[Cluster::BOB], &[Sort::MirrorWrite]),
            faults(&[Cluster::BOB], &Part::ALL.map(Sort::ObjectWrite)),
            [workloads(), vec![Crash(Cluster::BOB)]].concat(),
        ],
    }
}

/// Someone on the member changes and replaces the objects.
fn meddling() -> Theme {
    let user = [Delete, Delete, Delete, Revert, Revert, Revert, Apply(Edit::Place(Parties::Carol))];
    let changes = edits(&[Edit::Version, Edit::ConfigMap, Edit::ConfigMap, Edit::Claim, Edit::Orphan]);
    Theme {
        starts: vec![Some(Parties::Bob)],
        openings: Vec::new(),
        actions: [&user[..], &changes, &meddlings(Bob)].concat(),
        disturbances: vec![
            lags(&[Watched::Objects]),
            [faults(&[Cluster::BOB], &[Sort::Any]), workloads(), cuts(&[Bob])].concat(),
        ],
    }
}

/// fedsync's own objects disappear.
fn losses() -> Theme {
    let losses = [
        LoseInstance,
        ToggleDefinition,
        ToggleDefinition,
        LoseOutboxMirror(Bob),
        LoseInboxMirror(Bob),
        ToggleMember(Bob),
    ];
    let user = [Revert, Revert, Delete, Apply(Edit::ConfigMap), Apply(Edit::Version), Remove(Bob, Part::ConfigMap)];
    Theme { actions: [&user[..], &losses].concat(), ..everything() }
}

/// Members fall silent and return, while the instance is edited and the initiator restarts.
fn failovers() -> Theme {
    let changes =
        [Edit::Version, Edit::Scale, Edit::Scale, Edit::ConfigMap, Edit::Turns, Edit::Place(Parties::Divided)];
    Theme {
        starts: vec![DIVIDED],
        openings: Vec::new(),
        actions: [edits(&changes).repeat(2), vec![Revert, Delete]].concat(),
        disturbances: vec![
            cuts(&[Carol]),
            cuts(&Member::ALL),
            [lags(&[Watched::Instances, Watched::Mirrors, Watched::MemberClusters]), workloads(), restarts()].concat(),
            faults(&[Cluster::Initiator], &[Sort::MirrorWrite, Sort::StatusWrite]),
        ],
    }
}

/// Versions go through the stages, while members are relabelled, leave and join, and promotions come late or are lost.
fn stages() -> Theme {
    let places = [Parties::Both, Parties::Labelled(Label::Eu)].map(Edit::Place);
    let changes = edits(&[Edit::Version, Edit::Scale, Edit::ConfigMap, Edit::Suspend, Edit::Stages(Gate::Manual)]);
    let members = [
        ToggleLabel(Carol, Label::Eu),
        ToggleLabel(Carol, Label::Eu),
        ToggleLabel(Bob, Label::Eu),
        ToggleMember(Carol),
    ];
    let others = [LoseOutboxMirror(Carol), Delete, LoseInstance, CloseWindow(Bob)];
    Theme {
        starts: vec![Some(Parties::Both), Some(Parties::Labelled(Label::Eu))],
        openings: staged_openings(),
        actions: [&staged_actions().repeat(2)[..], &edits(&places), &changes, &members, &others].concat(),
        disturbances: vec![
            lags(&[Watched::Instances, Watched::Mirrors, Watched::MemberClusters, Watched::Promotions]),
            faults(&[Cluster::Initiator], &[Sort::MirrorWrite, Sort::StatusWrite, Sort::StatusWrite]),
            [workloads(), cuts(&Member::ALL), vec![Crash(Cluster::Initiator); 2]].concat(),
        ],
    }
}

/// The same with no lasting fault, so that a version often gets as far as the gate, and through it.
fn promotions() -> Theme {
    let joins = [ToggleLabel(Carol, Label::Eu), ToggleLabel(Carol, Label::Eu), LoseOutboxMirror(Carol)];
    Theme {
        actions: [&staged_actions()[..], &joins, &[BeginPromotion, Apply(Edit::Scale)]].concat(),
        disturbances: vec![
            faults(&[Cluster::Initiator], &[Sort::MirrorWrite, Sort::StatusWrite]),
            vec![Crash(Cluster::Initiator), ExpireWatches(Cluster::Initiator)],
            vec![Reconnect(Bob), Reconnect(Carol), Reconnect(Carol), Cut(Carol, Symptom::Reset)],
        ],
        ..stages()
    }
}

fn staged_failovers() -> Theme {
    Theme { openings: staged_openings(), actions: [staged_actions(), edits(&[Edit::Scale])].concat(), ..failovers() }
}

/// The instance and its operator are edited, moved and deleted in any order, while members come and go. The mirrors'
/// watch does not lag, since the promises take the operator's health from what the server holds.
fn dependencies() -> Theme {
    let places = [Parties::Bob, Parties::Both, Parties::Both];
    let user = [NewVersion, NewVersion, NewVersion, Revert, Revert, Delete, Delete, Apply(Edit::Scale), LoseStatus];
    let operator = [places.map(ApplyOperator).into(), vec![DeleteOperator; 2]].concat();
    let silence = [Step::Disturb(Cut(Carol, Symptom::Reset)), Step::Wait(MEMBER_TIMEOUT)];
    let in_silence = |deletion| [&with_operator()[..], &silence, &[Step::Act(deletion)]].concat();
    Theme {
        starts: vec![Some(Parties::Both)],
        openings: vec![with_operator(), with_operator(), in_silence(Delete), in_silence(DeleteOperator)],
        actions: [&user[..], &edits(&places.map(Edit::Place)), &operator].concat(),
        disturbances: vec![
            lags(&[Watched::Instances, Watched::Outbox, Watched::Objects]),
            faults(&[Cluster::Initiator], &[Sort::MirrorWrite, Sort::MirrorWrite, Sort::StatusWrite]),
            [workloads(), cuts(&Member::ALL), vec![Crash(Cluster::Initiator); 2]].concat(),
        ],
    }
}

fn staged_openings() -> Vec<Vec<Step>> {
    let new_version = |gate, wait| [with_stages(gate), vec![Step::Act(NewVersion), Step::Wait(wait)]].concat();
    let at_the_gate = new_version(Gate::Manual, PAST_SOAK);
    vec![with_stages(Gate::Manual), new_version(Gate::Automatic, ROUND_TRIP), at_the_gate.clone(), at_the_gate]
}

fn staged_actions() -> Vec<Action> {
    let user = [NewVersion, NewVersion, NewVersion, Revert, Revert, Promote, Promote, Promote, Promote];
    let relabellings = Member::ALL.map(|member| ToggleLabel(member, Label::Canary));
    [&user[..], &relabellings, &[BeginPromotion, LosePromotions, LoseStatus]].concat()
}

fn everything() -> Theme {
    let selected = [Label::Eu, Label::Gpu];
    let parties = [Parties::Bob, Parties::Carol, Parties::Both, Parties::Labelled(Label::Eu)];
    let switches = [Edit::Version, Edit::Scale, Edit::ConfigMap, Edit::Claim, Edit::Orphan, Edit::DeleteClaims];
    let user = [edits(&parties.map(Edit::Place)), edits(&switches), edits(&[Edit::Turns, Edit::Suspend])].concat();
    let user = [user, [Revert, Delete].repeat(4), selected.map(Reselect).into()].concat();

    let mut actions = user.repeat(5);
    actions.extend([LoseInstance, LoseInstance, ToggleDefinition]);
    for member in Member::ALL {
        actions.extend(selected.map(|label| ToggleLabel(member, label)));
        actions.extend([ToggleMember(member), LoseOutboxMirror(member), LoseInboxMirror(member)].repeat(2));
        actions.push(RenumberReport(member));
        actions.extend(meddlings(member));
    }
    let watches = [
        Watched::Instances,
        Watched::Summaries,
        Watched::MemberClusters,
        Watched::Mirrors,
        Watched::Outbox,
        Watched::Inbox,
        Watched::Objects,
    ];
    let members = [Cluster::BOB, Cluster::BOB, Cluster::CAROL];
    let disturbances = vec![
        lags(&watches),
        faults(&Cluster::ALL, &[Sort::Any, Sort::Any, Sort::MirrorWrite, Sort::StatusWrite]),
        faults(&members, &[Sort::Any, Sort::ObjectWrite(Part::Deployment), Sort::ObjectWrite(Part::ConfigMap)]),
        [workloads(), cuts(&Member::ALL), restarts()].concat(),
    ];
    Theme { starts: STARTS.into(), openings: Vec::new(), actions, disturbances }
}

fn edits(edits: &[Edit]) -> Vec<Action> {
    edits.iter().copied().map(Apply).collect()
}

fn meddlings(member: Member) -> Vec<Action> {
    let mut actions = vec![Rescale(member)];
    for part in Part::ALL {
        actions.extend([Remove(member, part), Tamper(member, part), Unlabel(member, part)]);
        actions.extend([Disguise::None, Disguise::CopiedLabels].map(|disguise| Replace(member, part, disguise)));
    }
    actions
}

fn lags(watches: &[Watched]) -> Vec<Disturbance> {
    watches.iter().flat_map(|&watch| [Lag(watch), Lag(watch), Lag(watch), CatchUp(watch), DeliverOne(watch)]).collect()
}

fn faults(controllers: &[Cluster], sorts: &[Sort]) -> Vec<Disturbance> {
    let reset = Aftermath::Recovery(Symptom::Reset);
    let mishaps = [
        Mishap::AnswerLost(reset),
        Mishap::AnswerLost(reset),
        Mishap::AnswerLost(Aftermath::Outage),
        Mishap::AnswerLost(Aftermath::Outage),
        Mishap::AnswerLost(Aftermath::Outage),
        Mishap::AnswerLost(Aftermath::Crash),
        Mishap::AnswerLost(Aftermath::Recovery(Symptom::Silence)),
        Mishap::RequestLost(reset),
        Mishap::RequestLost(Aftermath::Outage),
        Mishap::RequestLost(Aftermath::Crash),
        Mishap::Delayed,
    ];
    let mut faults = Vec::new();
    for &controller in controllers {
        for &request in sorts {
            let positions = if request == Sort::Any { [0, 1, 2, 3, 4, 6] } else { [0, 0, 0, 0, 1, 1] };
            for after in positions {
                faults.extend(mishaps.map(|mishap| Fail(Fault { controller, request, after, mishap })));
            }
        }
    }
    faults
}

fn workloads() -> Vec<Disturbance> {
    [Progress::Working, Progress::Working, Progress::Stalled, Progress::Observing].map(Workloads).into()
}

fn cuts(members: &[Member]) -> Vec<Disturbance> {
    let of =
        |member| [Reconnect(member), Reconnect(member), Cut(member, Symptom::Reset), Cut(member, Symptom::Silence)];
    members.iter().copied().flat_map(of).collect()
}

fn restarts() -> Vec<Disturbance> {
    Cluster::ALL.into_iter().flat_map(|cluster| [Crash(cluster), ExpireWatches(cluster)]).collect()
}
