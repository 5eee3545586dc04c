//! `fedsync uninstall`

use anyhow::Context;
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;

use super::{confirm, install::manifests, output, target::Target};
use crate::{
    api::{self, InstanceDeployment, InstanceMirror, labels, names},
    link::{
        self,
        inspection::slot,
        leave,
        settle::{self, Metadata},
    },
    model::Mirror,
    runtime::{
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
        store::Cached,
        stored::Meta,
    },
};

/// What the names of fedsync's finalizers start with.
const FINALIZER_PREFIX: &str = "fedsync.io/";

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let link_namespaces = Path::all::<Namespace>().labelled(labels::BOX);
    let link_namespaces = list_metadata(&rest, link_namespaces).await.context("cannot list namespaces")?;
    let members: Vec<_> = link_namespaces.iter().filter_map(|outbox| names::member_of(&outbox.name)).collect();
    let initiators: Vec<_> = link_namespaces.iter().filter_map(|inbox| names::initiator_of(&inbox.name)).collect();
    confirm::ask(&question(&rest, &members, &initiators).await?, args.yes)?;

    // The controller and its rights go first, so that it cannot take what follows for someone's decision to delete
    // workloads.
    delete_controller_and_roles(&rest).await?;
    delete_flow_control(&rest).await?;
    // The instances' CRD is the first in this list. A controller that runs elsewhere leaves their workloads alone
    // when it sees that the CRD is going.
    for crd in api::crds() {
        delete_kind(&rest, &crd).await?;
    }
    slot::remove_all(&rest).await.context("cannot delete the answers of open requests")?;
    for member in &members {
        link::revoke(&rest, member).await.with_context(|| format!("cannot end the access of member {member:?}"))?;
    }
    for alias in &initiators {
        leave::remove_inbox(&rest, alias).await.with_context(|| format!("cannot remove the inbox of {alias:?}"))?;
    }
    let mut namespaces: Vec<_> = members.iter().map(|member| names::outbox(member)).collect();
    namespaces.extend(initiators.iter().map(|alias| names::inbox(alias)));
    namespaces.push(names::SYSTEM_NAMESPACE.to_owned());
    delete_namespaces(&rest, &namespaces).await?;
    output::say("Uninstalled fedsync. The workloads that it delivered, here and on members, keep running.")
}

/// Deletes what `install` made, in reverse, but for the namespace and the CRDs.
async fn delete_controller_and_roles(rest: &Rest) -> anyhow::Result<()> {
    let installed = manifests::as_shipped()?;
    for object in installed.iter().rev().filter(|object| manifests::kind(object) != "Namespace") {
        let deleted = rest.delete(&manifests::path(object)).await;
        deleted.with_context(|| format!("cannot delete {}", manifests::describe(object)))?;
    }
    Ok(())
}

/// Whoever may not delete these may not have been able to install them either, so a refusal stops nothing.
async fn delete_flow_control(rest: &Rest) -> anyhow::Result<()> {
    for object in manifests::flow_control()?.iter().rev() {
        let description = manifests::describe(object);
        match rest.delete(&manifests::path(object)).await {
            Err(failure) if failure.code() == Some(403) => {
                output::note(&format!("You may not delete {description}. If it exists, it stays."));
            }
            deleted => deleted.with_context(|| format!("cannot delete {description}"))?,
        }
    }
    Ok(())
}

/// Starts all the deletions before it waits for any, since each takes seconds.
async fn delete_namespaces(rest: &Rest, namespaces: &[String]) -> anyhow::Result<()> {
    for name in namespaces {
        let deleted = rest.delete(&Path::all::<Namespace>().join(name)).await;
        deleted.with_context(|| format!("cannot delete namespace {name}"))?;
    }
    for name in namespaces {
        settle::exists(rest, &Path::all::<Namespace>().join(name), &format!("namespace {name}")).await?;
    }
    Ok(())
}

