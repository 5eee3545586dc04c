//! The server's etcd: the present objects, and the changes that led to them.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use super::kinds::Kind;

/// Well above 1, which fedsync sends as a resourceVersion that no object has.
const FIRST_VERSION: u64 = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub kind: &'static Kind,
    /// Empty for a cluster-wide object.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(plural: &str, namespace: &str, name: &str) -> Self {
        Self { kind: Kind::named(plural), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Sorts as etcd's keys do.
    pub fn path(&self) -> String {
        [&self.kind.plural, "/", &self.namespace, "/", &self.name].concat()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind.name, self.namespace, self.name)
    }
}

/// One version of an object.
pub struct Object {
    pub key: Key,
    value: Value,
    /// An answer and several watches send the same text, so it is made once.
    text: OnceLock<String>,
}

impl Object {
    pub fn new(key: &Key, value: Value) -> Arc<Self> {
        Arc::new(Self { key: key.clone(), value, text: OnceLock::new() })
    }

    pub fn text(&self) -> &str {
        self.text.get_or_init(|| serde_json::to_string(&self.value).unwrap())
    }

    pub fn to_value(&self) -> Value {
        self.value.clone()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap()
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self["metadata"]["finalizers"].as_array().is_some_and(|all| all.iter().any(|finalizer| finalizer == name))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

/// A create has no `old`, and a delete no `new`.
#[derive(Clone)]
pub struct Change {
    pub key: Key,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    pub version: u64,
}

#[derive(Clone)]
pub struct Storage {
    /// Makes this server's UIDs differ from every other's.
    name: String,
    /// By [`Key::path`].
    objects: BTreeMap<String, Arc<Object>>,
    /// One for each version after `compacted`.
    changes: Vec<Change>,
    compacted: u64,
}

impl Storage {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), objects: BTreeMap::new(), changes: Vec::new(), compacted: FIRST_VERSION }
    }

    pub fn version(&self) -> u64 {
        self.compacted + self.changes.len() as u64
    }

    pub fn next_uid(&self) -> String {
        format!("{}-{}", self.name, self.version() + 1)
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(&key.path())
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    pub fn of_kind(&self, kind: &Kind) -> impl Iterator<Item = &Arc<Object>> {
        // `0` is the character after `/`.
        self.objects.range(format!("{}/", kind.plural)..format!("{}0", kind.plural)).map(|(_, object)| object)
    }

    /// The CustomResourceDefinition of a custom kind, if it is installed.
    pub fn definition_of(&self, kind: &Kind) -> Option<&Arc<Object>> {
        self.objects.get(&["customresourcedefinitions//", kind.definition.as_ref()?].concat())
    }

    pub fn serves(&self, kind: &Kind) -> bool {
        kind.definition.is_none() || self.definition_of(kind).is_some()
    }

    /// Stores `value` under the next resourceVersion.
    pub fn put(&mut self, key: &Key, mut value: Value) -> Arc<Object> {
        let version = self.version() + 1;
        value["metadata"]["resourceVersion"] = version.to_string().into();
        let new = Object::new(key, value);
        let old = self.objects.insert(key.path(), new.clone());
        self.changes.push(Change { key: key.clone(), old, new: Some(new.clone()), version });
        new
    }

    /// Removes an object, whatever finalizers it has.
    pub fn remove(&mut self, key: &Key) {
        if let Some(old) = self.objects.remove(&key.path()) {
            let version = self.version() + 1;
            self.changes.push(Change { key: key.clone(), old: Some(old), new: None, version });
        }
    }

    /// `None` if some of them have been compacted away.
    pub fn changes_after(&self, version: u64) -> Option<&[Change]> {
        let skipped = usize::try_from(version.checked_sub(self.compacted)?).unwrap();
        Some(self.changes.get(skipped..).unwrap_or_default())
    }

    /// Forgets the changes so far.
    pub fn compact(&mut self) {
        self.compacted = self.version();
        self.changes.clear();
    }
}
