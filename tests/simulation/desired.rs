//! What the user asks for, in terms that owe nothing to the product's decisions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::cast::{Content, INSTANCE, Member, OPERATOR, Part};

/// A label that a MemberCluster may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Eu,
    Gpu,
    /// It puts a member in the first stage.
    Canary,
}

pub type Labels = BTreeSet<Label>;

impl Label {
    pub const ALL: [Self; 3] = [Self::Eu, Self::Gpu, Self::Canary];

    /// Its value is always `yes`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Eu => "eu",
            Self::Gpu => "gpu",
            Self::Canary => "canary",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parties {
    #[default]
    Bob,
    Carol,
    Both,
    /// Both, with twice `replicas` divided between them, and each standing in for the other.
    Divided,
    Labelled(Label),
}

/// How long the stage `canary` soaks.
pub const SOAK_SECONDS: i64 = 5;

/// The approval of the stage `prod`, which has every member that is no canary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Automatic,
    Manual,
}

/// What goes through the stages: the objects, at any scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub version: u8,
    has_config_map: bool,
    has_claim: bool,
}

impl Release {
    pub fn of(contents: &Contents) -> Self {
        Self {
            version: contents[&Part::Deployment].version.trim_start_matches('v').parse().unwrap(),
            has_config_map: contents.contains_key(&Part::ConfigMap),
            has_claim: contents.contains_key(&Part::Claim),
        }
    }
}

/// A set of the instance's objects, each in some version.
pub type Contents = BTreeMap<Part, Content>;

/// What becomes of an object that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Delete,
    Release,
}

/// The instance's spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Desired {
    pub version: u8,
    pub replicas: u8,
    pub has_config_map: bool,
    pub has_claim: bool,
    pub parties: Parties,
    pub orphans: bool,
    pub deletes_claims: bool,
    pub takes_turns: bool,
    /// With one, the rollout has stages.
    pub gate: Option<Gate>,
    pub is_suspended: bool,
    pub depends_on_operator: bool,
}

/// All but `Place` and `Stages` switch between two or three values, so that repeating one comes back to an earlier spec.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Version,
    Scale,
    ConfigMap,
    Claim,
    Place(Parties),
    Orphan,
    DeleteClaims,
    Turns,
    Stages(Gate),
    Suspend,
    Depend,
}

impl Default for Desired {
    fn default() -> Self {
        Self {
            version: 0,
            replicas: 1,
            has_config_map: true,
            has_claim: false,
            parties: Parties::Bob,
            orphans: false,
            deletes_claims: false,
            takes_turns: false,
            gate: None,
            is_suspended: false,
            depends_on_operator: false,
        }
    }
}

impl Desired {
    pub fn edited(mut self, edit: Edit) -> Self {
        match edit {
            Edit::Version => self.version = (self.version + 1) % 2,
            Edit::Scale => self.replicas = (self.replicas + 1) % 3,
            Edit::ConfigMap => self.has_config_map = !self.has_config_map,
            Edit::Claim => self.has_claim = !self.has_claim,
            Edit::Place(parties) => self.parties = parties,
            Edit::Orphan => self.orphans = !self.orphans,
            Edit::DeleteClaims => self.deletes_claims = !self.deletes_claims,
            Edit::Turns => self.takes_turns = !self.takes_turns,
            Edit::Stages(gate) => self.gate = Some(gate),
            Edit::Depend => self.depends_on_operator = !self.depends_on_operator,
            Edit::Suspend => self.is_suspended = !self.is_suspended,
        }
        self
    }

    /// Whether the member is a party. `None` if that takes its labels, and its MemberCluster is missing.
    pub fn places(self, member: Member, labels: Option<&Labels>) -> Option<bool> {
        match self.parties {
            Parties::Bob => Some(member == Member::Bob),
            Parties::Carol => Some(member == Member::Carol),
            Parties::Both | Parties::Divided => Some(true),
            Parties::Labelled(label) => labels.map(|labels| labels.contains(&label)),
        }
    }

    pub fn has(self, part: Part) -> bool {
        match part {
            Part::Deployment => true,
            Part::ConfigMap => self.has_config_map,
            Part::Claim => self.has_claim,
        }
    }

    pub fn release(self) -> Release {
        Release::of(&self.contents())
    }

    /// This spec with the objects of an `earlier` one.
    pub fn with_release_of(self, earlier: Self) -> Self {
        Self { version: earlier.version, has_config_map: earlier.has_config_map, has_claim: earlier.has_claim, ..self }
    }

