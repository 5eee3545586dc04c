//! The addresses that a member assigned to a Service or an Ingress.

use k8s_openapi::api::{core::v1::Service, networking::v1::Ingress};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Endpoint, PartyReport};

pub fn of(group_kind: (&str, &str), object: &Value) -> Vec<Endpoint> {
    let mut found = match group_kind {
        ("", "Service") => Service::deserialize(object).ok().and_then(service),
        ("networking.k8s.io", "Ingress") => Ingress::deserialize(object).ok().and_then(ingress),
        _ => None,
    }
    .unwrap_or_default();
    found.dedup();
    found.truncate(PartyReport::MAX_ENDPOINTS);
    found
}

/// Those that reach furthest come first, in case some must be left out.
fn service(service: Service) -> Option<Vec<Endpoint>> {
    let (name, spec) = (service.metadata.name?, service.spec?);
    let endpoint = |kind: &str, address: &str, port| Endpoint {
        kind: kind.to_owned(),
        name: name.clone(),
        address: address.to_owned(),
        port,
    };
    let ports = spec.ports.unwrap_or_default();
    let on_each_port = |kind: &str, address: &str| -> Vec<_> {
        match ports.as_slice() {
            [] => vec![endpoint(kind, address, None)],
            ports => ports.iter().map(|port| endpoint(kind, address, Some(port.port))).collect(),
        }
    };
    let balancers = service.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
    let mut all = Vec::new();
    all.extend(
        balancers.into_iter().filter_map(|b| b.ip.or(b.hostname)).flat_map(|at| on_each_port("LoadBalancer", &at)),
    );
    all.extend(spec.external_ips.iter().flatten().flat_map(|ip| on_each_port("ExternalIP", ip)));
    all.extend(spec.external_name.iter().flat_map(|host| on_each_port("ExternalName", host)));
    all.extend(ports.iter().filter_map(|port| port.node_port).map(|port| endpoint("NodePort", "", Some(port))));
    match spec.cluster_ip.as_deref() {
        Some("None") => all.extend(on_each_port("Headless", &format!("{name}.{}.svc", service.metadata.namespace?))),
        Some(ip) if !ip.is_empty() => all.extend(on_each_port("ClusterIP", ip)),
        _ => {}
    }
    Some(all)
}

fn ingress(ingress: Ingress) -> Option<Vec<Endpoint>> {
    let name = ingress.metadata.name?;
    let port = Some(if ingress.spec?.tls.is_some_and(|tls| !tls.is_empty()) { 443 } else { 80 });
    let addresses = ingress.status?.load_balancer?.ingress?.into_iter().filter_map(|at| at.ip.or(at.hostname));
    Some(addresses.map(|address| Endpoint { kind: "Ingress".to_owned(), name: name.clone(), address, port }).collect())
}
