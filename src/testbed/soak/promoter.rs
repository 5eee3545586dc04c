//! The person who opens the gates, with `fedsync promote`.

use anyhow::Result;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    fleet::{Fleet, NAMESPACE, STAGED},
    version::GATED_STAGE,
};
use crate::api::InstanceDeployment;

/// Promotes each instance that waits at its gate, if `is_willing` says so for it. An automatic gate waits too when the
/// canary is silent. A promotion that fails, as the API server restarts or an edit overtakes it, is left to a later call.
pub async fn promote_waiting(fleet: &Fleet, mut is_willing: impl FnMut() -> bool) -> Result<()> {
    let Ok(staged) = fleet.instances().list(&ListParams::default().labels(STAGED)).await else { return Ok(()) };
    for instance in staged {
        if let Some(revision) = revision_at_the_gate(&instance)
            && is_willing()
        {
            let (name, revision) = (instance.name_any(), revision.to_string());
            fleet.journal.lock().note_promotion(&name, &image_of(&instance));
            let args = ["promote", &name, "-n", NAMESPACE, "--stage", GATED_STAGE, "--revision", &revision];
            fleet.initiator().fedsync(&args, "").await?;
        }
    }
    Ok(())
}

/// The revision of the present spec, if that waits for a promotion.
fn revision_at_the_gate(instance: &InstanceDeployment) -> Option<i64> {
    let status = instance.status.as_ref()?;
    let waits = status.schedule.as_ref()?.awaited_promotions().any(|awaited| awaited.stage.is_some());
    if waits && status.observed_generation == instance.metadata.generation { status.revision } else { None }
}

fn image_of(instance: &InstanceDeployment) -> String {
    let spec = json!(instance.spec);
    let image = spec.pointer("/chart/values/image").or(spec.pointer("/template/spec/containers/0/image"));
    image.and_then(|image| image.as_str()).unwrap_or_default().to_owned()
}
