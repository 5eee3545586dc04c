//! Turns MemberClusters and their outboxes into the [`Fleet`] that the scheduler reads.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use crate::{
    api::{ConditionType, MemberClusterSpec, MemberClusterStatus, Reason, StaleReports, names},
    runtime::{
        clock, conditions,
        store::{Health, Index, Key, Store},
        stored::{Meta, Stored},
    },
    schedule::{Fleet, Member, Reach},
};

/// A MemberCluster, as a cache holds it.
pub type Registered = Stored<MemberClusterSpec, MemberClusterStatus>;

/// A MemberCluster or its outbox has been created, changed or deleted.
pub struct MemberChange<'a> {
    pub name: &'a str,
    /// Its labels, from before the change and after it.
    pub labels: Vec<BTreeMap<String, String>>,
}

type Listener = Box<dyn Fn(&MemberChange) + Send + Sync>;

/// Clones share one cache.
#[derive(Clone)]
pub struct FleetCache(Arc<Sources>);

struct Sources {
    members: Arc<Store<Registered>>,
    outboxes: Arc<Store<Meta>>,
    /// By the names of the mirrors whose reports they cannot write.
    by_stale_report: Index<String, Registered>,
    /// `None` until it is first asked for with both caches filled. From then on, each change is made in it.
    fleet: Mutex<Option<Fleet>>,
    listeners: RwLock<Vec<Listener>>,
}

impl FleetCache {
    pub(super) fn new(members: Arc<Store<Registered>>, outboxes: Arc<Store<Meta>>) -> Self {
        let by_stale_report =
            members.index(|_, member| stale_reports(member).map(|stale| stale.mirrors.clone()).unwrap_or_default());
        let sources = Arc::new(Sources {
            members,
            outboxes,
            by_stale_report,
            fleet: Mutex::default(),
            listeners: RwLock::default(),
        });
        sources.members.route(&sources, |sources, key, old, new| sources.changed(&key.name, [old, new]));
        sources.outboxes.route(&sources, |sources, key, _, _| {
            if let Some(name) = names::member_of(&key.name) {
                let member = sources.members.get(&Key::new("", name));
                sources.changed(name, [member.as_deref(), None]);
            }
        });
        Self(sources)
    }

    pub fn snapshot(&self) -> Fleet {
        let mut kept = self.0.fleet.lock();
        if let Some(fleet) = &*kept {
            return fleet.clone();
        }
        // A list shows in its cache at once, and its listeners hear of one object after another. A fleet that they
        // filled would lack members meanwhile.
        let is_whole = self.0.members.health().synced && self.0.outboxes.health().synced;
        let members = self.0.members.all().into_iter();
        let fleet: Fleet = members.map(|(key, registered)| (key.name, self.0.member(&registered, None))).collect();
        if is_whole {
            *kept = Some(fleet.clone());
        }
        fleet
    }

    /// The fleet as one instance sees it: a member that cannot report on that instance is not believed.
    pub fn snapshot_for(&self, instance: &Key) -> Fleet {
        let mut fleet = self.snapshot();
        for mirror in [names::mirror(&instance.namespace, &instance.name).as_str(), StaleReports::ALL] {
            for (key, registered) in self.0.by_stale_report.get(mirror) {
                if let Some(stale) = stale_reports(&registered) {
                    fleet.mark_unreported(&key.name, &stale.message);
                }
            }
        }
        fleet
    }

    /// Calls `listener` after each change, when [`Self::snapshot`] already shows it. A new status that leaves the
    /// snapshots as they are is no change.
    pub fn on_change(&self, listener: impl Fn(&MemberChange) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    pub(super) async fn synced(&self) {
        tokio::join!(self.0.members.until(|health| health.synced), self.0.outboxes.until(|health| health.synced));
    }

    /// Waits until the cache of MemberClusters cannot be from before a restore.
    pub(super) async fn until_current(&self) {
        self.0.members.until(Health::is_current).await;
    }
}

impl Sources {
    /// `before` is what the fleet has under its name.
    fn member(&self, registered: &Registered, before: Option<&Member>) -> Member {
        let outbox = self.outboxes.get(&Key::new("", &names::outbox(&registered.meta.name)));
        let has_outbox = outbox.is_some_and(|outbox| !outbox.is_deleting());
        let member = member(registered);
        let relabelled_at = match before {
            Some(old) if old.labels != member.labels => Some(clock::now()),
            old => old.and_then(|old| old.relabelled_at),
        };
        Member { has_outbox, relabelled_at, ..member }
    }

