//! Compares the clusters with the ledger, through the admin's own lists.

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::Result;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Pod},
    },
};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    ledger::{Ledger, Placed},
    stage::{Member, NAMESPACE, Stage, workload_namespace},
};
use crate::{
    api::{InstanceDeployment, InstanceMirror, InstanceSummary, Phase, Reason, labels, names},
    testbed::Cluster,
};

#[derive(Default)]
pub struct Survey {
    /// What is wanted, and is missing or not yet as wanted.
    pub lacking: Vec<String>,
    /// What exists, and is not wanted.
    pub leaked: Vec<String>,
    /// Parties that a restore has rightly left running, flagged.
    pub stranded: BTreeSet<Placed>,
}

async fn list<K>(cluster: &Cluster, namespace: &str, params: &ListParams) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    Ok(Api::<K>::namespaced(cluster.plane.client(), namespace).list(params).await?.items)
}

fn party(member: &Member, object: &impl ResourceExt) -> Placed {
    (member.name, object.labels().get(labels::INSTANCE).cloned().unwrap_or_default())
}

impl Survey {
    /// Unless it is `thorough`, it stops at the first cluster that differs, since lists take time from the controllers.
    pub async fn take(stage: &Stage, ledger: &Ledger, thorough: bool) -> Result<Self> {
        let mut survey = Self::default();
        survey.initiator(stage.initiator(), ledger).await?;
        for member in &stage.members {
            if thorough || survey.is_converged() {
                survey.mirrors(stage.initiator(), member, ledger).await?;
                survey.workloads(member, ledger).await?;
            }
        }
        Ok(survey)
    }

    pub fn is_converged(&self) -> bool {
        self.lacking.is_empty() && self.leaked.is_empty()
    }

    fn compare(&mut self, what: &str, wanted: &BTreeSet<String>, found: &BTreeSet<String>) {
        self.lacking.extend(wanted.difference(found).map(|name| format!("{what} {name} is missing")));
        self.leaked.extend(found.difference(wanted).map(|name| format!("{what} {name}")));
    }

    async fn initiator(&mut self, cluster: &Cluster, ledger: &Ledger) -> Result<()> {
        let (all, wanted) = (ListParams::default(), ledger.instances.keys().cloned().collect());
        let instances = list::<InstanceDeployment>(cluster, NAMESPACE, &all).await?;
        self.compare("instance", &wanted, &instances.iter().map(ResourceExt::name_any).collect());
        for instance in &instances {
            let status = instance.status.clone().unwrap_or_default();
            if status.phase != Some(Phase::Available) || status.observed_generation != instance.metadata.generation {
                let why = status.conditions.first().map(|ready| ready.message.as_str()).unwrap_or_default();
                self.lacking.push(format!("instance {} is not available: {why}", instance.name_any()));
            }
        }
        let summaries = list::<InstanceSummary>(cluster, NAMESPACE, &all).await?;
        self.compare("summary", &wanted, &summaries.iter().map(ResourceExt::name_any).collect());
        Ok(())
    }

    async fn mirrors(&mut self, initiator: &Cluster, member: &Member, ledger: &Ledger) -> Result<()> {
        let all = ListParams::default();
        let outbox = list::<InstanceMirror>(initiator, &names::outbox(member.name), &all).await?;
        let inbox = list::<InstanceMirror>(&member.cluster, &names::inbox(initiator.name()), &all).await?;
        let is_flagged = |mirror: &&InstanceMirror| {
            let reason = mirror.status.as_ref().and_then(|status| status.reason);
            reason == Some(Reason::Stranded) && mirror.spec.removal.is_none()
        };
        for party in inbox.iter().filter(is_flagged).map(|mirror| party(member, mirror)) {
            match ledger.may_strand(&party) {
                true => _ = self.stranded.insert(party),
                false => self.lacking.push(format!("{} on {} is flagged Stranded", party.1, member.name)),
            }
        }
        let wanted = ledger.instances.iter().filter(|(_, version)| version.members.contains(member.name));
        let wanted = wanted.map(|(name, _)| name.clone()).collect();
        let found = outbox.iter().map(|mirror| party(member, mirror).1).collect();
        self.compare(&format!("{}'s outbox mirror", member.name), &wanted, &found);
        let found = inbox.iter().map(|mirror| party(member, mirror)).filter(|party| !self.stranded.contains(party));
        let found = found.map(|(_, instance)| instance).collect();
        self.compare(&format!("{}'s inbox mirror", member.name), &wanted, &found);
        Ok(())
    }

    async fn workloads(&mut self, member: &Member, ledger: &Ledger) -> Result<()> {
        let (cluster, namespace) = (&member.cluster, workload_namespace());
        let ours = ListParams::default().labels(labels::INITIATOR);
        let deployments = list::<Deployment>(cluster, &namespace, &ours).await?;
        let extras = list::<ConfigMap>(cluster, &namespace, &ours).await?;
        let metas = deployments.iter().map(|d| (party(member, d), d.name_any()));
        let metas = metas.chain(extras.iter().map(|extra| (party(member, extra), extra.name_any())));
        let found = metas.filter(|(party, _)| !self.stranded.contains(party)).map(|(_, name)| name).collect();
        let wanted = ledger.instances.iter().flat_map(|(name, version)| version.objects(name));
        let wanted = wanted.filter(|(on, _)| *on == member.name).map(|(_, name)| name).collect();
        self.compare(&format!("{}'s object", member.name), &wanted, &found);

        for deployment in &deployments {
            let Some((version, spec)) = ledger.wants(&party(member, deployment)).zip(deployment.spec.as_ref()) else {
                continue;
            };
            let image = spec.template.spec.as_ref().and_then(|pod| pod.containers.first()?.image.clone());
            if (image, spec.replicas) != (Some(version.image()), Some(version.replicas)) {
                self.lacking.push(format!("{}'s Deployment {} is out of date", member.name, deployment.name_any()));
            }
        }
        for pod in list::<Pod>(cluster, &namespace, &ours).await? {
            let party = party(member, &pod);
            if ledger.wants(&party).is_none() && !self.stranded.contains(&party) {
                let (grace, finalizers) = (pod.metadata.deletion_grace_period_seconds, pod.finalizers());
                let state =
                    grace.map(|grace| format!(", deleted with {grace} s of grace and finalizers {finalizers:?}"));
                self.leaked.push(format!("{}'s Pod {}{}", member.name, pod.name_any(), state.unwrap_or_default()));
            }
        }
        Ok(())
    }
}
