//! The autoscalers that the member's own people make. They carry no label of ours, so no watch of a link shows them.

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec};
use serde::Deserialize;

use crate::{
    api::{ObjectId, labels},
    runtime::{failure::Failure, path::Path, rest::Rest, store::Cached},
};

/// What an autoscaler scales.
#[derive(PartialEq)]
pub struct Autoscaled(ObjectId);

impl Cached for Autoscaled {
    fn read(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Autoscaler {
            spec: HorizontalPodAutoscalerSpec,
        }
        let target = serde_json::from_str::<Autoscaler>(json).unwrap_or_default().spec.scale_target_ref;
        let api_version = target.api_version.unwrap_or_else(|| "apps/v1".to_owned());
        Self(ObjectId { api_version, kind: target.kind, name: target.name })
    }
}

/// The watch that tells when one lets go of its workload.
pub fn watched() -> Path {
    Path::all::<HorizontalPodAutoscaler>().labelled(&format!("!{}", labels::INITIATOR))
}

/// Asks the API server, since a cache may lack the autoscaler that has just set a count.
pub async fn targets(rest: &Rest, namespace: &str) -> Result<Vec<ObjectId>, Failure> {
    let (path, mut targets) = (Path::within::<HorizontalPodAutoscaler>(namespace), Vec::new());
    rest.list_each(&path, |autoscaler| targets.push(Autoscaled::read(autoscaler.get()).0)).await?;
    Ok(targets)
}
