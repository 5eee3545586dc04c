//! `fedsync values`

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Map, Value};

use super::{
    instance,
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{Chart, InstanceDeployment, InstanceDeploymentSpec, MemberCluster, PropagatedKind, Source},
    chart::values::Values,
    initiator::{
        content::{self, ChartInputs},
        fleet,
    },
    render::{ClusterInputs, Shared, Tailoring},
    runtime::{path::Path, rest::Rest, text},
    schedule::{self, Fleet, Placed},
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    name: String,
    /// Show the values as this cluster gets them: with its overrides and its parties' values, and substituted
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print the effective values as one document [default: a table, beside the chart's defaults]
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let namespace = rest.default_namespace();
    let name = &args.name;
    let instance = rest.get::<InstanceDeployment>(&Path::within::<InstanceDeployment>(namespace).join(name)).await?;
    let spec = instance.with_context(|| format!("namespace {namespace:?} has no instance {name:?}"))?.spec;
    let chart = spec.workload.chart.as_ref().with_context(|| format!("instance {name:?} has no chart"))?;
    let source = Source { namespace: namespace.to_owned(), name: name.clone(), ..Source::default() };
    let rendering = content::about_chart(&rest, &source, chart).await?.with_context(|| {
        format!("the chart has not been fetched, so its defaults are not known: see `fedsync status {name}`")
    })?;
    let defaults = rendering.defaults.value();
    let shared = values_sources(&rest, chart).await?;
    let given = match &args.cluster {
        Some(cluster) => values_on(&rest, &source, &spec, cluster, &shared).await?,
        None => common_values(&source, &spec, &shared)?,
    };
    let effective = effective_values(&defaults, given.masked().value());
    if let Some(format) = args.output {
        return output::value(&effective, format);
    }
    let version = rendering.version.map(|version| format!(", version {version}")).unwrap_or_default();
    output::say(&text::line(&format!("Chart: {}{version}", chart.reference), 4096))?;
    output::say(&output::table(["KEY", "VALUE", "DEFAULT"], rows("", Some(&effective), Some(&defaults))))?;
    if args.cluster.is_none() && differ_by_cluster(&spec) {
        output::note("Some clusters have values of their own: add --cluster NAME to include them.");
    }
    Ok(())
}

/// The objects of `valuesFrom`, as far as they exist.
async fn values_sources(rest: &Rest, chart: &Chart) -> anyhow::Result<Vec<Arc<Shared>>> {
    let namespace = rest.default_namespace();
    let mut objects = Vec::new();
    for from in &chart.values_from {
        let object = match from.kind {
            PropagatedKind::ConfigMap => {
                rest.get(&Path::within::<ConfigMap>(namespace).join(&from.name)).await?.map(Shared::ConfigMap)
            }
            PropagatedKind::Secret => {
                rest.get(&Path::within::<Secret>(namespace).join(&from.name)).await?.map(Shared::Secret)
            }
        };
        objects.extend(object.map(Arc::new));
    }
    Ok(objects)
}

fn differ_by_cluster(spec: &InstanceDeploymentSpec) -> bool {
    spec.workload.substitute
        || spec.workload.overrides.iter().any(|entry| entry.values.is_some())
        || spec.parties.iter().any(|party| party.values.is_some())
}

/// The values that no override or party has changed, with their placeholders.
fn common_values(source: &Source, spec: &InstanceDeploymentSpec, shared: &[Arc<Shared>]) -> anyhow::Result<Values> {
    let nowhere = Placed { cluster: String::new(), parties: Vec::new() };
    tailored_values(source, spec, &nowhere, shared, &mut Tailoring::default())
}

async fn values_on(
    rest: &Rest,
    source: &Source,
    spec: &InstanceDeploymentSpec,
    cluster: &str,
    shared: &[Arc<Shared>],
) -> anyhow::Result<Values> {
    // Reading a MemberCluster takes a cluster-wide right, so it is asked for only where its labels or values count.
    let needs_member = spec.workload.substitute
        || !spec.workload.overrides.is_empty()
        || spec.parties.iter().any(|party| party.selector.is_some());
    let mut fleet = Fleet::default();
    if needs_member && let Some(registered) = instance::get(rest, &Path::all::<MemberCluster>().join(cluster)).await? {
        fleet.insert(cluster.to_owned(), fleet::member(&registered));
    }
    // The values do not depend on the replicas, and dividing those could fail in a fleet of one.
    let unscaled = InstanceDeploymentSpec { replicas: None, ..spec.clone() };
    let placed = schedule::place(&unscaled, &source.namespace, &fleet, |_| true)?;
    let placed = placed.into_iter().find(|placed| placed.cluster == cluster);
    let placed = placed.with_context(|| format!("the instance has no party on cluster {cluster:?}"))?;

    let member = fleet.get(cluster).cloned().unwrap_or_default();
    let tailoring = &mut Tailoring::new(&ClusterInputs::checked(spec, shared)?, cluster, &member);
    tailored_values(source, spec, &placed, shared, tailoring)
}

fn tailored_values(
    source: &Source,
    spec: &InstanceDeploymentSpec,
    placed: &Placed,
    shared: &[Arc<Shared>],
    tailoring: &mut Tailoring,
) -> anyhow::Result<Values> {
    let tailored = tailoring.apply(spec, placed)?;
    let inputs = ChartInputs::new(source, &tailored.spec, &tailored.placed(), shared, tailoring)?;
    Ok(inputs.context("the instance has no chart")?.values)
}

/// What the chart's templates see: a null removes its key.
fn effective_values(defaults: &Value, given: Value) -> Value {
    let mut effective = defaults.clone();
    json_patch::merge(&mut effective, &given);
    effective
}

/// A row for each value at or below `key` that is no map. At the top, `key` is empty.
fn rows(key: &str, value: Option<&Value>, default: Option<&Value>) -> Vec<[String; 3]> {
    let sides = [value, default].into_iter().flatten();
    let all_are_maps = sides.clone().all(Value::is_object);
    let names: BTreeSet<_> = sides.filter_map(Value::as_object).flat_map(Map::keys).collect();
    // An empty map has no row below it, so it gets one of its own.
    let is_empty_map = names.is_empty() && !key.is_empty();
    if !all_are_maps || is_empty_map {
        return vec![row(key, value, default)];
    }
    let mut all = Vec::new();
    for name in names {
        all.extend(rows(&key_below(key, name), field(value, name), field(default, name)));
    }
    all
}

fn field<'a>(map: Option<&'a Value>, name: &str) -> Option<&'a Value> {
    map?.get(name)
}

/// Written as for `helm --set`: a dot within a name has a backslash before it.
fn key_below(parent: &str, name: &str) -> String {
    let name = name.replace('.', "\\.");
    if parent.is_empty() { name } else { format!("{parent}.{name}") }
}

/// The default is shown only where it differs.
fn row(key: &str, value: Option<&Value>, default: Option<&Value>) -> [String; 3] {
    let show = |side: Option<&Value>| side.map_or("<none>".to_owned(), |side| text::line(&side.to_string(), 60));
    [key.to_owned(), show(value), if value == default { String::new() } else { show(default) }]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_shown_where_it_differs() {
        let defaults = json!({"image": {"tag": "1", "name": "web"}, "gone": 1, "labels": {}, "resources": {}});
        let effective =
            effective_values(&defaults, json!({"image": {"tag": "2"}, "gone": null, "labels": {"a.b": true}}));
        let wanted = [
            ["gone", "<none>", "1"],
            ["image.name", "\"web\"", ""],
            ["image.tag", "\"2\"", "\"1\""],
            ["labels.a\\.b", "true", "<none>"],
            ["resources", "{}", ""],
        ];
        assert_eq!(rows("", Some(&effective), Some(&defaults)), wanted);
    }
}
