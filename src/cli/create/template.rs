//! The pod template that the flags of `create` describe.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::{Args, Network, Profile, Resources, values::User};
use crate::{
    api::{Json, VolumeClaim},
    render::{self, placement::check_label, tree},
};

/// The first ordinary user of most images.
const DEFAULT_USER: User = User { uid: 1000, gid: 1000 };
const PROBE_PERIOD: u16 = 5;

pub fn build(args: &Args, claims: &[VolumeClaim]) -> anyhow::Result<Json> {
    let restricted = args.security_profile == Profile::Restricted;
    let user = args.run_as.or(restricted.then_some(DEFAULT_USER));
    ensure!(!restricted || user.is_some_and(|user| user.uid != 0), "--security-profile restricted cannot run as root");
    let owner = args.storage.storage_owner.or(user).unwrap_or(DEFAULT_USER);
    let (volumes, mounts) = volumes(args, claims)?;
    let secrets = args.settings.env_from_secret.iter().map(|name| json!({"secretRef": {"name": name}}));

    let mut container = json!({
        "name": "main",
        "image": args.image,
        "command": list(args.command.iter().map(|word| json!(word))),
        "env": env(args)?,
        "envFrom": list(secrets),
        "ports": args.network.port.map(|port| json!([{"containerPort": port}])),
        "resources": resources(&args.resources)?,
        "volumeMounts": list(mounts),
        "securityContext": match args.security_profile {
            Profile::Restricted => json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
            Profile::Baseline => Value::Null,
            Profile::Privileged => json!({"privileged": true}),
        },
    });
    add_probes(&mut container, &args.network);
    // Restricted allows no root, so there the kubelet hands the volumes over, by group.
    let (by_group, by_init) = (!claims.is_empty() && restricted, !claims.is_empty() && !restricted);
    let nodes: BTreeMap<_, _> = args.resources.node_selector.iter().cloned().collect();
    let mut template = json!({"spec": {
        "containers": [container],
        "initContainers": by_init.then(|| [hand_over(&args.storage.init_image, owner, claims)]),
        "nodeSelector": Some(nodes).filter(|nodes| !nodes.is_empty()),
        "volumes": list(volumes),
        "securityContext": {
            "runAsNonRoot": restricted.then_some(true),
            "runAsUser": user.map(|user| user.uid),
            "runAsGroup": user.map(|user| user.gid),
            "fsGroup": by_group.then_some(owner.gid),
            "fsGroupChangePolicy": by_group.then_some("OnRootMismatch"),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }});
    tree::drop_nulls(&mut template);
    Ok(template.into())
}

/// A list, or null in place of an empty one.
fn list(items: impl IntoIterator<Item = Value>) -> Value {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { Value::Null } else { items.into() }
}

fn env(args: &Args) -> anyhow::Result<Value> {
    // Those from Secrets come first, so that the others can refer to them as $(NAME).
    let secret = args.settings.secret_env.iter().map(|variable| {
        json!({"name": variable.name, "valueFrom": {"secretKeyRef": {"name": variable.secret, "key": variable.key}}})
    });
    let plain = args.settings.env.iter().map(|(name, value)| json!({"name": name, "value": value}));
    let variables: Vec<_> = secret.chain(plain).collect();
    distinct(variables.iter().map(|variable| tree::text(variable, "/name")), "variables are named")?;
    Ok(list(variables))
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a str>, what: &str) -> anyhow::Result<()> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => bail!("two {what} {name:?}"),
        None => Ok(()),
    }
}

fn resources(flags: &Resources) -> anyhow::Result<Value> {
    let Resources { cpu, memory, gpus, gpu_resource, .. } = flags;
    ensure!(
        gpu_resource.contains('/') && check_label(gpu_resource, &[]).is_ok(),
        "--gpu-resource must be a name such as amd.com/gpu"
    );
    let amounts = json!({"cpu": cpu, "memory": memory, gpu_resource: Some(gpus).filter(|gpus| **gpus > 0)});
    Ok(json!((cpu.is_some() || memory.is_some() || *gpus > 0).then(|| json!({"requests": amounts, "limits": amounts}))))
}

fn add_probes(container: &mut Value, network: &Network) {
    let Some(port) = network.port.filter(|_| !network.no_probes) else { return };
    let startup = network.startup_seconds.div_ceil(PROBE_PERIOD);
    // Traffic stops well before the container is restarted.
    for (name, failures) in [("startupProbe", startup), ("readinessProbe", 3), ("livenessProbe", 12)] {
        container[name] = json!({
            "httpGet": network.probe_path.as_ref().map(|path| json!({"path": path, "port": port})),
            "tcpSocket": network.probe_path.is_none().then(|| json!({"port": port})),
            "periodSeconds": PROBE_PERIOD,
            "timeoutSeconds": 3,
            "failureThreshold": failures,
        });
    }
}

/// The template's own volumes and their mounts. Those of `claims` are added when the instance is rendered.
fn volumes(args: &Args, claims: &[VolumeClaim]) -> anyhow::Result<(Vec<Value>, Vec<Value>)> {
    let (mut volumes, mut mounts) = (Vec::<Value>::new(), Vec::new());
    let mut add = |stem: &str, path: &str, mut source: Value| {
        // One source mounted twice stays one volume: a pod with a claim under two names never starts.
        let same = |volume: &&Value| source.as_object().is_some_and(|s| s.iter().all(|(key, v)| volume[key] == *v));
        let name = volumes.iter().find(same).map(|volume| volume["name"].clone()).unwrap_or_else(|| {
            source["name"] = json!(format!("{stem}-{}", volumes.len() + 1));
            volumes.push(source.clone());
            source["name"].take()
        });
        mounts.push(json!({"name": name, "mountPath": path}));
    };
    for claim in args.storage.claim.iter().filter(|claim| claim.size.is_none()) {
        add("claim", &claim.mount.path, json!({"persistentVolumeClaim": {"claimName": claim.mount.name}}));
    }
    for mount in &args.settings.config_map {
        add("files", &mount.path, json!({"configMap": {"name": mount.name}}));
    }
    if let Some(size) = &args.resources.shm_size {
        add("shm", "/dev/shm", json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}}));
    }
    let paths = mounts.iter().map(|mount| tree::text(mount, "/mountPath")).chain(claims.iter().map(|c| &*c.mount_path));
    distinct(paths.map(|path| path.trim_end_matches('/')), "volumes are mounted at")?;
    distinct(claims.iter().map(|claim| &*claim.name), "claims are named")?;
    Ok((volumes, mounts))
}

/// A new volume belongs to root. One that already has the right owner is not walked again.
fn hand_over(image: &str, owner: User, claims: &[VolumeClaim]) -> Value {
    let mut command = vec!["find".to_owned()];
    command.extend(claims.iter().map(|claim| render::literal(&claim.mount_path)));
    let User { uid, gid } = owner;
    let rest = format!("-maxdepth 0 ( ! -user {uid} -o ! -group {gid} ) -exec chown -hR {owner} {{}} +");
    command.extend(rest.split(' ').map(str::to_owned));
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    json!({
        "name": "fix-ownership",
        "image": image,
        "command": command,
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE"]},
        },
    })
}
