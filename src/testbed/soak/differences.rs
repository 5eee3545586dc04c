//! Compares the clusters with what the soak has asked for. It lists as their admin, and trusts none of fedsync's caches.

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::Result;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Pod, Secret},
    },
};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    desired::Desired,
    fleet::{Fleet, Member, NAMESPACE, WORKLOAD_NAMESPACE},
    sightings::sighting,
    version::{OnMember, Version},
};
use crate::{
    api::{
        ContentPiece, InstanceDeployment, InstanceMirror, InstancePromotion, InstanceSummary, Phase, Reason, labels,
        names,
    },
    testbed::cluster::Cluster,
};

/// The label of a rendering on a member. A release has its instance's name.
const RELEASE: &str = "fedsync.io/release";

#[derive(Default)]
pub struct Differences {
    /// What is wanted, and is absent or not yet as wanted.
    pub missing: Vec<String>,
    /// What exists, and is not wanted.
    pub leaked: Vec<String>,
    /// Parties that a restore has rightly left running, flagged `Stranded`. They count as neither of the above.
    pub stranded: BTreeSet<OnMember>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// Stop at the first cluster that differs, since lists take processor time from the controllers.
    UntilFirst,
    Everywhere,
}

impl Differences {
    pub async fn find(fleet: &Fleet, desired: &Desired, search: Search) -> Result<Self> {
        let mut differences = Self::default();
        differences.check_instances(fleet.initiator(), desired).await?;
        differences.check_belongings::<Secret>(fleet.initiator(), desired).await?;
        differences.check_belongings::<ContentPiece>(fleet.initiator(), desired).await?;
        differences.check_belongings::<InstancePromotion>(fleet.initiator(), desired).await?;
        for member in &fleet.members {
            if search == Search::UntilFirst && !differences.is_converged() {
                break;
            }
            // The mirrors come first, because they tell which parties are stranded.
            differences.check_mirrors(fleet.initiator(), member, desired).await?;
            differences.check_renderings(fleet.initiator(), member, desired).await?;
            differences.check_objects(member, desired).await?;
            differences.check_pods(member, desired).await?;
        }
        Ok(differences)
    }

    pub fn is_converged(&self) -> bool {
        self.missing.is_empty() && self.leaked.is_empty()
    }

    fn compare_names(&mut self, what: &str, wanted: &BTreeSet<String>, found: &BTreeSet<String>) {
        self.missing.extend(wanted.difference(found).map(|name| format!("{what} {name} is missing")));
        self.leaked.extend(found.difference(wanted).map(|name| format!("{what} {name}")));
    }

    async fn check_instances(&mut self, initiator: &Cluster, desired: &Desired) -> Result<()> {
        let wanted = desired.instances.keys().cloned().collect();
        let instances = list::<InstanceDeployment>(initiator, NAMESPACE, &ListParams::default()).await?;
        self.compare_names("instance", &wanted, &instances.iter().map(ResourceExt::name_any).collect());
        for instance in &instances {
            let status = instance.status.clone().unwrap_or_default();
            if status.phase != Some(Phase::Available) || status.observed_generation != instance.metadata.generation {
                let why = status.conditions.first().map(|ready| ready.message.as_str()).unwrap_or_default();
                self.missing.push(format!("instance {} is not available: {why}", instance.name_any()));
            }
            // Even an empty stage counts, since a member that joined it would get a version of an earlier round.
            if let Some(stage) = status.stages.iter().find(|stage| stage.state.is_at_gate()) {
                self.missing.push(format!("instance {} is at a gate: {}", instance.name_any(), stage.message));
            }
        }
        let summaries = list::<InstanceSummary>(initiator, NAMESPACE, &ListParams::default()).await?;
        self.compare_names("summary", &wanted, &summaries.iter().map(ResourceExt::name_any).collect());
        Ok(())
    }

