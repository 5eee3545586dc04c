//! A second instance, which the first can depend on: what people do to it, and the promises about the order of the two.

use anyhow::{Result, ensure};
use fedsync::runtime::clock;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    cast::{self, Actor, Cluster, Member, OPERATOR, Part, PerMember},
    desired::{Desired, Parties},
    ledger::Ledger,
    server::Target,
    servers::{self, Mirror, Servers, Subject, Write},
    world::World,
};

/// A write can take this long to arrive after it was decided.
const IN_FLIGHT: SignedDuration = SignedDuration::from_millis(2_100);

/// What the checks remember of the two instances on one member.
#[derive(Clone, Default)]
pub struct Order {
    /// When the operator last stopped being reported as available.
    was_well_until: Option<Timestamp>,
    /// The newest version that the dependent has been given.
    newest_version: u8,
    /// The initiator has shown, by a row, that it knows of the dependent's mirror.
    is_dependent_known: bool,
}

/// Creates it, or gives it a new version.
pub fn apply(world: &mut World, parties: Parties) {
    let key = cast::operator();
    let generation = world.servers.on_initiator(&key).map(|stored| (stored.generation(), stored.is_deleting()));
    let version = generation.map_or(0, |(generation, _)| u8::try_from(generation).unwrap());
    let object = json!({"spec": Desired { version, parties, has_config_map: false, ..Desired::default() }.spec()});
    match generation {
        Some((_, true)) => {}
        Some(_) => world.patch(Actor::Person, Cluster::Initiator, Target::Object(key), object),
        None => drop(world.create(Actor::Person, Cluster::Initiator, &key, object)),
    }
}

/// Whether it exists, is not being deleted, and names the member.
pub fn is_placed_on(member: Member, servers: &Servers) -> bool {
    servers.on_initiator(&cast::operator()).is_some_and(|operator| {
        let mut parties = operator["spec"]["parties"].as_array().unwrap().iter();
        !operator.is_deleting() && parties.any(|party| party["cluster"] == member.name())
    })
}

fn is_well(mirror: Mirror) -> bool {
    !mirror.is_tombstone() && mirror.current_report()["phase"] == "Available"
}

/// `servers` already show the write.
pub fn record(orders: &mut PerMember<Order>, write: &Write, servers: &Servers) {
    match write.subject {
        Subject::OperatorMirror(member) if write.old.map(Mirror).is_some_and(is_well) => {
            orders[member].was_well_until = Some(clock::now());
        }
        Subject::OutboxMirror(member) => {
            let order = &mut orders[member];
            order.is_dependent_known &= write.new.is_some();
            let given = write.new_release().map(|(_, release)| release.version);
            order.newest_version = order.newest_version.max(given.unwrap_or_default());
        }
        Subject::Summary => {
            for (member, row) in write.new.into_iter().flat_map(servers::rows) {
                let has_mirror = servers.outbox_mirror(member).is_some();
                orders[member].is_dependent_known |= has_mirror && row["phase"] == "Available";
            }
        }
        _ => {}
    }
}

/// A version that the member has had before, or that was asked for before the one it has, may be a rollback. That does
/// not wait.
pub fn a_change_waits_until_the_operator_is_well(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, release)) = write.new_release() else { return Ok(()) };
    let order = &ledger.orders[member];
    let may_be_rollback = write.old.map(Mirror).and_then(Mirror::release).is_some_and(|running| {
        release.version <= order.newest_version || ledger.decisions.asked_earlier_for(release, running)
    });
    if !ledger.depends || may_be_rollback {
        return Ok(());
    }
    let is_well_now = servers.on_initiator(&member.operator_mirror()).is_some_and(|mirror| is_well(Mirror(mirror)));
    let was_well = order.was_well_until.is_some_and(|until| clock::now().duration_since(until) <= IN_FLIGHT);
    ensure!(is_well_now || was_well, "{member:?} was given {release:?} while its operator was not well");
    Ok(())
}

pub fn the_operator_outlives_its_dependent(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let (Subject::OperatorMirror(member), Some(old), Some(new)) = (write.subject, write.old, write.new) else {
        return Ok(());
    };
    if ledger.depends && Mirror(new).is_tombstone() && !Mirror(old).is_tombstone() {
        ensure!(!ledger.orders[member].is_dependent_known, "{member:?} was told to remove the operator first");
    }
    Ok(())
}

/// At rest, once nothing depends on an operator that is to go.
pub fn runs_where_it_is_placed(servers: &Servers) -> Result<()> {
    let instance = servers.on_initiator(&cast::operator());
    ensure!(instance.is_none_or(|instance| !instance.is_deleting()), "the operator's finalizer is left over");
    for member in Member::ALL {
        let mirror = servers.on_initiator(&member.operator_mirror());
        let runs = servers[Cluster::Member(member)].get(&Part::Deployment.key_of(OPERATOR)).is_some();
        let is_placed = is_placed_on(member, servers);
        ensure!(
            (mirror.is_some(), runs) == (is_placed, is_placed),
            "whether the operator is placed on {member:?} is {is_placed}, and whether it runs there is {runs}"
        );
        let is_deferred = mirror.is_some_and(|mirror| Mirror(mirror).defers_its_removal());
        ensure!(!is_deferred, "the operator runs on {member:?}, and its removal still stands");
    }
    Ok(())
}
