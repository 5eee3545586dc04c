//! The least that delivering instances to a fleet asks of the initiator's API server.
//!
//! The controller is stopped. A plain client with its ServiceAccount creates the mirrors that it had made, in every outbox,
//! as many at a time as it does. The same members watch them, report on them and send their heartbeats. The time runs from
//! before the first create until the last report is written. Nothing reads the reports.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fedsync::{
    api::{InstanceMirror, names},
    runtime::{
        path::Path,
        rest::{Rest, Write},
    },
};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{crowd::Crowd, simulated::Account};

/// The controller's workers for instances.
const INSTANCES_AT_ONCE: usize = 8;
/// The mirrors that one of those writes at a time.
const MEMBERS_AT_ONCE: usize = 16;
const LIMIT: Duration = Duration::from_secs(600);

/// `mirrors` are those of one member, as they were stored.
pub async fn time(crowd: &Crowd, mirrors: &[InstanceMirror]) -> Result<Duration> {
    let alice = &crowd.alice;
    alice.cluster.controller.stop().await?;
    let account = Account::sign_in(alice, names::SYSTEM_NAMESPACE, names::CONTROLLER).await?;
    let rest = account.client(alice, &alice.cluster.plane.url())?;

    let started = Instant::now();
    let delivery = async {
        stream::iter(mirrors).for_each_concurrent(INSTANCES_AT_ONCE, |mirror| deliver(crowd, &rest, mirror)).await;
        for member in &crowd.members {
            member.until_reported_on(mirrors.len()).await?;
        }
        Ok(started.elapsed())
    };
    tokio::time::timeout(LIMIT, delivery).await.context("the bare writes did not end")?
}

async fn deliver(crowd: &Crowd, rest: &Rest, stored: &InstanceMirror) {
    let mirror = &as_created(stored);
    let writes = stream::iter(&crowd.members).for_each_concurrent(MEMBERS_AT_ONCE, |member| {
        crowd.common.retries.until_done(move || create(rest, &member.name, mirror))
    });
    writes.await;
}

async fn create(rest: &Rest, member: &str, mirror: &InstanceMirror) -> Result<()> {
    match rest.write(Write::Create, &Path::within::<InstanceMirror>(&names::outbox(member)), mirror).await {
        // An earlier try got through, and its answer did not.
        Err(failure) if failure.is_conflict() => Ok(()),
        written => Ok(written.map(drop)?),
    }
}

fn as_created(stored: &InstanceMirror) -> InstanceMirror {
    let ObjectMeta { name, labels, .. } = stored.metadata.clone();
    let metadata = ObjectMeta { name, labels, ..ObjectMeta::default() };
    InstanceMirror { metadata, spec: stored.spec.clone(), status: None }
}
