//! Finds the programs that a testbed runs, and installs those that are missing.

mod conda;
mod release;

use std::env;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use release::ReleaseUrls;

const KUBERNETES_VERSION: &str = "1.34.3";
const BIN_VARIABLE: &str = "FEDSYNC_TESTBED_BIN";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Etcd,
    Etcdctl,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm,
    Crane,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Etcdctl => "etcdctl",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Crane => "crane",
        }
    }

    /// The program's path, installing it first if need be.
    pub async fn locate(self) -> Result<PathBuf> {
        tokio::task::spawn_blocking(move || Sources::from_env().locate(self)).await?
    }

    fn bundle(self) -> Bundle {
        match self {
            Self::Helm => Bundle::Helm,
            Self::Crane => Bundle::Crane,
            Self::Etcd | Self::Etcdctl | Self::ApiServer | Self::ControllerManager | Self::Kubectl => {
                Bundle::ControlPlane
            }
        }
    }
}

/// Programs that come from one source together, so that a stray kubectl on PATH is not paired with our API server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Bundle {
    ControlPlane,
    Helm,
    Crane,
}

impl Bundle {
    fn programs(self) -> &'static [Program] {
        use Program::*;
        match self {
            Self::ControlPlane => &[Etcd, Etcdctl, ApiServer, ControllerManager, Kubectl],
            Self::Helm => &[Helm],
            Self::Crane => &[Crane],
        }
    }

    fn folder_name(self) -> String {
        match self {
            Self::ControlPlane => format!("kubernetes-{KUBERNETES_VERSION}"),
            Self::Helm => "helm".to_owned(),
            Self::Crane => "crane".to_owned(),
        }
    }

    fn names(self) -> String {
        self.programs().iter().map(|program| program.name()).collect::<Vec<_>>().join(", ")
    }

    fn missing_from(self, folders: &[PathBuf]) -> Option<&'static str> {
        self.programs().iter().map(|program| program.name()).find(|name| find(folders, name).is_none())
    }
}

/// Where programs are looked for, in the order of the first four fields.
#[derive(Debug, Clone)]
pub struct Sources {
    pub bin: Option<PathBuf>,
    /// Searched for the programs, and for a conda client.
    pub path: Vec<PathBuf>,
    pub cache: Option<PathBuf>,
    pub releases: ReleaseUrls,
    /// Is told each step of an installation.
    pub progress: fn(&str),
}

impl Sources {
    pub fn from_env() -> Self {
        let folder = |variable| env::var_os(variable).and_then(|value| std::path::absolute(value).ok());
        let cache = folder("XDG_CACHE_HOME").or_else(|| env::home_dir().map(|home| home.join(".cache")));
        Self {
            bin: folder(BIN_VARIABLE),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: cache.map(|cache| cache.join("fedsync/testbed")),
            releases: ReleaseUrls::from_env(),
            progress: print_progress,
        }
    }

    /// Blocks while it installs.
    pub fn locate(&self, program: Program) -> Result<PathBuf> {
        let folders = self.folders(program.bundle())?;
        find(&folders, program.name()).with_context(|| format!("{} has vanished", program.name()))
    }

    fn folders(&self, bundle: Bundle) -> Result<Vec<PathBuf>> {
        if let Some(bin) = &self.bin {
            let folders = vec![bin.clone()];
            let Some(missing) = bundle.missing_from(&folders) else { return Ok(folders) };
            ensure!(
                bundle != Bundle::ControlPlane,
                "{BIN_VARIABLE} is {}, which holds no {missing}: put {} there, or unset it",
                bin.display(),
                bundle.names()
            );
        }
        if bundle.missing_from(&self.path).is_none() {
            // The kubectl that lies beside the API server is of its version.
            let server = find(&self.path, Program::ApiServer.name());
            let beside = server.as_deref().and_then(Path::parent).map(Path::to_owned);
            return Ok(beside.into_iter().chain(self.path.clone()).collect());
        }
        self.install(bundle).map(|bin| vec![bin]).with_context(|| {
            format!(
                "cannot install {}: install them into a folder on PATH or name their folder in {BIN_VARIABLE}, for \
                 instance with `micromamba create -p DIR -c conda-forge {}`",
                bundle.names(),
                conda::packages(bundle).join(" ")
            )
        })
    }

    fn install(&self, bundle: Bundle) -> Result<PathBuf> {
        let cache = self.cache.as_ref().context("neither XDG_CACHE_HOME nor HOME is set")?;
        let prefix = cache.join(bundle.folder_name());
        let bin = prefix.join("bin");
        // Written last, so a folder without it is what an interrupted install left.
        let marker = prefix.join("complete");
        let installed = || marker.exists() && bundle.missing_from(std::slice::from_ref(&bin)).is_none();
        if installed() {
            return Ok(bin);
        }
        let lock = lock(cache, self.progress).with_context(|| format!("cannot lock {}", cache.display()))?;
        if installed() {
            return Ok(bin);
        }
        if prefix.exists() {
            fs::remove_dir_all(&prefix).with_context(|| format!("cannot clear {}", prefix.display()))?;
        }
        (self.progress)(&format!("Installing {} into {}", bundle.names(), prefix.display()));
        match conda::CLIENTS.iter().find_map(|client| find(&self.path, client)) {
            Some(client) => conda::install(&client, bundle, &prefix, &lock)?,
            None => release::install(self, bundle, &prefix, &lock)?,
        }
        fs::write(&marker, "")?;
        ensure!(installed(), "the installation in {} is incomplete", prefix.display());
        Ok(bin)
    }
}

/// Installers get this file as their input, so the lock lasts as long as they do, even if this process is killed.
fn lock(cache: &Path, progress: fn(&str)) -> Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::options().create(true).read(true).append(true).open(cache.join("lock"))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress("Waiting for another installation of the testbed's programs");
    }
    file.lock()?;
    Ok(file)
}

fn find(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    folders.iter().map(|folder| folder.join(name)).find(runs)
}

/// Not `eprintln!`, whose output the test runner holds back.
fn print_progress(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
