//! Each addition to kube's watcher is shown twice against one scripted server: missing from the bare watcher, and
//! present in [`follow`].

use std::{collections::VecDeque, io, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{transport::MAX_EVENT, *};
use crate::runtime::{leadership::Leadership, store::Key, stored::Stored};

const SECOND: Duration = Duration::from_secs(1);
const TIMING: Timing = Timing { heartbeat_period: Duration::from_secs(10), member_timeout: Duration::from_secs(40) };

/// What happens next in a watch. After the last step the server ends it.
enum Step {
    Wait(u32),
    Send(String),
    BreakOff,
}

#[derive(Default)]
struct Server {
    list: Value,
    /// The steps of each watch to come. When there are none, a watch ends after its timeout.
    watches: VecDeque<Vec<Step>>,
    lists: usize,
}

#[derive(Clone)]
struct Script(Arc<Mutex<Server>>);

fn object(name: &str, version: u64, spec: impl Into<Value>) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "spec": spec.into()})
}

fn event(type_: &str, object: &Value) -> Step {
    Step::Send(format!("{{\"type\":\"{type_}\",\"object\":{object}}}\n"))
}

async fn take_step(step: Step) -> Option<io::Result<Frame<Bytes>>> {
    match step {
        Step::Wait(seconds) => {
            sleep(seconds * SECOND).await;
            None
        }
        Step::Send(text) => Some(Ok(Frame::data(text.into()))),
        Step::BreakOff => Some(Err(io::ErrorKind::UnexpectedEof.into())),
    }
}

impl Script {
    fn new(first_watch: Vec<Step>) -> Self {
        let script = Self(Arc::new(Mutex::new(Server { watches: [first_watch].into(), ..Server::default() })));
        script.set_list(10, &[object("a", 10, 1)]);
        script
    }

    fn set_list(&self, version: u64, items: &[Value]) {
        self.0.lock().list = json!({"metadata": {"resourceVersion": version.to_string()}, "items": items});
    }

    fn lists(&self) -> usize {
        self.0.lock().lists
    }

    fn client(&self) -> kube::Client {
        let server = self.0.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let mut server = server.lock();
            let steps = if request.uri().to_string().contains("watch=true") {
                server.watches.pop_front().unwrap_or(vec![Step::Wait(30)])
            } else {
                server.lists += 1;
                vec![Step::Send(server.list.to_string())]
            };
            let body = StreamBody::new(stream::iter(steps).filter_map(take_step).boxed());
            std::future::ready(Ok::<_, Infallible>(Response::new(body)))
        });
        kube::Client::new(service, "default")
    }

    /// All that the bare watcher gives after its first list, in two minutes.
    async fn bare_watcher(&self) -> Vec<watcher::Result<Event<RawObject>>> {
        let events = watcher(Api::all(self.client()), watcher::Config::default().timeout(30));
        events.skip(3).take_until(sleep(120 * SECOND)).collect().await
    }

    fn follow(&self) -> Followed {
        self.follow_at(Pace::default())
    }

    fn follow_at(&self, pace: Pace) -> Followed {
        let (store, leadership) = (Store::new(), Leadership::standby());
        let rest = Rest::from_client(self.client()).fenced(&leadership);
        let fed = store.clone();
        let task =
            tokio::spawn(async move { follow_at_pace(&fed, &rest, Path::all::<ConfigMap>(), TIMING, &pace).await });
        Followed { store, leadership, _task: AbortOnDropHandle::new(task) }
    }
}

struct Followed {
    store: Arc<Store<Stored<u32, ()>>>,
    leadership: Leadership,
    _task: AbortOnDropHandle<Infallible>,
}

impl Followed {
    fn spec(&self, name: &str) -> Option<u32> {
        self.store.get(&Key::new("", name))?.spec.clone().ok()
    }

