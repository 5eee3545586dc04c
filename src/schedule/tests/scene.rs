//! One instance and its members over time. Each decision is carried out on mirrors, and members answer when told to.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::samples::{UID, fleet, inputs, spec, workload};
use crate::{
    api::{InstanceMirrorSpec, InstanceMirrorStatus, MirrorObject, Phase, Promotion, Reason, Schedule, Scheduling},
    schedule::{
        Action, Decision, Delivered, Dependencies, Dependency, Dependent, Dependents, Fleet, Health, Hearing, Inputs,
        Member, Placed, Previous, Reach, Revision, RevisionState, Running, ShareChange, Standing, Versions, moves,
        schedule, version_name,
    },
};

#[derive(Clone)]
pub struct Scene {
    pub spec: Value,
    generation: i64,
    decided_for: Option<i64>,
    pub revision: Revision,
    pub fleet: Fleet,
    pub mirrors: BTreeMap<String, InstanceMirrorSpec>,
    pub reports: BTreeMap<String, InstanceMirrorStatus>,
    /// Merged over what a member would report of each party if all were well.
    faults: BTreeMap<String, Value>,
    pub stored: Option<Schedule>,
    pub promotions: Vec<Promotion>,
    /// How many instances each relabelled member loses.
    pub deselected: usize,
    /// How the instance `operator` is doing on each cluster. With none, this one does not depend on it.
    pub dependency: BTreeMap<String, Standing>,
    pub present_numbers: BTreeMap<i64, i64>,
    /// The clusters where another instance depends on this one.
    pub dependents_on: Vec<&'static str>,
    /// For each revision that the spec has returned to, the number that it had at first.
    pub first_numbers: BTreeMap<i64, i64>,
    /// The entries of the parties that earlier revisions did not have.
    pub new_entries: Vec<usize>,
    /// Stands for the data of what it propagates.
    pub secret: &'static str,
    /// Whether a revision is proven once its rollout has ended, as the status would make it.
    pub ends_rollouts: bool,
    pub now: i64,
    pub listening_since: i64,
    pub last: Decision,
    /// The reason of each move so far.
    pub moves: Vec<Reason>,
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn in_region(region: &str) -> Value {
    json!({"matchLabels": {"region": region}})
}

impl Scene {
    /// At rest, on revision 1.
    pub fn new<'a>(members: impl IntoIterator<Item = (&'a str, &'a str)>, mut spec: Value) -> Self {
        spec["template"] = json!({});
        let mut scene = Self {
            spec,
            generation: 1,
            decided_for: None,
            revision: Revision { number: 1, state: RevisionState::Proven, last_ended: Some(1) },
            fleet: fleet(members),
            mirrors: BTreeMap::new(),
            reports: BTreeMap::new(),
            faults: BTreeMap::new(),
            stored: None,
            promotions: Vec::new(),
            deselected: 1,
            dependency: BTreeMap::new(),
            present_numbers: BTreeMap::new(),
            dependents_on: Vec::new(),
            first_numbers: BTreeMap::new(),
            new_entries: Vec::new(),
            secret: "",
            ends_rollouts: false,
            now: 10_000,
            listening_since: 0,
            last: Decision::default(),
            moves: Vec::new(),
        };
        scene.settle();
        scene
    }

    pub fn edit(&mut self, patch: Value) -> &mut Self {
        json_patch::merge(&mut self.spec, &patch);
        self.generation += 1;
        self
    }

    pub fn new_revision(&mut self) -> &mut Self {
        let number = self.revision.number + 1;
        self.revision = Revision { number, state: RevisionState::New, last_ended: Some(1) };
        self.edit(json!({}))
    }

    pub fn member(&mut self, name: &str) -> &mut Member {
        self.fleet.get_mut(name).unwrap()
    }

    pub fn join(&mut self, name: &str, region: &str) -> &mut Self {
        self.fleet.insert(name.to_owned(), fleet([(name, region)]).get(name).unwrap().clone());
        self
    }

    pub fn relabel(&mut self, name: &str, region: &str) -> &mut Self {
        self.member(name).labels.insert("region".into(), region.into());
        self
    }

    pub fn set(&mut self, name: &str, scheduling: Scheduling) -> &mut Self {
        self.member(name).scheduling = scheduling;
        self
    }

    pub fn silence(&mut self, name: &str) -> &mut Self {
        self.member(name).reach = Reach::Lost(Some(Time(at(self.now))));
        self.member(name).heard_since = None;
        self
    }

    pub fn hear(&mut self, name: &str) -> &mut Self {
        self.member(name).reach = Reach::Fresh;
        self.member(name).heard_since = Some(at(self.now));
        self
    }

    /// Null mends it.
    pub fn fault(&mut self, name: &str, party: Value) -> &mut Self {
        self.faults.insert(name.to_owned(), party);
        self
    }

