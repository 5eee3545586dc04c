//! Judges a dependency on one cluster. Pure.

use super::{
    decided::{Course, Decided},
    graph::{is_visible, name_from},
};
use crate::{
    api::{Phase, labels},
    initiator::instances::mirrors::current_report,
    model::{Instance, Mirror},
    runtime::{store::Key, stored::Meta},
    schedule::{Dependency, Fleet, Presence, Standing},
};

const NOT_PLACED: &str = "is not placed on that cluster";

/// `mirror` is the dependency's on `cluster`, and `fleet` is as the dependency sees it.
pub fn standing(
    dependency: &Meta,
    decided: &Decided,
    cluster: &str,
    mirror: Option<&Mirror>,
    fleet: &Fleet,
) -> Standing {
    let mirror = mirror.filter(|mirror| !mirror.is_tombstone());
    let presence = presence(dependency, decided, cluster, mirror);
    let is_changing = !decided.is_for(dependency) || decided.course_on(cluster) == Some(Course::Changing);
    let trouble = match mirror {
        None if dependency.is_deleting() => Some("is being deleted".to_owned()),
        None if presence == Presence::Absent => Some(NOT_PLACED.to_owned()),
        None => Some("has not been delivered to that cluster yet".to_owned()),
        Some(_) if is_changing && !dependency.is_deleting() => Some("is about to change on that cluster".to_owned()),
        Some(_) if !fleet.is_fresh(cluster) => Some("is Unknown on that cluster".to_owned()),
        Some(mirror) => reported_trouble(mirror),
    };
    Standing { presence, trouble }
}

fn presence(dependency: &Meta, decided: &Decided, cluster: &str, running: Option<&Mirror>) -> Presence {
    match decided.course_on(cluster) {
        _ if dependency.is_deleting() => Presence::Absent,
        Some(Course::Steady | Course::Changing) => Presence::Placed,
        Some(Course::Dropped) => Presence::Uncertain,
        _ if !decided.is_for(dependency) => Presence::Uncertain,
        // A very large record leaves parties out.
        None if running.is_some() => Presence::Placed,
        Some(Course::GivenUp) | None => Presence::Absent,
    }
}

/// The member's message is left out: each change of it would rewrite the status of every dependent.
fn reported_trouble(mirror: &Mirror) -> Option<String> {
    let (phase, reason) = current_report(mirror).map_or((Phase::Pending, None), |report| (report.phase, report.reason));
    if phase == Phase::Available {
        return None;
    }
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Some(format!("is {phase}{reason} on that cluster"))
}

/// For an instance in `namespace`. One that is missing and one that is not shared read alike.
pub fn out_of_sight<'a>(namespace: &str, key: &Key) -> Dependency<'a> {
    let mut trouble = "does not exist".to_owned();
    if key.namespace != namespace {
        trouble = format!("{trouble}, or lacks the label {}=true", labels::SHARE);
    }
    let standing = Standing { presence: Presence::Absent, trouble: Some(trouble) };
    Dependency { name: name_from(namespace, key), on: Box::new(move |_| standing.clone()) }
}

/// For a command, which asks only where the dependency of an instance in `namespace` is placed. Its status tells that.
pub fn as_stored(namespace: &str, key: &Key, dependency: Option<&Instance>) -> Dependency<'static> {
    let Some(dependency) = dependency.filter(|dependency| is_visible(dependency, namespace)) else {
        return out_of_sight(namespace, key);
    };
    let (meta, decided) = (dependency.meta.clone(), Decided::stored(dependency));
    let on = move |cluster: &str| {
        let presence = presence(&meta, &decided, cluster, None);
        let trouble = if presence == Presence::Placed { None } else { Some(NOT_PLACED.to_owned()) };
        Standing { presence, trouble }
    };
    Dependency { name: name_from(namespace, key), on: Box::new(on) }
}
