//! The objects made from the template and the fields around it.

use serde_json::{Value, json};

use super::{
    Draft, Input, Refusal, artifacts, manifest,
    merge::merge,
    placement::Assignment,
    pod::Additions,
    tree::{self, Map},
};
use crate::api::{Json, Purpose, Source, WorkloadKind, labels, names};

/// Leaves room for the hash that a Deployment adds to name its ReplicaSets.
const MAX_WORKLOAD_NAME: usize = 242;
const MAX_NAME: usize = 253;

pub(super) fn objects(input: &Input) -> Result<Vec<Draft>, Refusal> {
    let mut drafts = Vec::new();
    if let Some(template) = &input.spec.workload.template {
        for party in &input.placed.parties {
            drafts.extend(Role::new(input, party).objects(template)?);
        }
    }
    if input.spec.share_status {
        let manifest = object("v1", "ConfigMap", &parties_name(input.source), "data", Value::Null);
        drafts.push(Draft { purpose: Some(Purpose::Parties), ..Draft::new(manifest, "spec.shareStatus") });
    }
    for draft in &mut drafts {
        manifest::clean(&mut draft.manifest, &input.source.namespace)?;
    }
    Ok(drafts)
}

/// The labels that tell one party's pods from all others.
pub fn selector(source: &Source, role: &str) -> Map {
    let pairs = [(labels::INITIATOR, &*source.initiator), (labels::INSTANCE, &source.name), (labels::ROLE, role)];
    pairs.into_iter().map(|(key, value)| (key.to_owned(), names::label_value(value).into())).collect()
}

/// The name of a role's Deployment or Pod.
pub fn workload_name(instance: &str, role: &str) -> String {
    let name = if role == labels::MAIN_ROLE { instance.to_owned() } else { format!("{instance}-{role}") };
    names::fit(&name, MAX_WORKLOAD_NAME)
}

fn parties_name(source: &Source) -> String {
    names::fit(&format!("{}-parties", source.name), MAX_NAME)
}

/// A Service's name is a DNS label that starts with a letter.
fn service_name(workload: &str) -> String {
    let starts_well = workload.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_well && !workload.contains('.') {
        return names::fit(workload, 63);
    }
    let mended = if starts_well { "" } else { "s-" }.chars().chain(workload.chars());
    let mended: String = mended.map(|c| if c == '.' { '-' } else { c }).take(52).collect();
    format!("{}-{}", mended.trim_end_matches('-'), names::hash(workload.as_bytes(), 10))
}

fn object(api_version: &str, kind: &str, name: &str, field: &str, content: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, field: content})
}

/// One party's objects, as they are gathered.
struct Role<'a> {
    input: &'a Input<'a>,
    party: &'a Assignment<'a>,
    /// The workload's name.
    name: String,
    selector: Map,
    pod: Additions,
    drafts: Vec<Draft>,
}

impl<'a> Role<'a> {
    fn new(input: &'a Input, party: &'a Assignment) -> Self {
        let selector = selector(input.source, party.entry.role());
        let name = workload_name(&input.source.name, party.entry.role());
        Self { input, party, name, selector, pod: Additions::default(), drafts: Vec::new() }
    }

    fn objects(mut self, template: &Json) -> Result<Vec<Draft>, Refusal> {
        let role = self.party.entry.role();
        let mut template = template.value();
        if let Some(patch) = &self.party.entry.template_patch {
            merge(tree::as_map(&mut template, "spec.template")?, patch.value())
                .map_err(|refusal| refusal.within(format!("party {}/{role}", self.input.placed.cluster)))?;
        }
        tree::drop_nulls(&mut template);
        let template = std::mem::take(tree::as_map(&mut template, "spec.template")?);

        let Input { source, placed, spec, .. } = *self.input;
        self.pod.set_env("FEDSYNC_INITIATOR", &source.initiator)?;
        self.pod.set_env("FEDSYNC_INSTANCE", &source.name)?;
        self.pod.set_env("FEDSYNC_CLUSTER", &placed.cluster)?;
        self.pod.set_env("FEDSYNC_ROLE", role)?;
        self.config();
        self.claims();
        if spec.share_status {
            self.pod.mount_config_map("fedsync-parties", &parties_name(source), "/etc/fedsync/parties");
        }
        artifacts::add(&spec.workload, &template, &mut self.pod)?;
        self.workload(template).map_err(|refusal| refusal.within("spec.template"))?;
        self.service();
        self.autoscaler();
        Ok(self.drafts)
    }

