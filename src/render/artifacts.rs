//! Artifacts: an init container for downloads, and mounts for `pvc://`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    Refusal,
    placement::is_subdomain,
    pod::{Additions, literal},
    tree::Map,
};
use crate::api::{Artifact, Workload};

const DEFAULT_IMAGE: &str = "curlimages/curl:8.16.0";

/// Takes a URL, a file and a SHA-256 (or nothing) for each download. It prints no URL, which may hold a signature.
const SCRIPT: &str = r#"set -eu
while [ $# -gt 0 ]; do
  part="${2%/*}/.fedsync-download"
  printf 'downloading %s\n' "$2"
  curl --fail --silent --show-error --location --globoff --proto =http,https --proto-redir =http,https \
    --connect-timeout 30 --speed-limit 1 --speed-time 120 --retry 2 --url "$1" --output "$part"
  [ -z "$3" ] || sha256sum <"$part" | {
    read -r sum _
    [ "$sum" = "$3" ] || { printf 'the sha256 of %s is %s, not %s\n' "$2" "$sum" "$3" >&2; exit 1; }
  }
  mv "$part" "$2"
  shift 3
done
"#;

/// The downloads of one pod.
#[derive(Default)]
struct Downloads {
    /// Folder to volume. Downloads into one folder share it.
    volumes: BTreeMap<String, String>,
    files: BTreeSet<String>,
    arguments: Vec<String>,
}

pub fn add(workload: &Workload, template: &Map, pod: &mut Additions) -> Result<(), Refusal> {
    let spec = template.get("spec").unwrap_or(&Value::Null);
    let mut downloads = Downloads::default();
    for (index, artifact) in workload.artifacts.iter().enumerate() {
        let volume = format!("fedsync-artifact-{index}");
        let path = match artifact.url.split_once("://") {
            Some(("pvc", rest)) => mount_claim(artifact, rest, volume, workload, spec, pod),
            Some(("http" | "https", rest)) => downloads.add(artifact, rest, volume, pod),
            _ => Err(Refusal::invalid("the url must start with http://, https:// or pvc://")),
        };
        path.and_then(|path| artifact.env.as_ref().map_or(Ok(()), |name| pod.set_env(name, &path)))
            .map_err(|refusal| refusal.within(format!("spec.artifacts[{index}]")))?;
    }
    if !downloads.files.is_empty() {
        pod.init_container = Some(downloads.container(workload.artifact_image.as_deref(), spec));
    }
    Ok(())
}

fn mount_claim(
    artifact: &Artifact,
    location: &str,
    mut volume: String,
    workload: &Workload,
    spec: &Value,
    pod: &mut Additions,
) -> Result<String, Refusal> {
    let (claim, path) = location.split_once('/').unwrap_or((location, ""));
    if !is_subdomain(claim) || path.split('/').any(|part| part == "..") {
        return Err(Refusal::invalid("the url must be pvc://CLAIM/PATH, with no .. in the path"));
    }
    // A pod that has one claim under two volume names never starts.
    let mut volumes = spec["volumes"].as_array().into_iter().flatten().chain(&pod.volumes);
    let existing = volumes.find(|volume| volume["persistentVolumeClaim"]["claimName"] == claim);
    if workload.volume_claims.iter().any(|own| own.name == claim) {
        claim.clone_into(&mut volume);
    } else if let Some(name) = existing.and_then(|volume| volume["name"].as_str()) {
        name.clone_into(&mut volume);
    } else {
        pod.volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
    }
    let path = Some(path.trim_matches('/')).filter(|path| !path.is_empty());
    pod.mounts.push(json!({"name": volume, "mountPath": artifact.mount_path, "subPath": path, "readOnly": true}));
    Ok(artifact.mount_path.clone())
}

impl Downloads {
    fn add(&mut self, artifact: &Artifact, rest: &str, volume: String, pod: &mut Additions) -> Result<String, Refusal> {
        if artifact.url.chars().any(|c| c.is_control() || c == ' ') {
            return Err(Refusal::invalid("the url holds a space or a control character: percent-encode it"));
        }
        let folder = artifact.mount_path.trim_end_matches('/');
        let file = format!("{folder}/{}", file_name(rest));
        if folder.is_empty() {
            return Err(Refusal::invalid("mountPath cannot be /"));
        }
        if !self.files.insert(file.clone()) {
            return Err(Refusal::invalid(format!("an earlier artifact is also downloaded to {file:?}")));
        }
        self.volumes.entry(folder.to_owned()).or_insert_with(|| {
            pod.volumes.push(json!({"name": volume, "emptyDir": {}}));
            pod.mounts.push(json!({"name": volume, "mountPath": folder}));
            volume
        });
        let sum = artifact.sha256.as_deref().unwrap_or_default().to_ascii_lowercase();
        self.arguments.extend([&artifact.url, &file, &sum].map(|text| literal(text)));
        Ok(file)
    }

    fn container(self, image: Option<&str>, spec: &Value) -> Value {
        let mounts: Vec<_> = self.volumes.iter().map(|(path, name)| json!({"name": name, "mountPath": path})).collect();
        // The image names its user, and runAsNonRoot can check only a number.
        let user = spec["securityContext"]["runAsUser"].as_u64().filter(|user| *user > 0).unwrap_or(65534);
        json!({
            "name": "fedsync-artifacts",
            "image": image.unwrap_or(DEFAULT_IMAGE),
            "command": ["sh", "-c", SCRIPT, "download"],
            "args": self.arguments,
            "volumeMounts": mounts,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            // A ResourceQuota admits no container without these.
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
                "runAsNonRoot": true,
                "runAsUser": user,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        })
    }
}

/// The last part of a URL's path, as it is written there. `location` is the URL after its scheme.
fn file_name(location: &str) -> &str {
    let path = location.split(['?', '#']).next().unwrap_or_default();
    let name = path.rsplit_once('/').map(|(_, name)| name);
    name.filter(|name| !matches!(*name, "" | "." | "..") && name.len() <= 255).unwrap_or("artifact")
}
