//! The demo's three clusters, and the commands that it types at them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::Kubeconfig;

use crate::{
    cli::{
        colour::{Colour, Palette},
        output,
    },
    testbed::{self, Cluster, ClusterOptions, ControllerOptions, LinkOptions, programs::Program},
};

pub const NAMESPACE: &str = "risk";
pub const FILE: &str = "scoring.yaml";
pub const EXAMPLE: &str = include_str!("../../../examples/scoring.yaml");

pub struct Stage {
    pub alice: Cluster,
    pub bob: Cluster,
    pub carol: Cluster,
    /// Has a context for each cluster. alice's is the current one.
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    fedsync: PathBuf,
}

pub fn heading(words: &str) -> Result<()> {
    output::say(&format!("\n{}", Palette::for_stdout().paint(Colour::Bold, format!("== {words}"))))
}

impl Stage {
    pub async fn start() -> Result<Self> {
        let fedsync = std::env::current_exe().context("cannot find fedsync's own program")?;
        let kubectl = Program::Kubectl.locate().await?;
        heading("Starting the clusters alice, bob and carol")?;
        output::say("Each is a real etcd, API server and controller manager on loopback. Only the node is simulated.")?;
        let controller = ControllerOptions { member_timeout: Duration::from_secs(4), ..ControllerOptions::default() };
        let start =
            |name| Cluster::start(&fedsync, name, ClusterOptions { audit: false, controller: controller.clone() });
        let (alice, bob, carol) = tokio::try_join!(start("alice"), start("bob"), start("carol"))?;

        let mut merged = Kubeconfig::default();
        for cluster in [&alice, &bob, &carol] {
            merged = merged.merge(Kubeconfig::read_from(cluster.plane.kubeconfig())?)?;
        }
        for context in merged.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
            context.namespace = Some(NAMESPACE.to_owned());
        }
        let kubeconfig = alice.plane.sandbox().write("demo.kubeconfig", serde_json::to_vec(&merged)?)?;
        alice.plane.sandbox().write(FILE, EXAMPLE)?;
        Ok(Self { alice, bob, carol, kubeconfig, kubectl, fedsync })
    }

    pub async fn link(&self, member: &Cluster) -> Result<()> {
        let name = member.name();
        output::say(&format!(
            "$ fedsync invite {name} | fedsync --context {name} join -f - --allow-namespace {NAMESPACE}"
        ))?;
        self.alice.link(member, &LinkOptions { namespaces: vec![NAMESPACE.to_owned()], ..LinkOptions::default() }).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.show("kubectl", &self.kubectl, args).await
    }

    pub async fn fedsync(&self, args: &[&str]) -> Result<String> {
        self.show("fedsync", &self.fedsync, args).await
    }

    /// Prints a command, runs it, and prints and returns its output. It has to succeed.
    async fn show(&self, name: &str, program: &Path, args: &[&str]) -> Result<String> {
        output::say(&format!("$ {name} {}", args.iter().map(|arg| quoted(arg)).collect::<Vec<_>>().join(" ")))?;
        let mut command = self.alice.plane.command(program);
        command.args(args).env("KUBECONFIG", &self.kubeconfig).current_dir(self.alice.plane.sandbox().folder());
        let ended = testbed::run(command, "").await?;
        let printed = format!("{}{}", ended.stdout, ended.stderr);
        output::say(printed.trim_end())?;
        ended.checked().map(|_| printed)
    }

    pub fn suggestions(&self) -> String {
        let shell = |path: &Path| quoted(&path.to_string_lossy());
        let folders = [&self.fedsync, &self.kubectl].map(|program| shell(program.parent().unwrap_or(program)));
        format!(
            "The clusters stay up until Ctrl-C. In another terminal, try:\n\n  \
             export KUBECONFIG={} PATH={}:\"$PATH\"\n  \
             kubectl get instancedeployments,instancesummaries,memberclusters\n  \
             kubectl --context bob get deployments,pods,services\n  \
             kubectl --context bob delete deployment scoring    # it is put back\n  \
             kubectl scale instancedeployment scoring --replicas 5\n  \
             fedsync scale scoring --cluster carol --replicas 1 --wait\n  \
             fedsync logs scoring --cluster bob\n  \
             fedsync status scoring --watch\n",
            shell(&self.kubeconfig),
            folders.join(":"),
        )
    }
}

/// A word as a shell would have to be given it.
fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./,:".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
