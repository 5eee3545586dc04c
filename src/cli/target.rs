//! The flags that choose a cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use crate::runtime::{connect, rest::Rest};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace, for commands about instances [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
}

impl Target {
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let mut config = connect::own_config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(config)
    }

    /// A client whose default namespace is the chosen one.
    pub async fn connect(&self) -> anyhow::Result<Rest> {
        Rest::new(self.config().await?)
    }
}
