//! Starts and stops links as InitiatorClusters come and go, and flags what a link that is gone has left.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{
    capacity, heartbeat,
    home::{Home, Initiator},
    link::{Link, Name, Peer},
};
use crate::{
    api::{InitiatorClusterSpec, InstanceMirror, InstanceMirrorStatus, Phase, Reason, labels, names},
    runtime::{
        connect,
        failure::found,
        metrics::{self, QueueName, Reading, Source},
        path::Path,
        queue::{Next, Queue},
        rest::{Rest, Write},
        store::Key,
        watch::Pace,
    },
};

/// What a link's connection is made from. The token is not among it: a new one is used with no restart.
#[derive(PartialEq)]
struct Settings {
    uid: String,
    server: String,
    member: String,
    cluster_uid: String,
    ca: Option<Vec<u8>>,
}

struct Running {
    settings: Settings,
    link: Arc<Link>,
    _task: AbortOnDropHandle<Infallible>,
}

struct Supervisor {
    home: Arc<Home>,
    links: Mutex<HashMap<String, Running>>,
    changed: Notify,
    unlinked: Arc<Queue<Key>>,
}

/// Runs the member half. `ready` is called once its caches are filled.
pub async fn run(rest: Rest, pace: Pace, cluster_uid: String, ready: impl FnOnce()) -> Infallible {
    let home = Arc::new(Home::new(rest, pace, cluster_uid));
    let unlinked = Queue::new(QueueName::Unlinked);
    let supervisor =
        Arc::new(Supervisor { home: home.clone(), links: Mutex::default(), changed: Notify::new(), unlinked });
    listen(&home, &supervisor);
    metrics::register(Arc::downgrade(&supervisor) as Weak<dyn Source>);
    let work = async {
        home.synced().await;
        ready();
        let supervise = async {
            loop {
                supervisor.align().await;
                supervisor.changed.notified().await;
            }
        };
        tokio::select! {
            never = supervise => never,
            never = supervisor.unlinked.run(2, |key, _| flag_unlinked(home.clone(), key)) => never,
        }
    };
    tokio::select! {
        never = home.watch() => never,
        never = work => never,
    }
}

fn listen(home: &Home, supervisor: &Arc<Supervisor>) {
    home.initiators.route(supervisor, |supervisor, key, old: Option<&Initiator>, new| {
        if old.map(|old| (&old.meta.uid, old.meta.generation)) != new.map(|new| (&new.meta.uid, new.meta.generation)) {
            supervisor.changed.notify_one();
            supervisor.link(&key.name).into_iter().for_each(|link| link.requeue_all());
        }
    });
    home.inbox.route(supervisor, |supervisor, key, old, new| match (supervisor.link_of(key), new.or(old)) {
        (Some(link), _) if link.inbox_echoes.is_echo(key, old, new) => {}
        (Some(link), Some(mirror)) => link.inbox_changed(key, mirror),
        _ => supervisor.unlinked.add(key.clone()),
    });
    home.secrets.route(supervisor, |supervisor, key, old, new| {
        match (new.or(old).and_then(|secret| secret.meta.annotations.get(labels::MIRROR)), supervisor.link_of(key)) {
            (Some(mirror), Some(link)) => link.queue.add(Name(mirror.to_owned())),
            _ => supervisor.changed.notify_one(),
        }
    });
    home.namespaces.route(supervisor, |supervisor, key, _, _| supervisor.namespace_changed(&key.name));
    home.autoscalers.route(supervisor, |supervisor, key, old, new| {
        if old.is_some() && old != new {
            supervisor.namespace_changed(&key.namespace);
        }
    });
}

impl Supervisor {
    fn namespace_changed(&self, namespace: &str) {
        self.links.lock().values().for_each(|running| running.link.namespace_changed(namespace));
    }

    fn link(&self, name: &str) -> Option<Arc<Link>> {
        self.links.lock().get(name).map(|running| running.link.clone())
    }

    fn link_of(&self, in_inbox: &Key) -> Option<Arc<Link>> {
        self.link(names::initiator_of(&in_inbox.namespace)?)
    }

