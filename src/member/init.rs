//! Posts a mirror's init request to its pods, once for each run of their containers. The posting is a task of its
//! own, so a slow pod holds no worker, and the inventory records what is done.

mod due;
mod post;

use std::sync::{Arc, OnceLock};

use tokio_util::task::AbortOnDropHandle;

use self::due::{Call, Due};
use super::{gate::Mode, link::Name, reconcile::Run, report::Findings};
use crate::{
    api::{InstanceMirrorSpec, MirrorInit, Phase, Reason, names},
    runtime::{problem::Problem, store::Key, stored::Mirror},
};

/// The posts to one pod. Dropping it ends them.
pub struct Job {
    mark: String,
    outcome: Arc<OnceLock<Result<(), String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Run<'_> {
    /// What init still keeps the parties from being available, if anything.
    pub(super) async fn initialise(&mut self, findings: &Findings<'_>, inbox: Option<&Mirror>) -> Option<Problem> {
        let held = self.notes.init.take();
        let init = findings.target.spec.init.as_ref()?;
        let Due { call, mut done, is_last } = match due::next(init, findings) {
            Ok(due) => due?,
            Err(problem) => {
                // A pod that is unready for a moment may be busy with our request.
                self.notes.init = held.filter(|_| !matches!(findings.target.mode, Mode::Frozen(_)));
                return Some(problem);
            }
        };
        let pod = call.pod.name.clone();
        let job = match held.filter(|job| job.mark == call.mark).map_or_else(|| self.start(init, findings, call), Ok) {
            Ok(job) => self.notes.init.insert(job),
            Err(problem) => return Some(problem),
        };
        let waiting = Problem::new(Phase::Progressing, Reason::Initializing, format!("Pod/{pod} is being initialised"));
        match job.outcome.get() {
            None => return Some(waiting),
            Some(Err(why)) => return Some(Problem::failed(Reason::InitFailed, format!("Pod/{pod}: {why}"))),
            Some(Ok(())) => done.push(job.mark.clone()),
        }
        let (Some(inbox), Some(accepted)) = (inbox, findings.accepted) else { return Some(waiting) };
        let mut record = InstanceMirrorSpec::clone(accepted);
        record.inventory.get_or_insert_default().initialized = done;
        // The write queues this mirror again, which starts the next pod.
        match self.link.record(&self.key, Some(inbox), &record, false).await {
            Ok(()) => (!is_last).then_some(waiting),
            Err(failure) => {
                self.next.fail(failure.retry_after());
                Some(Problem::retrying("the inbox", &failure))
            }
        }
    }

    fn start(&self, init: &MirrorInit, findings: &Findings, call: Call) -> Result<Job, Problem> {
        let token = init.secret.as_deref().map(|name| self.token(name)).transpose()?;
        let posts = post::requests(&init.request, token.as_deref());
        let (pods, queue, name) = (self.link.pods.clone(), self.link.queue.clone(), Name(self.key.name.clone()));
        let key = Key::new(&findings.target.identity.namespace, &call.pod.name);
        let outcome = Arc::new(OnceLock::new());
        let (result, Call { pod, address, mark }) = (outcome.clone(), call);
        // An address outlives its pod, and may be a stranger's by the next try.
        let is_there = move || pods.health().works() && pods.get(&key).is_some_and(|now| now.is_still(&pod));
        let task = tokio::spawn(async move {
            let _ = result.set(post::all(address, &posts, is_there).await);
            queue.add(name);
        });
        Ok(Job { mark, outcome, _task: AbortOnDropHandle::new(task) })
    }

    fn token(&self, companion: &str) -> Result<String, Problem> {
        // The inbox also holds the link's credential, which no mirror may ask for.
        let is_own = companion.starts_with(&names::companion_prefix(&self.key.name));
        let secret = self.link.home.secrets.get(&Key::new(&self.key.namespace, companion)).filter(|_| is_own);
        let secret = secret.ok_or_else(|| Problem::waiting(format!("waiting for the companion Secret {companion}")))?;
        let token = secret.data.get(MirrorInit::TOKEN).and_then(|token| String::from_utf8(token.0.clone()).ok());
        token.ok_or_else(|| Problem::failed(Reason::Invalid, format!("the Secret {companion} holds no token")))
    }
}
