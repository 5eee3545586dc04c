//! Decides whether one wanted object must be written, and with what.

use std::sync::Arc;

use super::{
    cause::ApplyCause,
    drift,
    ignored::Ignored,
    input::Input,
    replicas::{OverruledBy, Replicas},
    shared,
    step::{Apply, Step},
    waiting::Wait,
};
use crate::{
    api::{InventoryEntry, ObjectId, Purpose, Reason},
    member::{
        admit::{
            desired::{self, Desired},
            target::{Mode, Target},
        },
        observe::{
            instances,
            live::{Live, Others, Owner},
            objects::Observed,
            secrets::Digests,
        },
    },
    problem::Problem,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Nothing,
    /// It has run, and was removed. It is not made again.
    Excused,
    /// Only its count differs, and is not ours to put right.
    Overruled(OverruledBy),
    Step(Step),
    Wait(Wait),
    /// It cannot be written until a person acts.
    Refused(Problem),
}

/// `entry` is the object's entry in the inventory.
pub fn need(input: &Input, object: &Desired, entry: Option<&InventoryEntry>) -> Need {
    let id = &object.id;
    let live = match input.observation.get(id) {
        Observed::WatchFailing(why) => return Need::Wait(Wait::for_watch(id, why)),
        Observed::KindNotServed if has_definition_of(input.target, id) => return Need::Wait(Wait::for_kind(id)),
        Observed::KindNotServed => {
            let message = format!("{id}: the member does not serve the kind {} in {}", id.kind, id.api_version);
            return Need::Refused(Problem::failed(Reason::KindNotFound, message));
        }
        Observed::NotCached | Observed::Absent => None,
        Observed::Present(live) => Some(live),
    };
    let entry = entry.filter(|entry| entry.applied.as_ref() == Some(&object.hash));
    if has_run(object, entry) && live.is_none_or(|live| live.deleting.is_some()) {
        return Need::Excused;
    }
    if let Some(holder) = input.observation.newer_holders.get(id) {
        let problem = Problem::waiting(format!("waiting for {holder}, which has newer content, to put {id} back"));
        return Need::Wait(Wait { problem, retry: true });
    }
    let need = match live {
        Some(live) => update(input, object, live, entry),
        None if input.memory.was_complete(input.target.spec) => apply(input, object, None, ApplyCause::Missing),
        None => apply(input, object, None, ApplyCause::New),
    };
    if matches!(need, Need::Step(_))
        && let Err(problem) = check_scope(input, id)
    {
        return Need::Refused(problem);
    }
    need
}

/// Whether a Job's present manifest has had its run. `entry` is its entry in the inventory, if that is of this manifest.
fn has_run(object: &Desired, entry: Option<&InventoryEntry>) -> bool {
    // A Job with a time to live is deleted when it ends, which may have been while nobody watched.
    let has_ttl = object.manifest["spec"].get("ttlSecondsAfterFinished").is_some();
    object.runs_once() && entry.is_some_and(|entry| entry.outcome.is_some() || has_ttl)
}

fn check_scope(input: &Input, id: &ObjectId) -> Result<(), Problem> {
    if input.observation.cluster_wide.contains(id) {
        input.rules.check_cluster_wide(&input.target.spec.source.namespace, id)?;
    }
    Ok(())
}

