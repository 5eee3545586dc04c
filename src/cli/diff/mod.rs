//! `fedsync diff`

mod dry_run;
mod files;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result};

use self::files::{Files, Subject};
use super::{
    changes,
    colour::{Colour, Palette},
    instance, output,
    target::Target,
};
use crate::{
    api::{InstanceMirror, Reason, Source, labels, names},
    documents,
    initiator::{charts, deliver, fleet::Fleet},
    link,
    render::{self, placement::Placed},
    runtime::{path::Path, rest::Rest, stored::Mirror},
};

/// Exit codes, as those of `kubectl diff`.
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// A file or folder of instances, and of the ConfigMaps and Secrets that they propagate; - is standard input
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Read the folders within folders too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Compare as `kubectl apply --server-side --force-conflicts` would apply
    #[arg(long)]
    server_side: bool,
    /// The field manager of that apply
    #[arg(long, value_name = "NAME", default_value = "kubectl", requires = "server_side")]
    field_manager: String,
}

pub async fn run(target: &Target, args: &Args) -> ExitCode {
    let printed = differences(target, args).await.and_then(|sections| match sections.is_empty() {
        true => Ok(ExitCode::SUCCESS),
        false => output::say(&sections.join("\n\n")).map(|()| ExitCode::from(DIFFERENT)),
    });
    match printed {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::from(DIFFERENT),
        Err(error) => {
            output::error(&error);
            ExitCode::from(TROUBLE)
        }
    }
}

async fn differences(target: &Target, args: &Args) -> Result<Vec<String>> {
    let documents =
        if args.recursive { documents::read_recursively(&args.filename) } else { documents::read(&args.filename) }?;
    let rest = target.connect().await?;
    let manager = Some(args.field_manager.as_str()).filter(|_| args.server_side);
    let files = Files::sort(&rest, documents, target.namespace.as_deref(), manager)?;
    let subjects = files.subjects().await?;
    if subjects.is_empty() {
        output::note("No instance propagates these objects.");
    }
    let (initiator, fleet) = (link::installed_name(&rest).await?, instance::fleet(&rest).await?);
    let mut sections = Vec::new();
    for subject in &subjects {
        let source =
            Source { initiator: initiator.clone(), namespace: subject.namespace.clone(), name: subject.name.clone() };
        let comparison = Comparison { rest: &rest, fleet: &fleet, source, subject, palette: Palette::for_stdout() };
        sections.extend(comparison.sections(&files).await.with_context(|| comparison.title())?);
    }
    Ok(sections)
}

struct Comparison<'a> {
    rest: &'a Rest,
    fleet: &'a Fleet,
    source: Source,
    subject: &'a Subject,
    palette: Palette,
}

impl Comparison<'_> {
    fn title(&self) -> String {
        format!("{}/{}", self.source.namespace, self.source.name)
    }

    fn heading(&self, rest: &str) -> String {
        self.palette.paint(Colour::Bold, format!("== {}{rest}", self.title()))
    }

    /// The fields of the spec that change. Some, such as `rollout`, change no object.
    fn overview(&self) -> Result<Option<String>> {
        let Some(before) = &self.subject.before else { return Ok(Some(self.heading(": a new instance"))) };
        let changed = instance::changed_fields(before, &self.subject.after)?;
        let fields: Vec<_> = changed.iter().map(|(field, _)| format!("spec.{field}")).collect();
        Ok((!fields.is_empty()).then(|| self.heading(&format!(": changes {}", fields.join(", ")))))
    }

    async fn sections(&self, files: &Files<'_>) -> Result<Vec<String>> {
        let (spec, namespace) = (&self.subject.after, &self.source.namespace);
        let name = names::mirror(namespace, &self.source.name);
        let path = Path::all::<InstanceMirror>().labelled(&format!("{}={}", labels::BOX, labels::OUTBOX)).named(&name);
        let mirrors = instance::list::<Mirror>(self.rest, &path).await?;
        let running = mirrors.iter().filter_map(|m| Some((names::member_of(&m.meta.namespace)?, deliver::running(m)?)));
        let mut running: std::collections::BTreeMap<_, _> = running.collect();
        let mut propagated = Vec::new();
        for wanted in spec.workload.propagate.iter().chain(&spec.token_source()) {
            propagated.extend(files.propagated(namespace, wanted).await?.map(Arc::new));
        }

        let mut clusters = Vec::new();
        for placed in self.fleet.place(spec, namespace, |cluster| running.contains_key(cluster))? {
            let old = running.remove(placed.cluster.as_str());
            match self.fleet.admit(&placed.cluster, namespace) {
                Err(problem) => {
                    let reason = problem.reason.unwrap_or(Reason::Other);
                    output::note(&format!(
                        "{}: {} gets nothing ({reason}): {}",
                        self.title(),
                        placed.cluster,
                        problem.message
                    ));
                }
                Ok(member) => {
                    let new = self.render(&placed, &propagated, member.kubernetes_version.as_deref()).await;
                    let new = new.with_context(|| format!("on {}", placed.cluster))?;
                    clusters.push((placed.cluster, changes::between(old, &new, self.palette)?));
                }
            }
        }
        for (cluster, old) in running.into_iter().filter(|(cluster, _)| deliver::can_drop(spec, self.fleet, cluster)) {
            let mut tombstone = old.tombstone(spec.deletion_policy);
            tombstone.volume_claim_policy = spec.volume_claim_policy;
            clusters.push((cluster.to_owned(), changes::between(Some(old), &tombstone, self.palette)?));
        }
        clusters.retain(|(_, changes)| !changes.is_empty());
        if spec.suspend && !clusters.is_empty() {
            output::note(&format!("{}: spec.suspend holds back these changes", self.title()));
        }
        let section = |(cluster, changes): &(String, Vec<String>)| {
            format!("{}\n{}", self.heading(&format!(" on {cluster}")), changes.join("\n"))
        };
        Ok(self.overview()?.into_iter().chain(clusters.iter().map(section)).collect())
    }

    async fn render(
        &self,
        placed: &Placed<'_>,
        propagated: &[Arc<render::Shared>],
        kubernetes_version: Option<&str>,
    ) -> Result<crate::api::InstanceMirrorSpec> {
        let (source, spec) = (&self.source, &self.subject.after);
        let chart = charts::preview(self.rest, source, spec, placed, kubernetes_version).await?;
        Ok(render::render(&render::Input { source, spec, placed, propagated, chart: &chart })?.spec)
    }
}
