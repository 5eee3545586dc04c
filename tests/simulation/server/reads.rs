//! Gets, lists and watches.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::{
    kinds::Kind,
    refusal::Refusal,
    request::Request,
    selector::Selector,
    storage::{Change, Key, Object, Storage},
};

const METADATA_API: &str = "meta.k8s.io/v1";

/// The object as an answer shows it: whole, or its metadata alone.
pub fn shown(object: &Object, request: &Request) -> String {
    if request.wants_only_metadata { metadata_of(object) } else { object.text().to_owned() }
}

fn metadata_of(object: &Object) -> String {
    let metadata = serde_json::to_string(&object["metadata"]).unwrap();
    format!(r#"{{"apiVersion":"{METADATA_API}","kind":"PartialObjectMetadata","metadata":{metadata}}}"#)
}

pub fn get(storage: &Storage, key: &Key, request: &Request) -> Result<String, Refusal> {
    let object = storage.get(key).ok_or_else(|| Refusal::not_found(key))?;
    Ok(shown(object, request))
}

/// The objects that a list or a watch asks for.
struct Scope {
    kind: &'static Kind,
    namespace: String,
    selector: Selector,
    wants_only_metadata: bool,
}

impl Scope {
    fn new(kind: &'static Kind, namespace: &str, request: &Request) -> Self {
        let wants_only_metadata = request.wants_only_metadata;
        Self { kind, namespace: namespace.to_owned(), selector: Selector::of(request), wants_only_metadata }
    }

    fn contains(&self, object: &Object) -> bool {
        object.key.kind.plural == self.kind.plural
            && (self.namespace.is_empty() || object.key.namespace == self.namespace)
            && self.selector.matches(object)
    }

    /// The `apiVersion` and `kind` of what is sent.
    fn type_sent(&self) -> (&str, &str) {
        if self.wants_only_metadata {
            (METADATA_API, "PartialObjectMetadata")
        } else {
            (&self.kind.api_version, &self.kind.name)
        }
    }

    fn list_item(&self, object: &Object) -> String {
        if self.wants_only_metadata {
            return metadata_of(object);
        }
        if self.kind.definition.is_some() {
            return object.text().to_owned();
        }
        // In a list of a built-in kind, the items do not say what they are.
        let mut item = object.to_value();
        item.as_object_mut().unwrap().retain(|field, _| field != "apiVersion" && field != "kind");
        serde_json::to_string(&item).unwrap()
    }
}

/// One page. Every page of a list shows the objects as they were at the time of the first.
pub fn list(storage: &Storage, kind: &'static Kind, namespace: &str, request: &Request) -> Result<String, Refusal> {
    let scope = Scope::new(kind, namespace, request);
    let (version, last_sent) = match request.parameter("continue").and_then(|token| token.split_once('-')) {
        Some((version, path)) => (version.parse().unwrap(), path),
        None => (storage.version(), ""),
    };
    let mut objects = objects_at(storage, kind, version)?;
    objects.retain(|path, object| path.as_str() > last_sent && scope.contains(object));

    let limit = request.parameter("limit").map_or(usize::MAX, |limit| limit.parse().unwrap());
    let items: Vec<_> = objects.values().take(limit).map(|object| scope.list_item(object)).collect();
    let token = match objects.keys().nth(limit - 1) {
        Some(last) if objects.len() > limit => format!(r#","continue":"{version}-{last}""#),
        _ => String::new(),
    };
    let (api_version, kind) = scope.type_sent();
    let metadata = format!(r#"{{"resourceVersion":"{version}"{token}}}"#);
    Ok(format!(
        r#"{{"apiVersion":"{api_version}","kind":"{kind}List","metadata":{metadata},"items":[{}]}}"#,
        items.join(",")
    ))
}

fn objects_at(storage: &Storage, kind: &Kind, version: u64) -> Result<BTreeMap<String, Arc<Object>>, Refusal> {
    let mut objects: BTreeMap<_, _> = storage.of_kind(kind).map(|object| (object.key.path(), object.clone())).collect();
    let later = storage.changes_after(version).ok_or_else(Refusal::expired)?;
    for change in later.iter().rev() {
        match &change.old {
            Some(old) => objects.insert(change.key.path(), old.clone()),
            None => objects.remove(&change.key.path()),
        };
    }
    Ok(objects)
}

/// An open watch. It is a position in the storage's changes, which whoever holds it moves on.
pub struct Watch {
    scope: Scope,
    /// Everything up to this version has been sent.
    position: u64,
    allows_bookmarks: bool,
}

impl Watch {
    pub fn new(kind: &'static Kind, namespace: &str, request: &Request) -> Self {
        let version = request.parameter("resourceVersion").filter(|version| *version != "0");
        let version = version.expect("the simulated server starts a watch only from the version of a list");
        Self {
            scope: Scope::new(kind, namespace, request),
            position: version.parse().unwrap(),
            allows_bookmarks: request.parameter("allowWatchBookmarks") == Some("true"),
        }
    }

    /// Whether the changes that it would send next are no longer known. It then ends with [`Self::expiry`].
    pub fn has_expired(&self, storage: &Storage) -> bool {
        storage.changes_after(self.position).is_none()
    }

    /// Moves past the changes that do not concern it, and says whether there is one that does.
    pub fn has_event(&mut self, storage: &Storage) -> bool {
        for change in storage.changes_after(self.position).unwrap_or_default() {
            if change.old.iter().chain(&change.new).any(|object| self.scope.contains(object)) {
                return true;
            }
            self.position = change.version;
        }
        false
    }

    /// The next event, as a line of JSON.
    pub fn next_event(&mut self, storage: &Storage) -> Option<String> {
        if !self.has_event(storage) {
            return None;
        }
        let change = storage.changes_after(self.position)?.first()?;
        self.position = change.version;
        Some(self.event_for(change))
    }

    /// An object that starts or stops matching the selector is added or deleted, as far as the watch can tell.
    fn event_for(&self, change: &Change) -> String {
        let old = change.old.as_ref().filter(|old| self.scope.contains(old));
        let new = change.new.as_ref().filter(|new| self.scope.contains(new));
        let (event, object) = match (old, new) {
            (None, Some(new)) => ("ADDED", new.clone()),
            (Some(_), Some(new)) => ("MODIFIED", new.clone()),
            (Some(old), None) => {
                let mut last_seen = old.to_value();
                last_seen["metadata"]["resourceVersion"] = change.version.to_string().into();
                ("DELETED", Object::new(&change.key, last_seen))
            }
            (None, None) => unreachable!("the change was found to concern the watch"),
        };
        if self.scope.wants_only_metadata { line(event, &metadata_of(&object)) } else { line(event, object.text()) }
    }

    /// Tells the client how far the watch has got, so that it can resume from there. `None` if it has not asked.
    pub fn bookmark(&self) -> Option<String> {
        if !self.allows_bookmarks {
            return None;
        }
        let (api_version, kind) = self.scope.type_sent();
        let metadata = json!({"resourceVersion": self.position.to_string()});
        Some(line("BOOKMARK", &format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}","metadata":{metadata}}}"#)))
    }

    /// Tells the client that it has to list again.
    pub fn expiry() -> String {
        line("ERROR", &Refusal::expired().to_status().to_string())
    }
}

fn line(event: &str, object: &str) -> String {
    format!("{{\"type\":\"{event}\",\"object\":{object}}}\n")
}
