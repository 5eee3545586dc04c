//! One run for one member: its `Ready` condition or, once its MemberCluster is gone, the end of its access.

use std::{sync::Arc, time::Instant};

use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};

use super::{
    caches::Caches,
    fleet::Registered,
    liveness::{self, Beat},
};
use crate::{
    api::{ConditionType, MemberCluster, Reason, names},
    link,
    runtime::{
        conditions,
        events::{self, Note},
        failure::{Failure, found},
        path::Path,
        queue::Next,
        rest::Write,
        store::{Cached, Key},
    },
};

pub async fn run(caches: Arc<Caches>, name: String) -> Next {
    let mut next = Next::default();
    let outcome = match caches.members.get(&Key::new("", &name)) {
        Some(member) => judge(&caches, &member, &mut next).await,
        None => retire(&caches, &name, &mut next).await,
    };
    if let Err(failure) = outcome {
        tracing::warn!(member = name, %failure, "cannot update a member");
        next.fail(failure.retry_after());
    }
    next
}

async fn judge(caches: &Caches, member: &Registered, next: &mut Next) -> Result<(), Failure> {
    let name = &member.meta.name;
    caches.revoked.lock().remove(name);
    let before = member.status.clone().unwrap_or_default();
    let mut beat = caches.beats.lock().get(name).cloned();
    // The first heartbeat pins the cluster for good, and one in memory may be from an earlier member of this name.
    if let Some((heard, _)) =
        beat.as_ref().filter(|(beat, _)| before.cluster_uid.is_none() && beat.cluster_uid.is_some())
    {
        let lease = found(caches.rest.read(&link::heartbeat(&names::outbox(name))).await)?;
        if lease.is_none_or(|json| Beat::read(&String::from_utf8_lossy(&json)).cluster_uid != heard.cluster_uid) {
            beat = None;
        }
    }
    let (status, left) = liveness::judge(&liveness::Observed {
        name,
        generation: member.meta.generation,
        before: &before,
        beat: beat.as_ref().map(|(beat, at)| (beat, at.elapsed())),
        listening: caches.listening(),
        timeout: caches.pace.timeout,
        now: Timestamp::now(),
    });
    next.after = left;
    if status == before {
        return Ok(());
    }
    let path = Path::all::<MemberCluster>().join(name).join("status");
    found(caches.members.write(&caches.rest, Write::JsonPatch, &path, &member.meta.set("/status", &status)).await)?;
    if left.is_none() && conditions::holds(&before.conditions, ConditionType::Ready) {
        let message = format!("member {name:?} sends no heartbeat");
        tracing::warn!(member = name, "the member is unreachable");
        let note = Note { warning: true, reason: Reason::MemberUnreachable, message };
        events::record::<MemberCluster>(&caches.rest, &member.meta, &note).await;
    }
    Ok(())
}

/// The outbox stays for as long as it holds mirrors, so that the same member can be invited back. It also
/// stays while the old credential is remembered, since that is how `invite` knows to wait.
async fn retire(caches: &Caches, name: &str, next: &mut Next) -> Result<(), Failure> {
    caches.beats.lock().remove(name);
    let key = Key::new("", &names::outbox(name));
    let Some(outbox) = caches.outboxes.get(&key).filter(|outbox| !outbox.is_deleting()) else {
        caches.revoked.lock().remove(name);
        return Ok(());
    };
    let is_empty = caches.mirrors.matching(|mirror, _| mirror.namespace == key.name).is_empty();
    let is_revoked = caches.revoked.lock().contains_key(name);
    // The cache of outboxes may be ahead of the cache of members, while a member is being invited.
    if (is_revoked && !is_empty) || found(caches.rest.read(&Path::all::<MemberCluster>().join(name)).await)?.is_some() {
        return Ok(());
    }
    link::revoke(&caches.rest, name).await?;
    let since = *caches.revoked.lock().entry(name.to_owned()).or_insert_with(Instant::now);
    let left = link::TOKEN_MEMORY.saturating_sub(since.elapsed());
    if !left.is_zero() {
        next.again_in(left);
    } else if is_empty {
        let path = Path::all::<Namespace>().join(&key.name);
        caches.outboxes.delete(&caches.rest, &key, &path, outbox.same_object()).await?;
    }
    Ok(())
}
