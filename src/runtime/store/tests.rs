use parking_lot::Mutex;

use super::*;

struct Version(u64);

impl Cached for Version {
    fn read(json: &str) -> Self {
        Self(Header::of(json).version())
    }
}

fn object(name: &str, version: u64) -> String {
    format!(r#"{{"metadata":{{"name":"{name}","resourceVersion":"{version}"}}}}"#)
}

fn event(store: &Store<Version>, name: &str, version: u64, exists: bool) {
    let json = object(name, version);
    if exists {
        store.watch_applied(&Header::of(&json), &json).unwrap();
    } else {
        store.watch_deleted(&Header::of(&json));
    }
}

fn relist(store: &Store<Version>, objects: &[(&str, u64)], list_version: u64) {
    let mut list = store.begin_list();
    for (name, version) in objects {
        let json = object(name, *version);
        store.add_listed(&mut list, &Header::of(&json), &json).unwrap();
    }
    store.end_list(list, list_version);
}

fn held(store: &Store<Version>, name: &str) -> Option<u64> {
    store.get(&Key::new("", name)).map(|version| version.0)
}

#[test]
fn a_late_event_does_not_undo_our_write() {
    let store = Store::new();
    store.keep(object("a", 9).as_bytes()).unwrap();
    event(&store, "a", 5, true);
    event(&store, "a", 6, false);
    assert_eq!(held(&store, "a"), Some(9));
}

#[test]
fn only_a_watch_event_counts_as_the_very_next_version() {
    let (store, steps) = (Store::<Version>::new(), Arc::new(Mutex::new(Vec::new())));
    let heard = steps.clone();
    store.on_watch_event(move |_, old, new| heard.lock().push([old, new].map(|version| version.unwrap().0)));
    relist(&store, &[("a", 1)], 1);
    event(&store, "a", 2, true);
    store.keep(object("a", 4).as_bytes()).unwrap();
    for version in 3..=5 {
        event(&store, "a", version, true);
    }
    relist(&store, &[("a", 8)], 8);
    assert_eq!(*steps.lock(), [[1, 2], [4, 5]]);
}

#[test]
fn a_late_answer_does_not_bring_back_what_the_watch_saw_deleted() {
    let store = Store::new();
    event(&store, "a", 5, true);
    event(&store, "a", 6, false);
    store.keep(object("a", 5).as_bytes()).unwrap();
    assert_eq!(held(&store, "a"), None);
}

#[test]
fn a_late_change_does_not_undo_our_delete() {
    let store = Store::new();
    store.keep(object("a", 5).as_bytes()).unwrap();
    store.evict_if(&Key::new("", "a"), |_| true);
    for earlier_change in [5, 6] {
        event(&store, "a", earlier_change, true);
        assert_eq!(held(&store, "a"), None);
    }
    event(&store, "a", 7, false);
    assert!(store.contents.read().entries.is_empty());
}

#[test]
fn a_relist_reports_what_vanished_and_accepts_older_versions() {
    let store = Store::<Version>::new();
    event(&store, "gone", 50, true);
    store.keep(object("restored", 60).as_bytes()).unwrap();
    let changes = Arc::new(Mutex::new(Vec::new()));
    let log = changes.clone();
    store.on_change(move |key, _, new| log.lock().push((key.name.clone(), new.map(|version| version.0))));
    relist(&store, &[("restored", 7)], 10);
    assert_eq!(*changes.lock(), [("restored".to_owned(), Some(7)), ("gone".to_owned(), None)]);
}

#[test]
fn a_write_made_during_a_list_outlives_it() {
    let store = Store::<Version>::new();
    let list = store.begin_list();
    store.keep(object("a", 11).as_bytes()).unwrap();
    store.end_list(list, 10);
    assert_eq!(held(&store, "a"), Some(11));
}

#[test]
fn usage_follows_every_change_and_a_limit_is_noticed() {
    let store = Store::<Version>::new();
    store.limit_to(Usage { objects: 1, bytes: 1 << 20 });
    event(&store, "a", 5, true);
    store.keep(object("a", 100).as_bytes()).unwrap();
    assert_eq!(store.usage(""), Usage { objects: 1, bytes: object("a", 100).len() });
    let second = object("b", 101);
    assert!(store.watch_applied(&Header::of(&second), &second).is_err());
    event(&store, "a", 102, false);
    event(&store, "b", 103, true);
    relist(&store, &[], 104);
    assert_eq!(store.usage(""), Usage::default());
}

#[test]
fn an_index_follows_events_own_writes_and_relists_before_listeners_run() {
    let store = Store::<Version>::new();
    event(&store, "a", 1, true);
    let by_parity = store.index(|_, version| vec![version.0 % 2]);
    let index = by_parity.clone();
    store.on_change(move |key, _, new| {
        for parity in [0, 1] {
            assert_eq!(index.keys(&parity).contains(key), new.is_some_and(|new| new.0 % 2 == parity));
        }
    });
    let odd = || by_parity.get(&1).into_iter().map(|(key, version)| (key.name, version.0)).collect::<Vec<_>>();
    assert_eq!(odd(), [("a".to_owned(), 1)]);
    event(&store, "a", 2, true);
    store.keep(object("b", 3).as_bytes()).unwrap();
    event(&store, "b", 5, true);
    assert_eq!(odd(), [("b".to_owned(), 5)]);
    store.evict_if(&Key::new("", "b"), |_| true);
    assert_eq!(odd(), []);
    relist(&store, &[("c", 7)], 8);
    assert_eq!((odd(), by_parity.keys(&0)), (vec![("c".to_owned(), 7)], vec![]));
    event(&store, "c", 9, false);
    assert_eq!(odd(), []);
}

#[test]
fn a_namespace_holds_its_own_objects_but_none_that_we_deleted() {
    let store = Store::<Version>::new();
    for (namespace, name) in [("x", "b"), ("y", "a"), ("x", "a"), ("x", "deleted")] {
        let json = format!(r#"{{"metadata":{{"namespace":"{namespace}","name":"{name}","resourceVersion":"1"}}}}"#);
        store.keep(json.as_bytes()).unwrap();
    }
    store.evict_if(&Key::new("x", "deleted"), |_| true);
    let keys: Vec<_> = store.in_namespace("x").into_iter().map(|(key, _)| key).collect();
    assert_eq!(keys, [Key::new("x", "a"), Key::new("x", "b")]);
}
