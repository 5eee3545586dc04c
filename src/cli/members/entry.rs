//! What `fedsync members` knows of one member.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    api::{ConditionType, HeartbeatTimes, Scheduling},
    initiator::fleet::Registered,
    runtime::conditions,
};

/// Its fields are those of `-o json`. What comes from a MemberCluster is absent for a user who may not read that.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    /// Of the condition Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fedsync_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling: Option<Scheduling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<HeartbeatTimes>,
    pub labels: BTreeMap<String, String>,
    /// As `namespace/name`.
    pub well_instances: Vec<String>,
    pub unwell_instances: Vec<String>,
}

impl Entry {
    /// With no instances yet.
    pub fn of(member: &Registered) -> Self {
        let status = member.status.as_ref();
        let ready = status.and_then(|status| conditions::find(&status.conditions, ConditionType::Ready));
        Self {
            name: member.meta.name.clone(),
            ready: Some(ready.is_some_and(|ready| ready.status == "True")),
            reason: ready.map(|ready| ready.reason.clone()),
            message: ready.map(|ready| ready.message.clone()),
            kubernetes_version: status.and_then(|status| status.kubernetes_version.clone()),
            fedsync_version: status.and_then(|status| status.fedsync_version.clone()),
            scheduling: member.spec.as_ref().ok().map(|spec| spec.scheduling),
            heartbeat: status.and_then(|status| status.heartbeat.clone()),
            labels: member.meta.labels.to_map(),
            ..Self::default()
        }
    }
}
