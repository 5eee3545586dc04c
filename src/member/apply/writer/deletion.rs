//! Deletes and releases delivered objects. Nothing else on a member does.

use std::time::Duration;

use serde_json::json;

use super::{Deleter, Destination, Writer};
use crate::{
    api::{ObjectId, Reason},
    member::{
        apply::{
            claims::Claims,
            definitions,
            plan::{
                cause::{DeleteCause, ReleaseCause},
                step::TemplateClaims,
            },
            refusal::Refusal,
            requests,
            stop::Stop,
        },
        observe::{kinds::WatchedKind, live::Live},
    },
    problem::Problem,
    runtime::{
        failure::{Failure, found},
        rest::{Rest, Write},
        store::Deleted,
        writer::MetadataPatch,
    },
};

/// How long a removal waits for the API server to honour a binding, before it tries again.
const BINDING_PAUSE: Duration = Duration::from_millis(250);

impl Writer<'_, '_> {
    pub(super) async fn delete(
        &mut self,
        id: &ObjectId,
        live: &Live,
        cause: DeleteCause,
        claims: TemplateClaims,
    ) -> Result<(), Stop> {
        let Destination { kind, applier, object, .. } = self.destination(id)?;
        let deleter = self.deleter.or(applier);
        if id.group_kind() == ("apps", "StatefulSet") {
            match self.settle_claims(id, live, claims, &deleter).await {
                Ok(true) => {}
                Ok(false) => return Err(Problem::waiting(format!("waiting for {id} to let go of its claims")).into()),
                Err(failure) => return Err(self.stop_for_removal(id, &failure).await),
            }
        }
        // A CRD that cannot be shown to be unused stays. Asking again could hold up the removal for ever.
        if id.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition")
            && !self.is_unused_definition(id).await.unwrap_or(false)
        {
            return self.release(id, live, ReleaseCause::DefinitionInUse, None).await;
        }
        let key = kind.served.key(self.target.identity.namespace_of(id), &id.name);
        self.observer.note_written(id);
        let options = requests::delete_options(id, live, cause);
        match kind.store.delete_with(&deleter, &key, &object, &options).await {
            Ok(Deleted::Gone) => self.observer.note_gone(id),
            Ok(Deleted::Terminating) => {}
            Err(failure) => return Err(self.stop_for_removal(id, &failure).await),
        }
        self.memory.note_deleted(id, live, cause, self.target.spec);
        self.log("deleted", id, cause);
        Ok(())
    }

    async fn is_unused_definition(&self, id: &ObjectId) -> Result<bool, Failure> {
        let (rest, own) = (self.observer.rest(), self.inbox.key(self.mirrors.name));
        let has_other_user = match self.deleter {
            Deleter::Applier => self.inbox.any_in_the_cluster(|mirror| definitions::is_other_user(mirror, &own, id)),
            Deleter::Person(_) => definitions::has_other_user(rest, &own, id).await?,
        };
        Ok(!has_other_user && definitions::has_no_resources(rest, &id.name).await?)
    }

    /// Deals with the claims of the StatefulSet `id`, and returns whether it may be deleted now. They come first, since
    /// nothing would remember them once it is gone.
    async fn settle_claims(
        &self,
        id: &ObjectId,
        live: &Live,
        fate: TemplateClaims,
        deleter: &Rest,
    ) -> Result<bool, Failure> {
        if fate == TemplateClaims::AsTheSetSays {
            return Ok(true);
        }
        let namespace = self.target.identity.namespace_of(id);
        let Some(claims) = Claims::of(self.observer.rest(), deleter, (namespace, &id.name), &live.uid).await? else {
            return Ok(true);
        };
        if fate == TemplateClaims::Spare {
            return claims.spare().await;
        }
        let is_still_named = |claim: &str| {
            let quoted = format!("\"{claim}\"");
            self.target.objects.iter().any(|object| object.manifest.to_string().contains(&quoted))
        };
        for claim in claims.delete(is_still_named).await? {
            let (object, cause) = (format!("PersistentVolumeClaim/{claim}"), "volumeClaimPolicy is Delete");
            tracing::info!(object, namespace, cause, "deleted");
        }
        Ok(true)
    }

    pub(super) async fn release(
        &mut self,
        id: &ObjectId,
        live: &Live,
        cause: ReleaseCause,
        heir: Option<&str>,
    ) -> Result<(), Stop> {
        let Destination { kind, applier, object, .. } = self.destination(id)?;
        let deleter = self.deleter.or(applier);
        let patch = || requests::release_patch(id, live, cause, heir);
        let mut written = deleter.write(Write::Merge, &object, &json!({"metadata": patch()})).await;
        // An object whose controller keeps writing its status may never be as it was read.
        if written.as_ref().is_err_and(Failure::is_conflict) && self.is_still_ours(&kind, id, live).await {
            let patch = MetadataPatch { uid: Some(live.uid.clone()), resource_version: None, ..patch() };
            written = deleter.write(Write::Merge, &object, &json!({"metadata": patch})).await;
        }
        match found(written) {
            Ok(Some(_)) => self.log("released", id, cause),
            Ok(None) => {}
            Err(failure) => return Err(self.stop_for_removal(id, &failure).await),
        }
        self.read(id).await
    }

    async fn is_still_ours(&self, kind: &WatchedKind, id: &ObjectId, seen: &Live) -> bool {
        let fetched = kind.served.fetch(self.observer.rest(), self.target.identity.namespace_of(id), &id.name).await;
        let now = fetched.ok().flatten().map(|json| kind.served.parse(&json));
        now.is_some_and(|now| now.uid == seen.uid && now.marks == seen.marks)
    }

    /// Objects are removed even from where the policy no longer allows them, so the applier may first need its rights
    /// back.
    async fn stop_for_removal(&mut self, id: &ObjectId, failure: &Failure) -> Stop {
        if Refusal::of(failure) == Refusal::OutsideRole {
            if let Deleter::Person(_) = self.deleter {
                return Problem::failed(Reason::Forbidden, format!("{id}: {failure}")).into();
            }
            match self.tenancy.bind_for_removal(self.rules, &self.target.spec.source.namespace, &self.grant(id)).await {
                Ok(true) => {
                    tokio::time::sleep(BINDING_PAUSE).await;
                    return Stop::Replan;
                }
                Ok(false) => {}
                Err(failure) => return Stop::retrying(&format!("the right to remove {id}"), &failure),
            }
        }
        self.stop_for(id, failure).await
    }
}

impl Deleter<'_> {
    fn or(self, applier: Rest) -> Rest {
        match self {
            Self::Applier => applier,
            Self::Person(person) => person.clone(),
        }
    }
}