/// What an object that exists needs. `entry` is its entry in the inventory, if that is of the present manifest.
fn update(input: &Input, object: &Desired, live: &Arc<Live>, entry: Option<&InventoryEntry>) -> Need {
    let id = &object.id;
    let identity = &input.target.identity;
    let owner = live.owner(identity);
    let wanted_data = input.observation.wanted_data.get(id);
    let allowed = check_owner(object, live, &owner, input.may_adopt())
        .and_then(|()| check_helms_secret(object, live, &owner, wanted_data, &ignored_in(input, object)));
    if let Err(message) = allowed {
        return Need::Refused(Problem::failed(Reason::Conflict, message));
    }
    if let Some(finalizers) = &live.deleting {
        // An event queues only the mirror that owns the object.
        let retry = owner != Owner::Us || !live.is_watched_for(&identity.initiator);
        return Need::Wait(Wait { retry, ..Wait::for_deletion(id, finalizers) });
    }
    match owner {
        Owner::ReleasedByUs => return apply(input, object, Some(live), ApplyCause::TakenBack),
        Owner::Stranger | Owner::Another(_) => return apply(input, object, Some(live), ApplyCause::Adopted),
        Owner::Us | Owner::Sibling => {}
    }

    let is_held_by_others = input.observation.held_by_others.contains(id);
    if shared::has_our_content(input, object, live) {
        if owner == Owner::Sibling && !is_held_by_others {
            return apply(input, object, Some(live), ApplyCause::Inherited);
        }
        return repair(input, object, live);
    }
    if owner == Owner::Sibling
        && let Some(is_newer) = shared::is_newer(input, live)
    {
        return if is_newer { apply(input, object, Some(live), ApplyCause::ManifestChanged) } else { Need::Nothing };
    }
    // Where nothing says whose content is newer, each holder writes its version once, and then lets the others' stand.
    let has_had_its_turn = object.is_shared() && entry.is_some() && is_held_by_others;
    // A repair leaves alone what a newer version, which is held back, has written already.
    if live.marks.applied.is_some() && (has_had_its_turn || input.target.mode == Mode::Repair) {
        return keep_watching(id, live, &identity.initiator);
    }
    apply(input, object, Some(live), ApplyCause::ManifestChanged)
}

/// An object whose content is left alone still needs its label, or no watch would tell that it fails or is deleted.
fn keep_watching(id: &ObjectId, live: &Arc<Live>, initiator: &str) -> Need {
    if live.is_watched_for(initiator) {
        return Need::Nothing;
    }
    Need::Step(Step::Relabel { id: id.clone(), live: live.clone() })
}

/// What fedsync did not create for this instance, it does not touch. The error says why, in words.
pub fn check_owner(object: &Desired, live: &Live, owner: &Owner, may_adopt: bool) -> Result<(), String> {
    let id = &object.id;
    match owner {
        Owner::Another(other) => Err(format!("{id} belongs to {other}")),
        Owner::Sibling if !object.is_shared() => Err(format!("{id} is propagated by another instance")),
        Owner::Stranger if may_have_sent(live, object) => Err(format!(
            "{id} exists and sends instances itself, so this one may have come back to where it is from: give it \
             another name, or the link a namespacePrefix"
        )),
        Owner::Stranger if live.deleting.is_none() && !may_adopt => {
            let remedy = "adopting it needs spec.adopt on the instance and spec.policy.adopt on the member";
            Err(format!("{id} exists and is not fedsync's: {remedy}"))
        }
        _ => Ok(()),
    }
}

/// An instance that has come round in a loop meets one that has more levels. Were that adopted, it would lose its
/// manifests, and be removed with all that it has sent.
fn may_have_sent(live: &Live, object: &Desired) -> bool {
    let has_more_levels =
        |others: &Others| instances::levels(&others.object.value()) > instances::levels(&object.manifest);
    object.id.is_instance() && live.others.as_ref().is_some_and(has_more_levels)
}

/// A chart that makes up a password does so anew, unless it looks the old one up. Taking a release over must not be
/// what changes it.
pub fn check_helms_secret(
    object: &Desired,
    live: &Live,
    owner: &Owner,
    wanted: Option<&Digests>,
    ignored: &Ignored,
) -> Result<(), String> {
    let is_helms = *owner == Owner::Stranger && live.marks.helm_release.is_some();
    if !is_helms {
        return Ok(());
    }
    let Some(wanted) = wanted else { return Ok(()) };
    let mut changed = wanted.keys_unmet_by(&live.secret_data).filter(|key| live.secret_data.has(key));
    match changed.find(|key| !ignored.covers(&["data", key])) {
        Some(key) => Err(format!(
            "adopting {} from Helm would change its key {key}: give the chart the value that it has now, or list \
             /data/{key} under spec.ignore",
            object.id
        )),
        None => Ok(()),
    }
}

fn ignored_in(input: &Input, object: &Desired) -> Ignored {
    Ignored::of(&input.target.spec.ignore, &object.id, &object.manifest)
}

