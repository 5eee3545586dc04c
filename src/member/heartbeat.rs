//! Keeps a link alive: the heartbeat, the credential's renewal, and the link's condition.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Secret},
    apimachinery::pkg::{apis::meta::v1::MicroTime, version::Info},
    jiff::Timestamp,
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    home::{Home, Initiator},
    link::{Link, Peer},
};
use crate::{
    api::{ConditionType, InitiatorCluster, InitiatorClusterStatus, Reason, labels, names},
    link::CREDENTIAL,
    runtime::{
        conditions::{self, Conditions},
        events::{self, Note},
        failure::Failure,
        path::Path,
        rest::Write,
        retry,
    },
};

/// How a link is doing.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub ready: bool,
    /// Why the initiator counts as missing, once it does.
    pub stranded: Option<String>,
}

type Fault = (Reason, String);

impl Link {
    pub(super) async fn keep_alive(&self) -> Infallible {
        let pace = self.home.pace;
        let (mut version, mut last_good, mut last_sweep, mut blind) = (None, Instant::now(), Instant::now(), 0);
        loop {
            let started = Instant::now();
            let mut due = started + pace.heartbeat;
            let outcome = self.beat(&mut version, &mut due).await;
            if !matches!(outcome, Some(Ok(()))) {
                version = None;
            }
            if let Some(outcome) = outcome {
                last_good = if outcome.is_ok() { Instant::now() } else { last_good };
                self.stand(&outcome, last_good.elapsed() > pace.timeout);
                if let Some(initiator) = self.initiator() {
                    set_condition(&self.home, &initiator, outcome).await;
                }
            }
            if last_sweep.elapsed() > pace.timeout {
                last_sweep = Instant::now();
                self.kinds.sweep();
                self.tenancy.sweep();
            }
            if std::mem::replace(&mut blind, self.kinds.blind()) != blind {
                self.requeue_all();
            }
            let is_up = version.is_some();
            tokio::select! {
                () = tokio::time::sleep_until(due) => {}
                // A link that comes up says so at once.
                () = self.comes_up(), if !is_up && !self.watches_work() => {}
            }
        }
    }

    fn watches_work(&self) -> bool {
        self.outbox.health().works() && self.pods.health().works()
    }

    async fn comes_up(&self) {
        tokio::join!(self.outbox.until(|health| health.works()), self.pods.until(|health| health.works()));
    }

    /// Renews the Lease if the watches work. `None` while they are starting. `version` is `None` after any break.
    /// `due` is the time of the next beat, which the initiator may ask to put off.
    async fn beat(&self, version: &mut Option<String>, due: &mut Instant) -> Option<Result<(), Fault>> {
        let Some(peer) = &self.peer else {
            let message = format!("the Secret {}/{CREDENTIAL} is missing or unusable: {}", self.inbox, self.remedy());
            return Some(Err((Reason::CredentialMissing, message)));
        };
        if let Some((failure, _)) = self.outbox.health().failing {
            return Some(Err(self.fault(&failure)));
        }
        if let Some((failure, _)) = self.home.health().into_iter().chain([self.pods.health()]).find_map(|h| h.failing) {
            return Some(Err((Reason::WatchFailing, format!("the member cannot watch its own cluster: {failure}"))));
        }
        if !self.watches_work() {
            return None;
        }
        if version.is_none() {
            self.report_everything().await;
            *version = Some(self.home.rest.get::<Info>(&Path::root("version")).await.ok()??.git_version);
        }
        let lease = json!({
            "metadata": {"annotations": {labels::KUBERNETES_VERSION: version}},
            "spec": {"holderIdentity": self.home.cluster_uid, "renewTime": MicroTime(Timestamp::now())},
        });
        let path = Path::within::<Lease>(&peer.outbox).join(names::HEARTBEAT);
        if let Err(failure) = peer.rest.write(Write::Merge, &path, &lease).await {
            *due = (*due).max(Instant::now() + failure.retry_after().min(retry::CAP));
            return Some(Err(self.fault(&failure)));
        }
        if let Err(failure) = self.renew(peer).await {
            tracing::warn!(initiator = self.name, %failure, "cannot renew the credential");
        }
        Some(Ok(()))
    }

