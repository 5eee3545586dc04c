//! The member's half of making a link. Nothing is stored until all that can be checked has been.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::{
    api::{
        core::v1::{Namespace, Secret},
        rbac::v1::RoleBinding,
    },
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::{
    CREDENTIAL, Credential, access, cluster_uid, installed_name,
    invitation::{Claims, Invitation},
    pin::Pin,
    settle,
};
use crate::{
    api::{Approval, InitiatorCluster, PodSecurity, labels, names},
    runtime::{
        connect,
        failure::Failure,
        path::Path,
        rest::{Rest, Write, parse},
        stored::new_meta,
    },
};

/// Annotation on an InitiatorCluster: the fingerprint of the invitation that it was last joined with.
const JOINED_WITH: &str = "fedsync.io/invitation";
const INBOX: &[(&str, &str)] = &[(labels::BOX, labels::INBOX)];
const ASK_AGAIN: &str = "ask the initiator's admin to run `fedsync invite` again";

pub struct Request {
    pub invitation: Invitation,
    /// What to call the initiator here. Its own name by default.
    pub alias: Option<String>,
    /// Lets the alias pass to another cluster, or to another member name.
    pub replace: bool,
    pub policy: PolicyChanges,
}

/// The fields of the policy to set. The others keep their values, or get their defaults.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyChanges {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security: Option<PodSecurity>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

/// A client of an initiator that sends `token`.
pub fn dial(server: &str, ca: &[u8], token: &str) -> anyhow::Result<Rest> {
    let rest = Rest::new(connect::peer_config(server, ca)?)?;
    rest.set_token(token);
    Ok(rest)
}

/// Accepts an invitation, and returns the link as it is now stored.
pub async fn join(own: &Rest, request: &Request) -> anyhow::Result<InitiatorCluster> {
    let Request { invitation, .. } = request;
    let claims = invitation.claims()?;
    let outbox = names::outbox(&claims.member);
    installed_name(own).await?;
    let own_uid = cluster_uid(own).await.context("cannot read this cluster's UID")?;
    let links = own.list(&Path::all::<InitiatorCluster>()).await.context("cannot list this cluster's links")?;

    let initiator = dial(&invitation.server, &invitation.ca, &invitation.token).context("cannot use the invitation")?;
    let pin = match Pin::read(&initiator, &outbox).await {
        Ok(pin) => {
            pin.filter(Pin::is_sound).with_context(|| format!("the initiator's outbox is damaged: {ASK_AGAIN}"))?
        }
        Err(failure) => {
            return match joined_with(request, &links).filter(|_| matches!(failure.code(), Some(401 | 403))) {
                Some(link) => repeat(own, request, link).await,
                None => Err(refusal(&failure, invitation, &claims)),
            };
        }
    };
    if pin.member_uid.as_ref().is_some_and(|uid| *uid != own_uid) {
        return Err(taken(&claims.member));
    }
    let change = Change::plan(request, &claims, &pin, &links)?;
    change.check(own).await?;

    claim(&initiator, &claims, pin, own_uid).await?;
    let credential = Credential::mint(&initiator, &claims.member, &invitation.ca).await;
    let credential = credential.map_err(|failure| refusal(&failure, invitation, &claims))?;
    let link = change.store(own, &credential).await?;
    let spent = spend(&initiator, &claims).await;
    spent.context("the link is made, but its invitation still works: run this command again")?;
    Ok(link)
}

/// Gives up the invitation's rights.
async fn spend(initiator: &Rest, claims: &Claims) -> Result<(), Failure> {
    let outbox = names::outbox(&claims.member);
    match initiator.delete(&Path::within::<RoleBinding>(&outbox).join(&claims.account)).await {
        // A refusal means that it has lost them already.
        Err(failure) if !matches!(failure.code(), Some(401 | 403)) => return Err(failure),
        _ => {}
    }
    // RBAC follows a moment later. An initiator that enforces none would be waited for in vain.
    let refused = settle::until("the invitation to end", || async { Ok(Pin::read(initiator, &outbox).await.err()) });
    let _ = tokio::time::timeout(Duration::from_secs(3), refused).await;
    Ok(())
}

