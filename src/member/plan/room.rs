//! Keeps an inventory bounded. Each version that is refused adds its objects, and only one that is applied prunes.

use std::collections::BTreeSet;

use super::{Observed, Plan, Step, removal};
use crate::{
    api::{InstanceMirrorSpec, Inventory, ObjectId, Reason},
    member::gate::Mode,
    runtime::problem::Problem,
};

/// The accepted version and its successor always fit.
const MAX_ENTRIES: usize = 2 * InstanceMirrorSpec::MAX_OBJECTS;

/// If `grown` is too long, the plan that first removes what neither the accepted version nor the target wants.
pub fn make(observed: &Observed, grown: &Inventory) -> Option<Plan> {
    let target = observed.target;
    if grown.objects.len() <= MAX_ENTRIES || target.mode != Mode::Converge || target.spec.removal.is_some() {
        return None;
    }
    let accepted = observed.accepted?;
    let live = accepted.objects.iter().filter(|_| accepted.removal.is_none());
    let ids: Vec<_> = live.map(|object| ObjectId::of(&object.manifest.value())).collect();
    let wanted = ids.iter().chain(target.objects.iter().map(|object| &object.id));
    let wanted: BTreeSet<_> = wanted.map(|id| (id.group_kind(), &id.name)).collect();

    let (mut inventory, mut plan) = (accepted.inventory.clone()?, Plan::default());
    removal::prune_all_but(|id| wanted.contains(&(id.group_kind(), &id.name)), observed, &mut inventory, &mut plan);
    if accepted.inventory.as_ref() != Some(&inventory) {
        let record = InstanceMirrorSpec { inventory: Some(inventory), ..accepted.clone() };
        plan.steps.insert(0, Step::Record(Box::new(record)));
    }
    let cause = plan.problem.map(|problem| format!("; {}", problem.message)).unwrap_or_default();
    let message = format!("with what earlier versions left, it would have more than {MAX_ENTRIES} objects{cause}");
    Some(Plan { problem: Some(Problem::failed(Reason::TooLarge, message)), ..plan })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;
    use crate::{
        api::{InventoryEntry, MirrorObject},
        member::{
            desired,
            gate::Target,
            plan::{Memory, Seen, ids, plan},
            policy,
        },
    };

    fn version(name: &str) -> InstanceMirrorSpec {
        let object = MirrorObject::new(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
        InstanceMirrorSpec { objects: vec![object], ..Default::default() }.sealed()
    }

    fn steps(offer: &InstanceMirrorSpec, accepted: &InstanceMirrorSpec, seen: Seen) -> Vec<Step> {
        let identity = policy::identity("alice", &offer.source, "risk".to_owned());
        let objects = desired::objects(offer, &identity).unwrap();
        let target = Target { spec: offer, identity, objects, mode: Mode::Converge };
        let seen: BTreeMap<_, _> = ids(&target, Some(accepted)).into_iter().map(|id| (id, seen.clone())).collect();
        let observed = Observed {
            target: &target,
            accepted: Some(accepted),
            seen: &seen,
            cluster_wide: &BTreeSet::new(),
            no_cluster_wide: None,
            may_adopt: false,
            held_by_others: &BTreeSet::new(),
            autoscaled: None,
            memory: &Memory::default(),
        };
        plan(&observed).steps
    }

    #[test]
    fn a_full_inventory_sheds_what_refused_versions_left_before_it_grows() {
        let entry = |n| {
            let id = ObjectId { api_version: "v1".into(), kind: "ConfigMap".into(), name: format!("c{n}") };
            InventoryEntry { id, applied: None, outcome: None }
        };
        let full = Inventory {
            namespace: "risk".into(),
            objects: (0..MAX_ENTRIES).map(entry).collect(),
            ..Inventory::default()
        };
        let (accepted, offer) = (InstanceMirrorSpec { inventory: Some(full), ..version("c0") }, version("new"));

        let looks: Vec<_> = (1..MAX_ENTRIES).map(|n| Step::Look(entry(n).id)).collect();
        assert!(steps(&offer, &accepted, Seen::Unlabelled) == looks, "only the server can say that one is gone");

        let shed = steps(&offer, &accepted, Seen::Absent);
        let [Step::Record(shed)] = &shed[..] else { panic!("{shed:?}") };
        assert_eq!((&shed.digest, &shed.inventory.as_ref().unwrap().objects), (&accepted.digest, &vec![entry(0)]));
        assert!(matches!(steps(&offer, shed, Seen::Absent)[..], [Step::Record(_), Step::Apply(_)]));
    }
}
