//! Finds out why one object is not available, as far as `policy.share` lets the initiator know.

use std::sync::Arc;

use super::logs;
use crate::{
    api::{Cause, ObjectId, PartyReport, Reason, Share},
    member::observe::{admission, live::Live, pods::PodView, related::Related},
    runtime::{rest::Rest, text},
};

/// The most pods of one object that are examined.
pub const MAX_PODS: usize = 2;

pub struct Examiner<'a> {
    pub rest: &'a Rest,
    pub related: &'a Related,
    pub namespace: &'a str,
    pub share: &'a [Share],
}

impl Examiner<'_> {
    /// `cached_pods` are the object's pods, if the cache has them.
    pub async fn examine(&self, id: &ObjectId, live: &Live, cached_pods: Option<Vec<PodView>>) -> Vec<Cause> {
        let mut pods = match cached_pods {
            Some(pods) => pods,
            None => {
                let pods = self.related.pods_of(self.namespace, id, live).await.unwrap_or_default();
                pods.into_iter().map(Arc::unwrap_or_clone).collect()
            }
        };
        pods.retain(|pod| !pod.ready && !pod.terminating);
        // Those whose status names a cause come first, and among equals those that still run.
        pods.sort_by_key(|pod| (pod.trouble.is_none(), pod.ended));
        let mut causes = Vec::new();
        for pod in pods.iter().take(MAX_PODS) {
            causes.extend(self.cause_in_pod(pod).await);
        }
        if causes.is_empty() && self.shares(Share::Diagnostics) {
            causes.extend(self.cause_in_events(id, live).await);
        }
        causes
    }

    fn shares(&self, detail: Share) -> bool {
        self.share.contains(&detail)
    }

    async fn cause_in_pod(&self, pod: &PodView) -> Option<Cause> {
        let object = format!("Pod/{}", pod.name);
        let Some(trouble) = &pod.trouble else {
            if !self.shares(Share::Diagnostics) {
                return None;
            }
            let warning = self.related.latest_warning(self.namespace, &pod.uid).await?;
            return Some(cause(&object, reason_for(&warning), &warning));
        };
        let mut cause = cause(&object, trouble.reason, &trouble.message);
        if let Some(crash) = &trouble.crash
            && self.shares(Share::Logs)
        {
            cause.log = logs::last_lines(self.rest, self.namespace, &pod.name, crash).await;
        }
        (self.shares(Share::Diagnostics) || !cause.log.is_empty()).then_some(cause)
    }

    async fn cause_in_events(&self, id: &ObjectId, live: &Live) -> Option<Cause> {
        let warning = self.related.latest_warning(self.namespace, &live.uid).await;
        if id.kind == "PersistentVolumeClaim" {
            let message = warning.as_deref().unwrap_or("no volume is bound");
            return Some(cause(&id.to_string(), Reason::ClaimUnbound, message));
        }
        let warning = warning?;
        Some(cause(&id.to_string(), reason_for(&warning), &warning))
    }
}

/// `warning` starts with the reason of its Event.
fn reason_for(warning: &str) -> Reason {
    match warning.split(':').next() {
        Some("Unhealthy") => Reason::ProbeFailed,
        Some("FailedMount" | "FailedAttachVolume") => Reason::MountFailed,
        Some("BackoffLimitExceeded" | "DeadlineExceeded") => Reason::WorkloadFailed,
        _ => admission::reason_quoted_in(warning).unwrap_or(Reason::Warning),
    }
}

fn cause(object: &str, reason: Reason, message: &str) -> Cause {
    Cause {
        object: text::line(object, 320),
        reason,
        message: text::line(message, PartyReport::MAX_MESSAGE),
        log: String::new(),
    }
}
