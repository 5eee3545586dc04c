//! `fedsync wrap`: prints an instance around existing manifests. It contacts no cluster.

mod exported;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    create::{self, parties::Parties, values},
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{
        ConfigReload, InstanceDeployment, InstanceDeploymentSpec, ObjectId, Propagated, PropagatedKind, Workload,
        labels,
    },
    documents::{self, Document},
    render::{manifest, tree},
    runtime::text,
};

/// A client-side `kubectl apply` copies the object into an annotation, and those take 256 KiB in all.
const CLIENT_SIDE_LIMIT: usize = 255 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(short, long, value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Read folders within folders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The instance's name
    #[arg(long, value_parser = values::name)]
    name: String,
    #[command(flatten)]
    parties: Parties,
    /// Take over these objects where they already run, without restarting their pods
    #[arg(long)]
    adopt: bool,
    /// The format
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Printed {
    Secret(Value),
    Instance(Box<InstanceDeployment>),
}

pub fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let files = &args.filename;
    let documents = if args.recursive { documents::read_recursively(files) } else { documents::read(files) }?;
    let mut notes = Vec::new();
    let objects = wrap(args, target.namespace.as_deref(), documents, &mut notes)?;
    notes.iter().for_each(|note| output::note(&format!("note: {}", text::line(note, 1024))));
    output::objects(&objects, args.output)
}

/// The Secrets, and then the instance that needs them.
fn wrap(
    args: &Args,
    namespace: Option<&str>,
    mut documents: Vec<Document>,
    notes: &mut Vec<String>,
) -> anyhow::Result<Vec<Printed>> {
    let parties = args.parties.list()?;
    ensure!(parties.iter().all(|party| party.role.is_none()), "manifests run once on a cluster, so they take no role");
    exported::drop_derived(&mut documents, notes);
    let own = own_namespace(&documents)?.map(str::to_owned);
    let namespace = namespace.or(own.as_deref());
    if let Some((from, to)) = own.as_deref().zip(namespace).filter(|(from, to)| from != to) {
        notes.push(format!("the objects move from namespace {from} to {to}; references to {from} inside them stay"));
    }

    let (mut printed, mut manifests, mut propagate) = (Vec::new(), Vec::new(), Vec::new());
    let mut places = BTreeMap::new();
    for Document { mut value, place } in documents {
        let id = ObjectId::of(&value);
        ensure!(id.group() != "kustomize.config.k8s.io", "{place}: run `kubectl kustomize DIR | fedsync wrap -f -`");
        exported::drop_assigned(&mut value, notes);
        manifest::clean(&mut value, own.as_deref().unwrap_or_default()).context(place.clone())?;
        if let Some(first) = places.insert((id.group().to_owned(), id.kind.clone(), id.name.clone()), place.clone()) {
            bail!("duplicate object {id}: at {first} and {place}");
        }
        if id.group_kind() == ("", "Namespace") && [namespace, own.as_deref()].contains(&Some(&id.name)) {
            notes.push(format!("left out {id}: members create the namespace, and on the initiator it must exist"));
        } else if manifest::is_secret(&value) && value["type"] != manifest::ACCOUNT_TOKEN {
            if value["metadata"].get("annotations").is_some() {
                notes.push(format!("the annotations of {id} are not sent to the members"));
            }
            value["metadata"]["labels"][labels::SHARE] = json!("true");
            value["metadata"]["namespace"] = json!(namespace);
            tree::drop_nulls(&mut value);
            propagate.push(Propagated { kind: PropagatedKind::Secret, name: id.name });
            printed.push(Printed::Secret(value));
        } else {
            manifests.push(value.into());
        }
    }
    ensure!(!manifests.is_empty(), "nothing to run: the input holds no object, Secrets aside");

    // Under Restart, a workload that reads a propagated Secret gets an annotation, which would roll its pods.
    let config_reload = if args.adopt && !propagate.is_empty() { ConfigReload::Live } else { ConfigReload::Restart };
    let workload = Workload { manifests, config_reload, ..Workload::default() };
    let spec = InstanceDeploymentSpec { workload, parties, adopt: args.adopt, ..InstanceDeploymentSpec::default() };
    let instance = create::finish(&args.name, namespace, spec, propagate)?;
    if serde_json::to_vec(&instance)?.len() > CLIENT_SIDE_LIMIT {
        notes.push("an instance of this size needs `kubectl apply --server-side`".into());
    }
    printed.push(Printed::Instance(instance.into()));
    Ok(printed)
}

/// The one namespace that the objects name, if any does.
fn own_namespace(documents: &[Document]) -> anyhow::Result<Option<&str>> {
    let named = documents.iter().map(|document| (tree::text(&document.value, "/metadata/namespace"), &document.place));
    let mut named = named.filter(|(namespace, _)| !namespace.is_empty());
    let Some((first, first_place)) = named.next() else { return Ok(None) };
    if let Some((other, place)) = named.find(|(namespace, _)| *namespace != first) {
        bail!(
            "an instance has one namespace, but {first_place} is in {first:?} and {place} in {other:?}: wrap them apart"
        );
    }
    Ok(Some(first))
}
