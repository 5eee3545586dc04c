//! The soak's three clusters and their links, and the user who changes instances on them.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{from_value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{
    chart,
    desired::{Desired, STEADY},
    journal::Journal,
    version::{CANARY, CANARY_LABEL, CLUSTERS, Version},
};
use crate::{
    api::{ConditionType, InstanceDeployment, MemberCluster},
    runtime::conditions,
    testbed::{
        chart_server::ChartServer,
        cluster::{Cluster, ClusterOptions, LinkOptions},
        controller::ControllerOptions,
        programs::Program,
        proxy::FaultProxy,
        wait::{STARTUP, until},
    },
};

/// Where the instances are, on the initiator.
pub const NAMESPACE: &str = "soak";
/// The initiator is her own member too, so a prefix keeps the workloads apart from their instances.
const NAMESPACE_PREFIX: &str = "member-";
/// Where the workloads are, on each member: the prefix, and then the namespace.
pub const WORKLOAD_NAMESPACE: &str = "member-soak";
/// A label of the instances that have stages.
pub const STAGED: &str = "staged";

pub struct Member {
    pub name: &'static str,
    /// Stands between this member and the initiator.
    pub proxy: FaultProxy,
    pub cluster: Cluster,
}

pub struct Fleet {
    /// The first is the initiator.
    pub members: [Member; 3],
    /// Only the holder of this lock changes instances, so holding it also pauses changes while the initiator is down.
    pub desired: Mutex<Desired>,
    pub journal: Arc<parking_lot::Mutex<Journal>>,
    charts: ChartServer,
}

impl Fleet {
    pub async fn start(binary: &Path) -> Result<Self> {
        let charts = chart::serve_both_versions().await?;
        let args = vec![format!("--chart-source={}", charts.origin())];
        let controller = ControllerOptions { args, ..ControllerOptions::default() };
        let options =
            ClusterOptions { audit: true, controller: controller.with_program(&Program::Helm.locate().await?)? };
        let clusters = Cluster::start_all(binary, &CLUSTERS, &options).await?;
        let initiator = clusters.first().context("no cluster was started")?;
        let proxies = try_join_all(clusters.iter().map(|member| link_through_proxy(initiator, member))).await?;
        await_first_heartbeats(initiator).await?;
        let namespace = from_value(json!({"metadata": {"name": NAMESPACE}}))?;
        Api::<Namespace>::all(initiator.plane.client()).create(&PostParams::default(), &namespace).await?;

        let mut members = Vec::new();
        for ((name, proxy), cluster) in CLUSTERS.into_iter().zip(proxies).zip(clusters) {
            members.push(Member { name, proxy, cluster });
        }
        let members = members.try_into().ok().context("there are not three clusters")?;
        Ok(Self { members, desired: Mutex::default(), journal: Arc::default(), charts })
    }

    pub fn initiator(&self) -> &Cluster {
        &self.members[0].cluster
    }

    pub fn instances(&self) -> Api<InstanceDeployment> {
        Api::namespaced(self.initiator().plane.client(), NAMESPACE)
    }

    /// A server that has just started may be ready before it serves custom kinds.
    pub async fn await_initiator(&self) -> Result<()> {
        let served = || async { Ok(self.instances().get_opt("none").await.map(drop)?) };
        until("the initiator to serve instances", Duration::from_secs(60), served).await
    }

    /// Waits until the steady instance has stand-ins for a member that is cut off. Each restart of the initiator starts
    /// the count of its silence anew, so this can take until the round's other faults have stopped.
    pub async fn await_stand_ins(&self, member: &Member) -> Result<()> {
        let check = || async {
            let schedule = self.instances().get(STEADY).await?.status.and_then(|status| status.schedule);
            let failovers = schedule.unwrap_or_default().failovers;
            let is_stood_in_for =
                failovers.iter().any(|party| party.cluster == member.name && !party.stand_ins.is_empty());
            ensure!(is_stood_in_for, "the failovers are {failovers:?}");
            Ok(())
        };
        until(&format!("stand-ins for {}", member.name), Duration::from_secs(240), check).await
    }

    /// Creates, edits or, with `None`, deletes an instance. Returns `false`, with nothing done, if an earlier instance
    /// of that name is still being deleted.
    pub async fn set_instance(&self, desired: &mut Desired, name: &str, version: Option<Version>) -> Result<bool> {
        let api = self.instances();
        // Taken before the write, since a member may delete an object before the write has been answered.
        let at = Timestamp::now();
        let exists = desired.instances.contains_key(name);
        if let Some(version) = &version {
            self.journal.lock().note_version(name, version, Instant::now());
        }
        let written = match &version {
            None => api.delete(name, &DeleteParams::background()).await.map(drop),
            Some(version) if exists => {
                let patch = Patch::Merge(json!({"spec": version.spec(name, &self.charts)}));
                api.patch(name, &PatchParams::default(), &patch).await.map(drop)
            }
            Some(version) => {
                let mut instance = InstanceDeployment::new(name, from_value(version.spec(name, &self.charts))?);
                if version.style.gate.is_some() {
                    instance.labels_mut().insert(STAGED.to_owned(), "true".to_owned());
                }
                api.create(&PostParams::default(), &instance).await.map(drop)
            }
        };
        match written {
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => return Ok(false),
            written => written.with_context(|| format!("cannot change the instance {name}"))?,
        }
        desired.record_change(name, version, at);
        Ok(true)
    }

    /// Each controller's resident memory in MiB, where `/proc` tells it.
    pub fn memory(&self) -> BTreeMap<&'static str, u64> {
        let mut sizes = BTreeMap::new();
        for member in &self.members {
            if let Some(size) = member.cluster.controller.process().pid().and_then(resident_mib) {
                sizes.insert(member.name, size);
            }
        }
        sizes
    }
}

async fn link_through_proxy(initiator: &Cluster, member: &Cluster) -> Result<FaultProxy> {
    let proxy = FaultProxy::start(&initiator.plane).await?;
    let join_args = vec!["--namespace-prefix".to_owned(), NAMESPACE_PREFIX.to_owned()];
    let mut options = LinkOptions { server: Some(proxy.url()), join_args, ..LinkOptions::default() };
    if member.name() == CANARY {
        let (key, value) = CANARY_LABEL;
        options.labels.push(format!("{key}={value}"));
    }
    initiator.link(member, &options).await?;
    Ok(proxy)
}

/// A member that has never been heard gets no divided replicas, and the others' larger shares would look like stand-ins.
async fn await_first_heartbeats(initiator: &Cluster) -> Result<()> {
    let check = || async {
        for member in Api::<MemberCluster>::all(initiator.plane.client()).list(&ListParams::default()).await? {
            let status = member.status.clone().unwrap_or_default();
            ensure!(conditions::holds(&status.conditions, ConditionType::Ready), "{} is not ready", member.name_any());
        }
        Ok(())
    };
    until("the members' first heartbeats", STARTUP, check).await
}

fn resident_mib(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kib: u64 = size.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024)
}
