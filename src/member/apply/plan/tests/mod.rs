use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{memory::Memory, replicas::OverruledBy, *};
use crate::{
    api::{DeletionPolicy, Hook, HookEvent, MirrorObject, ObjectId, Outcome, Policy, Purpose, Window, labels},
    member::{
        admit::{desired::Desired, policy::Rules, target::Target},
        observe::{ended_jobs::EndedJob, objects::Observation, status},
        samples::{live, object, plain, spec, target},
    },
    render,
};

/// A member on which every step goes through.
#[derive(Default)]
struct Member {
    inbox: Option<InstanceMirrorSpec>,
    /// By `Kind/name`: what was applied, and what has happened to it since.
    objects: BTreeMap<String, (Desired, Value)>,
    held_by_others: BTreeSet<ObjectId>,
    autoscaled: Vec<ObjectId>,
    /// A webhook lowers any higher count to this.
    cap: Option<i32>,
    memory: Memory,
    /// The API server has not been asked about what is missing.
    has_cache_only: bool,
    /// No version becomes available, as it otherwise does at once.
    is_unwell: bool,
    is_promoted: bool,
    heirs: input::Heirs,
    now: Timestamp,
    windows: Vec<Window>,
}

impl Member {
    fn plan(&self, target: &Target) -> Plan {
        let see = |id: &ObjectId| match self.objects.get(&id.to_string()) {
            Some((object, since)) => Observed::Present(live(object, since.clone())),
            None if self.has_cache_only => Observed::NotCached,
            None => Observed::Absent,
        };
        let observation = Observation {
            objects: object_ids(target, self.inbox.as_ref()).into_iter().map(|id| (id.clone(), see(&id))).collect(),
            cluster_wide: BTreeSet::new(),
            held_by_others: self.held_by_others.clone(),
            autoscaled: Some(self.autoscaled.clone()),
            ..Observation::default()
        };
        let mut memory = self.memory.clone();
        if !self.is_unwell {
            memory.note_available(target.spec);
        }
        let policy = Policy { namespaces: vec!["risk".into()], windows: self.windows.clone(), ..Policy::default() };
        plan(&Input {
            target,
            accepted: self.inbox.as_ref(),
            observation: &observation,
            rules: Rules { initiator: "hq", policy: &policy },
            memory: &memory,
            heirs: &self.heirs,
            is_promoted: self.is_promoted,
            now: self.now,
        })
    }

    /// Carries out one plan. Returns whether it had no steps, and in words its problem if so, or else its writes:
    /// `+` for an apply, `#` for a relabelling, `-` for a delete and `~` for a release.
    fn round(&mut self, target: &Target) -> (bool, Vec<String>) {
        let Plan { steps, problem, .. } = self.plan(target);
        let is_last = steps.is_empty();
        let mut words = Vec::new();
        if is_last {
            words.extend(problem.map(|problem| problem.message));
        }
        for step in steps {
            match step {
                Step::Record(spec) => self.inbox = Some(*spec),
                Step::DeleteRecord => self.inbox = None,
                Step::Apply(apply) => {
                    let (id, mut manifest) = (&apply.id, apply.manifest.clone());
                    if let Some((count, cap)) = status::replicas(&manifest).zip(self.cap) {
                        manifest["spec"]["replicas"] = count.min(cap).into();
                    }
                    let stored = Desired::from_stored(&MirrorObject::new(manifest), &target.identity).unwrap();
                    self.memory.note_applied(&apply, &live(&stored, json!({})));
                    self.objects.insert(id.to_string(), (stored, json!({})));
                    words.push(format!("+{id}"));
                }
                Step::Relabel { id, .. } => {
                    self.change(&id.to_string(), json!({}));
                    words.push(format!("#{id}"));
                }
                Step::Delete { id, .. } => words.extend(self.objects.remove(&id.to_string()).map(|_| format!("-{id}"))),
                Step::Release { id, .. } => {
                    words.extend(self.objects.remove(&id.to_string()).map(|_| format!("~{id}")))
                }
                read => panic!("{read:?} asks for what is known"),
            }
        }
        (is_last, words)
    }

    fn run_in(&mut self, mode: Mode, spec: &InstanceMirrorSpec) -> Vec<String> {
        let (target, mut all) = (target(spec, mode), Vec::new());
        for _ in 0..20 {
            let (is_last, words) = self.round(&target);
            all.extend(words);
            if is_last {
                if !self.is_unwell {
                    self.memory.note_available(spec);
                }
                return all;
            }
        }
        panic!("no end after {all:?}")
    }

    fn run(&mut self, spec: &InstanceMirrorSpec) -> Vec<String> {
        self.run_in(Mode::Converge, spec)
    }

    /// Someone on the member merges `since` over what was applied.
    fn change(&mut self, id: &str, since: Value) {
        self.objects.get_mut(id).unwrap().1 = since;
    }

    fn end(&mut self, job: &str, how: &str) {
        self.change(job, json!({"status": {"conditions": [{"type": how, "status": "True"}]}}));
    }
}

/// A hook as a chart writes it.
fn annotated(id: &str, events: &str, delete_policy: &str, release: &str) -> MirrorObject {
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-delete-policy": delete_policy});
    let hook = object(id, json!({"metadata": {"annotations": annotations}}));
    let events = render::hooks::listed_events(&render::hooks::event_names(&hook.manifest.value()).unwrap());
    MirrorObject { hook: Some(Hook { events, weight: 0, release: release.into() }), ..hook }
}

const NOTHING: [&str; 0] = [];

mod causes;
mod deleting;
mod dropping;
mod hooks;
mod jobs;
mod scaling;
mod shared;

