//! `fedsync diff`

mod dry_run;
mod effect;
mod files;
mod live;
mod members;
mod preview;
mod report;
mod stages;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};

use self::{
    effect::{Effect, Effects},
    files::{Concern, Files, Subject},
    preview::Preview,
    report::{DIFFERENT, Report, TROUBLE},
};
use super::{
    instance,
    member::{self, Connection},
    output,
    target::Target,
};
use crate::{
    api::Source,
    documents,
    initiator::fleet::{self, Registered},
    link,
    model::Instance,
    runtime::{rest::Rest, store::Cached, text},
    schedule::Fleet,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of instances, of the ConfigMaps and Secrets that they propagate, and of MemberClusters; - is standard input
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Read the folders within folders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The label that marks the whole set, such as app.kubernetes.io/part-of=shop. An instance that has it and is in none of the files is shown as deleted. All namespaces are searched, unless -n names one
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = parse_selector)]
    selector: Option<String>,
    /// Compare as `kubectl apply --server-side --force-conflicts` would apply
    #[arg(long)]
    server_side: bool,
    /// The field manager of that apply
    #[arg(long, value_name = "NAME", default_value = "kubectl", requires = "server_side")]
    field_manager: String,
    /// Compare with what runs on this member, as before an adoption, through your kubeconfig's context for it
    #[arg(long, value_name = "MEMBER[=CONTEXT]")]
    live: Vec<String>,
}

fn parse_selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("an empty selector would take every instance for one of the set");
    }
    Ok(text.to_owned())
}

pub async fn run(target: &Target, args: &Args) -> ExitCode {
    match compare(target, args).await.and_then(Report::print) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::from(DIFFERENT),
        Err(error) => {
            output::error(&error);
            ExitCode::from(TROUBLE)
        }
    }
}

async fn compare(target: &Target, args: &Args) -> Result<Report> {
    let documents =
        if args.recursive { documents::read_recursively(&args.filename) } else { documents::read(&args.filename) }?;
    let rest = &target.connect().await?;
    let manager = args.server_side.then_some(args.field_manager.as_str());
    let files = &Files::sort(rest, documents, target.namespace.as_deref(), manager)?;
    // The last file of a set can be removed too.
    ensure!(
        !files.is_empty() || args.selector.is_some(),
        "the input holds no InstanceDeployment, MemberCluster, ConfigMap or Secret"
    );
    let mut report = Report::default();

    let fleet_before = &instance::fleet(rest).await.map_err(instance::explained)?;
    let mut fleet = fleet_before.clone();
    for (name, applied) in files.applied_members().await? {
        if let Some(difference) = members::difference(&applied)? {
            report.add_section(&format!("MemberCluster {name}"), &[difference]);
        }
        fleet.insert(name.to_owned(), fleet::member(&Registered::read(&applied.after.to_string())));
    }
    let removed = match &args.selector {
        Some(selector) => files.removed(selector, target.namespace.as_deref()).await?,
        None => Vec::new(),
    };
    let mut subjects = files.subjects([fleet_before, &fleet]).await?;
    subjects.retain(|subject| !removed.iter().any(|instance| subject.is(&instance.meta)));
    if subjects.is_empty() && removed.is_empty() {
        output::note("No instance propagates these objects, or is affected by them.");
    }

    let comparison = Comparison {
        rest,
        files,
        fleet_before,
        fleet: &fleet,
        subjects: &subjects,
        initiator: &link::installed_name(rest).await?,
        live: &connect_to_members(target, rest, &fleet, &args.live).await?,
    };
    for subject in &subjects {
        match comparison.effects_on(subject).await {
            Ok(effects) => report.add_instance(subject, effects)?,
            Err(error) => report.add_error(&error.context(subject.title())),
        }
    }
    for instance in &removed {
        let title = format!("{}/{}", instance.meta.namespace, instance.meta.name);
        report.add_section(&format!("{title}: its file is gone, so pruning deletes it"), &[]);
        match comparison.effects_of_deleting(instance).await {
            Ok(effects) => report.add_clusters(&title, effects)?,
            Err(error) => report.add_error(&error.context(title)),
        }
    }
    Ok(report)
}

/// What the previews of all instances have in common.
struct Comparison<'a> {
    rest: &'a Rest,
    files: &'a Files<'a>,
    fleet_before: &'a Fleet,
    /// With the files' MemberClusters applied.
    fleet: &'a Fleet,
    subjects: &'a [Subject],
    initiator: &'a str,
    live: &'a BTreeMap<String, Connection>,
}

impl Comparison<'_> {
    async fn effects_on(&self, subject: &Subject) -> Result<Effects> {
        let source = self.source(&subject.namespace, &subject.name);
        let preview = Preview {
            propagated: &self.files.propagated_by(subject).await?,
            deselected_from: &|cluster| self.deselected_from(cluster),
            ..self.preview(&source)
        };
        let effects = preview.effects(subject).await;
        if subject.concern != Concern::Members {
            return effects;
        }
        // The instance may be anybody's. What is pending or broken in it anyway is no effect of these files.
        match (effects, Preview { fleet: self.fleet_before, ..preview }.effects(subject).await) {
            (Ok(effects), Ok(anyway)) => Ok(effects.without(&anyway)),
            (Err(error), Err(_)) => {
                let note = format!("{} is left out, since it fails with or without this: {error:#}", subject.title());
                output::note(&text::line(&note, 4096));
                Ok(Effects::default())
            }
            (effects, _) => effects,
        }
    }

    async fn effects_of_deleting(&self, instance: &Instance) -> Result<Vec<(String, Effect)>> {
        let source = self.source(&instance.meta.namespace, &instance.meta.name);
        self.preview(&source).effects_of_deleting(instance::spec_of(instance)?).await
    }

    fn preview<'p>(&'p self, source: &'p Source) -> Preview<'p> {
        let Self { rest, fleet, live, .. } = *self;
        Preview { rest, fleet, source, deselected_from: &|_| 0, propagated: &[], live }
    }

    fn source(&self, namespace: &str, name: &str) -> Source {
        Source { initiator: self.initiator.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    fn deselected_from(&self, cluster: &str) -> usize {
        let Some(member) = self.fleet.get(cluster) else { return 0 };
        self.subjects.iter().filter(|subject| subject.loses(cluster, member)).count()
    }
}

/// Each of `wanted` is a value of `--live`.
async fn connect_to_members(
    target: &Target,
    rest: &Rest,
    fleet: &Fleet,
    wanted: &[String],
) -> Result<BTreeMap<String, Connection>> {
    let mut connections = BTreeMap::new();
    for value in wanted {
        let (cluster, context) = match value.split_once('=') {
            Some((cluster, context)) => (cluster, Some(context)),
            None => (value.as_str(), None),
        };
        ensure!(fleet.get(cluster).is_some(), "--live: there is no MemberCluster {cluster:?}");
        connections.insert(cluster.to_owned(), member::connect(target, rest, cluster, context).await?);
    }
    Ok(connections)
}
