//! `fedsync install`

use anyhow::{Context, bail};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{ResourceExt, core::DynamicObject};
use serde_json::{Value, json};

use super::{
    output::{self, Format},
    target::Target,
};
use crate::{
    api,
    link::{self, settle},
    runtime::{
        path::Path,
        rest::{Rest, Write},
    },
};

const NAMESPACE: &str = include_str!("../../deploy/namespace.yaml");
const NAME: &str = include_str!("../../deploy/name.yaml");
const RBAC: &str = include_str!("../../deploy/rbac.yaml");
const ROLES: &str = include_str!("../../deploy/roles.yaml");
const CONTROLLER: &str = include_str!("../../deploy/controller.yaml");

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("controller").required(true).args(["image", "no_controller"]))]
pub struct Args {
    /// What members will call this cluster
    #[arg(long, value_parser = link::parse_name)]
    name: String,
    /// The controller's image. None is published: build one from the Dockerfile
    #[arg(long, value_name = "REF", value_parser = parse_image)]
    image: Option<String>,
    /// Leave out the controller, to run `fedsync run` some other way
    #[arg(long)]
    no_controller: bool,
    /// Let instances use the Helm charts whose reference matches (repeatable)
    #[arg(long, value_name = "GLOB", conflicts_with = "no_controller", value_parser = source_glob)]
    chart_source: Vec<String>,
    /// Print the objects, and contact no cluster
    #[arg(long)]
    print: bool,
    /// The format of --print [default: yaml]
    #[arg(short, long, value_enum, requires = "print")]
    output: Option<Format>,
}

fn parse_image(text: &str) -> Result<String, &'static str> {
    let sound = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    sound.then(|| text.to_owned()).ok_or("an image is written as REGISTRY/NAME:TAG, with no spaces")
}

/// A glob that the controller refuses would keep it from starting.
fn source_glob(glob: &str) -> Result<String, &'static str> {
    glob.parse::<crate::chart::SourceGlob>().map(|_| glob.to_owned())
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<()> {
    let objects = objects(args)?;
    if args.print {
        return output::objects(&objects, args.output.unwrap_or(Format::Yaml));
    }
    let rest = target.connect().await?;
    let named = link::cluster_name(&rest).await.context("cannot read this cluster's name")?;
    if let Some(name) = named.filter(|name| *name != args.name) {
        bail!("this cluster is already named {name:?}, and its links depend on that: pass --name {name}");
    }
    for object in &objects {
        let (path, what) = (path(object), describe(object));
        settle::exists(&rest, &path, &what).await?;
        rest.write(Write::Apply, &path, object).await.with_context(|| format!("cannot apply {what}"))?;
    }
    for crd in api::crds() {
        established(&rest, &crd.name_any()).await?;
    }
    let next = match args.image {
        Some(_) => "`fedsync doctor` says when its controller is up",
        None => "start its controller with `fedsync run`",
    };
    output::say(&format!("Installed fedsync on cluster {:?}; {next}.", args.name))
}

/// What an installation consists of, in the order of its creation.
fn objects(args: &Args) -> anyhow::Result<Vec<DynamicObject>> {
    let crds = api::crds().into_iter().map(|crd| serde_json::from_value(serde_json::to_value(crd)?));
    let mut objects: Vec<DynamicObject> = crds.collect::<Result<_, _>>()?;
    objects.extend(manifests(args.image.is_some())?);
    for object in &mut objects {
        match kind(object) {
            "ConfigMap" => *field(object, "/data/name")? = json!(args.name),
            "Deployment" => {
                *field(object, "/spec/template/spec/containers/0/image")? = json!(args.image);
                // The kubelet reads `$(NAME)` in an argument as a variable, and `$$` as `$`.
                let sources =
                    args.chart_source.iter().map(|glob| json!(format!("--chart-source={}", glob.replace('$', "$$"))));
                if let Value::Array(list) = field(object, "/spec/template/spec/containers/0/args")? {
                    list.extend(sources);
                }
            }
            _ => {}
        }
    }
    Ok(objects)
}

/// The objects of `deploy/`, as they are written there.
pub(super) fn manifests(with_controller: bool) -> anyhow::Result<Vec<DynamicObject>> {
    let files = [NAMESPACE, NAME, RBAC, ROLES].into_iter().chain(with_controller.then_some(CONTROLLER));
    Ok(files.map(serde_saphyr::from_str_multiple).collect::<Result<Vec<Vec<_>>, _>>()?.concat())
}

fn field<'a>(object: &'a mut DynamicObject, pointer: &str) -> anyhow::Result<&'a mut Value> {
    object.data.pointer_mut(pointer).with_context(|| format!("the built-in manifests lack {pointer}"))
}

pub(super) fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

pub(super) fn describe(object: &DynamicObject) -> String {
    format!("{} {}", kind(object), object.name_any())
}

/// Where one of the installation's objects lives. Each of their kinds has a regular plural.
pub(super) fn path(object: &DynamicObject) -> Path {
    let version = object.types.as_ref().map_or("", |types| &types.api_version);
    let plural = format!("{}s", kind(object).to_lowercase());
    Path::collection(version, &plural, object.metadata.namespace.as_deref()).join(&object.name_any())
}

pub(super) fn is_established(crd: &CustomResourceDefinition) -> bool {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}

async fn established(rest: &Rest, name: &str) -> anyhow::Result<()> {
    let path = Path::all::<CustomResourceDefinition>().join(name);
    let ask = || async { Ok(rest.get(&path).await?.filter(is_established).map(drop)) };
    settle::until(&format!("CustomResourceDefinition {name} to be established"), ask).await
}

#[cfg(test)]
mod tests;
