//! A cluster as one test sees it: through a namespace, with calls that block.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Weak};

use fedsync::testbed::{
    AuditMark, AuditedRequest, Cluster, ControllerOptions, Hold, Metrics, Output, Plane, PlaneOptions, Verb,
};
use parking_lot::Mutex;
use serde_json::json;

use super::{FEDSYNC, eventually, fleet, must, unique};

/// Dereferences to the testbed's [`Cluster`], for what is not wrapped here.
#[derive(Clone)]
pub struct Site {
    pub ns: String,
    cluster: Arc<Cluster>,
    /// No other test uses the cluster now.
    pub(super) owned: bool,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Site {
    pub(super) fn new(cluster: Arc<Cluster>, ns: &str, owned: bool) -> Self {
        Self { ns: ns.to_owned(), cluster, owned }
    }

    /// A private cluster as it is, seen in `default`.
    pub fn of(cluster: Cluster) -> Self {
        Self::new(Arc::new(cluster), "default", true)
    }

    /// A private cluster with fedsync running, seen in `default`.
    pub fn installed(name: &str) -> Self {
        Self::installed_by(Path::new(FEDSYNC), name)
    }

    /// As [`Self::installed`], with another build of fedsync.
    pub fn installed_by(binary: &Path, name: &str) -> Self {
        Self::of(must(async { Cluster::start(binary, name, fleet::cluster_options().await?).await }))
    }

    /// Has a wait that fails on this thread print the cluster's summaries and log.
    pub fn describe_on_failure(&self) {
        super::report::include(self);
    }

    /// A private cluster without fedsync, seen in `default`.
    pub fn bare(name: &str) -> Self {
        let plane = must(Plane::start(name, PlaneOptions { workloads: true, audit: true }));
        Self::of(Cluster::on(plane, Path::new(FEDSYNC), ControllerOptions::default()).unwrap())
    }

    /// A new namespace on a cluster without fedsync, which lives while any test uses it.
    pub fn bare_shared(test: &str) -> Self {
        static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let cluster = {
            let mut shared = SHARED.lock();
            let cluster = shared.upgrade().unwrap_or_else(|| Self::bare("bare").cluster);
            *shared = Arc::downgrade(&cluster);
            cluster
        };
        let site = Self::new(cluster, &unique(test), false);
        site.create_namespace();
        site
    }

    /// The same cluster, seen in another namespace.
    pub fn within(&self, ns: &str) -> Self {
        Self { ns: ns.to_owned(), ..self.clone() }
    }

    /// Runs kubectl in the namespace, unless the arguments name another.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_with(args, "")
    }

    #[track_caller]
    pub fn kubectl_with(&self, args: &[&str], stdin: &str) -> Output {
        must(self.plane.kubectl(&[&["-n", &self.ns], args].concat(), stdin))
    }

    /// Runs fedsync as the admin, by way of `KUBECONFIG`. It adds no `-n`, which not every command takes.
    #[track_caller]
    pub fn fedsync(&self, args: &[&str]) -> Output {
        self.fedsync_with(args, "")
    }

    #[track_caller]
    pub fn fedsync_with(&self, args: &[&str], stdin: &str) -> Output {
        must(self.cluster.fedsync(args, stdin))
    }

    /// Holds the namespace's pods, present and future. The namespace has to exist.
    #[track_caller]
    pub fn hold(&self, hold: Hold) {
        self.annotate("Namespace", &self.ns, hold, Some("true"));
    }

    #[track_caller]
    pub fn release(&self, hold: Hold) {
        self.annotate("Namespace", &self.ns, hold, None);
    }

    #[track_caller]
    pub fn hold_pod(&self, pod: &str, hold: Hold) {
        self.annotate("Pod", pod, hold, Some("true"));
    }

    #[track_caller]
    pub fn release_pod(&self, pod: &str, hold: Hold) {
        self.annotate("Pod", pod, hold, None);
    }

    #[track_caller]
    fn annotate(&self, kind: &str, name: &str, hold: Hold, value: Option<&str>) {
        self.patch(kind, name, json!({"metadata": {"annotations": {hold.annotation(): value}}}));
    }

    pub fn audit_mark(&self) -> AuditMark {
        self.plane.audit_log().mark()
    }

    /// What fedsync asked of this cluster after `mark`, in every namespace and so for every test.
    pub fn requests_since(&self, mark: AuditMark) -> Vec<AuditedRequest> {
        self.plane.audit_log().since(mark).unwrap()
    }

    /// What fedsync wrote in the namespace after `mark`.
    pub fn writes_since(&self, mark: AuditMark) -> Vec<AuditedRequest> {
        self.requests_since(mark)
            .into_iter()
            .filter(|request| request.is_write() && request.namespace == self.ns)
            .collect()
    }

    /// The controller's lists in the namespace after `mark`. Those that name one object have a `name`.
    pub fn lists_since(&self, mark: AuditMark) -> Vec<AuditedRequest> {
        let mut requests = self.requests_since(mark);
        requests.retain(|it| it.verb == Verb::List && it.namespace == self.ns && it.user.ends_with(":fedsync"));
        requests
    }

    /// Fails unless each list of a collection in the namespace after `mark` was the start of a watch.
    #[track_caller]
    pub fn lists_only_to_watch(&self, mark: AuditMark) {
        eventually("each list is followed by its watch", || {
            let mut requests = self.requests_since(mark);
            requests.retain(|it| it.namespace == self.ns && it.name.is_empty() && it.user.ends_with(":fedsync"));
            for list in requests.iter().filter(|it| it.verb == Verb::List) {
                let count = |verb| requests.iter().filter(|it| it.verb == verb && it.resource == list.resource).count();
                assert!(count(Verb::List) <= count(Verb::Watch), "{list:#?}");
            }
        });
    }

    /// The controller's log, across its restarts.
    pub fn log(&self) -> String {
        self.controller.process().log()
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        must(self.controller.metrics())
    }
}
