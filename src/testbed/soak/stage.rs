//! The soak's three clusters and their links, and the user who changes instances on them.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{from_value, json};
use tokio::sync::Mutex;

use super::{
    CLUSTERS,
    ledger::{Ledger, Version},
};
use crate::{
    api::InstanceDeployment,
    testbed::{Cluster, ClusterOptions, FaultProxy, LinkOptions, until},
};

pub const NAMESPACE: &str = "soak";
/// The initiator is her own member too, so workloads keep apart from their instances.
const PREFIX: &str = "member-";

pub struct Member {
    pub name: &'static str,
    /// Stands between this member and the initiator.
    pub proxy: FaultProxy,
    pub cluster: Cluster,
}

pub struct Stage {
    /// The first is the initiator.
    pub members: [Member; 3],
    /// Whoever holds it is the only one to change instances, so it also pauses them while the initiator is down.
    pub ledger: Mutex<Ledger>,
}

pub fn workload_namespace() -> String {
    format!("{PREFIX}{NAMESPACE}")
}

impl Stage {
    pub async fn start(binary: &Path) -> Result<Self> {
        let options = ClusterOptions { audit: true, ..ClusterOptions::default() };
        let clusters = Cluster::start_all(binary, &CLUSTERS, &options).await?;
        let initiator = clusters.first().context("no cluster was started")?;
        let link = async |member| {
            let proxy = FaultProxy::start(&initiator.plane).await?;
            let join_args = vec!["--namespace-prefix".to_owned(), PREFIX.to_owned()];
            initiator.link(member, &LinkOptions { server: Some(proxy.url()), join_args, ..<_>::default() }).await?;
            anyhow::Ok(proxy)
        };
        let proxies = try_join_all(clusters.iter().map(link)).await?;
        let namespace = from_value(json!({"metadata": {"name": NAMESPACE}}))?;
        Api::<Namespace>::all(initiator.plane.client()).create(&PostParams::default(), &namespace).await?;
        let members = CLUSTERS.into_iter().zip(proxies).zip(clusters);
        let members: Vec<_> = members.map(|((name, proxy), cluster)| Member { name, proxy, cluster }).collect();
        Ok(Self { members: members.try_into().ok().context("there are not three clusters")?, ledger: Mutex::default() })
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

    /// Creates, edits or deletes an instance. Returns `false`, with nothing done, if its predecessor is still going.
    pub async fn set(&self, ledger: &mut Ledger, name: &str, version: Option<Version>) -> Result<bool> {
        let (api, at) = (self.instances(), Timestamp::now());
        let written = match (&version, ledger.instances.contains_key(name)) {
            (None, _) => api.delete(name, &DeleteParams::background()).await.map(drop),
            (Some(version), true) => {
                let patch = Patch::Merge(json!({"spec": version.spec(name)}));
                api.patch(name, &PatchParams::default(), &patch).await.map(drop)
            }
            (Some(version), false) => {
                let instance = InstanceDeployment::new(name, from_value(version.spec(name))?);
                api.create(&PostParams::default(), &instance).await.map(drop)
            }
        };
        match written {
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => return Ok(false),
            written => written.with_context(|| format!("cannot change the instance {name}"))?,
        }
        ledger.decide(name, version, at);
        Ok(true)
    }

    /// Each controller's resident memory in MiB, where `/proc` tells it.
    pub fn memory(&self) -> BTreeMap<&'static str, u64> {
        let resident = |member: &Member| {
            let pid = member.cluster.controller.process().pid()?;
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
            Some((member.name, kib.parse::<u64>().ok()? / 1024))
        };
        self.members.iter().filter_map(resident).collect()
    }
}
