//! The initiator and its simulated members: growing the fleet, and putting it back as it was between two parts.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fedsync::{
    api::{ConditionType, HeartbeatTimes, InstanceDeployment, InstanceSummary, MemberCluster, MemberClusterStatus},
    cli::output,
    model::Summary,
    runtime::{
        conditions,
        path::Path,
        rest::{Rest, Write, parse},
        store::Key,
        stored::Stored,
        timing::Timing,
    },
    testbed::{ControllerOptions, Snapshot, until},
};
use futures::{StreamExt, stream};
use k8s_openapi::api::flowcontrol::v1::FlowSchema;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    scale::Scale,
    simulated::{Common, SimulatedMember},
};
use crate::{
    fleet::{Site, Watched},
    meter,
    steps::{from_clients, instance, is_available},
};

/// Of every instance.
pub const NAMESPACE: &str = "fleet";
const JOINING_AT_ONCE: usize = 8;
const FLOW_SCHEMA_LIMIT: Duration = Duration::from_secs(120);

pub struct Crowd {
    pub members: Vec<SimulatedMember>,
    pub common: Arc<Common>,
    pub scale: Scale,
    registrations: Registrations,
    /// The initiator with these members, and no instance.
    backup: Option<Snapshot>,
    pub alice: Site,
}

impl Crowd {
    pub async fn start(scale: Scale) -> Result<Self> {
        // Each member holds two connections, here and in the API server, which inherits this limit.
        let open_files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;

        let alice = Site::start("alice").await?;
        alice.create_namespace(NAMESPACE).await?;
        let timing = scale.timing();
        let common = Arc::new(Common::new(&alice, timing).await?);
        let registrations = Registrations::watch(&alice.rest).await;
        let crowd = Self { members: Vec::new(), common, scale, registrations, backup: None, alice };
        let options = ControllerOptions {
            heartbeat_period: timing.heartbeat_period,
            member_timeout: timing.member_timeout,
            ..crowd.alice.cluster.controller.options()
        };
        crowd.restart_controller(options).await?;
        Ok(crowd)
    }

    pub async fn restart_controller(&self, options: ControllerOptions) -> Result<()> {
        let controller = &self.alice.cluster.controller;
        controller.stop().await?;
        controller.set_options(options);
        controller.start().await
    }

    /// Leaves the initiator with this many members, all ready, and no instance.
    pub async fn prepare(&mut self, members: usize) -> Result<()> {
        if self.backup.is_some() {
            self.reset().await?;
        }
        if members > self.members.len() {
            self.grow_to(members).await?;
            self.backup = Some(self.alice.cluster.plane.snapshot().await?);
        }
        let lapsed = self.take_lapsed_members();
        if !lapsed.is_empty() {
            output::note(&format!("{} members were not ready for a while as the fleet was set up", lapsed.len()));
        }
        Ok(())
    }

    async fn grow_to(&mut self, count: usize) -> Result<()> {
        let joining = stream::iter(self.members.len()..count)
            .map(|number| SimulatedMember::join(&self.alice, number, &self.common));
        let mut joining = joining.buffered(JOINING_AT_ONCE);
        while let Some(member) = joining.next().await {
            self.members.push(member?);
            if self.members.len().is_multiple_of(500) {
                output::note(&format!("{} members have joined", self.members.len()));
            }
        }
        self.until_members_are_ready().await?;
        until("the FlowSchema to list every member", FLOW_SCHEMA_LIMIT, || self.check_flow_schema()).await
    }

    /// The controller writes it some seconds after the last member has joined, which must not fall into a measurement.
    async fn check_flow_schema(&self) -> Result<()> {
        let schema: FlowSchema =
            parse(&self.alice.rest.read(&Path::all::<FlowSchema>().join("fedsync-members")).await?)?;
        let rules = schema.spec.and_then(|spec| spec.rules).unwrap_or_default();
        let listed = rules.first().map_or(0, |rule| rule.subjects.len());
        ensure!(listed == self.members.len(), "it lists {listed}");
        Ok(())
    }

    /// Undoes all that has happened since the fleet last grew. That is far quicker than deleting the instances.
    pub async fn reset(&mut self) -> Result<()> {
        for member in &mut self.members {
            member.stop();
        }
        let cluster = &self.alice.cluster;
        cluster.controller.process().kill();
        cluster.plane.restore(self.backup.as_ref().context("there is no backup")?).await?;
        tokio::try_join!(cluster.plane.start_garbage_collector(), cluster.controller.start())?;
        // The old watches would first sit out their backoff.
        self.alice.instances = Watched::start(&self.alice.rest, Path::all::<InstanceDeployment>()).await;
        self.registrations = Registrations::watch(&self.alice.rest).await;
        self.restart_members(0..self.members.len(), &self.alice.cluster.plane.url()).await?;
        self.common.retries.take();
        Ok(())
    }

    /// These members reach the initiator at `server` from now on. Their heartbeats are spread over one period, as those
    /// of members that have joined one by one.
    pub async fn restart_members(&mut self, numbers: Range<usize>, server: &str) -> Result<()> {
        let members = &mut self.members[numbers];
        let count = members.len() as f64;
        for (position, member) in members.iter_mut().enumerate() {
            let first_heartbeat = self.common.timing.heartbeat_period.mul_f64(position as f64 / count);
            member.start(&self.alice, server, first_heartbeat)?;
        }
        for member in members {
            member.until_watching().await?;
        }
        self.until_members_are_ready().await
    }

