//! The three shared clusters and their links: started once, and put back after a test that disrupted them.

use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fedsync::api::names;
use fedsync::testbed::programs::Program;
use fedsync::testbed::{Cluster, ClusterOptions, ControllerOptions, LinkOptions, until};
use futures::future::try_join_all;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::objects::{api, fetch};
use super::{FEDSYNC, block_on, strings};

pub const SELF_PREFIX: &str = "self-";
const LIMIT: Duration = Duration::from_secs(90);

/// With an audit log, with helm on the controller's PATH, and with charts allowed from 127.0.0.1.
pub async fn cluster_options() -> Result<ClusterOptions> {
    let args = strings(["--chart-source=oci://127.0.0.1:*", "--chart-source=http://127.0.0.1:*"]);
    let controller =
        ControllerOptions { args, ..ControllerOptions::default() }.with_program(&Program::Helm.locate().await?)?;
    Ok(ClusterOptions { audit: true, controller })
}

pub struct Fleet {
    /// alice, bob and carol.
    pub clusters: [Arc<Cluster>; 3],
    links: Vec<SharedLink>,
    controller: ControllerOptions,
    /// Why the clusters are of no more use, so that the remaining tests fail at once and name the culprit.
    broken: OnceLock<String>,
}

impl Fleet {
    pub fn get() -> &'static Self {
        static FLEET: LazyLock<Result<Fleet>> = LazyLock::new(|| block_on(Fleet::start()));
        let fleet = FLEET.as_ref().unwrap_or_else(|error| panic!("the shared clusters did not start: {error:#}"));
        if let Some(cause) = fleet.broken.get() {
            panic!("{cause}");
        }
        fleet
    }

    async fn start() -> Result<Self> {
        let options = cluster_options().await?;
        let start = async |name| Cluster::start(Path::new(FEDSYNC), name, options.clone()).await.map(Arc::new);
        let clusters: [_; 3] = tokio::try_join!(start("alice"), start("bob"), start("carol"))?.into();
        let links = try_join_all(clusters.iter().map(|member| SharedLink::new(&clusters[0], member))).await?;
        Ok(Self { clusters, links, controller: options.controller, broken: OnceLock::new() })
    }

    pub fn put_back(&self) {
        let outcome = block_on(async {
            try_join_all(self.clusters.iter().map(|cluster| cluster.plane.start_api_server())).await?;
            try_join_all(self.clusters.iter().map(|cluster| self.revive(cluster))).await?;
            try_join_all(self.links.iter().map(SharedLink::put_back)).await
        });
        if let Err(error) = outcome {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let cause = self.broken.get_or_init(|| format!("cannot put the clusters back after {test}: {error:#}"));
            eprintln!("{cause}");
            assert!(std::thread::panicking(), "{cause}");
        }
    }

    /// A new process has no backoff, revoked token, paused state or cache left from the test.
    async fn revive(&self, cluster: &Cluster) -> Result<()> {
        cluster.controller.set_options(self.controller.clone());
        until("fedsync to be installed", LIMIT, || cluster.install()).await?;
        cluster.controller.process().kill();
        cluster.controller.start().await
    }
}

struct SharedLink {
    initiator: Arc<Cluster>,
    member: Arc<Cluster>,
    options: LinkOptions,
    /// The two objects of [`Self::ends`], as they first were.
    originals: Vec<Value>,
}

impl SharedLink {
    async fn new(initiator: &Arc<Cluster>, member: &Arc<Cluster>) -> Result<Self> {
        let mut options = LinkOptions::default();
        if Arc::ptr_eq(initiator, member) {
            options.join_args = strings(["--namespace-prefix", SELF_PREFIX]);
        }
        initiator.link(member, &options).await?;
        let mut link = Self { initiator: initiator.clone(), member: member.clone(), options, originals: Vec::new() };
        link.originals = link.ready().await?;
        Ok(link)
    }

    fn ends(&self) -> [End<'_>; 2] {
        [
            (&self.initiator, "MemberCluster", self.member.name()),
            (&self.member, "InitiatorCluster", self.initiator.name()),
        ]
    }

    async fn ready(&self) -> Result<Vec<Value>> {
        ready(self.ends()).await
    }

    async fn put_back(&self) -> Result<()> {
        let outbox = names::outbox(self.member.name());
        let inbox = names::inbox(self.initiator.name());
        let boxes: [End; 2] = [(&self.initiator, "Namespace", &outbox), (&self.member, "Namespace", &inbox)];
        let mut whole = true;
        for (cluster, kind, name) in self.ends().into_iter().chain(boxes) {
            let object = fetch(cluster, kind, "", name).await?;
            whole &= !object.is_null() && object["metadata"]["deletionTimestamp"].is_null();
        }
        if !whole {
            let mut again = self.options.clone();
            again.invite_args.push("--rotate".to_owned());
            again.join_args.push("--replace".to_owned());
            until("the link to be made again", LIMIT, || self.initiator.link(&self.member, &again)).await?;
        }
        for ((cluster, kind, name), original) in self.ends().into_iter().zip(&self.originals) {
            let or_empty = |part: &Value| if part.is_null() { json!({}) } else { part.clone() };
            let patch = serde_json::from_value(json!([
                {"op": "add", "path": "/spec", "value": or_empty(&original["spec"])},
                {"op": "add", "path": "/metadata/labels", "value": or_empty(&original["metadata"]["labels"])},
            ]))?;
            api(cluster, kind, "").await?.patch(name, &PatchParams::default(), &Patch::<()>::Json(patch)).await?;
        }
        self.ready().await.map(drop)
    }
}

/// A cluster, and the kind and name of a cluster-wide object on it.
pub type End<'a> = (&'a Cluster, &'a str, &'a str);

/// Waits until both ends of a link are `Ready`, and returns them.
pub async fn ready(ends: [End<'_>; 2]) -> Result<Vec<Value>> {
    let ready = async |(cluster, kind, name): End<'_>| {
        let check = || async {
            let object = fetch(cluster, kind, "", name).await?;
            let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            let ready =
                conditions.clone().any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            ensure!(ready, "its status is {}", object["status"]);
            Ok(object)
        };
        let outcome = until(&format!("{kind} {name} to be Ready"), LIMIT, check).await;
        outcome.with_context(|| {
            format!("the log of {} ends:\n{}\n", cluster.name(), cluster.controller.process().log_tail(20))
        })
    };
    try_join_all(ends.map(ready)).await
}
