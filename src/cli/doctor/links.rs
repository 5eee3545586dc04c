//! Checks of each link, from this cluster's end.

use futures::{StreamExt, stream};
use k8s_openapi::{
    api::{
        authorization::v1::ResourceAttributes,
        coordination::v1::Lease,
        core::v1::ServiceAccount,
        rbac::v1::{ClusterRole, Role, RoleBinding},
    },
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use kube::ResourceExt;

use super::{
    Check, Finding, Probe,
    installation::{REINSTALL, lacking, right},
};
use crate::{
    api::{
        ConditionType, InitiatorCluster, MemberCluster,
        names::{self, MEMBER_ACCOUNT},
    },
    link::{self, Credential, settle::Metadata},
    runtime::{conditions, failure::Failure, path::Path, rest::Rest},
};

/// Links are checked side by side, so that dead initiators' timeouts do not add up.
const AT_ONCE: usize = 16;
const START_CONTROLLER: &str = "get the controller running first";

pub async fn examine(rest: &Rest, controller_runs: bool) -> Vec<Finding> {
    let (initiators, members) = (Path::all::<InitiatorCluster>(), Path::all::<MemberCluster>());
    let (initiators, members) = match tokio::try_join!(rest.list(&initiators), rest.list(&members)) {
        Ok(lists) => lists,
        Err(failure) => return vec![Probe(Check::Heartbeat, "cluster").unchecked(&failure)],
    };
    let initiators = stream::iter(&initiators).map(|link| initiator(rest, link, controller_runs)).buffered(AT_ONCE);
    let members = stream::iter(&members).map(|link| member(rest, link, controller_runs)).buffered(AT_ONCE);
    initiators.chain(members).concat().await
}

async fn initiator(rest: &Rest, link: &InitiatorCluster, controller_runs: bool) -> Vec<Finding> {
    let subject = format!("initiator/{}", link.name_any());
    let probe = |check| Probe(check, &subject);
    let ready = link.status.as_ref().and_then(|status| conditions::find(&status.conditions, ConditionType::Ready));
    let heartbeat = heartbeat(
        probe(Check::Heartbeat),
        ready,
        controller_runs,
        "mend the failures above, or see the controller's log",
    );
    let mut findings = vec![probe(Check::Rbac).run(async |probe| appliers(rest, link, probe).await).await];
    let rejoin = format!(
        "on the initiator run `fedsync invite {} --rotate`, and here `fedsync join -f FILE --name {}`",
        link.spec.member,
        link.name_any()
    );
    match Credential::load(rest, &link.name_any()).await {
        Err(failure) => findings.push(probe(Check::Credential).unchecked(&failure)),
        Ok(None) => findings.push(probe(Check::Credential).failed("it is missing or unreadable", &rejoin)),
        Ok(Some(credential)) => {
            let answer = call(link, &credential).await;
            let works_from_cluster = heartbeat.verdict == super::Verdict::Ok;
            findings.push(reachability(probe(Check::Reachability), link, &answer, works_from_cluster));
            findings.push(validity(probe(Check::Credential), &credential, &answer, Timestamp::now(), &rejoin));
        }
    }
    findings.push(heartbeat);
    findings
}

/// Reads the link's own Lease on the initiator, as the controller would.
async fn call(link: &InitiatorCluster, credential: &Credential) -> Result<(), Failure> {
    let initiator = link::join::dial(&link.spec.server, &credential.ca, &credential.token);
    let initiator = initiator.map_err(|error| Failure::Transport(format!("{error:#}")))?;
    initiator.read(&link::heartbeat(&names::outbox(&link.spec.member))).await.map(drop)
}

fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.code(), Some(401 | 403)) || failure.is_not_found()
}

fn reachability(probe: Probe, link: &InitiatorCluster, answer: &Result<(), Failure>, works: bool) -> Finding {
    let server = &link.spec.server;
    match answer.as_ref().err().filter(|failure| !is_refusal(failure)) {
        None => probe.ok(&format!("{server} answers")),
        Some(failure) if works => probe.warning(
            &format!("the controller reaches {server}, but this machine does not: {failure}"),
            "none is needed, unless `fedsync join` is to run here",
        ),
        Some(failure) => probe.failed(
            &format!("cannot reach {server}: {failure}"),
            "check the initiator, the network and HTTPS_PROXY; if its address or CA changed, join with a new invitation",
        ),
    }
}

