//! One version of an instance: how it is drawn, its spec, and the objects that it should lead to.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};

use super::chart::ChartVersion;
use crate::{
    api::{Approval, RenderOn},
    testbed::chart_server::ChartServer,
};

/// All three are members, and the first is also the initiator.
pub const CLUSTERS: [&str; 3] = ["alice", "bob", "carol"];
/// The one member of the first stage, and the label that puts it there.
pub const CANARY: &str = "bob";
pub const CANARY_LABEL: (&str, &str) = ("ring", "canary");
pub const CANARY_SOAK: Duration = Duration::from_secs(3);
/// The stage of the other members.
pub const GATED_STAGE: &str = "prod";
/// The ConfigMaps that an instance may have beside its Deployment.
const CONFIG_MAPS: [&str; 3] = ["a", "b", "c"];

/// An object on one member. With an instance's name, it stands for that instance's party there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OnMember {
    pub member: &'static str,
    pub name: String,
}

impl OnMember {
    pub fn new(member: &'static str, name: &str) -> Self {
        Self { member, name: name.to_owned() }
    }
}

/// What all versions of an instance have in common, even across a deletion.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    /// With one, the objects come from the chart, which is rendered there.
    pub chart: Option<RenderOn>,
    /// With one, the rollout has stages, and this opens the second.
    pub gate: Option<Approval>,
    /// The replicas are divided, and others stand in for a member in trouble.
    pub fails_over: bool,
}

impl Style {
    const PLAIN: Self = Self { chart: None, gate: None, fails_over: false };
    /// The instances have these in turn. A chart has no replicas that fedsync could divide.
    const MIX: [Self; 10] = [
        Self::PLAIN,
        Self { fails_over: true, ..Self::PLAIN },
        Self { chart: Some(RenderOn::Member), ..Self::PLAIN },
        Self { gate: Some(Approval::Automatic), ..Self::PLAIN },
        Self { gate: Some(Approval::Manual), fails_over: true, ..Self::PLAIN },
        Self { chart: Some(RenderOn::Initiator), ..Self::PLAIN },
        Self { gate: Some(Approval::Automatic), fails_over: true, ..Self::PLAIN },
        Self { chart: Some(RenderOn::Member), gate: Some(Approval::Manual), ..Self::PLAIN },
        Self { fails_over: true, ..Self::PLAIN },
        Self::PLAIN,
    ];

    /// The names and styles of so many instances.
    pub fn mix(instances: usize) -> Vec<(String, Self)> {
        (0..instances).map(|index| format!("i{index}")).zip(Self::MIX.into_iter().cycle()).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub style: Style,
    pub members: BTreeSet<&'static str>,
    pub config_maps: BTreeSet<&'static str>,
    pub image_tag: u32,
    /// On each member, while all are well.
    pub replicas: i32,
    /// It means nothing without a chart.
    pub chart_version: ChartVersion,
}

impl Version {
    pub fn random(style: Style, rng: &mut Rng) -> Self {
        let mut members: BTreeSet<_> = (0..rng.usize(1..=2)).filter_map(|_| rng.choice(CLUSTERS)).collect();
        // A gate holds nothing back while the first stage is empty, so that is the rarer case.
        if style.gate.is_some() && rng.u8(..4) > 0 {
            members.insert(CANARY);
        }
        let mut config_maps = BTreeSet::new();
        for config_map in CONFIG_MAPS {
            if rng.bool() {
                config_maps.insert(config_map);
            }
        }
        Self { style, members, config_maps, image_tag: rng.u32(..), replicas: 1, chart_version: ChartVersion::First }
    }

    /// One replica on each member, with failover.
    pub fn steady() -> Self {
        Self {
            style: Style { fails_over: true, ..Style::PLAIN },
            members: CLUSTERS.into(),
            config_maps: BTreeSet::new(),
            image_tag: 1,
            replicas: 1,
            chart_version: ChartVersion::First,
        }
    }

