//! The simulated node. It runs nothing: it writes what a scheduler, a kubelet, a volume provisioner and a load
//! balancer would write.

mod container;
mod infrastructure;
mod kubelet;
mod pod;
mod write;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::{reflector::ObjectRef, utils::Backoff, watcher};
use kube::{Api, Client, ResourceExt};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use kubelet::LOG_ANNOTATION;
use write::Write;

use super::proxy::Listener;

const NODE_NAME: &str = "node";
const ADDRESS: &str = "127.0.0.1";
const RETRY: Duration = Duration::from_millis(250);

/// A way to hold pods back, switched on by an annotation of value `"true"` on a pod or on its namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// Containers start, but do not become ready or finish. Those that are ready stay so.
    Starting,
    /// Containers are not ready, even if they were.
    Unready,
    /// A deleted pod stays `Terminating`.
    Terminating,
}

impl Hold {
    const ALL: [Self; 3] = [Self::Starting, Self::Unready, Self::Terminating];

    pub fn annotation(self) -> &'static str {
        match self {
            Self::Starting => "testbed.fedsync.io/hold-starting",
            Self::Unready => "testbed.fedsync.io/hold-unready",
            Self::Terminating => "testbed.fedsync.io/hold-terminating",
        }
    }

    fn is_on(self, object: &impl ResourceExt) -> bool {
        object.annotations().get(self.annotation()).is_some_and(|value| value == "true")
    }
}

/// The node works on a thread of its own, whatever its owner is busy with, until it is dropped.
pub(super) struct Node {
    _running: DropGuard,
    _kubelet: Listener,
}

impl Node {
    pub async fn start(client: &Client, config: kube::Config, tls: TlsAcceptor) -> Result<Self> {
        let kubelet = kubelet::start(client.clone(), tls).await?;
        infrastructure::register(client, kubelet.address.port()).await.context("cannot register the simulated node")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = {
            let _on_its_runtime = runtime.enter();
            Client::try_from(config)?
        };
        let stop = CancellationToken::new();
        let running = stop.clone().drop_guard();
        std::thread::Builder::new().name("testbed-node".to_owned()).spawn(move || {
            let kinds = [Kind::Pod, Kind::Claim, Kind::Service, Kind::Ingress];
            let work = futures::future::join_all(kinds.map(|kind| follow(client.clone(), kind)));
            runtime.block_on(stop.run_until_cancelled(work));
        })?;
        Ok(Self { _running: running, _kubelet: kubelet })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Pod,
    Claim,
    Service,
    Ingress,
}

impl Kind {
    fn resource(self) -> ApiResource {
        match self {
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Ingress => ApiResource::erase::<Ingress>(&()),
        }
    }
}

async fn follow(client: Client, kind: Kind) {
    let resource = kind.resource();
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let mut controller = Controller::new_with(api, watcher::Config::default(), resource.clone())
        .with_config(controller::Config::default().concurrency(16))
        .trigger_backoff(Steady);
    if kind == Kind::Pod {
        let pods = controller.store();
        let pods_in = move |namespace: Namespace| {
            let pods = pods.state_filter(|pod| pod.metadata.namespace == namespace.metadata.name);
            pods.iter().map(|pod| ObjectRef::from_obj_with(&**pod, resource.clone())).collect::<Vec<_>>()
        };
        controller = controller.watches(Api::<Namespace>::all(client.clone()), watcher::Config::default(), pods_in);
    }
    let reconcile = |object: Arc<DynamicObject>, client: Arc<Client>| async move {
        reconcile(&client, kind, &object).await.map(|()| Action::await_change()).map_err(std::io::Error::other)
    };
    controller.run(reconcile, |_, _, _| Action::requeue(RETRY), Arc::new(client)).for_each(|_| async {}).await;
}

async fn reconcile(client: &Client, kind: Kind, object: &DynamicObject) -> Result<()> {
    let copy = object.clone();
    let writes = match kind {
        Kind::Pod => {
            // Read live, so that a hold set before a pod was created always counts.
            let namespace = Api::<Namespace>::all(client.clone()).get(&object.namespace().unwrap_or_default()).await?;
            let holds: Vec<_> =
                Hold::ALL.into_iter().filter(|hold| hold.is_on(object) || hold.is_on(&namespace)).collect();
            pod::plan(&copy.try_parse()?, &holds, &Time(Timestamp::now()))
        }
        Kind::Claim => infrastructure::plan_claim(&copy.try_parse()?),
        Kind::Service => infrastructure::plan_service(&copy.try_parse()?),
        Kind::Ingress => infrastructure::plan_ingress(&copy.try_parse()?),
    };
    for write in writes {
        write.carry_out(client, &kind.resource(), object).await?;
    }
    Ok(())
}

/// A pause between attempts to watch that does not grow: on loopback there is nobody to spare.
struct Steady;

impl Iterator for Steady {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(RETRY)
    }
}

impl Backoff for Steady {
    fn reset(&mut self) {}
}
