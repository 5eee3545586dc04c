//! Finds an instance's pods on a member. Those of manifests and charts carry no label of fedsync's, so they are found
//! through their workloads' selectors.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment, StatefulSet},
        batch::v1::Job,
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{ResourceExt, core::Selector};
use serde::Deserialize;

use super::{Args, member::Reached};
use crate::{
    api::{labels, names},
    runtime::path::Path,
};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// One log.
pub struct Source {
    pub pod: String,
    pub container: String,
}

#[derive(Deserialize)]
struct Workload {
    spec: WorkloadSpec,
}

#[derive(Deserialize)]
struct WorkloadSpec {
    selector: Option<LabelSelector>,
}

pub async fn find(member: &Reached, args: &Args) -> Result<Vec<Source>> {
    let Reached { rest, namespace, alias } = member;
    let instance = Some(names::label_value(&args.name));
    let pairs = [(labels::INSTANCE, &instance), (labels::INITIATOR, alias), (labels::ROLE, &args.role)];
    let ours: Vec<_> = pairs.iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?))).collect();
    let ours = ours.join(",");
    let mut selectors = vec![ours.clone()];
    for kind in
        [Path::within::<Deployment>, Path::within::<StatefulSet>, Path::within::<DaemonSet>, Path::within::<Job>]
    {
        let workloads = match rest.list::<Workload>(&kind(namespace).labelled(&ours)).await {
            // The right to pods and their logs is enough for the template's pods.
            Err(failure) if failure.code() == Some(403) => continue,
            listed => listed?,
        };
        let found = workloads.into_iter().filter_map(|workload| Selector::try_from(workload.spec.selector?).ok());
        selectors.extend(found.filter(|selector| !selector.selects_all()).map(|selector| selector.to_string()));
    }
    let mut pods = BTreeMap::new();
    for selector in selectors {
        let listed = rest.list::<Pod>(&Path::within::<Pod>(namespace).labelled(&selector)).await;
        pods.extend(listed.context("cannot list the pods")?.into_iter().map(|pod| (pod.name_any(), pod)));
    }
    let (name, cluster) = (&args.name, &args.cluster);
    if pods.is_empty() {
        let hint = if alias.is_some() { "" } else { "; if the link has a namespacePrefix, pass --member-namespace" };
        bail!(
            "instance {name:?} has no pods in namespace {namespace:?} on {cluster}: see `fedsync status {name}`{hint}"
        );
    }
    if let Some(wanted) = &args.pod {
        let all: Vec<_> = pods.keys().cloned().collect();
        pods.retain(|pod, _| pod == wanted);
        ensure!(!pods.is_empty(), "there is no pod {wanted:?}; the instance's pods are: {}", all.join(", "));
    }
    let chosen = |pod: &Pod| {
        let wanted = args.container.as_ref().or(pod.annotations().get(DEFAULT_CONTAINER));
        let mut all = containers(pod);
        all.find(|name| wanted.is_none_or(|wanted| wanted == name))
            .map(|container| Source { pod: pod.name_any(), container })
    };
    let sources: Vec<_> = pods.values().filter_map(chosen).collect();
    if sources.is_empty() {
        let all: std::collections::BTreeSet<_> = pods.values().flat_map(containers).collect();
        let wanted = args.container.as_deref().unwrap_or(DEFAULT_CONTAINER);
        bail!("no pod has a container {wanted:?}; they have: {}", Vec::from_iter(all).join(", "));
    }
    Ok(sources)
}

fn containers(pod: &Pod) -> impl Iterator<Item = String> {
    let all = pod.spec.iter().flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
    all.map(|container| container.name.clone())
}