    /// The next version, or `None` for a deletion.
    pub fn changed(&self, rng: &mut Rng) -> Option<Self> {
        let other = Self::random(self.style, rng);
        let mut next = self.clone();
        match rng.u8(..10) {
            0..2 if self.style.chart.is_some() => next.chart_version = self.chart_version.other(),
            0..3 => next.image_tag = other.image_tag,
            3 => next.replicas = (self.replicas + 1) % 3,
            4..6 => next.config_maps = other.config_maps,
            6..8 => next.members = other.members,
            _ => return None,
        }
        // A gate is judged by the images that get past it, so other objects come with another image.
        if self.style.gate.is_some() && next.config_map_suffixes() != self.config_map_suffixes() {
            next.image_tag = other.image_tag;
        }
        Some(next)
    }

    pub fn image(&self) -> String {
        format!("app:{}", self.image_tag)
    }

    pub fn spec(&self, instance: &str, charts: &ChartServer) -> Value {
        let mut spec = match self.style.chart {
            Some(render_on) => json!({"chart": {
                "ref": charts.url(&self.chart_version.file()),
                "renderOn": render_on,
                "values": {"image": self.image(), "replicas": self.replicas, "configMaps": self.config_maps},
            }}),
            None => {
                let manifest = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
                json!({
                    "template": {"spec": {"containers": [{"name": "app", "image": self.image()}]}},
                    "replicas": self.replicas,
                    "manifests": self.config_map_names(instance).map(manifest).collect::<Vec<_>>(),
                })
            }
        };
        spec["bulkRemovalDelay"] = json!("2s");
        spec["parties"] = self.members.iter().map(|member| json!({"cluster": member})).collect();
        if self.style.fails_over {
            spec["replicas"] = json!(self.members.iter().map(|_| self.replicas).sum::<i32>());
            spec["replicaMode"] = json!("Divided");
            spec["failover"] = json!({"after": "1s", "returnAfter": "1s"});
        }
        if let Some(approval) = self.style.gate {
            let (key, value) = CANARY_LABEL;
            let soak = format!("{}s", CANARY_SOAK.as_secs());
            spec["rollout"] = json!({"stages": [
                {"name": "canary", "selector": {"matchLabels": {key: value}}, "soak": soak},
                {"name": GATED_STAGE, "selector": {}, "approval": approval},
            ]});
        }
        spec
    }

    fn config_map_suffixes(&self) -> BTreeSet<&'static str> {
        let mut suffixes = self.config_maps.clone();
        if self.style.chart.is_some() {
            suffixes.insert(self.chart_version.own_config_map());
        }
        suffixes
    }

    fn config_map_names(&self, instance: &str) -> impl Iterator<Item = String> {
        self.config_map_suffixes().into_iter().map(move |suffix| format!("{instance}-{suffix}"))
    }

    /// Its objects on each of its members. The Deployment has the instance's own name.
    pub fn objects(&self, instance: &str) -> BTreeSet<OnMember> {
        let mut objects = BTreeSet::new();
        for member in &self.members {
            objects.insert(OnMember::new(member, instance));
            objects.extend(self.config_map_names(instance).map(|name| OnMember { member, name }));
        }
        objects
    }

    /// Every object that any version could have on this one's members.
    pub fn possible_objects(&self, instance: &str) -> BTreeSet<OnMember> {
        let fullest = |chart_version| Self { config_maps: CONFIG_MAPS.into(), chart_version, ..self.clone() };
        ChartVersion::ALL.into_iter().flat_map(|chart_version| fullest(chart_version).objects(instance)).collect()
    }

    /// The objects that some other version has, on the members where this one does without them. Behind a gate, a
    /// member that joins later can get this version too.
    pub fn absent_objects(&self, instance: &str) -> BTreeSet<OnMember> {
        let mut reach = self.clone();
        if self.style.gate.is_some() {
            reach.members = CLUSTERS.into();
        }
        &reach.possible_objects(instance) - &reach.objects(instance)
    }
}
