//! Adds variables and volumes to a user's pod template, and leaves every other field as it was written.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Refusal, check_bytes,
    tree::{self, Map},
};

/// What the instance's other fields add to its template.
#[derive(Default)]
pub struct Additions {
    /// For every container of the template.
    pub env: Vec<Value>,
    /// For every container of the template.
    pub mounts: Vec<Value>,
    pub volumes: Vec<Value>,
    /// Runs before the template's own.
    pub init_container: Option<Value>,
}

impl Additions {
    pub fn set_env(&mut self, name: &str, value: &str) -> Result<(), Refusal> {
        if self.env.iter().any(|variable| variable["name"] == name) {
            return Err(Refusal::invalid(format!("the variable {name:?} is set twice")));
        }
        self.env.push(json!({"name": name, "value": literal(value)}));
        Ok(())
    }

    /// Mounts a whole ConfigMap, which is what lets the kubelet update its files in running pods.
    pub fn mount_config_map(&mut self, volume: &str, config_map: &str, path: &str) {
        self.volumes.push(json!({"name": volume, "configMap": {"name": config_map}}));
        self.mounts.push(json!({"name": volume, "mountPath": path, "readOnly": true}));
    }

    pub fn apply(self, template: &mut Map) -> Result<(), Refusal> {
        let spec = tree::map_at(template, "spec")?;
        let each: usize = self.env.iter().chain(&self.mounts).map(|added| tree::measure(added).1).sum();
        for field in ["initContainers", "containers"] {
            if !spec.contains_key(field) {
                continue;
            }
            let containers = tree::list_at(spec, field, "spec")?;
            check_bytes(containers.len().saturating_mul(each))?;
            for (index, container) in containers.iter_mut().enumerate() {
                let place = format!("spec.{field}[{index}]");
                self.add_to_container(tree::as_map(container, &place)?, &place)?;
            }
        }
        for volume in self.volumes {
            let volumes = tree::list_at(spec, "volumes", "spec")?;
            if volumes.iter().any(|other| other["name"] == volume["name"]) {
                let name = &volume["name"];
                return Err(Refusal::invalid(format!(
                    "spec.volumes: fedsync adds a volume {name}, so rename this one"
                )));
            }
            volumes.push(volume);
        }
        if let Some(container) = self.init_container {
            tree::list_at(spec, "initContainers", "spec")?.insert(0, container);
        }
        Ok(())
    }

    fn add_to_container(&self, container: &mut Map, place: &str) -> Result<(), Refusal> {
        let env = tree::list_at(container, "env", place)?;
        let own: HashSet<_> = env.iter().map(|variable| &variable["name"]).collect();
        let added: Vec<_> = self.env.iter().filter(|variable| !own.contains(&variable["name"])).cloned().collect();
        // First, because $(NAME) sees only the variables above it.
        env.splice(..0, added);
        for mount in &self.mounts {
            let mounts = tree::list_at(container, "volumeMounts", place)?;
            match mounts.iter().find(|other| folder(other) == folder(mount)) {
                None => mounts.push(mount.clone()),
                // The user's way of mounting a claim, perhaps read-only or with a subPath.
                Some(other) if other["name"] == mount["name"] && !self.mounts.contains(other) => {}
                Some(other) if other == mount => {}
                Some(other) => {
                    let (first, second, path) = (&other["name"], &mount["name"], &mount["mountPath"]);
                    return Err(Refusal::invalid(format!(
                        "{place}.volumeMounts: the volumes {first} and {second} are both mounted at {path}"
                    )));
                }
            }
        }
        Ok(())
    }
}

fn folder(mount: &Value) -> &str {
    tree::text(mount, "/mountPath").trim_end_matches('/')
}

/// What to write in a variable or an argument so that Kubernetes' `$(NAME)` expansion gives back `text`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