fn joined_with<'a>(request: &Request, links: &'a [InitiatorCluster]) -> Option<&'a InitiatorCluster> {
    let fingerprint = request.invitation.fingerprint();
    links.iter().find(|link| {
        link.annotations().get(JOINED_WITH) == Some(&fingerprint)
            && request.alias.as_ref().is_none_or(|alias| *alias == link.name_any())
    })
}

/// A join that has been done already succeeds again, as long as its link works.
async fn repeat(own: &Rest, request: &Request, link: &InitiatorCluster) -> anyhow::Result<InitiatorCluster> {
    let alias = link.name_any();
    let broken = || format!("the invitation is already used, and the link that it made no longer works: {ASK_AGAIN}");
    let credential = Credential::load(own, &alias).await?.with_context(broken)?;
    let initiator = dial(&link.spec.server, &credential.ca, &credential.token)?;
    initiator.read(&access::heartbeat(&names::outbox(&link.spec.member))).await.with_context(broken)?;
    Change { alias, exists: true, body: json!({"spec": {"policy": request.policy}}) }.write(own, Run::Real).await
}

/// Says why the initiator did not honour the invitation.
fn refusal(failure: &Failure, invitation: &Invitation, claims: &Claims) -> anyhow::Error {
    let server = &invitation.server;
    // The server is asked first and this cluster's clock second, since the two may differ.
    let expired = claims.expires <= Timestamp::now();
    let from_rbac = failure.to_string().contains(&claims.account);
    match failure.code() {
        Some(403) if from_rbac => anyhow!("the invitation is already used, or was withdrawn: {ASK_AGAIN}"),
        Some(401) if expired => anyhow!("the invitation expired at {}: {ASK_AGAIN}", claims.expires),
        Some(401) => anyhow!(
            "the initiator does not accept the invitation's token, which was withdrawn, replaced by a newer one or \
             damaged: {ASK_AGAIN}"
        ),
        _ => {
            let cause = failure.to_string().replace(&invitation.token, "[token]");
            let besides = if expired { "; besides, the invitation has expired by this machine's clock" } else { "" };
            anyhow!(
                "cannot reach the initiator at {server}: {cause}; check the network and HTTPS_PROXY, or ask for an \
                 invitation with another --server{besides}"
            )
        }
    }
}

fn taken(member: &str) -> anyhow::Error {
    anyhow!(
        "the name {member:?} is taken: another cluster has joined the initiator under it. Ask for an invitation under \
         another name, or for MemberCluster {member:?} to be deleted first"
    )
}

/// Pins the member's name to this cluster. Of two clusters that try at once, one is refused.
async fn claim(initiator: &Rest, claims: &Claims, pin: Pin, own_uid: String) -> anyhow::Result<()> {
    let outbox = names::outbox(&claims.member);
    let claimed = Pin { member_uid: Some(own_uid), ..pin };
    let Err(failure) = claimed.write(initiator, &outbox).await else { return Ok(()) };
    match Pin::read(initiator, &outbox).await.ok().flatten().and_then(|pin| pin.member_uid) {
        Some(uid) if Some(&uid) == claimed.member_uid.as_ref() => Ok(()),
        Some(_) => Err(taken(&claims.member)),
        None => Err(anyhow!(failure).context(format!("cannot claim the name {:?} on the initiator", claims.member))),
    }
}

#[derive(Clone, Copy)]
enum Run {
    Dry,
    Real,
}

/// A write of an InitiatorCluster. It names only what changes, so the rest of a policy stays as its admin left it.
struct Change {
    alias: String,
    exists: bool,
    body: serde_json::Value,
}