    /// Charts' archives and renderings, and promotions, lie beside their instance and must go with it.
    async fn check_belongings<K>(&mut self, initiator: &Cluster, desired: &Desired) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(initiator.plane.client(), NAMESPACE);
        for object in api.list_metadata(&ListParams::default()).await? {
            if !object.owner_references().iter().any(|owner| desired.instances.contains_key(&owner.name)) {
                self.leaked.push(format!("the initiator's {} {}", K::kind(&()), object.name_any()));
            }
        }
        Ok(())
    }

    /// A member keeps a chart's renderings in its inbox, until the instance leaves it.
    async fn check_renderings(&mut self, initiator: &Cluster, member: &Member, desired: &Desired) -> Result<()> {
        let secrets = Api::<Secret>::namespaced(member.cluster.plane.client(), &names::inbox(initiator.name()));
        for secret in secrets.list_metadata(&ListParams::default().labels(RELEASE)).await? {
            let party = OnMember::new(member.name, secret.labels().get(RELEASE).map_or("", String::as_str));
            if desired.version_of(&party).is_none() && !self.stranded.contains(&party) {
                self.leaked.push(format!("{}'s rendering {} of {}", member.name, secret.name_any(), party.name));
            }
        }
        Ok(())
    }

    async fn check_mirrors(&mut self, initiator: &Cluster, member: &Member, desired: &Desired) -> Result<()> {
        let all = ListParams::default();
        let outbox = list::<InstanceMirror>(initiator, &names::outbox(member.name), &all).await?;
        let inbox = list::<InstanceMirror>(&member.cluster, &names::inbox(initiator.name()), &all).await?;
        for mirror in inbox.iter().filter(|mirror| is_flagged_stranded(mirror)) {
            let party = party_of(member, mirror);
            if desired.may_strand(&party) {
                self.stranded.insert(party);
            } else {
                self.missing.push(format!("{} on {} is flagged Stranded", party.name, member.name));
            }
        }

        let placed_here = desired.instances.iter().filter(|(_, version)| version.members.contains(member.name));
        let wanted = placed_here.map(|(name, _)| name.clone()).collect();
        let in_outbox = outbox.iter().map(|mirror| party_of(member, mirror).name).collect();
        self.compare_names(&format!("{}'s outbox mirror", member.name), &wanted, &in_outbox);
        let not_stranded = inbox.iter().filter(|mirror| !self.is_stranded(member, *mirror));
        let in_inbox = not_stranded.map(|mirror| party_of(member, mirror).name).collect();
        self.compare_names(&format!("{}'s inbox mirror", member.name), &wanted, &in_inbox);
        Ok(())
    }

    async fn check_objects(&mut self, member: &Member, desired: &Desired) -> Result<()> {
        let deployments = list_delivered::<Deployment>(member).await?;
        let config_maps = list_delivered::<ConfigMap>(member).await?;
        let mut found = self.names_unless_stranded(member, &deployments);
        found.extend(self.names_unless_stranded(member, &config_maps));
        let wanted_anywhere = desired.instances.iter().flat_map(|(name, version)| version.objects(name));
        let wanted = wanted_anywhere.filter(|object| object.member == member.name).map(|object| object.name).collect();
        self.compare_names(&format!("{}'s object", member.name), &wanted, &found);

        for deployment in &deployments {
            if let Some(version) = desired.version_of(&party_of(member, deployment))
                && !runs_version(deployment, version)
            {
                self.missing.push(format!("{}'s Deployment {} is out of date", member.name, deployment.name_any()));
            }
        }
        Ok(())
    }

    async fn check_pods(&mut self, member: &Member, desired: &Desired) -> Result<()> {
        for pod in list_delivered::<Pod>(member).await? {
            if desired.version_of(&party_of(member, &pod)).is_some() || self.is_stranded(member, &pod) {
                continue;
            }
            let mut description = format!("{}'s Pod {}", member.name, pod.name_any());
            if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
                description += &format!(", deleted with {grace} s of grace and finalizers {:?}", pod.finalizers());
            }
            self.leaked.push(description);
        }
        Ok(())
    }

    fn is_stranded(&self, member: &Member, object: &impl ResourceExt) -> bool {
        self.stranded.contains(&party_of(member, object))
    }

    fn names_unless_stranded(&self, member: &Member, objects: &[impl ResourceExt]) -> BTreeSet<String> {
        objects.iter().filter(|object| !self.is_stranded(member, *object)).map(ResourceExt::name_any).collect()
    }
}

async fn list<K>(cluster: &Cluster, namespace: &str, params: &ListParams) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    Ok(Api::<K>::namespaced(cluster.plane.client(), namespace).list(params).await?.items)
}

/// The member's objects that carry fedsync's labels.
async fn list_delivered<K>(member: &Member) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    list(&member.cluster, WORKLOAD_NAMESPACE, &ListParams::default().labels(labels::INITIATOR)).await
}

/// The party that a mirror or a delivered object belongs to.
fn party_of(member: &Member, object: &impl ResourceExt) -> OnMember {
    OnMember { member: member.name, name: object.labels().get(labels::INSTANCE).cloned().unwrap_or_default() }
}

fn is_flagged_stranded(mirror: &InstanceMirror) -> bool {
    let reason = mirror.status.as_ref().and_then(|status| status.reason);
    reason == Some(Reason::Stranded) && mirror.spec.removal.is_none()
}

fn runs_version(deployment: &Deployment, version: &Version) -> bool {
    let seen = sighting(deployment);
    seen.image == version.image() && seen.replicas == version.replicas
}
