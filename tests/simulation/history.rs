//! What can happen, and how often. Each choice shrinks towards its first alternative.

use std::fmt;

use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    object::Kind,
    server::{Aftermath, Fault},
    wish::{BOB, CAROL, Edit, Label, Parties},
};

#[derive(Clone, Debug)]
pub struct History {
    pub start: Start,
    /// These deliver only when a step says so. The others are never behind.
    pub slow: Vec<Watch>,
    pub steps: Vec<Step>,
}

/// No instance, or one that is available on these parties.
pub type Start = Option<Parties>;

pub const STARTS: [Start; 4] = [Some(Parties::Bob), None, Some(Parties::Labelled(Label::Eu)), Some(Parties::Both)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    Instances,
    MemberClusters,
    Mirrors,
    Outbox,
    Inbox,
    Objects,
}

/// The event comes first, then the slow watches' news, the initiator, Kubernetes' controllers and the members.
#[derive(Clone, Debug)]
pub struct Step {
    pub event: Event,
    pub news: News,
    pub initiator: Turn,
    /// How many stages each workload moves on.
    pub work: u8,
    pub members: [Turn; 2],
}

#[derive(Clone, Copy, Debug)]
pub enum News {
    None,
    One,
    All,
}

#[derive(Clone, Copy, Debug)]
pub enum Turn {
    Runs,
    Waits,
    Meets(Fault),
}

/// What people do. A number is a member.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Nothing,
    /// Creates the instance, if there is none.
    Apply(Edit),
    /// Applies the spec before the last again, or brings back the instance that was deleted.
    Revert,
    Delete,
    /// The instance goes with no cascade, as in a restore from a backup.
    Vanish,
    Relabel(usize, Label),
    /// Labels bob and selects that label, as one would to move him from one selector to another.
    Reselect(Label),
    /// Deletes the MemberCluster, or brings it back.
    Register(usize),
    /// Cuts the member off, or lets it back.
    Cut(usize),
    LoseMirror(usize),
    LoseInbox(usize),
    /// Someone puts an object of their own under one of our names. `true` if it has copied our labels.
    Squat(usize, Kind, bool),
    Tamper(usize, Kind),
    Rescale(usize),
    Unlabel(usize, Kind),
    Remove(usize, Kind),
    /// The initiator's patience with a deletion runs out.
    Wait,
}

fn event() -> impl Strategy<Value = Event> {
    let member = || select(&[BOB, BOB, BOB, BOB, CAROL]);
    let kind = || select(&Kind::ALL);
    let label = || select(&[Label::Eu, Label::Gpu]);
    let users = prop_oneof![
        12 => select(Edit::ALL).prop_map(Event::Apply),
        5 => Just(Event::Revert),
        5 => Just(Event::Delete),
        1 => (member(), label()).prop_map(|(member, label)| Event::Relabel(member, label)),
        1 => label().prop_map(Event::Reselect),
    ];
    let absences = prop_oneof![
        1 => select(&[Event::Wait, Event::Vanish]),
        2 => member().prop_map(Event::Register),
        1 => member().prop_map(Event::Cut),
        1 => member().prop_map(Event::LoseMirror),
        1 => member().prop_map(Event::LoseInbox),
    ];
    let meddling = prop_oneof![
        2 => (member(), kind()).prop_map(|(member, kind)| Event::Remove(member, kind)),
        1 => (member(), kind()).prop_map(|(member, kind)| Event::Tamper(member, kind)),
        1 => member().prop_map(Event::Rescale),
        2 => (member(), kind()).prop_map(|(member, kind)| Event::Unlabel(member, kind)),
        3 => (member(), kind(), proptest::bool::ANY).prop_map(|(member, kind, copies)| Event::Squat(member, kind, copies)),
    ];
    prop_oneof![2 => Just(Event::Nothing), 12 => users, 3 => absences, 3 => meddling]
}

fn turn() -> impl Strategy<Value = Turn> {
    let aftermath = select(&[Aftermath::Recovery, Aftermath::Outage, Aftermath::Crash]);
    let fault = (select(&[0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 6]), proptest::bool::weighted(0.7), aftermath)
        .prop_map(|(after, arrives, then)| Turn::Meets(Fault { after, arrives, then }));
    prop_oneof![5 => Just(Turn::Runs), 1 => Just(Turn::Waits), 4 => fault]
}

pub fn any() -> impl Strategy<Value = History> {
    use Watch::*;
    let news = select(&[News::None, News::None, News::None, News::None, News::One, News::All]);
    let step = (event(), news, turn(), 0..3_u8, [turn(), turn()])
        .prop_map(|(event, news, initiator, work, members)| Step { event, news, initiator, work, members });
    let slow = vec(select(&[Instances, MemberClusters, Mirrors, Outbox, Inbox, Objects]), 0..6);
    (select(&STARTS), slow, vec(step, 1..=12)).prop_map(|(start, slow, steps)| History { start, slow, steps })
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} steps from {:?}, with the slow watches {:?}", self.steps.len(), self.start, self.slow)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "  {step:?}"))
    }
}
