//! Clusters with release controllers and garbage collectors, and the watches that end each timed step.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fedsync::{
    api::{InstanceDeployment, Phase},
    runtime::{
        path::Path,
        rest::{Rest, Write},
        store::{Key, Store},
        stored::Stored,
        timing::Timing,
        watch::follow,
    },
    testbed::{Cluster, ControllerOptions, FaultProxy, LinkOptions, Plane, PlaneOptions},
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::meter;

/// The defaults of `fedsync run`.
pub const TIMING: Timing =
    Timing { heartbeat_period: Duration::from_secs(10), member_timeout: Duration::from_secs(40) };
/// A step that takes longer than this has hung.
const STEP_TIMEOUT: Duration = Duration::from_secs(600);

/// The fields of a Deployment's or an instance's status that end a step.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub phase: Option<Phase>,
    #[serde(default)]
    pub available_replicas: i32,
}

pub type Object = Stored<IgnoredAny, Status>;

/// A cache of one kind, which a watch keeps up to date.
pub struct Watched<T> {
    pub store: Arc<Store<T>>,
    changed: watch::Sender<()>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<T: fedsync::runtime::store::Cached> Watched<T> {
    pub async fn start(rest: &Rest, path: Path) -> Self {
        let store = Store::new();
        let changed = watch::Sender::new(());
        let notify = changed.clone();
        store.on_change(move |_, _, _| notify.send_replace(()));
        let (followed, rest) = (store.clone(), rest.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move { follow(&followed, &rest, path, TIMING).await }));
        store.until(|health| health.works()).await;
        Self { store, changed, _task: task }
    }

    /// Returns the time of the event with which the last of `keys` passed `test`, which gets `None` for an
    /// object that does not exist.
    pub async fn wait_for_all(&self, keys: &[Key], test: impl Fn(Option<&T>) -> bool) -> Result<Instant> {
        let mut changes = self.changed.subscribe();
        for key in keys {
            let passed = changes.wait_for(|()| test(self.store.get(key).as_deref()));
            tokio::time::timeout(STEP_TIMEOUT, passed)
                .await
                .with_context(|| format!("{key:?} did not get there"))??;
        }
        Ok(Instant::now())
    }
}

/// One cluster, with an admin's client and its watches.
pub struct Site {
    pub cluster: Cluster,
    pub rest: Rest,
    pub deployments: Watched<Object>,
    pub instances: Watched<Object>,
}

impl Site {
    pub async fn start(name: &str) -> Result<Self> {
        let plane = Plane::start(name, PlaneOptions { workloads: false, audit: false }).await?;
        let options = ControllerOptions {
            heartbeat_period: TIMING.heartbeat_period,
            member_timeout: TIMING.member_timeout,
            ..Default::default()
        };
        let cluster = Cluster::on(plane, env!("CARGO_BIN_EXE_fedsync").as_ref(), options)?;
        cluster.install().await?;
        cluster.plane.start_garbage_collector().await?;
        cluster.controller.start().await?;
        let rest = Rest::new(cluster.plane.client_config(&cluster.plane.url())?)?;
        let deployments = Watched::start(&rest, Path::all::<Deployment>()).await;
        let instances = Watched::start(&rest, Path::all::<InstanceDeployment>()).await;
        Ok(Self { cluster, rest, deployments, instances })
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.rest.write(Write::Create, &Path::all::<Namespace>(), &json!({"metadata": {"name": name}})).await?;
        Ok(())
    }

    pub fn controller_pid(&self) -> Option<u32> {
        self.cluster.controller.process().pid()
    }
}

#[derive(Clone, Copy)]
pub enum LinkToBob {
    Direct,
    /// Through a proxy that can add delay.
    Proxied,
}

/// Processor time, added up over the three clusters.
#[derive(Clone, Copy)]
pub struct CpuTime {
    pub controllers: Duration,
    pub api_servers: Duration,
}

/// alice, the initiator of bob and carol.
pub struct Fleet {
    /// Only under [`LinkToBob::Proxied`].
    pub proxy: Option<FaultProxy>,
    pub alice: Site,
    pub members: [Site; 2],
}

impl Fleet {
    pub async fn start(link_to_bob: LinkToBob) -> Result<Self> {
        let (alice, bob, carol) = tokio::try_join!(Site::start("alice"), Site::start("bob"), Site::start("carol"))?;
        let proxy = match link_to_bob {
            LinkToBob::Direct => None,
            LinkToBob::Proxied => Some(FaultProxy::start(&alice.cluster.plane).await?),
        };
        let to_bob = LinkOptions { server: proxy.as_ref().map(FaultProxy::url), ..LinkOptions::default() };
        alice.cluster.link(&bob.cluster, &to_bob).await?;
        alice.cluster.link(&carol.cluster, &LinkOptions::default()).await?;
        Ok(Self { proxy, alice, members: [bob, carol] })
    }

    pub fn sites(&self) -> [&Site; 3] {
        [&self.alice, &self.members[0], &self.members[1]]
    }

    pub async fn settle(&self) -> Result<meter::Requests> {
        meter::settle(&self.sites().map(|site| &site.rest)).await
    }

    pub async fn requests(&self) -> Result<meter::Requests> {
        meter::requests(self.sites().map(|site| &site.rest)).await
    }

    pub async fn tally(&self) -> Result<meter::Tally> {
        meter::tally(self.sites().map(|site| &site.rest)).await
    }

    pub fn cpu(&self) -> Result<CpuTime> {
        let controllers = self.sites().into_iter().map(|site| meter::cpu(site.controller_pid())).sum::<Result<_>>()?;
        Ok(CpuTime { controllers, api_servers: self.api_servers_cpu()? })
    }

    pub fn api_servers_cpu(&self) -> Result<Duration> {
        self.sites().into_iter().map(|site| meter::cpu(site.cluster.plane.api_server_pid())).sum()
    }

    /// Each controller's, in MiB.
    pub fn peak_memory(&self) -> Result<Vec<f64>> {
        self.sites().into_iter().map(|site| meter::peak_memory(site.controller_pid())).collect()
    }
}