#[test]
fn removal_goes_in_reverse_and_spares_what_holds_data() {
    let all = ["CustomResourceDefinition/a", "Namespace/a", "PersistentVolumeClaim/a", "Deployment/a", "Widget/a"];
    let (spec, mut member) = (spec(all.map(plain)), Member::default());
    assert_eq!(member.run(&spec), all.map(|id| format!("+{id}")));
    let removed =
        ["-Widget/a", "-Deployment/a", "~PersistentVolumeClaim/a", "~CustomResourceDefinition/a", "~Namespace/a"];
    assert_eq!(member.run(&spec.tombstone(DeletionPolicy::Delete)), removed);
    assert_eq!(member.inbox, None);
}

#[test]
fn only_deployments_may_go_before_their_tombstone_is_recorded() {
    let cases = [
        (&["Deployment/a", "PersistentVolumeClaim/a"][..], DeletionPolicy::Delete, true),
        (&["Deployment/a"], DeletionPolicy::Orphan, false),
        (&["Deployment/a", "Job/a"], DeletionPolicy::Delete, false),
        (&["Deployment/a", "Widget/a"], DeletionPolicy::Delete, false),
        (&["ConfigMap/a"], DeletionPolicy::Delete, false),
    ];
    for (ids, removal, may_wait) in cases {
        let (spec, mut member) = (spec(ids.iter().map(|id| plain(id))), Member::default());
        assert!(!member.plan(&target(&spec, Mode::Converge)).record_may_wait);
        member.run(&spec);
        let tombstone = spec.tombstone(removal);
        let plan = member.plan(&target(&tombstone, Mode::Converge));
        assert_eq!((matches!(plan.steps[0], Step::Record(_)), plan.record_may_wait), (true, may_wait), "{ids:?}");
        member.objects.remove("Deployment/a");
        assert!(!member.plan(&target(&tombstone, Mode::Converge)).record_may_wait, "{ids:?}");
    }
}

#[test]
fn a_tombstone_that_was_acted_on_is_recorded_before_anything_is_put_back() {
    let (running, mut member) = (spec([plain("Deployment/a")]), Member::default());
    member.run(&running);
    let mut steps = member.plan(&target(&running.tombstone(DeletionPolicy::Delete), Mode::Converge)).steps;
    let record = steps[0].clone();
    member.memory.put_off_record(&mut steps);
    assert!(matches!(steps[..], [Step::Delete { .. }]));
    member.objects.clear();
    // The link is suspended, or the offer has gone, or the instance has been created again.
    for mode in [Mode::Repair, Mode::Converge] {
        assert_eq!(member.plan(&target(&running, mode)).steps, std::slice::from_ref(&record));
    }
    member.memory.note_answered(&record);
    assert_eq!(member.run(&running), ["+Deployment/a"]);
}

#[test]
fn a_frozen_version_writes_nothing_and_a_repair_removes_nothing() {
    let mut member = Member::default();
    member.run(&spec([plain("ConfigMap/a"), plain("ConfigMap/b")]));
    let next = spec([plain("ConfigMap/a"), plain("ConfigMap/c")]);
    assert_eq!(member.run_in(Mode::Frozen(Problem::waiting("a rule")), &next), ["a rule"]);
    assert_eq!(member.run_in(Mode::Repair, &next), ["+ConfigMap/c"]);
    assert_eq!(member.run(&next), ["-ConfigMap/b"]);
}

#[test]
fn a_repair_gives_what_a_newer_version_wrote_only_its_label_back() {
    let version = |value| spec([object("ConfigMap/a", json!({"data": {"key": value}}))]);
    let mut member = Member::default();
    member.run(&version("old"));
    let recorded = member.inbox.clone();
    member.run(&version("new"));
    member.inbox = recorded;
    assert_eq!(member.run_in(Mode::Repair, &version("old")), NOTHING);
    member.change("ConfigMap/a", json!({"metadata": {"labels": {labels::INITIATOR: null}}}));
    assert_eq!(member.run_in(Mode::Repair, &version("old")), ["#ConfigMap/a"]);
}

#[test]
fn nothing_is_decided_until_a_failed_write_has_been_read_back() {
    let (running, mut member) = (spec([plain("ConfigMap/a")]), Member::default());
    let first = member.plan(&target(&running, Mode::Converge)).steps;
    let tombstone = running.tombstone(DeletionPolicy::Delete);
    let (removal, id) = (target(&tombstone, Mode::Converge), ObjectId::of(&running.objects[0].manifest.value()));
    assert_eq!(first.len(), 2);
    for (write, read) in first.iter().zip([Step::ReadRecord, Step::Read(id)]) {
        member.memory.note_failed(write);
        member.memory.note_failed(&read);
        assert_eq!(member.plan(&removal).steps, std::slice::from_ref(&read));
        member.memory.note_answered(&read);
        member.memory.note_answered(write);
        assert_eq!(member.plan(&removal), Plan::default());
    }
}

#[test]
fn the_end_of_an_object_that_no_watch_shows_is_polled_for() {
    let running = spec([plain("Deployment/a")]);
    for next in [running.tombstone(DeletionPolicy::Delete), running.clone()] {
        for (label, retry) in [(json!("hq"), false), (Value::Null, true)] {
            let mut member = Member::default();
            member.run(&running);
            let going = json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "labels": {labels::INITIATOR: label}});
            member.change("Deployment/a", json!({"metadata": going}));
            assert_eq!(member.plan(&target(&next, Mode::Converge)).retry, retry, "{label} {:?}", next.removal);
        }
    }
}
