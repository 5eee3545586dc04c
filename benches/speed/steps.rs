//! The four steps of an application's life, through fedsync and through the relay.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use fedsync::{
    api::{InstanceDeployment, Phase},
    runtime::{failure::found, path::Path, rest::Write, store::Key},
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use k8s_openapi::api::apps::v1::{ControllerRevision, Deployment};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Object, Site};

const CLIENTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Create,
    Status,
    Update,
    Delete,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    Fedsync,
    /// No syncer: the client itself writes to the initiator and to both members.
    Relay,
}

pub fn keys(namespace: &str, numbers: Range<usize>) -> Vec<Key> {
    numbers.map(|number| Key::new(namespace, &format!("app-{number}"))).collect()
}

pub fn template(image: &str) -> Value {
    let container = json!({"name": "app", "image": image, "ports": [{"containerPort": 8080}],
        "env": [{"name": "MODE", "value": "serve"}], "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
    json!({"spec": {"containers": [container]}})
}

pub fn instance(name: &str, parties: &Value) -> Value {
    let spec = json!({"replicas": 2, "template": template("app:1"), "parties": parties});
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "InstanceDeployment", "metadata": {"name": name}, "spec": spec})
}

/// Runs `request` for each item, from 8 clients.
pub async fn from_clients<'a, T, F: Future<Output = Result<()>>>(
    items: &'a [T],
    request: impl Fn(&'a T) -> F,
) -> Result<()> {
    stream::iter(items).map(request).buffer_unordered(CLIENTS).try_collect().await
}

pub fn is_available(instance: Option<&Object>) -> bool {
    instance.and_then(|instance| instance.status.as_ref()?.phase) == Some(Phase::Available)
}

impl Fleet {
    /// Takes the step for all of `keys`. The time runs from before the first request to the last watch event.
    pub async fn time(&self, via: Via, step: Step, keys: &[Key]) -> Result<Duration> {
        Ok(self.time_each(via, step, keys).await?.into_iter().max().unwrap_or_default())
    }

    /// As [`Self::time`], for each cluster that the step ends on.
    pub async fn time_each(&self, via: Via, step: Step, keys: &[Key]) -> Result<Vec<Duration>> {
        let started = Instant::now();
        let ((), ends) =
            tokio::try_join!(from_clients(keys, |key| self.request(via, step, key)), self.ends(via, step, keys))?;
        Ok(ends.into_iter().map(|end| end - started).collect())
    }

    async fn ends(&self, via: Via, step: Step, keys: &[Key]) -> Result<Vec<Instant>> {
        let test: fn(Option<&Object>) -> bool = match (step, via) {
            (Step::Status, Via::Fedsync) => return Ok(vec![self.alice.instances.all(keys, is_available).await?]),
            (Step::Status, Via::Relay) => {
                let is_ready = |deployment: Option<&Object>| {
                    deployment.and_then(|d| d.status.as_ref()).is_some_and(|s| s.available_replicas == 2)
                };
                return Ok(vec![self.alice.deployments.all(keys, is_ready).await?]);
            }
            (Step::Create, _) => |deployment| deployment.is_some(),
            (Step::Update, _) => |deployment| deployment.is_some_and(|deployment| deployment.meta.generation > 1),
            (Step::Delete, _) => |deployment| deployment.is_none_or(|deployment| deployment.meta.is_deleting()),
        };
        try_join_all(self.members.iter().map(|member| member.deployments.all(keys, test))).await
    }

    async fn request(&self, via: Via, step: Step, key: &Key) -> Result<()> {
        let on_members = || try_join_all(self.members.iter().map(|member| member.deployment(step, key)));
        let instances = Path::within::<InstanceDeployment>(&key.namespace);
        let (rest, path) = (&self.alice.rest, instances.join(&key.name));
        match (via, step) {
            (Via::Relay, Step::Status) => on_members().await.map(|_| self.alice.deployment(step, key))?.await?,
            (Via::Relay, _) => self.alice.deployment(step, key).await.map(|()| on_members())?.await.map(drop)?,
            (Via::Fedsync, Step::Status) => on_members().await.map(drop)?,
            (Via::Fedsync, Step::Create) => {
                let parties = json!([{"cluster": "bob"}, {"cluster": "carol"}]);
                rest.write(Write::Create, &instances, &instance(&key.name, &parties)).await.map(drop)?;
            }
            (Via::Fedsync, Step::Update) => {
                rest.write(Write::Merge, &path, &json!({"spec": {"template": template("app:2")}})).await.map(drop)?
            }
            (Via::Fedsync, Step::Delete) => rest.delete(&path).await?,
        }
        Ok(())
    }

    /// Does the garbage collector's part after a deletion, outside the timed step.
    pub async fn collect(&self, keys: &[Key]) -> Result<()> {
        for member in &self.members {
            from_clients(keys, async |key| {
                let path = Path::within::<Deployment>(&key.namespace).join(&key.name);
                Ok(found(member.rest.write(Write::Merge, &path, &json!({"metadata": {"finalizers": null}})).await)
                    .map(drop)?)
            })
            .await?;
        }
        self.alice.instances.all(keys, |instance| instance.is_none()).await?;
        for key in keys.iter().take(1) {
            let revisions =
                Path::within::<ControllerRevision>(&key.namespace).labelled("fedsync.io/revision-of!=warm-up");
            self.alice.rest.delete(&revisions).await?;
        }
        Ok(())
    }

    /// Makes a namespace one that is in use: prepared on the members, with watches and connections open.
    pub async fn warm_up(&self, via: Via, namespace: &str) -> Result<()> {
        let sites = self.sites();
        try_join_all(
            sites.iter().take(if via == Via::Relay { 3 } else { 1 }).map(|site| site.create_namespace(namespace)),
        )
        .await?;
        for step in [Step::Create, Step::Status] {
            self.time(via, step, &[Key::new(namespace, "warm-up")]).await?;
        }
        Ok(())
    }
}

impl Site {
    async fn deployment(&self, step: Step, key: &Key) -> Result<()> {
        let deployments = Path::within::<Deployment>(&key.namespace);
        let path = deployments.join(&key.name);
        let (how, path, body) = match step {
            Step::Create => {
                let mut template = template("app:1");
                template["metadata"] = json!({"labels": {"app": key.name}});
                let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": key.name}}, "template": template});
                (Write::Create, deployments, json!({"metadata": {"name": key.name}, "spec": spec}))
            }
            Step::Status => {
                let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
                (Write::Merge, path.join("status"), json!({"status": status}))
            }
            Step::Update => (Write::Merge, path, json!({"spec": {"template": template("app:2")}})),
            Step::Delete => (Write::Delete, path, json!({})),
        };
        Ok(self.rest.write(how, &path, &body).await.map(drop)?)
    }
}
