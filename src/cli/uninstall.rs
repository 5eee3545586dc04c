//! `fedsync uninstall`

use anyhow::Context;
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;

use super::{confirm, install, output, target::Target};
use crate::{
    api::{self, InstanceDeployment, InstanceMirror, labels, names},
    link::{
        self, leave,
        settle::{self, Metadata},
    },
    runtime::{
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
        store::Cached,
        stored::{Meta, Mirror},
    },
};

/// What the names of fedsync's finalizers start with.
const OURS: &str = "fedsync.io/";

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let boxes =
        objects(&rest, Path::all::<Namespace>().labelled(labels::BOX)).await.context("cannot list namespaces")?;
    let members: Vec<_> = boxes.iter().filter_map(|namespace| names::member_of(&namespace.name)).collect();
    let initiators: Vec<_> = boxes.iter().filter_map(|namespace| names::initiator_of(&namespace.name)).collect();
    confirm::ask(&question(&rest, &members, &initiators).await?, args.yes)?;

    // In reverse, the controller and its rights go first: what follows is then no decision for it to act on.
    let installed = install::manifests(true)?;
    let (namespaces, others): (Vec<_>, Vec<_>) = installed.iter().partition(|o| install::kind(o) == "Namespace");
    for object in others.into_iter().rev() {
        let deleted = rest.delete(&install::path(object)).await;
        deleted.with_context(|| format!("cannot delete {}", install::describe(object)))?;
    }
    // Instances come first, and a controller that still runs leaves their workloads alone under a terminating CRD.
    for crd in api::crds() {
        remove_kind(&rest, &crd).await?;
    }
    for member in &members {
        link::revoke(&rest, member).await.with_context(|| format!("cannot end the access of member {member:?}"))?;
    }
    for alias in &initiators {
        leave::remove_inbox(&rest, alias).await.with_context(|| format!("cannot remove the inbox of {alias:?}"))?;
    }
    let outboxes = members.iter().map(|member| names::outbox(member));
    let inboxes = initiators.iter().map(|alias| names::inbox(alias));
    let namespaces: Vec<_> = outboxes.chain(inboxes).chain(namespaces.iter().map(|n| n.name_any())).collect();
    for name in &namespaces {
        let deleted = rest.delete(&Path::all::<Namespace>().join(name)).await;
        deleted.with_context(|| format!("cannot delete namespace {name}"))?;
    }
    for name in &namespaces {
        settle::exists(&rest, &Path::all::<Namespace>().join(name), &format!("namespace {name}")).await?;
    }
    output::say("Uninstalled fedsync. The workloads that it delivered, here and on members, keep running.")
}

async fn question(rest: &Rest, members: &[&str], initiators: &[&str]) -> anyhow::Result<String> {
    let name = link::cluster_name(rest).await?.map_or("this cluster".to_owned(), |name| format!("cluster {name:?}"));
    let instances = objects(rest, Path::all::<InstanceDeployment>()).await?.len();
    let mut removals = 0;
    let mirrors = Path::all::<InstanceMirror>();
    let counted = rest.list_each(&mirrors, |json| {
        let mirror = Mirror::read(json.get());
        removals += usize::from(mirror.spec.is_ok_and(|spec| spec.removal.is_some()));
    });
    unless_unserved(counted.await)?;
    let unfinished = match removals {
        0 => String::new(),
        _ => format!("Unfinished removals are given up: {removals}.\n"),
    };
    Ok(format!(
        "This deletes from {name} fedsync's CRDs, roles and namespaces, and with them:\n  \
         instances: {instances}\n  links to members: {}\n  links to initiators: {}\n\
         {unfinished}Workloads keep running, no longer managed. Uninstall?",
        members.len(),
        initiators.len()
    ))
}

/// A kind whose CRD is gone has no objects.
fn unless_unserved<T: Default>(result: Result<T, Failure>) -> Result<T, Failure> {
    result.or_else(|failure| if failure.code() == Some(404) { Ok(T::default()) } else { Err(failure) })
}

async fn objects(rest: &Rest, collection: Path) -> Result<Vec<Meta>, Failure> {
    #[derive(serde::Deserialize)]
    struct Object {
        metadata: Meta,
    }
    let objects = unless_unserved(rest.metadata_only().list::<Object>(&collection).await)?;
    Ok(objects.into_iter().map(|object| object.metadata).collect())
}

/// Deletes a CRD, and takes fedsync's finalizers off its objects until it is gone.
async fn remove_kind(rest: &Rest, crd: &CustomResourceDefinition) -> anyhow::Result<()> {
    let name = crd.name_any();
    let path = Path::all::<CustomResourceDefinition>().join(&name);
    rest.delete(&path).await.with_context(|| format!("cannot delete CustomResourceDefinition {name}"))?;
    let version = format!("{}/{}", crd.spec.group, crd.spec.versions.first().map_or("", |version| &version.name));
    let collection = |namespace: Option<&str>| Path::collection(&version, &crd.spec.names.plural, namespace);
    let held = Mutex::new(None);
    let release = || async {
        for object in objects(rest, collection(None)).await? {
            let kept: Vec<_> = object.finalizers.iter().filter(|finalizer| !finalizer.starts_with(OURS)).collect();
            if let Some(finalizer) = kept.first() {
                *held.lock() = Some(format!("{}/{} is held by finalizer {finalizer}", object.namespace, object.name));
            }
            if kept.len() < object.finalizers.len() {
                let patch = json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": kept}});
                let within = collection(Some(object.namespace.as_str()).filter(|namespace| !namespace.is_empty()));
                match rest.write(Write::Merge, &within.join(&object.name), &patch).await {
                    Err(failure) if !matches!(failure.code(), Some(404 | 409)) => return Err(failure),
                    _ => {}
                }
            }
        }
        Ok(rest.metadata_only().get::<Metadata>(&path).await?.is_none().then_some(()))
    };
    let gone = settle::until(&format!("CustomResourceDefinition {name} to go"), release).await;
    gone.map_err(|error| match held.into_inner() {
        Some(held) => error.context(format!("{held}, which is not fedsync's: remove it and run this command again")),
        None => error,
    })
}
