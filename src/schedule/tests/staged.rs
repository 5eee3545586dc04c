//! Scenes with stages, and what people do to them.

use serde_json::{Value, json};

use super::scene::{Scene, in_region};
use crate::schedule::{Revision, RevisionState};

/// With the rest, those are three.
pub fn three_stages() -> Value {
    json!([
        {"name": "canary", "selector": in_region("canary"), "soak": "60s"},
        {"name": "prod", "selector": in_region("prod"), "approval": "Manual"},
    ])
}

pub fn rings() -> Scene {
    rings_with(json!({}), three_stages())
}

/// At rest on revision 1, which was delivered before the stages were added.
pub fn rings_with(fields: Value, stages: Value) -> Scene {
    let members = [("c1", "canary"), ("c2", "canary"), ("p1", "prod"), ("p2", "prod"), ("r1", "edge")];
    let mut spec = json!({"replicas": 1, "parties": [{"selector": {}}]});
    json_patch::merge(&mut spec, &fields);
    let mut scene = Scene::new(members, spec);
    scene.ends_rollouts = true;
    scene.edit(json!({"rollout": {"stages": stages}})).settle();
    scene
}

impl Scene {
    /// An edit of what runs.
    pub fn release(&mut self) -> &mut Self {
        self.revision = Revision { number: self.revision.number + 1, state: RevisionState::New, ..self.revision };
        self.edit(json!({}))
    }

    /// `fedsync rollback`, which gives that revision the next number.
    pub fn return_to(&mut self, earlier: i64) -> &mut Self {
        self.release();
        self.first_numbers.insert(self.revision.number, earlier);
        if self.revision.last_ended == Some(earlier) {
            self.revision.last_ended = Some(self.revision.number);
            self.revision.state = RevisionState::Proven;
        }
        self
    }

    /// What `autoRollback` does.
    pub fn fall_back(&mut self) -> &mut Self {
        self.revision.number = self.revision.last_ended.unwrap();
        self.revision.state = RevisionState::Fallback;
        self
    }

    /// Every share reads it.
    pub fn set_value(&mut self, cluster: &str, value: &str) -> &mut Self {
        self.member(cluster).values.insert("host".into(), value.into());
        self
    }

    /// `cluster=revision` for each mirror.
    pub fn revisions(&self) -> String {
        let mirrors = self.mirrors.iter().map(|(cluster, mirror)| format!("{cluster}={}", mirror.revision));
        mirrors.collect::<Vec<_>>().join(" ")
    }

    /// The clusters that have been sent this Secret, value or restart.
    pub fn having(&self, input: &str) -> String {
        let mirrors = self.mirrors.iter().filter(|(_, mirror)| mirror.digest.contains(input));
        mirrors.map(|(cluster, _)| cluster.as_str()).collect::<Vec<_>>().join(" ")
    }

    pub fn states(&self) -> String {
        self.last.stages.iter().map(|stage| format!("{}={}", stage.name, stage.state)).collect::<Vec<_>>().join(" ")
    }

    pub fn stage_of(&self, cluster: &str) -> String {
        self.last.record.get(cluster).unwrap().stage().unwrap().to_owned()
    }

    pub fn awaited(&self) -> Option<&str> {
        Some(&self.stored.as_ref()?.awaited_promotion.as_ref()?.message)
    }
}
