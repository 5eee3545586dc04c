//! What the user asks for, in terms that owe nothing to the product's decisions.

use std::collections::BTreeMap;

use fedsync::api::InstanceDeploymentSpec;
use serde_json::json;

use crate::object::{Content, Kind};

pub const MEMBERS: [&str; 2] = ["bob", "carol"];
pub const BOB: usize = 0;
pub const CAROL: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Eu,
    Gpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parties {
    #[default]
    Bob,
    Carol,
    Both,
    Labelled(Label),
}

/// What runs on a member.
pub type Holding = BTreeMap<Kind, Content>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wish {
    pub version: u8,
    pub replicas: u8,
    pub map: bool,
    pub claim: bool,
    pub parties: Parties,
    pub orphans: bool,
    pub deletes_claims: bool,
    pub staged: bool,
    pub suspended: bool,
}

/// All but `Place` switch between two or three values, so that repeating one comes back to an earlier spec.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Version,
    Scale,
    Map,
    Claim,
    Place(Parties),
    Orphan,
    DeleteClaims,
    Stage,
    Suspend,
}

impl Edit {
    /// An edit that is listed twice is twice as likely.
    pub const ALL: &[Self] = &[
        Self::Version,
        Self::Version,
        Self::Scale,
        Self::Map,
        Self::Map,
        Self::Claim,
        Self::Claim,
        Self::Place(Parties::Bob),
        Self::Place(Parties::Carol),
        Self::Place(Parties::Carol),
        Self::Place(Parties::Both),
        Self::Place(Parties::Labelled(Label::Eu)),
        Self::Orphan,
        Self::Orphan,
        Self::DeleteClaims,
        Self::Stage,
        Self::Suspend,
    ];
}

impl Wish {
    pub fn first() -> Self {
        Self { replicas: 1, map: true, ..Self::default() }
    }

    pub fn edited(mut self, edit: Edit) -> Self {
        match edit {
            Edit::Version => self.version ^= 1,
            Edit::Scale => self.replicas = (self.replicas + 1) % 3,
            Edit::Map => self.map ^= true,
            Edit::Claim => self.claim ^= true,
            Edit::Place(parties) => self.parties = parties,
            Edit::Orphan => self.orphans ^= true,
            Edit::DeleteClaims => self.deletes_claims ^= true,
            Edit::Stage => self.staged ^= true,
            Edit::Suspend => self.suspended ^= true,
        }
        self
    }

    /// The part that a revision records.
    pub fn revision(self) -> Self {
        Self { version: self.version, map: self.map, claim: self.claim, parties: self.parties, ..Self::default() }
    }

    /// The part that a rendering depends on.
    pub fn rendering(self) -> Self {
        Self { replicas: self.replicas, deletes_claims: self.deletes_claims, ..self.revision() }
    }

    /// Whether the member is a party. `None` if that takes its labels, and its MemberCluster is missing.
    pub fn places(self, member: usize, labels: Option<&[Label]>) -> Option<bool> {
        match self.parties {
            Parties::Bob => Some(member == BOB),
            Parties::Carol => Some(member == CAROL),
            Parties::Both => Some(true),
            Parties::Labelled(label) => labels.map(|labels| labels.contains(&label)),
        }
    }

    pub fn has(self, kind: Kind) -> bool {
        match kind {
            Kind::Workload => true,
            Kind::Map => self.map,
            Kind::Claim => self.claim,
        }
    }

    pub fn holding(self) -> Holding {
        let content = |kind| Content {
            version: (kind != Kind::Claim).then(|| self.tag()),
            replicas: (kind == Kind::Workload).then_some(self.replicas.into()),
        };
        Kind::ALL.into_iter().filter(|kind| self.has(*kind)).map(|kind| (kind, content(kind))).collect()
    }

    fn tag(self) -> String {
        format!("v{}", self.version)
    }

    pub fn spec(self) -> InstanceDeploymentSpec {
        let object = |kind: Kind, field: &str, content| {
            let id = kind.id();
            json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": {"name": id.name}, field: content})
        };
        let map = self.map.then(|| object(Kind::Map, "data", json!({"version": self.tag()})));
        let claim = self.claim.then(|| object(Kind::Claim, "spec", json!({"volumeMode": "Block"})));
        let parties = match self.parties {
            Parties::Bob => json!([{"cluster": "bob"}]),
            Parties::Carol => json!([{"cluster": "carol"}]),
            Parties::Both => json!([{"cluster": "bob"}, {"cluster": "carol"}]),
            Parties::Labelled(label) => json!([{"selector": {"matchLabels": {format!("{label:?}"): "yes"}}}]),
        };
        let spec = json!({
            "template": {"spec": {"containers": [{"name": "app", "image": self.tag()}]}},
            "manifests": map.into_iter().chain(claim).collect::<Vec<_>>(),
            "replicas": self.replicas,
            "parties": parties,
            "deletionPolicy": if self.orphans { "Orphan" } else { "Delete" },
            "volumeClaimPolicy": if self.deletes_claims { "Delete" } else { "Retain" },
            "rollout": self.staged.then(|| json!({})),
            "suspend": self.suspended,
        });
        serde_json::from_value(spec).unwrap()
    }
}