    pub fn promote(&mut self) -> &mut Self {
        let hash = self.stored.as_ref().unwrap().awaited_promotion.as_ref().unwrap().hash.clone();
        self.promotions.push(Promotion { hash, ..Promotion::default() });
        self
    }

    /// Loses the instance's status.
    pub fn forget(&mut self) -> &mut Self {
        (self.stored, self.decided_for) = (None, None);
        self
    }

    /// Comes to rest, lets time pass, and comes to rest again.
    pub fn wait(&mut self, seconds: i64) -> &mut Self {
        self.settle();
        self.now += seconds;
        self.settle()
    }

    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..20 {
            let before = (self.mirrors.clone(), self.reports.clone(), self.stored.clone());
            self.run().report();
            if before == (self.mirrors.clone(), self.reports.clone(), self.stored.clone()) {
                return self;
            }
        }
        panic!("it does not come to rest: {} {}", self.spec, json!(self.stored));
    }

    /// One decision, and its writes.
    pub fn run(&mut self) -> &mut Self {
        let decision = self.decide();
        let stored = decision.record.to_stored();
        let moved = moves(&self.stored.clone().unwrap_or_default(), &stored, &self.fleet);
        self.moves.extend(moved.iter().map(|moved| moved.reason));
        self.write(&decision);
        if self.ends_rollouts && decision.rollout.has_ended {
            (self.revision.state, self.revision.last_ended) = (RevisionState::Proven, Some(self.revision.number));
        }
        (self.stored, self.decided_for, self.last) = (Some(stored), Some(self.generation), decision);
        self
    }

    fn decide(&self) -> Decision {
        let spec = spec(self.spec.clone());
        let revisions = self.renderable(&spec);
        let version = version_name(&self.first_number(self.revision.number).to_string(), Some(self.secret), &spec);
        let running = self.mirrors.iter().map(|(cluster, mirror)| {
            (cluster.as_str(), Running { spec: Some(mirror), report: self.reports.get(cluster), is_promoted: false })
        });
        let previous = Previous::recover(self.decided_for, self.stored.as_ref(), running);
        let dependencies = self.dependencies();
        let inputs = Inputs {
            dependencies: &dependencies,
            generation: self.generation,
            revision: self.revision,
            versions: Versions { current: &version, revisions: &revisions },
            promotions: &self.promotions,
            deselected_from: &|_| self.deselected,
            hearing: Hearing { since: at(self.listening_since), notices_within: Duration::from_secs(57) },
            now: at(self.now),
            ..inputs(&spec, &self.fleet, &previous)
        };
        let mut placement = inputs.place().unwrap();
        let dependent = |cluster: &&str| {
            (
                (*cluster).to_owned(),
                vec![Dependent { name: "app".into(), is_leaving: false, is_in_other_namespace: false }],
            )
        };
        placement.wait_for_dependents(|| Dependents(self.dependents_on.iter().map(dependent).collect()));
        let this = placement.on_this_revision().into_iter().map(|placed| (placed, self.revision.number));
        let mut clusters: Vec<_> = this.collect();
        for earlier in &revisions {
            clusters.extend(placement.on_earlier_revision(earlier).into_iter().map(|placed| (placed, earlier.number)));
        }
        let shares: Vec<_> = clusters.iter().map(|(placed, revision)| self.compare(placed, *revision)).collect();
        schedule(&inputs, placement, &clusters.iter().map(|(placed, _)| placed).zip(&shares).collect::<Vec<_>>())
    }

    fn dependencies(&self) -> Dependencies<'static> {
        let mut dependencies =
            Dependencies { present_numbers: self.present_numbers.clone(), ..Dependencies::default() };
        if !self.dependency.is_empty() {
            let standings = self.dependency.clone();
            let on = Box::new(move |cluster: &str| standings[cluster].clone());
            dependencies.instances.push(Dependency { name: "operator".into(), on });
        }
        dependencies
    }

    fn compare(&self, placed: &Placed, revision: i64) -> ShareChange {
        if let Err(problem) = self.fleet.admit(&placed.cluster, "risk") {
            return ShareChange::Blocked(problem);
        }
        let roles: Vec<_> = placed.parties.iter().map(|party| party.entry.role()).collect();
        let objects: Vec<_> = placed.parties.iter().map(|party| workload(party.entry.role(), party.replicas)).collect();
        let (mirror, report) = (self.mirrors.get(&placed.cluster), self.reports.get(&placed.cluster));
        let Some(mirror) = mirror else { return ShareChange::Changed };
        if !self.has_share(&placed.cluster, revision) || mirror.roles != roles {
            return ShareChange::Changed;
        }
        let health = match report.filter(|report| report.is_about(mirror)).map(|report| report.phase) {
            Some(Phase::Available) => Health::Available,
            Some(Phase::Failed) => Health::Failed("it fails".to_owned()),
            _ => Health::Progressing,
        };
        let delivered = Delivered { revision: mirror.revision, health, available_since: None };
        if mirror.objects == objects { ShareChange::Unchanged(delivered) } else { ShareChange::Rescaled(delivered) }
    }

    fn write(&mut self, decision: &Decision) {
        for cluster in decision.record.clusters() {
            let old = self.mirrors.get(&cluster.name).cloned();
            let mut new = old.clone().unwrap_or_default();
            match cluster.action {
                Action::Deliver | Action::DeliverEarlier(_) => {
                    if !self.has_share(&cluster.name, cluster.revision.unwrap()) {
                        (new.revision, new.digest) = (cluster.revision.unwrap(), self.other_inputs(&cluster.name));
                        new.instance_uid = Some(UID.to_owned());
                        new.stage = cluster.stage().map(str::to_owned);
                    }
                    new.roles = cluster.parties.iter().map(|party| party.role.clone()).collect();
                    new.objects = cluster.parties.iter().map(|party| workload(&party.role, party.replicas)).collect();
                }
                Action::ScaleOnly(_) if old.is_some() => {
                    for (role, object) in new.roles.iter().zip(&mut new.objects) {
                        *object = cluster.party(role).map_or(object.clone(), |party| workload(role, party.replicas));
                    }
                }
                Action::Remove => {
                    self.mirrors.remove(&cluster.name);
                    self.reports.remove(&cluster.name);
                    continue;
                }
                _ => continue,
            }
            if old.as_ref() != Some(&new) {
                new.serial += 1;
                self.mirrors.insert(cluster.name.clone(), new);
            }
        }
    }

    /// Each member that is heard reports on its mirror.
    pub fn report(&mut self) -> &mut Self {
        for (cluster, mirror) in self.mirrors.iter().filter(|(cluster, _)| self.fleet.is_fresh(cluster)) {
            let parties = counts(mirror).map(|(role, count)| {
                let mut party =
                    json!({"role": role, "phase": "Available", "replicas": count, "availableReplicas": count});
                if let Some(fault) = self.faults.get(cluster).filter(|fault| !fault.is_null()) {
                    json_patch::merge(&mut party, fault);
                }
                party
            });
            let parties: Vec<_> = parties.collect();
            let report = json!({"serial": mirror.serial, "digest": mirror.digest, "phase": parties[0]["phase"], "parties": parties});
            self.reports.insert(cluster.clone(), serde_json::from_value(report).unwrap());
        }
        self
    }

    /// `cluster=replicas` for each party that has a mirror, by name.
    pub fn runs(&self) -> String {
        let parties = self.mirrors.iter().flat_map(|(cluster, mirror)| {
            counts(mirror)
                .map(move |(role, count)| format!("{}={count}", crate::schedule::slot::party_name(cluster, role)))
        });
        parties.collect::<Vec<_>>().join(" ")
    }

    pub fn clusters(&self) -> Vec<String> {
        self.mirrors.keys().cloned().collect()
    }

    /// The replicas that members have reported as available, and that their mirrors still ask for.
    pub fn serving(&self) -> i32 {
        let parties =
            self.mirrors.iter().flat_map(|(cluster, mirror)| counts(mirror).map(move |party| (cluster, party)));
        let serving = parties.filter_map(|(cluster, (role, count))| {
            Some(
                self.reports
                    .get(cluster)?
                    .parties
                    .iter()
                    .find(|party| party.role == role)?
                    .available_replicas
                    .min(count),
            )
        });
        serving.sum()
    }

    /// What the record adds to a cluster's row.
    pub fn notes(&self, cluster: &str) -> String {
        let cluster = self.last.record.get(cluster).unwrap();
        let notes = cluster.parties.iter().flat_map(|party| &party.notes).map(|note| note.message.as_str());
        cluster.hold().map(|hold| hold.message.as_str()).into_iter().chain(notes).collect::<Vec<_>>().join("; ")
    }
}

pub fn counts(mirror: &InstanceMirrorSpec) -> impl Iterator<Item = (&str, i32)> {
    let count = |object: &MirrorObject| object.manifest.value()["spec"]["replicas"].as_i64().unwrap_or(1);
    mirror
        .roles
        .iter()
        .zip(&mirror.objects)
        .map(move |(role, object)| (role.as_str(), count(object).try_into().unwrap()))
}

pub fn starting() -> Value {
    json!({"phase": "Progressing", "availableReplicas": 0})
}

pub fn failing() -> Value {
    json!({"phase": "Failed", "reason": "ProgressDeadlineExceeded", "availableReplicas": 0})
}