    async fn failure(&self) -> Failure {
        timeout(120 * SECOND, self.store.until(|health| health.failing.is_some())).await.unwrap();
        self.store.health().failing.unwrap().0
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_breaks_off_or_goes_silent_is_reported_and_listed_afresh_and_then_said_to_work() {
    let broken = || vec![Step::Wait(5), Step::BreakOff];
    let silent = || vec![Step::Wait(3600)];
    for (steps, noticed_after, words) in [(broken as fn() -> _, 5, "end of file"), (silent, 35, "no answer within")] {
        let script = Script::new(steps());
        assert!(script.bare_watcher().await.is_empty(), "kube says nothing of the fault or of its end");
        assert_eq!(script.lists(), 1, "kube resumes from its version");

        let (script, start) = (Script::new(steps()), Instant::now());
        let followed = script.follow();
        sleep(SECOND).await;
        // The server is restored to an older version.
        script.set_list(4, &[object("a", 3, 0)]);
        let failure = followed.failure().await;
        assert!(failure.to_string().contains(words), "{failure}");
        assert_eq!(start.elapsed().as_secs(), noticed_after);
        sleep(SECOND).await;
        assert!(followed.store.health().works());
        assert_eq!(followed.spec("a"), Some(0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_is_bounded() {
    let huge = || vec![event("ADDED", &object("huge", 11, "x".repeat(MAX_EVENT))), Step::Wait(30)];
    assert!(matches!(Script::new(huge()).bare_watcher().await[..], [Ok(Event::Apply(_))]), "kube takes any size");
    let followed = Script::new(huge()).follow();
    followed.failure().await;
    assert_eq!(followed.store.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_never_ends_is_given_up() {
    let script = Script::new(Vec::new());
    script.0.lock().list = json!({"metadata": {"continue": "more"}, "items": []});
    let followed = script.follow();
    assert!(followed.failure().await.to_string().contains("more than 2000 pages"));
    assert!(!followed.store.health().synced);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_at_once_or_sends_nonsense_fails_without_quoting_it() {
    for steps in [vec![], vec![Step::Send("secret\n".into())], vec![event("secret", &json!({}))]] {
        assert!(!Script::new(steps).follow().failure().await.to_string().contains("secret"));
    }
}

#[tokio::test(start_paused = true)]
async fn events_arrive_in_any_field_order_and_an_unreadable_object_is_present() {
    let object_first = format!("{{\"object\":{},\"type\":\"ADDED\"}}\n", object("b", 11, 2));
    let steps = vec![
        Step::Send(object_first),
        event("ADDED", &object("unreadable", 12, "no number")),
        event("DELETED", &object("a", 13, 1)),
        Step::Wait(30),
    ];
    let script = Script::new(steps);
    let followed = script.follow();
    sleep(300 * SECOND).await;
    assert_eq!((followed.spec("a"), followed.spec("b")), (None, Some(2)));
    assert!(followed.store.get(&Key::new("", "unreadable")).unwrap().spec.is_err());
    assert_eq!(script.lists(), 1, "a watch that the server ends in time is resumed");
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_is_listed_afresh_with_no_alarm() {
    let gone = json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"});
    let script = Script::new(vec![Step::Wait(5), event("ERROR", &gone)]);
    let followed = script.follow();
    timeout(60 * SECOND, followed.store.until(|health| health.failing.is_some())).await.unwrap_err();
    assert_eq!(script.lists(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_cache_counts_as_current_only_once_it_has_what_the_server_had() {
    let (edited, deleted) = (object("a", 11, 2), object("a", 12, 2));
    let steps = vec![Step::Wait(5), event("MODIFIED", &edited), Step::Wait(5), event("DELETED", &deleted)];
    let script = Script::new(steps);
    let followed = script.follow();
    sleep(SECOND).await;
    let replayed = Arc::new(Mutex::new(0));
    followed.store.route(&replayed, |replayed, _, old, _| *replayed.lock() += usize::from(old.is_none()));

    // Other kinds have moved the server's version on, so only the objects' own versions can tell.
    script.set_list(50, &[edited]);
    assert!(followed.leadership.caches_are_current().await);
    assert_eq!((followed.spec("a"), *replayed.lock()), (Some(2), 1));

    script.set_list(60, &[]);
    assert!(followed.leadership.caches_are_current().await);
    assert_eq!(followed.spec("a"), None);

    script.set_list(3, &[]);
    assert!(!followed.leadership.caches_are_current().await, "the server was restored");
}

#[tokio::test(start_paused = true)]
async fn slowed_clients_keep_a_watch_for_their_period_and_do_not_list_together_after_a_break() {
    let pace = Pace::default();
    pace.set(Some(80 * SECOND));
    let scripts: Vec<_> = (0..200).map(|_| Script::new(vec![Step::Wait(70), Step::BreakOff])).collect();
    let _followed: Vec<_> = scripts.iter().map(|script| script.follow_at(pace.clone())).collect();
    let relisted = || scripts.iter().filter(|script| script.lists() > 1).count();
    sleep(69 * SECOND).await;
    assert_eq!(relisted(), 0);
    sleep(11 * SECOND).await;
    assert!((50..150).contains(&relisted()), "{}", relisted());
    sleep(11 * SECOND).await;
    assert_eq!(relisted(), 200);
}

#[tokio::test(start_paused = true)]
async fn one_list_and_one_watch_fill_two_stores_by_a_label() {
    let boxed = |name, version, value: &str| {
        let mut object = object(name, version, 1);
        object["metadata"]["labels"] = json!({"box": value});
        object
    };
    let (moved, deleted) = (event("MODIFIED", &boxed("a", 11, "in")), event("DELETED", &boxed("b", 12, "in")));
    let script = Script::new(vec![Step::Wait(5), moved, deleted, Step::Wait(5), Step::BreakOff]);
    script.set_list(10, &[boxed("a", 7, "out"), boxed("b", 8, "in"), boxed("c", 9, "neither")]);
    let stores: [Arc<Store<Stored<u32, ()>>>; 2] = [Store::new(), Store::new()];
    let names = || stores.each_ref().map(|store| store.all().into_iter().map(|(key, _)| key.name).collect::<String>());
    let (first, second) = (Side { value: "out", store: &*stores[0] }, Side { value: "in", store: &*stores[1] });
    let (split, rest) = (Split { label: "box", first, second }, Rest::from_client(script.client()));
    let observe = async {
        sleep(SECOND).await;
        assert_eq!(names(), ["a", "b"]);
        sleep(5 * SECOND).await;
        assert_eq!((script.lists(), names()), (1, ["", "a"].map(str::to_owned)));
        for is_failing in [true, false] {
            for store in &stores {
                timeout(60 * SECOND, store.until(|health| health.failing.is_some() == is_failing)).await.unwrap();
            }
        }
        assert_eq!((script.lists(), names()), (2, ["a", "b"].map(str::to_owned)));
    };
    tokio::select! {
        () = observe => {}
        never = follow_split(&split, &rest, Path::all::<ConfigMap>(), TIMING) => match never {},
    }
}