async fn question(rest: &Rest, members: &[&str], initiators: &[&str]) -> anyhow::Result<String> {
    let name = match link::cluster_name(rest).await? {
        Some(name) => format!("cluster {name:?}"),
        None => "this cluster".to_owned(),
    };
    let instances = list_metadata(rest, Path::all::<InstanceDeployment>()).await?.len();
    let unfinished = match count_tombstones(rest).await? {
        0 => String::new(),
        removals => format!("Unfinished removals are given up: {removals}.\n"),
    };
    Ok(format!(
        "This deletes from {name} fedsync's CRDs, roles and namespaces, and with them:\n  \
         instances: {instances}\n  links to members: {}\n  links to initiators: {}\n\
         {unfinished}Workloads keep running, no longer managed. Uninstall?",
        members.len(),
        initiators.len()
    ))
}

async fn count_tombstones(rest: &Rest) -> Result<usize, Failure> {
    let mut count = 0;
    let mirrors = Path::all::<InstanceMirror>();
    let listed = rest.list_each(&mirrors, |json| {
        if Mirror::read(json.get()).spec.is_ok_and(|spec| spec.removal.is_some()) {
            count += 1;
        }
    });
    empty_if_unserved(listed.await)?;
    Ok(count)
}

/// A kind whose CRD is gone has no objects.
fn empty_if_unserved<T: Default>(result: Result<T, Failure>) -> Result<T, Failure> {
    match result {
        Err(failure) if failure.code() == Some(404) => Ok(T::default()),
        other => other,
    }
}

async fn list_metadata(rest: &Rest, collection: Path) -> Result<Vec<Meta>, Failure> {
    #[derive(serde::Deserialize)]
    struct Object {
        metadata: Meta,
    }
    let objects = empty_if_unserved(rest.metadata_only().list::<Object>(&collection).await)?;
    Ok(objects.into_iter().map(|object| object.metadata).collect())
}

/// Deletes a CRD, and takes fedsync's finalizers off its objects until it is gone.
async fn delete_kind(rest: &Rest, crd: &CustomResourceDefinition) -> anyhow::Result<()> {
    let name = crd.name_any();
    let path = Path::all::<CustomResourceDefinition>().join(&name);
    rest.delete(&path).await.with_context(|| format!("cannot delete CustomResourceDefinition {name}"))?;

    let obstacle = Mutex::new(None);
    let release_and_check = || async {
        for object in list_metadata(rest, collection(crd, "")).await? {
            if let Some(finalizer) = foreign_finalizers(&object).first() {
                let held = format!("{}/{} is held by finalizer {finalizer}", object.namespace, object.name);
                *obstacle.lock() = Some(held);
            }
            remove_own_finalizers(rest, crd, &object).await?;
        }
        match rest.metadata_only().get::<Metadata>(&path).await? {
            Some(_) => Ok(None),
            None => Ok(Some(())),
        }
    };
    let gone = settle::until(&format!("CustomResourceDefinition {name} to go"), release_and_check).await;
    match obstacle.into_inner() {
        Some(held) => gone.context(format!("{held}, which is not fedsync's: remove it and run this command again")),
        None => gone,
    }
}

/// The objects of a CRD in one namespace, or with an empty one in the whole cluster.
fn collection(crd: &CustomResourceDefinition, namespace: &str) -> Path {
    let version = crd.spec.versions.first().map_or("", |version| &version.name);
    let namespace = if namespace.is_empty() { None } else { Some(namespace) };
    Path::collection(&format!("{}/{version}", crd.spec.group), &crd.spec.names.plural, namespace)
}

fn foreign_finalizers(object: &Meta) -> Vec<&String> {
    object.finalizers.iter().filter(|finalizer| !finalizer.starts_with(FINALIZER_PREFIX)).collect()
}

async fn remove_own_finalizers(rest: &Rest, crd: &CustomResourceDefinition, object: &Meta) -> Result<(), Failure> {
    let kept = foreign_finalizers(object);
    if kept.len() == object.finalizers.len() {
        return Ok(());
    }
    let patch = json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": kept}});
    match rest.write(Write::Merge, &collection(crd, &object.namespace).join(&object.name), &patch).await {
        // An object that has gone needs nothing more, and one that has changed is listed again.
        Err(failure) if !matches!(failure.code(), Some(404 | 409)) => Err(failure),
        _ => Ok(()),
    }
}
