//! Watches a member's Deployments as its admin, and tells the journal of each state that they go through.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, ResourceExt,
    runtime::watcher::{Config, Event, watcher},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    chart::CHART_VERSION,
    fleet::WORKLOAD_NAMESPACE,
    journal::{Journal, Sighting},
    version::OnMember,
};

pub async fn watch(member: &'static str, client: Client, journal: Arc<Mutex<Journal>>) -> Infallible {
    let deployments = Api::<Deployment>::namespaced(client, WORKLOAD_NAMESPACE);
    loop {
        // A watcher would resume after an error, from a version that a restored server has not reached.
        let mut events = pin!(watcher(deployments.clone(), Config::default()));
        while let Ok(Some(event)) = events.try_next().await {
            match event {
                Event::InitApply(deployment) | Event::Apply(deployment) => {
                    let party = OnMember::new(member, &deployment.name_any());
                    journal.lock().note_sighting(party, sighting(&deployment), Instant::now());
                }
                Event::InitDone => journal.lock().note_watch(member, Some(Instant::now())),
                Event::Init | Event::Delete(_) => {}
            }
        }
        journal.lock().note_watch(member, None);
        sleep(Duration::from_millis(500)).await;
    }
}

pub fn sighting(deployment: &Deployment) -> Sighting {
    let spec = deployment.spec.clone().unwrap_or_default();
    let status = deployment.status.clone().unwrap_or_default();
    let replicas = spec.replicas.unwrap_or(1);
    Sighting {
        uid: deployment.uid().unwrap_or_default(),
        image: spec.template.spec.and_then(|pod| pod.containers.into_iter().next()?.image).unwrap_or_default(),
        replicas,
        is_available: status.observed_generation == deployment.metadata.generation
            && status.updated_replicas.unwrap_or_default() >= replicas
            && status.available_replicas.unwrap_or_default() >= replicas,
        chart_version: deployment.annotations().get(CHART_VERSION).cloned(),
    }
}
