//! The four steps of an application's life, through fedsync and through the relay.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::Result;
use fedsync::{
    api::{InstanceDeployment, Phase},
    runtime::{path::Path, rest::Write, store::Key},
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::fleet::{Fleet, Object, Site};

/// The instance that [`Fleet::warm_up`] leaves running.
pub const WARM_UP: &str = "warm-up";
const CLIENTS: usize = 8;
/// Of every instance and Deployment.
pub const REPLICAS: i32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Create,
    /// The Deployments become available on the members, and the initiator learns of it.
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
    let container = json!({
        "name": "app",
        "image": image,
        "ports": [{"containerPort": 8080}],
        "env": [{"name": "MODE", "value": "serve"}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    });
    json!({"spec": {"containers": [container]}})
}

/// An object of one of fedsync's kinds.
pub fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn instance(name: &str, parties: &Value) -> Value {
    let spec = json!({"replicas": REPLICAS, "template": template("app:1"), "parties": parties});
    object("InstanceDeployment", name, &spec)
}

/// Runs `request` for each item, [`CLIENTS`] at a time.
pub async fn from_clients<'a, T, F: Future<Output = Result<()>>>(
    items: &'a [T],
    request: impl Fn(&'a T) -> F,
) -> Result<()> {
    stream::iter(items).map(request).buffer_unordered(CLIENTS).try_collect().await
}

pub fn is_available(instance: Option<&Object>) -> bool {
    instance.and_then(|instance| instance.status.as_ref()?.phase) == Some(Phase::Available)
}

fn has_all_replicas(deployment: Option<&Object>) -> bool {
    let status = deployment.and_then(|deployment| deployment.status.as_ref());
    status.is_some_and(|status| status.available_replicas == REPLICAS)
}

impl Fleet {
    /// Takes the step for all of `keys`. The time runs from before the first request to the last watch event.
    pub async fn time(&self, via: Via, step: Step, keys: &[Key]) -> Result<Duration> {
        Ok(self.time_each(via, step, keys).await?.into_iter().max().unwrap_or_default())
    }

    /// As [`Self::time`], for each cluster that the step ends on.
    pub async fn time_each(&self, via: Via, step: Step, keys: &[Key]) -> Result<Vec<Duration>> {
        let started = Instant::now();
        let requests = from_clients(keys, async |key| match via {
            Via::Fedsync => self.request_through_fedsync(step, key).await,
            Via::Relay => self.request_as_relay(step, key).await,
        });
        let ((), ends) = tokio::try_join!(requests, self.wait_for_end(via, step, keys))?;
        Ok(ends.into_iter().map(|end| end - started).collect())
    }

    /// Status ends on the initiator. The other steps end on each member.
    async fn wait_for_end(&self, via: Via, step: Step, keys: &[Key]) -> Result<Vec<Instant>> {
        let has_arrived: fn(Option<&Object>) -> bool = match step {
            Step::Status => return Ok(vec![self.wait_for_status(via, keys).await?]),
            Step::Create => |deployment| deployment.is_some(),
            Step::Update => |deployment| deployment.is_some_and(|deployment| deployment.meta.generation > 1),
            Step::Delete => |deployment| deployment.is_none_or(|deployment| deployment.meta.is_deleting()),
        };
        try_join_all(self.members.iter().map(|member| member.deployments.wait_for_all(keys, has_arrived))).await
    }

    async fn wait_for_status(&self, via: Via, keys: &[Key]) -> Result<Instant> {
        match via {
            Via::Fedsync => self.alice.instances.wait_for_all(keys, is_available).await,
            Via::Relay => self.alice.deployments.wait_for_all(keys, has_all_replicas).await,
        }
    }

    async fn request_through_fedsync(&self, step: Step, key: &Key) -> Result<()> {
        let rest = &self.alice.rest;
        let instances = Path::within::<InstanceDeployment>(&key.namespace);
        match step {
            Step::Create => {
                let parties = json!([{"cluster": "bob"}, {"cluster": "carol"}]);
                rest.write(Write::Create, &instances, &instance(&key.name, &parties)).await?;
            }
            // No Deployment controller runs, so the benchmark writes what that would.
            Step::Status => self.write_members_deployments(step, key).await?,
            Step::Update => {
                let patch = json!({"spec": {"template": template("app:2")}});
                rest.write(Write::Merge, &instances.join(&key.name), &patch).await?;
            }
            Step::Delete => rest.delete(&instances.join(&key.name)).await?,
        }
        Ok(())
    }

    /// Status goes from the members to the initiator, and all else the other way.
    async fn request_as_relay(&self, step: Step, key: &Key) -> Result<()> {
        if step == Step::Status {
            self.write_members_deployments(step, key).await?;
            self.alice.write_deployment(step, key).await
        } else {
            self.alice.write_deployment(step, key).await?;
            self.write_members_deployments(step, key).await
        }
    }

    async fn write_members_deployments(&self, step: Step, key: &Key) -> Result<()> {
        try_join_all(self.members.iter().map(|member| member.write_deployment(step, key))).await?;
        Ok(())
    }

    /// Waits until the deleted instances are gone, which a timed step does not.
    pub async fn finish_deletions(&self, keys: &[Key]) -> Result<()> {
        self.alice.instances.wait_for_all(keys, |instance| instance.is_none()).await?;
        Ok(())
    }

    /// Writes what the members' Deployment controllers would, while the pods are starting.
    pub async fn start_pods(&self, key: &Key) -> Result<()> {
        let status = json!({"status": {
            "observedGeneration": 1,
            "replicas": REPLICAS,
            "updatedReplicas": REPLICAS,
            "unavailableReplicas": REPLICAS,
        }});
        let path = Path::within::<Deployment>(&key.namespace).join(&key.name).join("status");
        try_join_all(self.members.iter().map(|member| member.rest.write(Write::Merge, &path, &status))).await?;
        Ok(())
    }

    /// Makes a namespace one that is in use: prepared on the members, with watches and connections open.
    pub async fn warm_up(&self, via: Via, namespace: &str) -> Result<()> {
        self.alice.create_namespace(namespace).await?;
        // fedsync creates the namespace on its members by itself.
        if via == Via::Relay {
            try_join_all(self.members.iter().map(|member| member.create_namespace(namespace))).await?;
        }
        for step in [Step::Create, Step::Status] {
            self.time(via, step, &[Key::new(namespace, WARM_UP)]).await?;
        }
        Ok(())
    }
}

impl Site {
    pub async fn write_deployment(&self, step: Step, key: &Key) -> Result<()> {
        let deployments = Path::within::<Deployment>(&key.namespace);
        let path = deployments.join(&key.name);
        let (how, path, body) = match step {
            Step::Create => {
                let mut template = template("app:1");
                template["metadata"] = json!({"labels": {"app": key.name}});
                let spec =
                    json!({"replicas": REPLICAS, "selector": {"matchLabels": {"app": key.name}}, "template": template});
                (Write::Create, deployments, json!({"metadata": {"name": key.name}, "spec": spec}))
            }
            Step::Status => {
                let status = json!({
                    "observedGeneration": 1,
                    "replicas": REPLICAS,
                    "updatedReplicas": REPLICAS,
                    "readyReplicas": REPLICAS,
                    "availableReplicas": REPLICAS,
                    "unavailableReplicas": null,
                });
                (Write::Merge, path.join("status"), json!({"status": status}))
            }
            Step::Update => (Write::Merge, path, json!({"spec": {"template": template("app:2")}})),
            Step::Delete => (Write::Delete, path, json!({})),
        };
        self.rest.write(how, &path, &body).await?;
        Ok(())
    }
}
