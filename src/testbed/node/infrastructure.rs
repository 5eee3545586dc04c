//! What a cloud gives a cluster: the Node itself, volumes, and addresses for load balancers.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Service};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{ADDRESS, NODE_NAME, Write};

const STORAGE_CLASS: &str = "standard";

pub(super) async fn register(client: &Client, kubelet_port: u16) -> Result<()> {
    let params = PatchParams::apply("testbed").force();
    let room = json!({"cpu": "1000", "memory": "1000Gi", "pods": "100000"});
    let node = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NODE_NAME, "labels": {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }));
    // A Node is the one kind whose status is kept on creation.
    let nodes = Api::<Node>::all(client.clone());
    nodes.patch(NODE_NAME, &params, &node).await?;
    // After a restart it exists, with an earlier port.
    nodes.patch_status(NODE_NAME, &params, &node).await?;
    let class = Patch::Apply(json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": STORAGE_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "testbed.fedsync.io/node",
        "allowVolumeExpansion": true,
    }));
    Api::<StorageClass>::all(client.clone()).patch(STORAGE_CLASS, &params, &class).await?;
    Ok(())
}

pub(super) fn plan_claim(claim: &PersistentVolumeClaim) -> Vec<Write> {
    let (spec, status) = (claim.spec.clone().unwrap_or_default(), claim.status.clone().unwrap_or_default());
    if let Some(class) = spec.storage_class_name.filter(|class| class.contains("missing")) {
        let message = format!("storageclass.storage.k8s.io {class:?} not found");
        return vec![Write::Warn { reason: "ProvisioningFailed", message }];
    }
    if spec.volume_name.is_none() {
        return vec![Write::Spec(json!({"volumeName": format!("pvc-{}", claim.uid().unwrap_or_default())}))];
    }
    let size = spec.resources.and_then(|resources| resources.requests);
    if status.capacity == size {
        return Vec::new();
    }
    vec![Write::Status(json!({"phase": "Bound", "accessModes": spec.access_modes, "capacity": size}))]
}

pub(super) fn plan_service(service: &Service) -> Vec<Write> {
    let balanced = service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    let address = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    give_address_if(balanced && address.is_none())
}

pub(super) fn plan_ingress(ingress: &Ingress) -> Vec<Write> {
    let address = ingress.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    give_address_if(address.is_none())
}

fn give_address_if(needed: bool) -> Vec<Write> {
    needed.then(|| Write::Status(json!({"loadBalancer": {"ingress": [{"ip": ADDRESS}]}}))).into_iter().collect()
}
