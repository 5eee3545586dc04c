//! The initiator's half of making a link.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace, rbac::v1::RoleBinding};

use super::{
    access::{self, Grants, Holders, TOKEN_MEMORY},
    cluster_uid,
    credential::Grant,
    installed_name,
    pin::Pin,
    revoke, settle,
};
use crate::{
    api::{
        MemberCluster, MemberClusterSpec, labels,
        names::{self, HEARTBEAT, MEMBER_ACCOUNT},
    },
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write, parse},
        stored::new_meta,
    },
};

pub struct Request {
    pub member: String,
    pub labels: BTreeMap<String, String>,
    pub ttl: Duration,
    /// Ends the member's present credential.
    pub rotate: bool,
}

pub struct Issued {
    pub token: String,
    /// How long the token lasts.
    pub seconds: i64,
    /// Only the cluster that joined before can use it.
    pub pinned: bool,
}

/// Registers a member and makes a token for it to join with, in place of any earlier one. `waiting` hears of a pause.
pub async fn invite(rest: &Rest, request: &Request, waiting: impl Fn(Duration)) -> anyhow::Result<Issued> {
    let Request { member, .. } = request;
    let outbox = names::outbox(member);
    let initiator = installed_name(rest).await?;
    let initiator_uid = cluster_uid(rest).await.context("cannot read this cluster's UID")?;
    let cluster = register(rest, request).await?;
    // One that is terminating counts too: a token is good for its account's name, in whichever namespace of that name.
    let earlier = found(rest.read(&Path::all::<Namespace>().join(&outbox)).await);
    let reused = earlier.with_context(|| format!("cannot read namespace {outbox}"))?.is_some();
    settle::namespace(rest, &outbox, &[(labels::BOX, labels::OUTBOX), (labels::MEMBER, member)]).await?;

    let issue = async {
        let holders = if request.rotate { Holders::Everyone } else { Holders::Invitations };
        Grants::read(rest, &outbox, holders).await?.end(rest).await?;
        let binding = Path::within::<RoleBinding>(&outbox).join(MEMBER_ACCOUNT);
        if reused && rest.get::<RoleBinding>(&binding).await?.is_none() {
            // Access was ended, perhaps a moment ago. Bound again too soon, an old token could mint a new one.
            Grants::read(rest, &outbox, Holders::Everyone).await?.end(rest).await?;
            waiting(TOKEN_MEMORY);
            tokio::time::sleep(TOKEN_MEMORY).await;
        }
        if rest.get::<Lease>(&access::heartbeat(&outbox)).await?.is_none() {
            access::apply(rest, &outbox, &Lease { metadata: new_meta(HEARTBEAT, &[]), spec: None }).await?;
        }
        access::admit_member(rest, &outbox).await?;

        let earlier = Pin::read(rest, &outbox).await?.unwrap_or_default();
        let member_uid = cluster.status.and_then(|status| status.cluster_uid).or(earlier.member_uid);
        let pinned = member_uid.is_some();
        Pin { initiator, initiator_uid, member_uid, version: earlier.version }.write(rest, &outbox).await?;

        let account = access::admit_invitation(rest, &outbox).await?;
        let seconds = i64::try_from(request.ttl.as_secs()).unwrap_or(i64::MAX);
        let Grant { token, seconds } = Grant::request(rest, &outbox, &account, seconds).await?;
        Ok::<_, Failure>(Issued { token, seconds, pinned })
    };
    issue.await.with_context(|| format!("cannot set up namespace {outbox}"))
}

/// Waits for RBAC to take effect, since a `join` that came sooner would take the invitation for a used one.
pub async fn await_effect(invited: &Rest, member: &str) -> anyhow::Result<()> {
    let outbox = names::outbox(member);
    settle::until("the invitation to take effect", || async {
        match Pin::read(invited, &outbox).await {
            Err(failure) if failure.code() == Some(403) && failure.to_string().contains(&outbox) => Ok(None),
            answer => answer.map(|_| Some(())),
        }
    })
    .await
}

async fn register(rest: &Rest, request: &Request) -> anyhow::Result<MemberCluster> {
    let Request { member, labels, .. } = request;
    let collection = Path::all::<MemberCluster>();
    let path = collection.join(member);
    let existed = settle::exists(rest, &path, &format!("MemberCluster {member}")).await?;
    let register = async {
        if existed {
            let patch = serde_json::json!({"metadata": {"labels": labels}});
            return parse(&rest.write(Write::Merge, &path, &patch).await?);
        }
        forget(rest, member).await?;
        let mut cluster = MemberCluster::new(member, MemberClusterSpec::default());
        cluster.metadata.labels = Some(labels.clone());
        parse(&rest.write(Write::Create, &collection, &cluster).await?)
    };
    register.await.with_context(|| format!("cannot register MemberCluster {member:?}"))
}

/// Clears an outbox that outlived its MemberCluster of the earlier member's access and identity. It comes before the
/// new MemberCluster, which the controller would otherwise pin to the old Lease's holder.
async fn forget(rest: &Rest, member: &str) -> Result<(), Failure> {
    let outbox = names::outbox(member);
    revoke(rest, member).await?;
    rest.delete(&access::heartbeat(&outbox)).await?;
    match Pin::read(rest, &outbox).await? {
        Some(pin) => found(Pin { member_uid: None, ..pin }.write(rest, &outbox).await).map(drop),
        None => Ok(()),
    }
}
