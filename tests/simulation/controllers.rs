//! Runs the product's own loops for a cluster, and starts them again after each crash.
//!
//! `fedsync run` starts both halves and the pools on every cluster, under a leader lease. Here each cluster runs only
//! the half that has work, since the others' lists and watches would be half the cost of a history.

use std::{convert::Infallible, time::Duration};

use fedsync::{
    chart::Sources,
    controller::watch_mirrors,
    initiator::Initiator,
    member,
    runtime::{peer::PeerConnector, store::Store, timing::Timing},
};

use crate::{
    cast::{self, Cluster},
    faults::Route,
    network,
    world::{Interest, SharedWorld},
};

const RESTART_DELAY: Duration = Duration::from_millis(50);

/// A history pays for every heartbeat and every renewed watch, so these are slower than the defaults.
pub const TIMING: Timing =
    Timing { heartbeat_period: Duration::from_secs(15), member_timeout: Duration::from_secs(40) };

pub async fn keep_running(world: SharedWorld, cluster: Cluster) -> Infallible {
    loop {
        let crashes = world.lock().faults.crashes(cluster);
        let home = Route { controller: cluster, crashes, server: cluster };
        tokio::select! {
            biased;
            () = next_crash(&world, home) => {}
            never = run(&world, home) => match never {},
        }
        world.lock().ledger.record_crash(cluster);
        tokio::time::sleep(RESTART_DELAY).await;
    }
}

async fn next_crash(world: &SharedWorld, home: Route) {
    let wake = world.lock().subscribe(Interest::Faults);
    while world.lock().faults.crashes(home.controller) == home.crashes {
        wake.notified().await;
    }
}

async fn run(world: &SharedWorld, home: Route) -> Infallible {
    let rest = network::connect(world, home);
    if home.controller == Cluster::Initiator {
        let initiator = Initiator::new(rest.clone(), TIMING, cast::INITIATOR.to_owned(), Sources::default());
        let mirrors = watch_mirrors(rest, TIMING, initiator.mirrors(), Store::new());
        return tokio::join!(mirrors, initiator.run(|| {})).0;
    }
    let cluster_uid = world.lock().servers.uid_of(home.server);
    let world = world.clone();
    let link = Route { server: Cluster::Initiator, ..home };
    let peers = PeerConnector::new(move |_| Ok(network::connect(&world, link)));
    let member = member::Supervisor::new(rest.clone(), TIMING, cluster_uid, peers);
    let mirrors = watch_mirrors(rest, TIMING, Store::new(), member.mirrors());
    tokio::join!(mirrors, member.run(|| {})).0
}
