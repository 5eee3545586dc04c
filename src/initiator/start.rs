//! Puts the initiator together, and runs it.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
};

use super::{
    content::{Charts, Pieces, PropagatedObjects},
    fleet::FleetCache,
    flow_schemas::FlowSchemas,
    gauges::Gauges,
    inspections::InspectionLoop,
    instances::{
        Finalizers, Gathering, History, InstanceLoop, Outboxes, ShareRenderer, StatusWriter, Surroundings, Triggers,
        dependencies::Relations,
    },
    members::{HeartbeatBudget, Heartbeats, MemberLoop, Retirement},
    stores::{Stores, Watched},
};
use crate::{
    chart::Sources,
    model::{
        Mirror,
        metrics::{self, QueueName, Source},
    },
    runtime::{leadership::TermLocal, queue::Queue, rest::Rest, store::Store, timing::Timing},
};

pub struct Initiator {
    rest: Rest,
    timing: Timing,
    stores: Stores,
    fleet: FleetCache,
    heartbeats: Arc<Heartbeats>,
    instance_loop: Arc<InstanceLoop>,
    member_loop: Arc<MemberLoop>,
    triggers: Arc<Triggers>,
}

impl Initiator {
    /// `name` is this cluster's own.
    pub fn new(rest: Rest, timing: Timing, name: String, charts: Sources) -> Self {
        Self::with_budget(rest, timing, HeartbeatBudget::default(), name, charts)
    }

    pub fn with_budget(rest: Rest, timing: Timing, budget: HeartbeatBudget, name: String, charts: Sources) -> Self {
        let stores = Stores::new();
        let fleet = FleetCache::new(stores.members.clone(), stores.outboxes.clone());
        let heartbeats = Arc::new(Heartbeats::new(rest.leadership(), stores.heartbeats.clone(), timing.member_timeout));
        let retirement = Retirement::new(rest.clone(), stores.outboxes.clone(), stores.mirrors.clone());
        let member_loop = MemberLoop::new(rest.clone(), stores.members.clone(), heartbeats.clone(), budget, retirement);
        let relations =
            Relations::new(rest.leadership(), stores.instances.clone(), stores.mirrors.clone(), fleet.clone());
        let surroundings = Surroundings {
            instances: stores.instances.clone(),
            promotions: stores.promotions.clone(),
            heartbeats: heartbeats.clone(),
            relations: Arc::new(relations),
            timing,
        };
        let instance_loop = Arc::new(instance_loop(&rest, &stores, &fleet, surroundings, name, charts));
        let triggers = Triggers::listen(&instance_loop);
        Self { rest, timing, stores, fleet, heartbeats, instance_loop, member_loop, triggers }
    }

    pub fn watched(&self) -> Watched {
        Watched {
            instances: self.stores.instances.clone(),
            summaries: self.stores.summaries.clone(),
            secrets: self.stores.secrets.clone(),
            fleet: self.fleet.clone(),
        }
    }

    /// The loop that keeps the members' FlowSchemas current. It reads a cache that [`Self::run`] fills.
    pub fn flow_schemas(&self) -> Arc<FlowSchemas> {
        FlowSchemas::new(self.rest.clone(), self.stores.outboxes.clone())
    }

    /// The cache of the mirrors in every outbox, which the caller must keep current.
    pub fn mirrors(&self) -> Arc<Store<Mirror>> {
        self.stores.mirrors.clone()
    }

    /// `ready` is called once the caches are filled.
    pub async fn run(self, ready: impl FnOnce()) -> Infallible {
        let gauges = Arc::new(Gauges {
            instances: self.stores.instances.clone(),
            summaries: self.stores.summaries.clone(),
            fleet: self.fleet.clone(),
            heartbeats: self.heartbeats.clone(),
        });
        metrics::register(Arc::downgrade(&gauges) as Weak<dyn Source>);
        let loops = async {
            self.stores.synced().await;
            self.heartbeats.start_listening();
            self.triggers.start();
            ready();
            let leadership = self.rest.leadership();
            let inspections =
                InspectionLoop::new(self.rest.clone(), self.stores.members.clone(), self.stores.mirrors.clone());
            tokio::join!(self.instance_loop.run(leadership), self.member_loop.run(), inspections.run(self.timing)).0
        };
        tokio::join!(self.stores.watch(&self.rest, self.timing), loops).0
    }
}

fn instance_loop(
    rest: &Rest,
    stores: &Stores,
    fleet: &FleetCache,
    surroundings: Surroundings,
    name: String,
    charts: Sources,
) -> InstanceLoop {
    let queue = Queue::new(QueueName::Instances);
    let pieces = Pieces { rest: rest.clone(), store: stores.pieces.clone(), readers: stores.piece_readers.clone() };
    InstanceLoop {
        initiator: name,
        instances: stores.instances.clone(),
        fleet: fleet.clone(),
        surroundings,
        finalizers: Finalizers::new(rest.clone(), stores.instances.clone()),
        history: History::new(rest.clone(), stores.revisions.clone(), pieces.clone()),
        shares: ShareRenderer {
            charts: Charts::new(rest.clone(), stores.renderings.clone(), pieces.clone(), queue.clone(), charts),
            pieces,
            propagated: PropagatedObjects { config_maps: stores.config_maps.clone(), secrets: stores.secrets.clone() },
        },
        outboxes: Outboxes::new(rest.clone(), stores.mirrors.clone(), stores.companions.clone()),
        statuses: StatusWriter::new(rest.clone(), stores.instances.clone(), stores.summaries.clone()),
        states: TermLocal::new(rest.leadership()),
        gathering: Gathering::new(queue.clone()),
        queue,
    }
}
