//! Keeps the members listed in the FlowSchemas of `deploy/flow-control.yaml`.
//!
//! A FlowSchema matches ServiceAccounts by the exact name of their namespace, and each member's is in its own outbox. So
//! the schemas are shipped with no rules, which the controller fills in as Kubernetes does an aggregated ClusterRole's.

use std::{convert::Infallible, sync::Arc, time::Duration};

use k8s_openapi::api::flowcontrol::v1::{
    FlowSchema, FlowSchemaSpec, GroupSubject, NonResourcePolicyRule, PolicyRulesWithSubjects, ResourcePolicyRule,
    Subject,
};
use tokio::sync::Notify;

use crate::{
    api::names,
    runtime::{
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write},
        retry::{self, Retry},
        store::{Key, Store},
        stored::{Meta, Stored},
        timing::Timing,
        watch::follow,
    },
};

const LABEL: &str = "app.kubernetes.io/name=fedsync";
/// Each write holds all members, so the pause after one grows with them: 5 s for a thousand.
const PAUSE_PER_MEMBER: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
enum Schema {
    /// What a member needs to be heard. It sends no heartbeat while its watch is down.
    Heartbeats,
    /// Whatever else a member asks, allowed or not: requests are queued before they are authorised.
    Members,
}

impl Schema {
    fn name(self) -> &'static str {
        match self {
            Self::Heartbeats => "fedsync-heartbeats",
            Self::Members => "fedsync-members",
        }
    }

    /// `None` with no outbox, since a rule must have a subject.
    fn rules(self, outboxes: &[String]) -> Option<Vec<PolicyRulesWithSubjects>> {
        if outboxes.is_empty() {
            return None;
        }
        let subjects = outboxes.iter().map(|outbox| accounts_in(outbox)).collect();
        let rule = match self {
            Self::Heartbeats => PolicyRulesWithSubjects {
                subjects,
                resource_rules: Some(vec![
                    in_any_namespace("patch", "coordination.k8s.io", "leases"),
                    in_any_namespace("watch", "fedsync.io", "instancemirrors"),
                ]),
                non_resource_rules: None,
            },
            Self::Members => PolicyRulesWithSubjects {
                subjects,
                resource_rules: Some(vec![ResourcePolicyRule {
                    cluster_scope: Some(true),
                    ..in_any_namespace("*", "*", "*")
                }]),
                non_resource_rules: Some(vec![NonResourcePolicyRule {
                    verbs: vec!["*".to_owned()],
                    non_resource_urls: vec!["*".to_owned()],
                }]),
            },
        };
        Some(vec![rule])
    }
}

/// The member's account, and those of its invitations.
fn accounts_in(outbox: &str) -> Subject {
    let group = GroupSubject { name: format!("system:serviceaccounts:{outbox}") };
    Subject { kind: "Group".to_owned(), group: Some(group), ..Subject::default() }
}

fn in_any_namespace(verb: &str, group: &str, resource: &str) -> ResourcePolicyRule {
    ResourcePolicyRule {
        verbs: vec![verb.to_owned()],
        api_groups: vec![group.to_owned()],
        resources: vec![resource.to_owned()],
        namespaces: Some(vec!["*".to_owned()]),
        cluster_scope: None,
    }
}

pub struct FlowSchemas {
    rest: Rest,
    outboxes: Arc<Store<Meta>>,
    schemas: Arc<Store<Stored<FlowSchemaSpec, ()>>>,
    changed: Notify,
}

impl FlowSchemas {
    pub(super) fn new(rest: Rest, outboxes: Arc<Store<Meta>>) -> Arc<Self> {
        let this = Arc::new(Self { rest, outboxes, schemas: Store::new(), changed: Notify::new() });
        this.outboxes.route(&this, |this, _, _, _| this.changed.notify_one());
        this.schemas.route(&this, |this, _, _, _| this.changed.notify_one());
        this
    }

    pub async fn run(self: Arc<Self>, timing: Timing) -> Infallible {
        self.outboxes.until(|health| health.synced).await;
        // A cluster that has no members needs no watch.
        while self.outbox_names().is_empty() {
            self.changed.notified().await;
        }
        let watch = follow(&self.schemas, &self.rest, Path::all::<FlowSchema>().labelled(LABEL), timing);
        tokio::join!(watch, self.keep_current()).0
    }

    async fn keep_current(&self) -> Infallible {
        let mut retry = Retry::up_to(retry::CAP);
        loop {
            self.rest.leadership().until_leading().await;
            let outboxes = self.outbox_names();
            if let Err(failure) = self.update(&outboxes).await {
                tracing::warn!(%failure, "cannot list the members in their FlowSchemas");
                tokio::time::sleep(retry.next(failure.retry_after())).await;
                continue;
            }
            retry = Retry::up_to(retry::CAP);
            tokio::time::sleep(PAUSE_PER_MEMBER.saturating_mul(outboxes.len().try_into().unwrap_or(u32::MAX))).await;
            self.changed.notified().await;
        }
    }

    fn outbox_names(&self) -> Vec<String> {
        let outboxes = self.outboxes.matching(|key, _| names::member_of(&key.name).is_some());
        outboxes.into_iter().map(|(key, _)| key.name).collect()
    }

    async fn update(&self, outboxes: &[String]) -> Result<(), Failure> {
        for schema in [Schema::Heartbeats, Schema::Members] {
            // An installation may leave the schemas out.
            let Some(stored) = self.schemas.get(&Key::new("", schema.name())) else { continue };
            let rules = schema.rules(outboxes);
            if stored.spec.as_ref().is_ok_and(|spec| spec.rules == rules) {
                continue;
            }
            let path = Path::all::<FlowSchema>().join(schema.name());
            let patch = serde_json::json!({"spec": {"rules": rules}});
            found(self.schemas.write(&self.rest, Write::Merge, &path, &patch).await)?;
            tracing::debug!(schema = schema.name(), members = outboxes.len(), "listed the members in a FlowSchema");
        }
        Ok(())
    }
}