/// What an object needs whose last apply was of the present manifest.
fn repair(input: &Input, object: &Desired, live: &Arc<Live>) -> Need {
    let (id, ignored) = (&object.id, ignored_in(input, object));
    let has_edited_fields =
        !input.memory.explains_missing_fields(id, live) && drift::has_edited_fields(&object.manifest, &ignored, live);
    let has_edited_data = !input.memory.explains_data(id, live)
        && input.observation.wanted_data.get(id).is_some_and(|wanted| drift::has_edited_data(wanted, &ignored, live));
    if has_edited_fields || has_edited_data {
        return apply(input, object, Some(live), ApplyCause::FieldsEdited);
    }
    // The count is compared by value. Owning it proves nothing, since an apply of ours may have carried an autoscaler's.
    let replicas = replicas_of(input, object);
    let Some(wanted) = replicas.wanted.filter(|wanted| live.replicas != Some(*wanted)) else { return Need::Nothing };
    if let Some(autoscaler) = replicas.delivered_autoscaler {
        // One with a role comes from `spec.autoscaling`, under which the count was only ever one to start with.
        if autoscaler.role.is_some() { Need::Nothing } else { Need::Overruled(OverruledBy::DeliveredAutoscaler) }
    } else if ignored.covers(&["spec", "replicas"]) {
        Need::Overruled(OverruledBy::IgnoreRule)
    } else if replicas.is_left_to_former_autoscaler(live) {
        Need::Overruled(OverruledBy::FormerAutoscaler)
    } else if input.memory.explains_count(&object.id, wanted, live) {
        Need::Overruled(OverruledBy::Admission)
    } else if matches!(replicas.has_members_autoscaler(), Ok(true)) {
        Need::Overruled(OverruledBy::MembersAutoscaler)
    } else {
        apply(input, object, Some(live), ApplyCause::ReplicasEdited)
    }
}

/// The apply of `object` or, if its count depends on the member's autoscalers, first the step that lists those.
fn apply(input: &Input, object: &Desired, existing: Option<&Arc<Live>>, cause: ApplyCause) -> Need {
    let live = existing.map(Arc::as_ref);
    let replicas = replicas_of(input, object);
    // An autoscaler does not wake a workload from zero, so a new version must.
    let carries_on = |live: &&Live| live.replicas.is_some_and(|count| count > 0 || cause.undoes_an_edit());
    let count = match live.filter(carries_on) {
        Some(live) => replicas.to_carry_on_with(live),
        None => Ok(replicas.to_start_with(live)),
    };
    let Ok(count) = count else { return Need::Step(Step::ListAutoscalers) };
    let mut manifest = object.manifest.clone();
    replicas.write_into(&mut manifest, count, live);
    shared::annotate(&mut manifest, input, object);
    Need::Step(Step::Apply(Apply {
        id: object.id.clone(),
        manifest,
        secret: object.secret.clone(),
        existing: existing.cloned(),
        cause,
        ignored: ignored_in(input, object),
        may_replace: live.is_some_and(|live| may_replace(input.target, object, live)),
        has_own_definition: has_definition_of(input.target, &object.id),
    }))
}

fn replicas_of<'a>(input: &'a Input, object: &'a Desired) -> Replicas<'a> {
    Replicas::of(object, &input.target.objects, input.observation.autoscaled.as_deref())
}

/// Whether `live` may be deleted and made again, if the change cannot be made in place.
fn may_replace(target: &Target, object: &Desired, live: &Live) -> bool {
    // What was never ours is adopted in place or not at all.
    if live.owner(&target.identity) == Owner::Stranger {
        return false;
    }
    match object.id.group_kind() {
        // Deleting one of these would take data or other objects with it.
        ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace") | ("apiextensions.k8s.io", _) => false,
        ("", "Pod") if object.purpose == Some(Purpose::Workload) => true,
        // Its controller would first clean up what it stands for, which may be a database.
        _ if live.has_finalizers && desired::is_custom_resource(&object.id) => false,
        _ => object.hook.is_some() || (target.spec.replace_immutable && !live.marks.keep),
    }
}

/// Whether the target holds the CRD of `id`'s kind, or the APIService of its group.
fn has_definition_of(target: &Target, id: &ObjectId) -> bool {
    target.objects.iter().any(|object| {
        let spec = &object.manifest["spec"];
        match object.id.kind.as_str() {
            "CustomResourceDefinition" => spec["group"] == id.group() && spec["names"]["kind"] == id.kind,
            "APIService" => spec["group"] == id.group(),
            _ => false,
        }
    })
}