    /// Makes the running links those that the InitiatorClusters describe.
    async fn align(&self) {
        let initiators = self.home.initiators.matching(|_, initiator| !initiator.meta.is_deleting());
        let is_wanted =
            |name: &str| initiators.iter().any(|(key, initiator)| key.name == name && initiator.spec.is_ok());
        let stopped: Vec<_> = self.links.lock().extract_if(|name, _| !is_wanted(name)).collect();
        for (name, running) in stopped {
            tracing::info!(initiator = name, "the link is stopped");
            let left = self.home.inbox.matching(|key, _| key.namespace == running.link.inbox);
            drop(running);
            left.into_iter().for_each(|(key, _)| self.unlinked.add(key));
        }
        for (_, initiator) in &initiators {
            match &initiator.spec {
                Ok(spec) => self.start(initiator, spec),
                Err(unreadable) => {
                    let fault = (Reason::Invalid, format!("the spec cannot be read: {}", unreadable.error));
                    heartbeat::set_condition(&self.home, initiator, Err(fault)).await;
                }
            }
        }
    }

    fn start(&self, initiator: &Initiator, spec: &InitiatorClusterSpec) {
        let name = &initiator.meta.name;
        let credential = self.home.credential(name).map(|(_, credential)| credential);
        let settings = Settings {
            uid: initiator.meta.uid.clone(),
            server: spec.server.clone(),
            member: spec.member.clone(),
            cluster_uid: spec.cluster_uid.clone(),
            ca: credential.as_ref().map(|credential| credential.ca.clone()),
        };
        let running =
            self.links.lock().get(name).filter(|running| running.settings == settings).map(|r| r.link.clone());
        let link = running.clone().unwrap_or_else(|| Link::new(name, self.home.clone(), self.peer(name, &settings)));
        link.outbox.limit_to(capacity::outbox_limit(&spec.policy));
        if let (Some(peer), Some(credential)) = (&link.peer, &credential) {
            peer.rest.set_token(&credential.token);
        }
        if running.is_none() {
            tracing::info!(initiator = name, server = spec.server, "the link is started");
            // The lock is held until the link is listed, so that no change slips between its first look and that.
            let mut links = self.links.lock();
            links.remove(name);
            let task = AbortOnDropHandle::new(tokio::spawn(link.clone().run()));
            links.insert(name.clone(), Running { settings, link, _task: task });
        }
    }

    fn peer(&self, name: &str, settings: &Settings) -> Option<Peer> {
        match connect::peer_config(&settings.server, settings.ca.as_ref()?).and_then(Rest::new) {
            Ok(rest) => Some(Peer { rest: rest.fenced_like(&self.home.rest), outbox: names::outbox(&settings.member) }),
            Err(error) => {
                tracing::warn!(initiator = name, error = format!("{error:#}"), "cannot make a client");
                None
            }
        }
    }
}

impl Source for Supervisor {
    fn read(&self, report: &mut dyn FnMut(Reading, &str, i64)) {
        for (name, running) in self.links.lock().iter() {
            report(Reading::LinkReady, name, running.link.standing.lock().ready.into());
            if let Some((_, credential)) = self.home.credential(name) {
                report(Reading::CredentialExpiry, name, credential.expires_at.as_second());
            }
        }
    }
}

async fn flag_unlinked(home: Arc<Home>, key: Key) -> Next {
    let initiator = names::initiator_of(&key.namespace).unwrap_or_default();
    let is_linked = home.initiators.get(&Key::new("", initiator)).is_some_and(|link| !link.meta.is_deleting());
    let mut next = Next::default();
    let Some(mirror) = home.inbox.get(&key).filter(|_| !is_linked) else { return next };
    let path = Path::within::<InstanceMirror>(&key.namespace).join(&key.name);
    let status = InstanceMirrorStatus {
        phase: Phase::Unknown,
        reason: Some(Reason::Stranded),
        message: format!(
            "there is no InitiatorCluster {initiator:?}: the workloads run on, unwatched, until `fedsync join` or `fedsync prune`"
        ),
        parties: Vec::new(),
        ..mirror.status.clone().unwrap_or_default()
    };
    let written = if mirror.meta.labels.get(labels::PROPOSAL).is_some() {
        home.inbox.delete(&home.rest, &key, &path, mirror.meta.same_object()).await
    } else if mirror.status.as_ref() != Some(&status) {
        let patch = mirror.meta.set("/status", &status);
        found(home.inbox.write(&home.rest, Write::JsonPatch, &path.join("status"), &patch).await).map(drop)
    } else {
        Ok(())
    };
    if written.is_err() {
        next.fail(Duration::ZERO);
    }
    next
}
