//! Watches of one kind, each in one namespace, that start with the first question and end when the questions do.
//!
//! A list with a selector costs the API server every object of the namespace. One for each instance and round would
//! grow with the square of the instances there.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::runtime::{
    failure::Failure,
    path::Path,
    rest::Rest,
    store::{Cached, Index, Key, Store},
    timing::Timing,
    watch::follow,
};

/// How long a question waits for a new watch's first list.
const FIRST_LIST: Duration = Duration::from_secs(5);

/// An object that is looked up by what it is about.
pub trait HasSubject: Cached {
    type Subject: Ord + Send + Sync + 'static;

    fn watch_path(namespace: &str) -> Path;

    fn subject(&self) -> Self::Subject;
}

pub struct OnDemand<T: HasSubject> {
    rest: Rest,
    timing: Timing,
    /// By namespace.
    watches: Mutex<BTreeMap<String, Watch<T>>>,
}

struct Watch<T: HasSubject> {
    store: Arc<Store<T>>,
    by_subject: Index<T::Subject, T>,
    was_used_since_sweep: bool,
    _task: AbortOnDropHandle<Infallible>,
}

impl<T: HasSubject> OnDemand<T> {
    pub fn new(rest: Rest, timing: Timing) -> Self {
        Self { rest, timing, watches: Mutex::default() }
    }

    /// The objects of `namespace` that are about `subject`. It fails while the watch does.
    pub async fn about(&self, namespace: &str, subject: &T::Subject) -> Result<Vec<Arc<T>>, Failure> {
        let (store, by_subject) = {
            let mut watches = self.watches.lock();
            let watch = watches.entry(namespace.to_owned()).or_insert_with(|| self.start(namespace));
            watch.was_used_since_sweep = true;
            (watch.store.clone(), watch.by_subject.clone())
        };
        let first_answer = store.until(|health| health.synced || health.failing.is_some());
        tokio::time::timeout(FIRST_LIST, first_answer).await.map_err(|_| Failure::Timeout(FIRST_LIST))?;
        if let Some((failure, _)) = store.health().failing {
            return Err(failure);
        }
        Ok(by_subject.get(subject).into_iter().map(|(_, object)| object).collect())
    }

    fn start(&self, namespace: &str) -> Watch<T> {
        let store = Store::new();
        let by_subject = store.index(|_: &Key, object: &T| vec![object.subject()]);
        let task = tokio::spawn({
            let (store, rest, path, timing) = (store.clone(), self.rest.clone(), T::watch_path(namespace), self.timing);
            async move { follow(&store, &rest, path, timing).await }
        });
        Watch { store, by_subject, was_used_since_sweep: true, _task: AbortOnDropHandle::new(task) }
    }

    /// Stops the watches that nobody has asked since the sweep before.
    pub fn sweep(&self) {
        self.watches.lock().retain(|_, watch| std::mem::take(&mut watch.was_used_since_sweep));
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use http::{Request, Response, StatusCode};
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::member::observe::warnings::Warning;

    const TIMING: Timing =
        Timing { heartbeat_period: Duration::from_secs(10), member_timeout: Duration::from_secs(40) };

    /// Watches against a server that answers each list with `code` and one Event, and the paths that were listed.
    fn warnings(code: StatusCode) -> (OnDemand<Warning>, Arc<Mutex<Vec<String>>>) {
        let listed = Arc::new(Mutex::new(Vec::new()));
        let log = listed.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let log = log.clone();
            async move {
                if request.uri().to_string().contains("watch=true") {
                    std::future::pending::<()>().await;
                }
                log.lock().push(request.uri().path().to_owned());
                let event = json!({"metadata": {"name": "a"}, "involvedObject": {"uid": "7"}, "reason": "Unhealthy"});
                let list = json!({"metadata": {"resourceVersion": "5"}, "items": [event]});
                Response::builder().status(code).body(Body::from(list.to_string().into_bytes()))
            }
        });
        (OnDemand::new(Rest::from_client(kube::Client::new(service, "default")), TIMING), listed)
    }

    #[tokio::test(start_paused = true)]
    async fn any_number_of_questions_cost_one_list_until_they_end() {
        let (warnings, listed) = warnings(StatusCode::OK);
        let uids: Vec<_> = (0..500).map(|uid| uid.to_string()).collect();
        for _ in 0..3 {
            let answers = join_all(uids.iter().map(|uid| warnings.about("shop", uid))).await;
            let counts: Vec<_> = answers.into_iter().map(|answer| answer.unwrap().len()).collect();
            assert_eq!((counts[7], counts.iter().sum::<usize>()), (1, 1));
            warnings.sweep();
        }
        assert_eq!(*listed.lock(), ["/api/v1/namespaces/shop/events"]);
        warnings.sweep();
        assert!(warnings.watches.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_fails_does_not_read_as_absence() {
        let (warnings, _) = warnings(StatusCode::FORBIDDEN);
        let failure = warnings.about("shop", &"7".to_owned()).await.err().unwrap();
        assert_eq!(failure.code(), Some(403));
    }
}