    async fn until_members_are_ready(&self) -> Result<()> {
        self.registrations.all.wait_for_all(&self.member_keys(), is_ready).await?;
        Ok(())
    }

    /// The period and the timeout that a member's MemberCluster shows.
    pub fn timing_of(&self, member: &SimulatedMember) -> Result<Timing> {
        let registration = self.registrations.all.store.get(&Key::new("", &member.name));
        let times = heartbeat_times(registration.as_deref()).context("a MemberCluster has no status.heartbeat")?;
        Ok(Timing {
            heartbeat_period: Duration::from_secs(times.period_seconds.unwrap_or_default().try_into()?),
            member_timeout: Duration::from_secs(times.timeout_seconds.try_into()?),
        })
    }

    /// Waits until all are ready, and keep the period that the newest member was offered, if it was offered one.
    pub async fn until_periods_are_settled(&self) -> Result<()> {
        let names = self.member_keys();
        let newest = self.registrations.all.store.get(names.last().context("there are no members")?);
        let offer = heartbeat_times(newest.as_deref()).and_then(|times| times.offered_period_seconds);
        let keeps_it = |member: Option<&Registration>| {
            is_ready(member) && heartbeat_times(member).is_some_and(|times| times.period_seconds >= offer)
        };
        self.registrations.all.wait_for_all(&names, keeps_it).await?;
        Ok(())
    }

    fn member_keys(&self) -> Vec<Key> {
        self.members.iter().map(|member| Key::new("", &member.name)).collect()
    }

    /// The members that a watch has seen go from ready to not ready, since this was last called.
    pub fn take_lapsed_members(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.registrations.lapsed.lock())
    }

    /// What went wrong under a load without ending it, in words.
    pub fn take_strain(&self) -> String {
        let (retries, lapsed) = (self.common.retries.take(), self.take_lapsed_members().len());
        format!("{retries} of the benchmark's requests were tried again, and {lapsed} members were ever not ready")
    }

    /// Creates an instance for each list of parties, and waits until they are all `Available`.
    pub async fn deploy(&self, prefix: &str, parties: &[Value]) -> Result<Deployed> {
        let keys: Vec<_> =
            (0..parties.len()).map(|number| Key::new(NAMESPACE, &format!("{prefix}-{number}"))).collect();
        let instances: Vec<_> = keys.iter().zip(parties).map(|(key, parties)| instance(&key.name, parties)).collect();
        let started = Instant::now();
        from_clients(&instances, |instance| self.create(instance)).await?;
        let took = self.alice.instances.wait_for_all(&keys, is_available).await? - started;
        output::note(&format!("{} instances {prefix}-* are Available after {took:.1?}", keys.len()));
        Ok(Deployed { keys, took })
    }

    pub async fn create(&self, instance: &Value) -> Result<()> {
        self.alice.rest.write(Write::Create, &Path::within::<InstanceDeployment>(NAMESPACE), instance).await?;
        Ok(())
    }

    pub async fn watch_summaries(&self) -> Watched<Summary> {
        Watched::start(&self.alice.rest, Path::all::<InstanceSummary>()).await
    }

    /// The number of writes so far, other than heartbeats.
    pub async fn writes(&self) -> Result<f64> {
        Ok(meter::requests([&self.alice.rest]).await?.writes)
    }

    /// As [`Self::writes`], once they have stopped.
    pub async fn settled_writes(&self) -> Result<f64> {
        Ok(meter::settle(&[&self.alice.rest]).await?.writes)
    }

    /// The controller's, in MiB, since it was last started.
    pub fn peak_memory(&self) -> Result<f64> {
        meter::peak_memory(self.alice.controller_pid())
    }
}

pub struct Deployed {
    pub keys: Vec<Key>,
    /// From before the first create to the event that shows the last one `Available`.
    pub took: Duration,
}

/// The parties of an instance that is on every member.
pub fn every_member() -> Value {
    json!([{"selector": {}}])
}

type Registration = Stored<IgnoredAny, MemberClusterStatus>;

struct Registrations {
    all: Watched<Registration>,
    lapsed: Arc<Mutex<BTreeSet<String>>>,
}

impl Registrations {
    async fn watch(rest: &Rest) -> Self {
        let all = Watched::<Registration>::start(rest, Path::all::<MemberCluster>()).await;
        let lapsed = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = lapsed.clone();
        all.store.on_change(move |key, old, new| {
            if is_ready(old) && !is_ready(new) {
                noted.lock().insert(key.name.clone());
            }
        });
        Self { all, lapsed }
    }
}

fn heartbeat_times(member: Option<&Registration>) -> Option<&HeartbeatTimes> {
    member?.status.as_ref()?.heartbeat.as_ref()
}

fn is_ready(member: Option<&Registration>) -> bool {
    let status = member.and_then(|member| member.status.as_ref());
    status.is_some_and(|status| conditions::holds(&status.conditions, ConditionType::Ready))
}