    fn changed(&self, name: &str, versions: [Option<&Registered>; 2]) {
        self.update_fleet(name);
        if let [Some(old), Some(new)] = versions
            && is_unread_status_change(old, new)
        {
            return;
        }
        let labels = versions.into_iter().flatten().map(|version| version.meta.labels.to_map());
        let change = MemberChange { name, labels: labels.collect() };
        for listener in self.listeners.read().iter() {
            listener(&change);
        }
    }

    /// It goes by the caches and not by the change, since the listeners of two changes may be called in either order.
    fn update_fleet(&self, name: &str) {
        let mut kept = self.fleet.lock();
        let Some(fleet) = kept.as_mut() else { return };
        let Some(registered) = self.members.get(&Key::new("", name)) else { return fleet.remove(name) };
        let member = self.member(&registered, fleet.get(name));
        if fleet.get(name) != Some(&member) {
            fleet.insert(name.to_owned(), member);
        }
    }
}

fn is_unread_status_change(old: &Registered, new: &Registered) -> bool {
    old.status != new.status && member(old) == member(new) && stale_reports(old) == stale_reports(new)
}

/// The member as far as its MemberCluster tells, which takes its outbox for granted.
pub fn member(registered: &Registered) -> Member {
    let status = registered.status.clone().unwrap_or_default();
    let source_namespaces = match &registered.spec {
        Ok(spec) => spec.source_namespaces.clone(),
        // A rule that cannot be read lets nobody in.
        Err(_) => Some(Vec::new()),
    };
    Member {
        labels: registered.meta.labels.to_map(),
        relabelled_at: None,
        values: registered.spec.as_ref().map(|spec| spec.values.clone()).unwrap_or_default(),
        source_namespaces,
        reach: reach(&status),
        heard_since: heard_since(&status),
        scheduling: registered.spec.as_ref().map(|spec| spec.scheduling).unwrap_or_default(),
        has_outbox: true,
        kubernetes_version: status.kubernetes_version,
        capabilities: status.capabilities,
        charts: status.charts,
    }
}

fn heard_since(status: &MemberClusterStatus) -> Option<Timestamp> {
    let ready = conditions::find(&status.conditions, ConditionType::Ready).filter(|ready| ready.status == "True")?;
    Some(ready.last_transition_time.0)
}

fn stale_reports(registered: &Registered) -> Option<&StaleReports> {
    registered.status.as_ref()?.stale_reports.as_ref()
}

fn reach(status: &MemberClusterStatus) -> Reach {
    let Some(ready) = conditions::find(&status.conditions, ConditionType::Ready) else { return Reach::Never };
    if ready.status == "True" {
        Reach::Fresh
    } else if ready.reason == Reason::MemberUnreachable.to_string() {
        Reach::Lost(status.last_contact.clone())
    } else if ready.reason == Reason::DuplicateMember.to_string() {
        Reach::Duplicated(ready.message.clone())
    } else {
        Reach::Never
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_fleet_follows_each_change_and_listeners_hear_only_of_what_is_read() {
        let (members, outboxes) = (Store::new(), Store::new());
        let cache = FleetCache::new(members.clone(), outboxes.clone());
        *cache.0.fleet.lock() = Some(Fleet::default());
        let heard = Arc::new(AtomicUsize::new(0));
        let counter = heard.clone();
        cache.on_change(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
        let mut version = 0;
        let mut is_heard = |labels: Value, status: Value| {
            version += 1;
            let metadata = json!({"name": "bob", "resourceVersion": version.to_string(), "labels": labels});
            members.keep(json!({"metadata": metadata, "status": status}).to_string().as_bytes()).unwrap();
            heard.swap(0, Ordering::Relaxed) == 1
        };
        let bob = || cache.snapshot().get("bob").unwrap().clone();

        assert!(is_heard(json!({}), json!({})));
        assert!(!is_heard(json!({}), json!({"fedsyncVersion": "2"})));
        assert!(is_heard(json!({}), json!({"staleReports": {"mirrors": ["*"], "message": ""}})));
        assert_eq!(bob(), Member::default());
        assert!(is_heard(json!({"env": "prod"}), json!({"kubernetesVersion": "1.34"})));
        outboxes.keep(br#"{"metadata": {"name": "fedsync-to-bob", "resourceVersion": "1"}}"#).unwrap();
        let bob = bob();
        assert!(bob.has_outbox && bob.relabelled_at.is_some() && bob.kubernetes_version.is_some(), "{bob:?}");

        members.evict_if(&Key::new("", "bob"), |_| true);
        assert_eq!(cache.snapshot().iter().count(), 0);
    }
}
