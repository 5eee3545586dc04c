//! `fedsync values`

use anyhow::Context;
use serde_json::{Map, Value};

use super::{
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{InstanceDeployment, InstanceDeploymentSpec, Json, MemberCluster, Source},
    chart::values::merged,
    initiator::charts,
    render::placement::{self, Candidate},
    runtime::{path::Path, rest::Rest, text},
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    name: String,
    /// Include the values of this cluster's parties
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print the effective values as one document [default: a table, beside the chart's defaults]
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let (namespace, name) = (rest.default_namespace(), &args.name);
    let instance = rest.get::<InstanceDeployment>(&Path::within::<InstanceDeployment>(namespace).join(name)).await?;
    let spec = instance.with_context(|| format!("namespace {namespace:?} has no instance {name:?}"))?.spec;
    let chart = spec.workload.chart.as_ref().with_context(|| format!("instance {name:?} has no chart"))?;
    let own = match &args.cluster {
        Some(cluster) => party_values(&rest, &spec, cluster).await?,
        None => Vec::new(),
    };
    let source = Source { namespace: namespace.to_owned(), name: name.clone(), ..Source::default() };
    let rendering = charts::any_stored(&rest, &source, chart).await?.with_context(|| {
        format!("the chart has not been rendered, so its defaults are not known: see `fedsync status {name}`")
    })?;
    let defaults = rendering.defaults.value();
    let effective = over(&defaults, merged(chart.values.iter().chain(&own)).value());
    if let Some(format) = args.output {
        return output::value(&effective, format);
    }
    let version = rendering.version.map(|version| format!(", version {version}")).unwrap_or_default();
    output::say(&text::line(&format!("Chart: {}{version}", chart.reference), 4096))?;
    output::say(&output::table(["KEY", "VALUE", "DEFAULT"], rows("", Some(&effective), Some(&defaults))))?;
    if args.cluster.is_none() && spec.parties.iter().any(|party| party.values.is_some()) {
        output::note("Some parties have values of their own: add --cluster NAME to include them.");
    }
    Ok(())
}

async fn party_values(rest: &Rest, spec: &InstanceDeploymentSpec, cluster: &str) -> anyhow::Result<Vec<Json>> {
    // Reading a MemberCluster takes a cluster-wide right, so it is asked for only where a selector needs it.
    let member = match spec.parties.iter().any(|party| party.selector.is_some()) {
        true => rest.get::<MemberCluster>(&Path::all::<MemberCluster>().join(cluster)).await?,
        false => None,
    };
    let labels = member.map(|member| member.metadata.labels.unwrap_or_default());
    let candidates: Vec<_> = labels.iter().map(|labels| Candidate { name: cluster, labels }).collect();
    let unscaled = InstanceDeploymentSpec { replicas: None, ..spec.clone() };
    let placed = placement::place(&unscaled, &candidates)?.into_iter().find(|placed| placed.cluster == cluster);
    let placed = placed.with_context(|| format!("the instance has no party on cluster {cluster:?}"))?;
    Ok(placed.parties.iter().filter_map(|party| party.entry.values.clone()).collect())
}

/// What the chart's templates see: a null removes its key.
fn over(defaults: &Value, given: Value) -> Value {
    let mut effective = defaults.clone();
    json_patch::merge(&mut effective, &given);
    effective
}

/// A row for each value that is no map. The default is shown where it differs.
fn rows(key: &str, value: Option<&Value>, default: Option<&Value>) -> Vec<[String; 3]> {
    let empty = Map::new();
    let [ours, theirs] = [value, default].map(|side| side.map_or(Some(&empty), Value::as_object));
    let Some((ours, theirs)) = ours.zip(theirs).filter(|(a, b)| key.is_empty() || !(a.is_empty() && b.is_empty()))
    else {
        let show = |side: Option<&Value>| side.map_or("<none>".to_owned(), |side| text::line(&side.to_string(), 60));
        return vec![[key.to_owned(), show(value), if value == default { String::new() } else { show(default) }]];
    };
    let names: std::collections::BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let below = |name: &String| {
        let path = format!("{key}{}{}", if key.is_empty() { "" } else { "." }, name.replace('.', "\\."));
        rows(&path, ours.get(name), theirs.get(name))
    };
    names.into_iter().flat_map(below).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_shown_where_it_differs() {
        let defaults = json!({"image": {"tag": "1", "name": "web"}, "gone": 1, "labels": {}, "resources": {}});
        let effective = over(&defaults, json!({"image": {"tag": "2"}, "gone": null, "labels": {"a.b": true}}));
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