fn validity(probe: Probe, held: &Credential, answer: &Result<(), Failure>, now: Timestamp, rejoin: &str) -> Finding {
    let until = held.expires_at;
    match answer {
        Err(_) if until <= now => probe.failed(&format!("it expired at {until}"), rejoin),
        Err(failure) if is_refusal(failure) => {
            probe.failed(&format!("the initiator has revoked it: {failure}"), rejoin)
        }
        // Renewal is due at a third of the lifetime; this is at two thirds.
        _ if now.duration_since(held.renew_at) > until.duration_since(now) => probe.warning(
            &format!("its renewal is overdue, and it expires at {until}"),
            "it renews itself while the controller runs and reaches the initiator",
        ),
        _ => probe.ok(&format!("valid until {until}")),
    }
}

/// Whether the controller can give this initiator's appliers the roles that the policy names.
async fn appliers(rest: &Rest, link: &InitiatorCluster, probe: Probe<'_>) -> Result<Finding, Failure> {
    let policy = &link.spec.policy;
    let namespace = Some(names::inbox(&link.name_any()));
    let mut rights = vec![ResourceAttributes { namespace, ..right("impersonate", "", "serviceaccounts") }];
    for role in std::iter::once(&policy.cluster_role).chain(policy.cluster_resources.iter().map(|c| &c.cluster_role)) {
        if rest.get::<ClusterRole>(&Path::all::<ClusterRole>().join(role)).await?.is_none() {
            let remedy = format!("create it, or name another with `kubectl edit initiatorcluster {}`", link.name_any());
            return Ok(probe.failed(&format!("the policy's ClusterRole {role} does not exist"), &remedy));
        }
        let bind = right("bind", "rbac.authorization.k8s.io", "clusterroles");
        rights.push(ResourceAttributes { name: Some(role.clone()), ..bind });
    }
    Ok(match lacking(rest, rights).await?.as_slice() {
        [] => probe.ok(&format!("it may create what ClusterRole {} allows", policy.cluster_role)),
        lacking => probe.failed(&format!("the controller may not {}", lacking.join(", ")), REINSTALL),
    })
}

async fn member(rest: &Rest, link: &MemberCluster, controller_runs: bool) -> Vec<Finding> {
    let name = link.name_any();
    let subject = format!("member/{name}");
    let access = Probe(Check::Rbac, &subject).run(async |probe| access(rest, &name, probe).await).await;
    let probe = Probe(Check::Heartbeat, &subject);
    let status = link.status.clone().unwrap_or_default();
    let heartbeat = if controller_runs && status.cluster_uid.is_none() {
        let remedy =
            format!("its admin must run `fedsync join`, and a controller; `fedsync invite {name}` invites it again");
        probe.warning("it has never sent one", &remedy)
    } else {
        let ready = conditions::find(&status.conditions, ConditionType::Ready);
        heartbeat(probe, ready, controller_runs, "ask the member's admin to run `fedsync doctor`")
    };
    vec![access, heartbeat]
}

async fn access(rest: &Rest, member: &str, probe: Probe<'_>) -> Result<Finding, Failure> {
    let outbox = names::outbox(member);
    let parts = [
        ("ServiceAccount", Path::within::<ServiceAccount>(&outbox).join(MEMBER_ACCOUNT)),
        ("Role", Path::within::<Role>(&outbox).join(MEMBER_ACCOUNT)),
        ("RoleBinding", Path::within::<RoleBinding>(&outbox).join(MEMBER_ACCOUNT)),
        ("Lease", Path::within::<Lease>(&outbox).join(names::HEARTBEAT)),
    ];
    for (kind, path) in parts {
        if rest.metadata_only().get::<Metadata>(&path).await?.is_none() {
            let remedy = format!("run `fedsync invite {member}`, and have the member join again");
            return Ok(probe.failed(&format!("its {kind} in {outbox} is missing"), &remedy));
        }
    }
    Ok(probe.ok(&format!("it has its account in {outbox}")))
}

/// A condition is only as fresh as the controller that writes it.
fn heartbeat(probe: Probe, ready: Option<&Condition>, controller_runs: bool, remedy: &str) -> Finding {
    match ready {
        _ if !controller_runs => probe.failed("no controller runs here to send or receive it", START_CONTROLLER),
        Some(ready) if ready.status == "True" => probe.ok("heartbeats get through"),
        Some(ready) => probe.failed(&format!("{}: {}", ready.reason, ready.message), remedy),
        None => probe.failed("the controller has not yet reported on this link", "wait a moment, or see its log"),
    }
}
