//! Finds the user's own way into a member. The initiator holds no credential of one.

use anyhow::{Context, Result, ensure};

use super::Args;
use crate::{
    api::{InitiatorCluster, InitiatorClusterSpec, MemberCluster},
    cli::{instance, output, target::Target},
    initiator::fleet::Registered,
    link,
    runtime::{failure::Failure, path::Path, rest::Rest, stored::Stored},
};

type Link = Stored<InitiatorClusterSpec, serde::de::IgnoredAny>;

pub struct Reached {
    pub rest: Rest,
    pub namespace: String,
    /// What the member calls the initiator, if the user may read that.
    pub alias: Option<String>,
}

/// Rights to one namespace are enough to read logs, so what is cluster-wide may be out of sight.
fn if_allowed<T>(read: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match read {
        Err(failure) if failure.code() == Some(403) => Ok(None),
        read => read.map(Some),
    }
}

pub async fn reach(target: &Target, initiator: &Rest, args: &Args) -> Result<Reached> {
    let cluster = &args.cluster;
    let registered =
        if_allowed(instance::get::<Registered>(initiator, &Path::all::<MemberCluster>().join(cluster)).await)?;
    let wanted = registered.flatten().and_then(|member| member.status?.cluster_uid);
    let own = if_allowed(link::cluster_uid(initiator).await)?;
    let rest = match &args.member_context {
        None if own.is_some() && own == wanted => initiator.clone(),
        context => {
            let context = context.as_ref().unwrap_or(cluster);
            connect(target, context, cluster, wanted).await.with_context(|| format!("context {context:?}"))?
        }
    };
    let links = if_allowed(instance::list::<Link>(&rest, &Path::all::<InitiatorCluster>()).await)?.unwrap_or_default();
    let mut ours = links
        .iter()
        .filter_map(|link| Some((&link.meta.name, link.spec.as_ref().ok()?)))
        .filter(|(_, spec)| spec.member == *cluster && own.as_ref().is_none_or(|own| *own == spec.cluster_uid));
    let link = ours.next().filter(|_| ours.next().is_none());
    let prefix = link.map_or("", |(_, spec)| &spec.policy.namespace_prefix);
    let namespace =
        args.member_namespace.clone().unwrap_or_else(|| format!("{prefix}{}", initiator.default_namespace()));
    Ok(Reached { rest, namespace, alias: link.map(|(alias, _)| alias.clone()) })
}

async fn connect(target: &Target, context: &str, cluster: &str, wanted: Option<String>) -> Result<Rest> {
    let rest = Target { context: Some(context.to_owned()), ..target.clone() }.connect().await?;
    match wanted.zip(if_allowed(link::cluster_uid(&rest).await)?) {
        Some((wanted, found)) => ensure!(wanted == found, "it leads to another cluster than the member {cluster:?}"),
        None => output::note(&format!("The clusters' UIDs cannot be read, so context {context:?} is taken on trust.")),
    }
    Ok(rest)
}