    fn push(&mut self, field: &str, purpose: Option<Purpose>, manifest: Value) {
        let role = self.party.entry.role();
        let draft = Draft::new(manifest, format!("spec.{field} for role {role}"));
        self.drafts.push(Draft { role: Some(role.to_owned()), purpose, ..draft });
    }

    fn config(&mut self) {
        let mut files = self.input.spec.workload.config.clone();
        files.extend(self.party.entry.config.clone());
        if !files.is_empty() {
            let name = names::fit(&format!("{}-config", self.name), MAX_NAME);
            self.pod.mount_config_map("fedsync-config", &name, "/etc/fedsync/config");
            self.push("config", None, object("v1", "ConfigMap", &name, "data", json!(files)));
        }
    }

    fn claims(&mut self) {
        for claim in &self.input.spec.workload.volume_claims {
            let name = names::fit(&format!("{}-{}", self.name, claim.name), MAX_NAME);
            self.pod.volumes.push(json!({"name": claim.name, "persistentVolumeClaim": {"claimName": name}}));
            self.pod.mounts.push(json!({"name": claim.name, "mountPath": claim.mount_path}));
            let spec = json!({
                "accessModes": if claim.access_modes.is_empty() { json!(["ReadWriteOnce"]) } else { json!(claim.access_modes) },
                "storageClassName": claim.storage_class_name,
                "resources": {"requests": {"storage": claim.size}},
            });
            self.push("volumeClaims", None, object("v1", "PersistentVolumeClaim", &name, "spec", spec));
        }
    }

    fn workload(&mut self, mut template: Map) -> Result<(), Refusal> {
        let workload = &self.input.spec.workload;
        std::mem::take(&mut self.pod).apply(&mut template)?;
        tree::map_at(&mut template, "metadata.labels")?.extend(self.selector.clone());
        let manifest = match workload.workload_kind {
            WorkloadKind::Deployment => {
                let spec = json!({
                    "replicas": self.party.replicas,
                    "selector": {"matchLabels": self.selector},
                    "strategy": workload.strategy,
                    "progressDeadlineSeconds": workload.progress_deadline_seconds,
                    "template": template,
                });
                object("apps/v1", "Deployment", &self.name, "spec", spec)
            }
            WorkloadKind::Pod => {
                if let Some(field) = ["apiVersion", "kind", "status"].iter().find(|f| template.contains_key(**f)) {
                    return Err(Refusal::invalid(format!("{field} is not a field of a pod template")));
                }
                tree::map_at(&mut template, "metadata")?.insert("name".into(), json!(self.name));
                template.extend([("apiVersion".into(), json!("v1")), ("kind".into(), json!("Pod"))]);
                template.into()
            }
        };
        self.push("template", Some(Purpose::Workload), manifest);
        Ok(())
    }

    fn service(&mut self) {
        let Some(service) = &self.input.spec.workload.service else { return };
        let mut spec = json!(service);
        if service.type_.as_deref() != Some("ExternalName") {
            for (key, value) in &self.selector {
                spec["selector"][key] = value.clone();
            }
        }
        self.push("service", None, object("v1", "Service", &service_name(&self.name), "spec", spec));
    }

    fn autoscaler(&mut self) {
        let Some(autoscaling) = &self.input.spec.workload.autoscaling else { return };
        let mut spec = json!(autoscaling);
        spec["scaleTargetRef"] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name});
        self.push("autoscaling", None, object("autoscaling/v2", "HorizontalPodAutoscaler", &self.name, "spec", spec));
    }
}