    pub fn fails_over(self) -> bool {
        self.parties == Parties::Divided
    }

    /// Whether a party may be given these objects. Under failover, its count has a promise of its own.
    pub fn allows(self, contents: &Contents) -> bool {
        if self.fails_over() { differ_only_in_scale(&self.contents(), contents) } else { self.contents() == *contents }
    }

    /// Whether `contents` are its objects, with more replicas than a party's own.
    pub fn is_exceeded_by(self, contents: &Contents) -> bool {
        Release::of(contents) == self.release() && contents[&Part::Deployment].replicas > Some(self.replicas.into())
    }

    /// What each party should run.
    pub fn contents(self) -> Contents {
        let parts = Part::ALL.into_iter().filter(|part| self.has(*part));
        parts.map(|part| (part, self.content(part))).collect()
    }

    pub fn content(self, part: Part) -> Content {
        match part {
            Part::ConfigMap => Content { version: format!("v{}", self.version), replicas: None },
            Part::Deployment => Content { version: format!("v{}", self.version), replicas: Some(self.replicas.into()) },
            Part::Claim => Content { version: "standard".to_owned(), replicas: None },
        }
    }

    /// What becomes of an object that an edit drops.
    pub fn removal_when_dropped(self, part: Part) -> Removal {
        if part == Part::Claim && !self.deletes_claims { Removal::Release } else { Removal::Delete }
    }

    /// What becomes of an object when the whole instance leaves its member.
    pub fn removal_when_leaving(self, part: Part) -> Removal {
        if self.orphans { Removal::Release } else { self.removal_when_dropped(part) }
    }

    pub fn spec(self) -> Value {
        let own_manifests = [Part::ConfigMap, Part::Claim].into_iter().filter(|part| self.has(*part));
        let manifests: Vec<_> = own_manifests.map(|part| manifest(part, &self.content(part).version)).collect();
        let parties = match self.parties {
            Parties::Bob => json!([{"cluster": "bob"}]),
            Parties::Carol => json!([{"cluster": "carol"}]),
            Parties::Both | Parties::Divided => json!([{"cluster": "bob"}, {"cluster": "carol"}]),
            Parties::Labelled(label) => json!([{"selector": {"matchLabels": {label.key(): "yes"}}}]),
        };
        let mut spec = json!({
            "template": pod_template(&self.content(Part::Deployment).version),
            "manifests": manifests,
            "replicas": self.replicas,
            "parties": parties,
            "bulkRemovalDelay": "5s",
            "deletionPolicy": if self.orphans { "Orphan" } else { "Delete" },
            "volumeClaimPolicy": if self.deletes_claims { "Delete" } else { "Retain" },
            "suspend": self.is_suspended,
        });
        if self.fails_over() {
            spec["replicas"] = json!(2 * self.replicas);
            spec["replicaMode"] = json!("Divided");
            spec["failover"] = json!({"after": "20s", "returnAfter": "10s"});
        }
        if self.depends_on_operator {
            spec["dependsOn"] = json!([{"name": OPERATOR}]);
        }
        if let Some(gate) = self.gate {
            let canaries = json!({"matchLabels": {Label::Canary.key(): "yes"}});
            spec["rollout"] = json!({"stages": [
                {"name": "canary", "selector": canaries, "soak": format!("{SOAK_SECONDS}s")},
                {"name": "prod", "selector": {}, "approval": format!("{gate:?}")},
            ]});
        } else if self.takes_turns {
            // In a merge patch, an empty map would leave the stages of the last spec.
            spec["rollout"] = json!({"stages": []});
        }
        spec
    }
}

/// Whether two sets of objects are the same but for the number of replicas.
pub fn differ_only_in_scale(a: &Contents, b: &Contents) -> bool {
    let versions = |contents: &Contents| -> Vec<_> {
        contents.iter().map(|(part, content)| (*part, content.version.clone())).collect()
    };
    versions(a) == versions(b)
}

/// A plain object of that kind, under the instance's name.
pub fn manifest(part: Part, version: &str) -> Value {
    let kind = part.key().kind;
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": INSTANCE}});
    match part {
        Part::ConfigMap => object["data"] = json!({"version": version}),
        Part::Deployment => object["spec"] = json!({"replicas": 1, "template": pod_template(version)}),
        Part::Claim => object["spec"] = json!({"volumeAttributesClassName": version}),
    }
    object
}

fn pod_template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}
