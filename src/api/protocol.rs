//! How an initiator and a member of different releases agree on what a mirror means.
//!
//! Protocol 2 is the last number. Whatever a member must newly obey is a [`Capability`]: the member reports those that
//! it has, and a mirror lists those that it needs.

use std::{borrow::Cow, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Json, names, schema::open_word};

/// The `spec.protocol` that every release reads.
pub const PROTOCOL: i32 = 1;
/// The `spec.protocol` of a mirror for a member that has [`Capability::Protocol2`].
pub const PROTOCOL_2: i32 = 2;

/// The fields of a mirror's spec that decide nothing about what the member applies or removes.
const OUTSIDE_THE_DIGEST: &[&str] = &[
    "digest",
    "serial",
    "revision",
    "instanceUid",
    "stage",
    "stranded",
    "peers",
    "propagatedAt",
    "pieceNames",
    "inventory",
];

/// Something that a member can do, and a member of an earlier release cannot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Capability {
    /// It reads mirrors of protocol 2.
    Protocol2,
    /// It puts objects in the namespace that they or `targetNamespace` name, where its policy allows that.
    OtherNamespaces,
    /// It fetches large content from ContentPieces.
    Pieces,
    /// It obeys `spec.ignore`.
    IgnoreRules,
    /// It obeys `spec.health`.
    HealthRules,
    /// It renders charts, where its policy allows that.
    Charts,
    /// It runs a chart's delete and rollback hooks, and obeys their delete policies.
    HelmHooks,
    /// It finds the objects that hold its own values in the mirror, beside a large share's pieces.
    InlineValues,
    /// It answers requests for logs, objects and Events, where its policy allows that.
    Inspect,
    /// A word from a newer release.
    #[serde(untagged)]
    Other(String),
}

impl Capability {
    /// The most that a mirror or a member lists.
    pub(crate) const MAX: usize = 64;
    /// Those of this release.
    const OWN: &'static [Self] = &[
        Self::Protocol2,
        Self::Charts,
        Self::Pieces,
        Self::IgnoreRules,
        Self::HealthRules,
        Self::OtherNamespaces,
        Self::HelmHooks,
        Self::Inspect,
        Self::InlineValues,
    ];

    /// A word of letters and digits that the schema takes. A member may be a stranger, and write anything.
    pub(crate) fn is_well_formed(&self) -> bool {
        let word = self.to_string();
        (1..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(word) => f.write_str(word),
            known => fmt::Debug::fmt(known, f),
        }
    }
}

impl JsonSchema for Capability {
    fn schema_name() -> Cow<'static, str> {
        "Capability".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        open_word(generator)
    }
}

/// What a member says of its fedsync in each heartbeat, as JSON in the annotation `fedsync.io/build`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Build {
    pub version: String,
    pub capabilities: Vec<Capability>,
    /// The heartbeat that this came with. A member that has gone back to a release with no capabilities renews the
    /// Lease and leaves the annotation as it is, so the annotation counts only while the two times are equal.
    pub renew_time: MicroTime,
}

impl Build {
    pub fn own(renew_time: MicroTime) -> Self {
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), capabilities: Capability::OWN.to_vec(), renew_time }
    }
}

/// What can be told of a mirror from its stored JSON, even if this release's types cannot hold its spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Envelope {
    protocol: Option<i64>,
    needs: Vec<Capability>,
    /// Under protocol 2: the digest of the spec as it is stored.
    pub stored_digest: Option<String>,
}

impl Envelope {
    /// `mirror` is a whole object, as an API server sent it.
    pub fn read(mirror: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Object {
            spec: Value,
        }
        let Object { spec } = serde_json::from_str(mirror).unwrap_or_default();
        let protocol = spec["protocol"].as_i64();
        let needs = Vec::deserialize(&spec["capabilities"]).unwrap_or_default();
        let stored_digest = (protocol == Some(PROTOCOL_2.into())).then(|| stored_digest(spec));
        Self { protocol, needs, stored_digest }
    }

    /// Why a member of this release must leave the mirror alone, if it must.
    pub fn unsupported(&self) -> Option<String> {
        const REMEDY: &str = "its admin must upgrade fedsync";
        if let Some(protocol) = self.protocol
            && ![PROTOCOL.into(), PROTOCOL_2.into()].contains(&protocol)
        {
            return Some(format!("the member speaks protocols {PROTOCOL} and {PROTOCOL_2}, not {protocol}: {REMEDY}"));
        }
        let lacking = self.needs.iter().filter(|needed| !Capability::OWN.contains(needed));
        let lacking: Vec<_> = lacking.map(Capability::to_string).collect();
        match lacking.as_slice() {
            [] => None,
            [one] => Some(format!("the member lacks the capability {one}: {REMEDY}")),
            several => Some(format!("the member lacks the capabilities {}: {REMEDY}", several.join(", "))),
        }
    }
}

/// The digest of protocol 2: a hash of the stored spec, with sorted keys and no white space. No type of fedsync's has a
/// part in it, so releases that know different fields still get the same one.
pub(super) fn stored_digest(mut spec: Value) -> String {
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|field, _| !OUTSIDE_THE_DIGEST.contains(&field.as_str()));
    }
    names::hash(Json::from(spec).text().as_bytes(), 32)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn envelope(spec: &Value) -> Envelope {
        Envelope::read(&json!({"spec": spec}).to_string())
    }

    #[test]
    fn the_digest_is_a_hash_of_the_stored_fields_in_sorted_order() {
        let spec = json!({"source": {"name": "web"}, "protocol": 2, "serial": 7, "digest": "any"});
        let expected = names::hash(br#"{"protocol":2,"source":{"name":"web"}}"#, 32);
        assert_eq!(envelope(&spec).stored_digest, Some(expected));
    }

    #[test]
    fn the_digest_covers_fields_that_this_release_does_not_know() {
        let plain = json!({"protocol": 2, "objects": [{"manifest": "{}"}]});
        let with_field = json!({"protocol": 2, "objects": [{"manifest": "{}", "fromTheFuture": true}]});
        let with_space = json!({"protocol": 2, "objects": [{"manifest": "{ }"}]});
        assert_ne!(envelope(&plain).stored_digest, envelope(&with_field).stored_digest);
        assert_ne!(envelope(&plain).stored_digest, envelope(&with_space).stored_digest);
    }

    #[test]
    fn what_the_member_lacks_is_named() {
        let cases = [
            (json!({"protocol": 1}), None),
            (json!({"protocol": 2, "capabilities": ["Protocol2"]}), None),
            (json!({"protocol": 3}), Some("not 3")),
            (json!({"protocol": 2, "capabilities": ["Protocol2", "Flight"]}), Some("the capability Flight:")),
            (json!({"protocol": 1, "capabilities": ["A", "B"], "removal": "Archive"}), Some("capabilities A, B:")),
        ];
        for (spec, words) in cases {
            let unsupported = envelope(&spec).unsupported();
            assert_eq!(unsupported.is_some(), words.is_some(), "{spec}");
            assert!(unsupported.unwrap_or_default().contains(words.unwrap_or_default()), "{spec}");
        }
    }
}
