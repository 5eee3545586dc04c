//! Decides how a spec is scaled, or why scaling it could have no effect.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::{
    api::{InstanceDeploymentSpec, Json, Party, PartyRow, Phase, Reason, ReplicaMode, WorkloadKind},
    cli::instance,
    initiator::{fleet::Fleet, status},
    render,
    runtime::text,
};

/// The value that charts conventionally take their replicas from.
const REPLICA_COUNT: &str = "replicaCount";

pub struct Request<'a> {
    pub name: &'a str,
    pub replicas: i32,
    pub cluster: Option<&'a str>,
    pub role: Option<&'a str>,
}

/// What is known of where the instance runs.
pub struct Parties<'a> {
    /// `None` for a user who may not list MemberClusters.
    pub fleet: Option<&'a Fleet>,
    pub rows: &'a [PartyRow],
    pub namespace: &'a str,
}

#[derive(Debug, Default)]
pub struct Scaled {
    pub spec: InstanceDeploymentSpec,
    pub notes: Vec<String>,
    pub makes_revision: bool,
    /// The parties that keep a count of their own, as `cluster/role`.
    spared: Vec<String>,
}

impl Parties<'_> {
    /// Each party's cluster, and the index of its entry.
    fn of(&self, spec: &InstanceDeploymentSpec) -> Result<Vec<(String, usize)>> {
        let entries = || spec.parties.iter().enumerate();
        let rows = || self.rows.iter().filter(|row| row.report.phase != Phase::Terminating);
        if let Some(fleet) = self.fleet {
            // Only the entries matter here, and counts that do not add up may be just what is being mended.
            let uncounted = InstanceDeploymentSpec { replicas: None, ..spec.clone() };
            let placed = fleet.place(&uncounted, self.namespace, |cluster| rows().any(|row| row.cluster == cluster))?;
            let index = |entry| uncounted.parties.iter().position(|other| std::ptr::eq(other, entry));
            let all = placed.iter().flat_map(|p| p.parties.iter().map(|party| (&p.cluster, party.entry)));
            return Ok(all.filter_map(|(cluster, entry)| Some((cluster.clone(), index(entry)?))).collect());
        }
        // Without the members' labels, a row of the summary can be traced only where one entry alone could be its.
        let mut parties: Vec<_> =
            entries().filter_map(|(index, entry)| Some((entry.cluster.clone()?, index))).collect();
        for PartyRow { cluster, report, .. } in rows() {
            let mut same_role = entries().filter(|(_, entry)| entry.role() == report.role);
            if !same_role.clone().any(|(_, entry)| entry.cluster.as_ref() == Some(cluster)) {
                let index = same_role.find(|(_, entry)| entry.selector.is_some()).map(|(index, _)| index);
                ensure!(
                    same_role.all(|(_, entry)| entry.selector.is_none()),
                    "several selectors could match {cluster:?}, and telling which needs the right to list MemberClusters"
                );
                parties.extend(index.map(|index| (cluster.clone(), index)));
            }
        }
        Ok(parties)
    }
}

pub fn scale(spec: &InstanceDeploymentSpec, request: &Request, parties: &Parties) -> Result<Scaled> {
    let (workload, replicas) = (&spec.workload, request.replicas);
    let is_chart = workload.template.is_none();
    if is_chart && workload.chart.is_none() {
        bail!("scaling would have no effect: the instance has only manifests, so set the replicas in those");
    }
    if workload.autoscaling.is_some() {
        bail!(
            "scaling would have no effect: spec.autoscaling sets the replicas, so change its minReplicas or maxReplicas"
        );
    }
    if render::manifests_autoscale(spec, request.name) {
        bail!("scaling would have no effect: an autoscaler in spec.manifests sets the replicas, so change its bounds");
    }
    if workload.workload_kind == WorkloadKind::Pod && replicas > 1 {
        bail!("workloadKind Pod runs 0 or 1 replicas: use workloadKind Deployment for more");
    }
    let mut scaled = Scaled { spec: spec.clone(), notes: Vec::new(), makes_revision: is_chart, spared: Vec::new() };
    if is_chart {
        scaled.notes.push(format!("This sets the value {REPLICA_COUNT}: a chart that does not read it is not scaled."));
        scaled.notes.push("The chart is rendered again, so a password that it generates changes.".to_owned());
    }
    match request.cluster {
        Some(cluster) => scaled.one(cluster, request, parties.of(spec)?)?,
        None => scaled.all(request, parties.of(spec).ok())?,
    }
    if let (Some(fleet), ReplicaMode::Divided) = (parties.fleet, spec.replica_mode) {
        fleet
            .place(&scaled.spec, parties.namespace, |cluster| parties.rows.iter().any(|row| row.cluster == cluster))?;
    }
    Ok(scaled)
}