    /// A heartbeat after a break would vouch for reports from before it, so they are brought up to date first.
    async fn report_everything(&self) {
        *self.owed.lock() = self.outbox.all().into_iter().map(|(key, _)| key.name).collect();
        self.requeue_all();
        let deadline = Instant::now() + self.home.pace.timeout / 2;
        while !self.owed.lock().is_empty() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn renew(&self, peer: &Peer) -> Result<(), Failure> {
        let due = self.home.credential(&self.name).filter(|(_, credential)| Timestamp::now() >= credential.renew_at);
        let (Some((secret, credential)), Some(member)) = (due, names::member_of(&peer.outbox)) else { return Ok(()) };
        let renewed = credential.renewed(&peer.rest, member).await?;
        // The version guards a credential that a new join has just stored.
        let patch = json!({"metadata": {"resourceVersion": secret.meta.resource_version}, "data": renewed.to_data()});
        let path = Path::within::<Secret>(&self.inbox).join(CREDENTIAL);
        self.home.secrets.write(&self.home.rest, Write::Merge, &path, &patch).await.map(drop)
    }

    fn fault(&self, failure: &Failure) -> Fault {
        if let Failure::TooMuch { .. } = failure {
            let rule = "twice spec.policy.maxMirrors or maxMebibytes";
            return (
                Reason::TooLarge,
                format!("the outbox holds {failure}, {rule}: no change is taken. What runs is kept"),
            );
        }
        let expiry = self.home.credential(&self.name).map(|(_, credential)| credential.expires_at);
        let (reason, what) = match failure.code() {
            Some(401) if expiry.is_some_and(|at| at <= Timestamp::now()) => {
                (Reason::CredentialExpired, "the credential has expired".to_owned())
            }
            Some(401) => (
                Reason::CredentialRevoked,
                "the initiator does not accept the credential (401 Unauthorized)".to_owned(),
            ),
            Some(403) => {
                (Reason::Forbidden, format!("the initiator refuses the credential (403 Forbidden: {failure})"))
            }
            Some(404) if failure.is_not_found() => (Reason::Forbidden, format!("the outbox is incomplete ({failure})")),
            code => {
                let code = code.map(|code| format!(" (status {code})")).unwrap_or_default();
                let message = format!("the initiator cannot be reached{code}: {failure}. What runs is kept");
                return (Reason::InitiatorUnreachable, message);
            }
        };
        (reason, format!("{what}: {}", self.remedy()))
    }

    fn remedy(&self) -> String {
        let member = self.initiator().and_then(|initiator| Some(initiator.spec.as_ref().ok()?.member.clone()));
        format!(
            "run `fedsync invite {} --rotate` on the initiator, then `fedsync join` here",
            member.unwrap_or_default()
        )
    }

    /// An initiator that refuses us is missing at once; one that is only silent, after the timeout.
    fn stand(&self, outcome: &Result<(), Fault>, overdue: bool) {
        let stranded = outcome.as_ref().err().and_then(|(reason, _)| match reason {
            Reason::WatchFailing | Reason::TooLarge => None,
            Reason::InitiatorUnreachable if !overdue => None,
            reason => Some(format!("the link to the initiator is down ({reason})")),
        });
        let before = std::mem::replace(
            &mut *self.standing.lock(),
            Standing { ready: outcome.is_ok(), stranded: stranded.clone() },
        );
        if before.stranded != stranded {
            self.requeue_all();
        }
    }
}

/// Writes the link's status if it differs. A failure is left to the next heartbeat.
pub async fn set_condition(home: &Home, initiator: &Initiator, outcome: Result<(), Fault>) {
    let before = initiator.status.clone().unwrap_or_default();
    let ready = outcome.is_ok();
    let (reason, message) = outcome.err().unwrap_or((Reason::Connected, "heartbeats get through".to_owned()));
    let maker =
        Conditions { before: &before.conditions, generation: Some(initiator.meta.generation), now: Timestamp::now() };
    let status = InitiatorClusterStatus {
        credential_expires: home
            .credential(&initiator.meta.name)
            .map(|(_, credential)| conditions::time(credential.expires_at)),
        conditions: vec![maker.make(ConditionType::Ready, ready, reason, &message)],
    };
    if status == before {
        return;
    }
    let path = Path::all::<InitiatorCluster>().join(&initiator.meta.name).join("status");
    let patch = initiator.meta.set("/status", &status);
    let written = home.initiators.write(&home.rest, Write::JsonPatch, &path, &patch).await;
    if written.is_ok() && !ready && conditions::holds(&before.conditions, ConditionType::Ready) {
        tracing::warn!(initiator = initiator.meta.name, %reason, message, "the link is down");
        events::record::<InitiatorCluster>(&home.rest, &initiator.meta, &Note { warning: true, reason, message }).await;
    }
}
