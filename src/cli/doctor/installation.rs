//! Checks of the CRDs, the cluster's name, the controller's rights and the controller.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
        coordination::v1::Lease,
        core::v1::ServiceAccount,
        rbac::v1::{ClusterRole, PolicyRule},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;

use super::{Check, Finding, Probe};
use crate::{
    api::{
        self,
        names::{CONTROLLER, SYSTEM_NAMESPACE},
    },
    cli::install,
    link,
    runtime::{
        failure::Failure,
        path::Path,
        rest::{Rest, Write, parse},
    },
};

pub const REINSTALL: &str = "run `fedsync install` again, or apply deploy/ again the way that it was installed";
/// A leader that has not renewed for this long has stopped writing.
const TENURE: Duration = Duration::from_secs(10);

pub async fn examine(rest: &Rest) -> Vec<Finding> {
    let probe = |check| Probe(check, "cluster");
    let findings: [_; 4] = tokio::join!(
        probe(Check::Crds).run(async |probe| crds(rest, probe).await),
        probe(Check::Name).run(async |probe| name(rest, probe).await),
        probe(Check::Rbac).run(async |probe| rbac(rest, probe).await),
        probe(Check::Controller).run(async |probe| controller(rest, probe).await),
    )
    .into();
    findings.into()
}

async fn crds(rest: &Rest, probe: Probe<'_>) -> Result<Finding, Failure> {
    let (mut missing, mut different) = (Vec::new(), Vec::new());
    let wanted = api::crds();
    for crd in &wanted {
        let live = rest.get(&Path::all::<CustomResourceDefinition>().join(&crd.name_any())).await?;
        let schemas = |crd: &CustomResourceDefinition| -> Vec<_> {
            crd.spec.versions.iter().map(|version| version.schema.clone()).collect()
        };
        match live.filter(install::is_established).filter(|live| live.metadata.deletion_timestamp.is_none()) {
            None => missing.push(crd.spec.names.kind.as_str()),
            Some(live) if schemas(&live) != schemas(crd) => different.push(crd.spec.names.kind.as_str()),
            Some(_) => {}
        }
    }
    Ok(if !missing.is_empty() {
        probe.failed(&format!("missing or being deleted: {}", missing.join(", ")), "run `fedsync install`")
    } else if !different.is_empty() {
        probe.warning(
            &format!("not those of this release: {}", different.join(", ")),
            "with the release that the controller runs: fedsync crds | kubectl apply --server-side --force-conflicts -f -",
        )
    } else {
        probe.ok(&format!("all {} are established", wanted.len()))
    })
}

async fn name(rest: &Rest, probe: Probe<'_>) -> Result<Finding, Failure> {
    Ok(match link::cluster_name(rest).await? {
        Some(name) => probe.ok(&name),
        None => probe.failed("the cluster has no valid name", "run `fedsync install --name NAME`"),
    })
}

async fn rbac(rest: &Rest, probe: Probe<'_>) -> Result<Finding, Failure> {
    let account = Path::within::<ServiceAccount>(SYSTEM_NAMESPACE).join(CONTROLLER);
    if rest.get::<ServiceAccount>(&account).await?.is_none() {
        return Ok(probe.failed(&format!("ServiceAccount {SYSTEM_NAMESPACE}/{CONTROLLER} is missing"), REINSTALL));
    }
    let manifests = install::manifests(false).unwrap_or_default().into_iter();
    let role = manifests
        .filter_map(|object| object.try_parse::<ClusterRole>().ok())
        .find_map(|role| (role.name_any() == "fedsync-controller").then_some(role.rules)?);
    // An admin may narrow `bind` and `impersonate`, so they are checked for each link.
    let rights = role.iter().flatten().flat_map(rights);
    let rights = rights.filter(|right| !matches!(right.verb.as_deref(), Some("bind" | "impersonate")));
    Ok(match lacking(rest, rights.collect()).await?.as_slice() {
        [] => probe.ok("the controller has the rights that it needs"),
        lacking => probe.failed(&format!("the controller may not {}", lacking.join(", ")), REINSTALL),
    })
}

fn rights(rule: &PolicyRule) -> Vec<ResourceAttributes> {
    let mut rights = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for resource in rule.resources.iter().flatten() {
            rights.extend(rule.verbs.iter().map(|verb| right(verb, group, resource)));
        }
    }
    rights
}

pub fn right(verb: &str, group: &str, resource: &str) -> ResourceAttributes {
    let mut parts = resource.split('/').map(str::to_owned);
    ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: parts.next(),
        subresource: parts.next(),
        ..ResourceAttributes::default()
    }
}

/// Those of `rights` that the controller's ServiceAccount does not have, in words.
pub async fn lacking(rest: &Rest, rights: Vec<ResourceAttributes>) -> Result<Vec<String>, Failure> {
    let review = async |right: ResourceAttributes| {
        let object = [&right.resource, &right.subresource, &right.name].into_iter().flatten().cloned();
        let words = format!("{} {}", right.verb.as_deref().unwrap_or_default(), object.collect::<Vec<_>>().join("/"));
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{CONTROLLER}")),
            groups: Some(vec![
                "system:authenticated".to_owned(),
                "system:serviceaccounts".to_owned(),
                format!("system:serviceaccounts:{SYSTEM_NAMESPACE}"),
            ]),
            resource_attributes: Some(right),
            ..SubjectAccessReviewSpec::default()
        };
        let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = rest.write(Write::Create, &Path::all::<SubjectAccessReview>(), &question).await?;
        let allowed = parse::<SubjectAccessReview>(&answer)?.status.is_some_and(|status| status.allowed);
        Ok::<_, Failure>((!allowed).then_some(words))
    };
    let answers: Vec<_> = stream::iter(rights).map(review).buffered(8).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn controller(rest: &Rest, probe: Probe<'_>) -> Result<Finding, Failure> {
    let leader = leader(rest).await?;
    let deployment = rest.get::<Deployment>(&Path::within::<Deployment>(SYSTEM_NAMESPACE).join(CONTROLLER)).await?;
    let replicas = deployment.map(|deployment| {
        let available = deployment.status.and_then(|status| status.available_replicas);
        (available.unwrap_or(0), deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1))
    });
    let look = format!("see `kubectl -n {SYSTEM_NAMESPACE} describe pods` and the pods' logs");
    Ok(match (leader, replicas) {
        (Some(leader), Some((available, wanted))) if available < wanted => {
            probe.warning(&format!("{leader} leads, but {available} of {wanted} replicas are available"), &look)
        }
        (Some(leader), _) => probe.ok(&format!("{leader} leads")),
        (None, Some((available, wanted))) => {
            probe.failed(&format!("no replica leads; {available} of {wanted} are available"), &look)
        }
        (None, None) => {
            probe.failed("no controller runs", "start `fedsync run`, or run `fedsync install` with --image")
        }
    })
}

/// Who is seen to renew the leader lease. The times in it are of another clock, and prove nothing.
async fn leader(rest: &Rest) -> Result<Option<String>, Failure> {
    let path = Path::within::<Lease>(SYSTEM_NAMESPACE).join(CONTROLLER);
    let (start, mut first) = (tokio::time::Instant::now(), None);
    while start.elapsed() < TENURE {
        let spec = rest.get::<Lease>(&path).await?.and_then(|lease| lease.spec).unwrap_or_default();
        let Some(holder) = spec.holder_identity.filter(|holder| !holder.is_empty()) else { break };
        if *first.get_or_insert_with(|| spec.renew_time.clone()) != spec.renew_time {
            return Ok(Some(holder));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(None)
}