impl Change {
    fn plan(request: &Request, claims: &Claims, pin: &Pin, links: &[InitiatorCluster]) -> anyhow::Result<Self> {
        let same =
            |link: &&InitiatorCluster| link.spec.cluster_uid == pin.initiator_uid && link.spec.member == claims.member;
        let known_as = links.iter().find(same).map(ResourceExt::name_any);
        let alias = request.alias.as_ref().or(known_as.as_ref()).unwrap_or(&pin.initiator).clone();
        if let Some(other) = known_as.filter(|other| *other != alias) {
            bail!(
                "this cluster is already that initiator's member {:?}, through InitiatorCluster {other:?}: join with \
                 --name {other}, or run `fedsync leave {other}` first",
                claims.member
            );
        }
        let existing = links.iter().find(|link| link.name_any() == alias);
        match existing {
            Some(link) if link.metadata.deletion_timestamp.is_some() => {
                bail!("InitiatorCluster {alias:?} is being deleted: join when it is gone")
            }
            Some(link) if !request.replace && link.spec.cluster_uid != pin.initiator_uid => bail!(
                "InitiatorCluster {alias:?} is linked to another cluster (UID {}, not {}): if that initiator was \
                 rebuilt, --replace hands its workloads to this one; otherwise choose another --name",
                link.spec.cluster_uid,
                pin.initiator_uid
            ),
            Some(link) if !request.replace && link.spec.member != claims.member => bail!(
                "InitiatorCluster {alias:?} is linked to this initiator as member {:?}, not {:?}: pass --replace to \
                 change that, or choose another --name",
                link.spec.member,
                claims.member
            ),
            None if request.policy.namespaces.is_empty() => {
                bail!(
                    "a new link needs --allow-namespace GLOB, to say which of the initiator's namespaces are accepted"
                )
            }
            _ => {}
        }
        let body = json!({
            "apiVersion": InitiatorCluster::api_version(&()),
            "kind": InitiatorCluster::kind(&()),
            "metadata": {"name": alias, "annotations": {JOINED_WITH: request.invitation.fingerprint()}},
            "spec": {
                "server": request.invitation.server,
                "clusterUid": pin.initiator_uid,
                "member": claims.member,
                "policy": request.policy,
            },
        });
        Ok(Self { alias, exists: existing.is_some(), body })
    }

    async fn check(&self, own: &Rest) -> anyhow::Result<()> {
        self.write(own, Run::Dry).await?;
        let inbox = names::inbox(&self.alias);
        let path = Path::all::<Namespace>().join(&inbox);
        settle::exists(own, &path, &format!("namespace {inbox}")).await?;
        let namespace = Namespace { metadata: new_meta(&inbox, INBOX), ..Namespace::default() };
        let accepted = own.write(Write::Apply, &path.query("dryRun", "All"), &namespace).await;
        accepted.map(drop).with_context(|| format!("cannot create namespace {inbox}"))
    }

    async fn store(&self, own: &Rest, credential: &Credential) -> anyhow::Result<InitiatorCluster> {
        let inbox = names::inbox(&self.alias);
        settle::namespace(own, &inbox, INBOX).await?;
        let secret =
            Secret { metadata: new_meta(CREDENTIAL, INBOX), data: Some(credential.to_data()), ..Secret::default() };
        access::apply(own, &inbox, &secret).await.with_context(|| format!("cannot store the credential in {inbox}"))?;
        self.write(own, Run::Real).await
    }

    async fn write(&self, own: &Rest, run: Run) -> anyhow::Result<InitiatorCluster> {
        let collection = match run {
            Run::Dry => Path::all::<InitiatorCluster>().query("dryRun", "All"),
            Run::Real => Path::all::<InitiatorCluster>(),
        };
        let (how, path) =
            if self.exists { (Write::Merge, collection.join(&self.alias)) } else { (Write::Create, collection) };
        let answer = own.write(how, &path, &self.body).await.and_then(|answer| parse(&answer));
        answer.with_context(|| format!("this cluster does not accept InitiatorCluster {:?}", self.alias))
    }
}
