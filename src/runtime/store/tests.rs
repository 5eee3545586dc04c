use parking_lot::Mutex;

use super::*;

struct Version(u64);

impl Cached for Version {
    fn read(json: &str) -> Self {
        Self(Head::of(json).version())
    }
}

fn object(name: &str, version: u64) -> String {
    format!(r#"{{"metadata":{{"name":"{name}","resourceVersion":"{version}"}}}}"#)
}

fn event(store: &Store<Version>, name: &str, version: u64, exists: bool) {
    let json = object(name, version);
    store.observe(&Head::of(&json), exists.then_some(&json));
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
    assert!(store.state.read().entries.is_empty());
}

#[test]
fn a_relist_reports_what_vanished_and_accepts_older_versions() {
    let store = Store::<Version>::new();
    event(&store, "gone", 50, true);
    store.keep(object("restored", 60).as_bytes()).unwrap();
    let changes = Arc::new(Mutex::new(Vec::new()));
    let log = changes.clone();
    store.on_change(move |key, _, new| log.lock().push((key.name.clone(), new.map(|version| version.0))));
    let mut list = store.begin_list();
    store.listed(&mut list, &object("restored", 7));
    store.end_list(list, 10);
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
    assert!(store.check_size().is_ok());
    event(&store, "b", 101, true);
    assert!(store.check_size().is_err());
    event(&store, "a", 102, false);
    assert!(store.check_size().is_ok());
    store.end_list(store.begin_list(), 103);
    assert_eq!(store.usage(""), Usage::default());
}