impl Scaled {
    /// Why the count does not apply, for each party that it was meant for and whose member says so.
    pub fn overruled(&self, request: &Request, rows: &[PartyRow]) -> Vec<String> {
        let is_meant = |PartyRow { cluster, report, .. }: &&PartyRow| {
            request.cluster.is_none_or(|meant| meant == cluster)
                && request.role.is_none_or(|meant| meant == report.role)
                && !self.spared.contains(&format!("{cluster}/{}", report.role))
        };
        let overruled = rows.iter().filter(is_meant).filter(|row| row.report.reason == Some(Reason::ReplicasIgnored));
        overruled.map(|row| text::line(&status::describe(row), 512)).collect()
    }

    fn all(&mut self, request: &Request, parties: Option<Vec<(String, usize)>>) -> Result<()> {
        let (replicas, has_own_count) = (request.replicas, |entry: &Party| has_own_count(entry, request.name));
        let parties = parties.unwrap_or_default();
        let entries = parties.iter().filter_map(|(cluster, index)| Some((cluster, self.spec.parties.get(*index)?)));
        let own: Vec<_> =
            entries.filter(|(_, entry)| has_own_count(entry)).map(|(c, e)| format!("{c}/{}", e.role())).collect();
        if self.spec.parties.iter().all(has_own_count) || (!own.is_empty() && own.len() == parties.len()) {
            bail!("scaling would have no effect: every party has a count of its own, so scale each with --cluster");
        }
        if !own.is_empty() {
            self.notes.push(format!("These keep a count of their own: {}.", own.join(", ")));
        }
        self.spared = own;
        match (&self.spec.workload.template, &mut self.spec.workload.chart) {
            (None, Some(chart)) => set_value(&mut chart.values, replicas),
            _ => self.spec.replicas = Some(replicas),
        }
        Ok(())
    }

    fn one(&mut self, cluster: &str, request: &Request, parties: Vec<(String, usize)>) -> Result<()> {
        let mut indexes: Vec<_> = parties.iter().filter(|(on, _)| on == cluster).map(|(_, index)| *index).collect();
        if indexes.is_empty() {
            return Err(instance::no_party(request.name, cluster, parties.iter().map(|(on, _)| on.as_str())));
        }
        let is_chart = self.spec.workload.template.is_none();
        if let Some(role) = request.role {
            ensure!(!is_chart, "a chart is rendered once per cluster, so leave out --role");
            let role_of = |index: &usize| self.spec.parties.get(*index).map_or("", Party::role);
            let roles: Vec<_> = indexes.iter().map(role_of).collect();
            indexes.retain(|index| role_of(index) == role);
            ensure!(!indexes.is_empty(), "there is no role {role:?} on {cluster}; its roles are: {}", roles.join(", "));
        }
        // From the back, so that an insertion moves no entry that is still to come.
        indexes.sort_unstable();
        for index in indexes.into_iter().rev() {
            let Some(entry) = self.spec.parties.get_mut(index) else { continue };
            ensure!(
                !render::patches_replicas(entry, request.name),
                "scaling would have no effect: a patch of spec.parties[{index}] sets the replicas"
            );
            let mut own = Party { cluster: Some(cluster.to_owned()), selector: None, ..entry.clone() };
            match is_chart {
                true => set_value(&mut own.values, request.replicas),
                false => (own.replicas, own.weight) = (Some(request.replicas), None),
            }
            if entry.selector.is_none() {
                *entry = own;
                continue;
            }
            // An entry further down that the selector has shadowed would now be a duplicate.
            let is_same = |other: &Party| other.cluster == own.cluster && other.role() == own.role();
            if let Some(shadowed) = self.spec.parties.iter().position(is_same) {
                bail!(
                    "spec.parties[{shadowed}] names {cluster} but is hidden by a selector above it: move it up first"
                );
            }
            self.notes
                .push(format!("{cluster} now has an entry of its own in spec.parties, whatever its labels become."));
            self.spec.parties.insert(index, own);
        }
        Ok(())
    }
}

