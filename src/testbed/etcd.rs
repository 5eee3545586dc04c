//! A control plane's etcd: starting it, measuring and compacting it, and taking and restoring snapshots.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::net::TcpStream;

use super::port::Port;
use super::process::{Process, run};
use super::programs::Program;
use super::sandbox::Sandbox;

/// The data need not survive the machine, and writes are much quicker without waiting for the disk.
const NO_FSYNC: &str = "--unsafe-no-fsync";

/// A backup of one plane. Its file lasts as long as that plane.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

/// The size of etcd's database, in bytes.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct EtcdSize {
    /// It does not shrink when history is compacted. The quota counts this.
    #[serde(rename = "dbSize")]
    pub file: u64,
    #[serde(rename = "dbSizeInUse")]
    pub in_use: u64,
}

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

    /// Adds the flags that a server and a restore must agree on.
    fn add_member_flags(&self, command: &mut Command) {
        command.arg("--data-dir").arg(self.data_folder()).arg("--name=testbed");
        command.arg(format!("--initial-cluster=testbed={}", self.peer_url()));
        command.arg(format!("--initial-advertise-peer-urls={}", self.peer_url()));
    }

    /// Some versions know a flag and leave it out of their help, so this asks by using it.
    async fn knows_flag(&self, flag: &str) -> Result<bool> {
        let mut command = self.sandbox.command(&self.server);
        command.args([flag, "--version"]);
        Ok(run(command, "").await?.status.success())
    }

    async fn launch(&self) -> Result<()> {
        let mut command = self.sandbox.command(&self.server);
        self.add_member_flags(&mut command);
        command.args(["--listen-client-urls", &self.url(), "--advertise-client-urls", &self.url()]);
        command.args(["--listen-peer-urls", &self.peer_url(), "--logger=zap", "--log-level=warn"]);
        if self.knows_flag(NO_FSYNC).await? {
            command.arg(NO_FSYNC);
        }
        self.process.spawn(command)?;
        self.process.ready(|| async { Ok(TcpStream::connect(self.port.address()).await.map(drop)?) }).await
    }

    fn etcdctl(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(&self.client);
        command.args(["--endpoints", &self.url(), "--command-timeout=60s"]).args(args);
        command
    }

    pub async fn size(&self) -> Result<EtcdSize> {
        #[derive(Deserialize)]
        struct Endpoint {
            #[serde(rename = "Status")]
            size: EtcdSize,
        }
        let reply = run(self.etcdctl(&["endpoint", "status", "--write-out=json"]), "").await?.checked()?;
        let [endpoint]: [Endpoint; 1] = serde_json::from_str(&reply).context("etcdctl's reply names no size")?;
        Ok(endpoint.size)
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
        self.add_member_flags(&mut command);
        run(command, "").await?.checked()?;
        self.launch().await
    }
}
