//! A control plane's etcd: starting it, compacting it, and taking and restoring snapshots.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::net::TcpStream;

use super::programs::Program;
use super::{Port, Process, Sandbox, run};

/// A backup of one plane. Its file lasts as long as that plane.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

pub(super) struct Etcd {
    process: Process,
    server: PathBuf,
    client: PathBuf,
    port: Port,
    peer_port: Port,
    sandbox: Arc<Sandbox>,
}

impl Etcd {
    pub async fn start(sandbox: Arc<Sandbox>) -> Result<Self> {
        let etcd = Self {
            process: Process::new("etcd", sandbox.folder()),
            server: Program::Etcd.locate().await?,
            client: Program::Etcdctl.locate().await?,
            port: Port::reserve()?,
            peer_port: Port::reserve()?,
            sandbox,
        };
        etcd.launch().await?;
        Ok(etcd)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    fn peer_url(&self) -> String {
        format!("http://{}", self.peer_port.address())
    }

    fn data_folder(&self) -> PathBuf {
        self.sandbox.fast_folder().join("etcd")
    }

    /// The flags that a server and a restore must agree on.
    fn identify(&self, command: &mut Command) {
        command.arg("--data-dir").arg(self.data_folder()).arg("--name=testbed");
        command.arg(format!("--initial-cluster=testbed={}", self.peer_url()));
        command.arg(format!("--initial-advertise-peer-urls={}", self.peer_url()));
    }

    async fn launch(&self) -> Result<()> {
        const NO_FSYNC: &str = "--unsafe-no-fsync";
        // Some versions know the flag and leave it out of their help, so ask by using it.
        let mut probe = self.sandbox.command(&self.server);
        probe.args([NO_FSYNC, "--version"]);
        let knows_no_fsync = run(probe, "").await?.status.success();

        let mut command = self.sandbox.command(&self.server);
        self.identify(&mut command);
        command.args(["--listen-client-urls", &self.url(), "--advertise-client-urls", &self.url()]);
        command.args(["--listen-peer-urls", &self.peer_url(), "--logger=zap", "--log-level=warn"]);
        command.args(knows_no_fsync.then_some(NO_FSYNC));
        self.process.spawn(command)?;
        self.process.ready(|| async { Ok(TcpStream::connect(self.port.address()).await.map(drop)?) }).await
    }

    fn etcdctl(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.client);
        command.args(["--endpoints", &self.url(), "--command-timeout=60s"]).args(args);
        command
    }

    pub async fn compact(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Reply {
            header: Header,
        }
        #[derive(Deserialize)]
        struct Header {
            revision: u64,
        }
        // A write makes a new revision: compacting to the same one twice is an error.
        let reply =
            run(self.etcdctl(&["put", "/testbed/compaction", "now", "--write-out=json"]), "").await?.checked()?;
        let reply: Reply = serde_json::from_str(&reply).context("etcdctl's reply names no revision")?;
        run(self.etcdctl(&["compact", "--physical", &reply.header.revision.to_string()]), "").await?.checked()?;
        Ok(())
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let path = self.sandbox.folder().join(format!("snapshot-{:x}.db", fastrand::u64(..)));
        let mut command = self.etcdctl(&["snapshot", "save"]);
        command.arg(&path);
        run(command, "").await?.checked()?;
        Ok(Snapshot(path))
    }

    pub async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        self.process.kill();
        tokio::fs::remove_dir_all(self.data_folder()).await?;
        // From etcd 3.6 on, only etcdutl restores.
        let etcdutl = self.client.with_file_name("etcdutl");
        let mut command = self.sandbox.command(if etcdutl.exists() { &etcdutl } else { &self.client });
        command.args(["snapshot", "restore"]).arg(&snapshot.0);
        self.identify(&mut command);
        run(command, "").await?.checked()?;
        self.launch().await
    }
}