fn has_own_count(entry: &Party, instance: &str) -> bool {
    let in_values = entry.values.as_ref().is_some_and(|values| values.value().get(REPLICA_COUNT).is_some());
    entry.replicas.is_some() || in_values || render::patches_replicas(entry, instance)
}

fn set_value(values: &mut Option<Json>, replicas: i32) {
    let mut tree = values.as_ref().map_or(json!({}), Json::value);
    json_patch::merge(&mut tree, &json!({REPLICA_COUNT: replicas}));
    *values = Some(tree.into());
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Scales to 3, for a user who sees only a summary with rows for bob and carol.
    fn scaled(spec: Value, cluster: Option<&str>) -> Result<Value, String> {
        let row = |cluster| json!({"cluster": cluster, "role": "main", "phase": "Available"});
        let rows: Vec<_> = serde_json::from_value(json!([row("bob"), row("carol")])).unwrap();
        let request = Request { name: "web", replicas: 3, cluster, role: None };
        let parties = Parties { fleet: None, rows: &rows, namespace: "risk" };
        let scaled = scale(&serde_json::from_value(spec).unwrap(), &request, &parties);
        scaled.map(|scaled| json!(scaled.spec)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_chart_is_scaled_through_its_values() {
        let spec = json!({"chart": {"ref": "oci://r/c", "values": {"a": null}}, "parties": [{"selector": {}}]});
        assert_eq!(scaled(spec.clone(), None).unwrap()["chart"]["values"], json!({"a": null, "replicaCount": 3}));
        let parties = json!([{"cluster": "carol", "values": {"replicaCount": 3}}, {"selector": {}}]);
        assert_eq!(scaled(spec, Some("carol")).unwrap()["parties"], parties);
    }

    #[test]
    fn a_count_of_its_own_replaces_a_weight() {
        let spec = json!({"template": {}, "replicaMode": "Divided", "parties": [{"selector": {}, "weight": 2}]});
        let parties = json!([{"cluster": "bob", "replicas": 3}, {"selector": {}, "weight": 2}]);
        assert_eq!(scaled(spec, Some("bob")).unwrap()["parties"], parties);
    }

    #[test]
    fn an_autoscaler_is_named_only_where_the_count_was_meant() {
        let row = |cluster| json!({"cluster": cluster, "role": "main", "phase": "Available", "reason": "ReplicasIgnored", "message": "why"});
        let rows: Vec<_> = serde_json::from_value(json!([row("bob"), row("carol")])).unwrap();
        let spec = json!({"template": {}, "parties": [{"cluster": "bob", "replicas": 1}, {"cluster": "carol"}]});
        let spec = serde_json::from_value(spec).unwrap();
        for (cluster, named) in [(None, "carol: why"), (Some("bob"), "bob: why")] {
            let request = Request { name: "web", replicas: 3, cluster, role: None };
            let scaled = scale(&spec, &request, &Parties { fleet: None, rows: &rows, namespace: "risk" }).unwrap();
            assert_eq!(scaled.overruled(&request, &rows), [named]);
        }
    }

    #[test]
    fn a_selector_is_never_guessed() {
        let spec = json!({"template": {}, "parties": [{"selector": {"matchLabels": {"a": "b"}}}, {"selector": {}}]});
        assert!(scaled(spec.clone(), Some("bob")).unwrap_err().contains("the right to list MemberClusters"));
        assert_eq!(scaled(spec, None).unwrap()["replicas"], 3);
    }

    #[test]
    fn a_patch_that_sets_the_replicas_is_named() {
        for (path, value) in [("/spec/replicas", json!(1)), ("/spec", json!({"replicas": 1}))] {
            let patch =
                json!({"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": path, "value": value}]});
            let spec = json!({"template": {}, "parties": [{"cluster": "bob", "patches": [patch]}]});
            assert!(scaled(spec, Some("bob")).unwrap_err().contains("a patch of spec.parties[0]"), "{path}");
        }
    }
}
