//! Runs `helm` in a folder of its own, with nothing of this process's identity and within limits.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{render::Refusal, runtime::text};

pub const MAX_OUTPUT: u64 = 8 << 20;
const MAX_MEMORY: u64 = 1 << 30;
const MAX_COMPLAINT: u64 = 64 << 10;

pub const REGISTRY_CONFIG: &str = "config.json";
pub const REPOSITORY_CONFIG: &str = "repositories.yaml";

/// All that helm sees of this process's environment, in either case.
const INHERITED: [&str; 6] = ["PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

pub struct Helm {
    folder: TempDir,
    /// Blanked out in messages.
    secrets: Vec<String>,
}

impl Helm {
    pub fn new(secrets: Vec<String>) -> Result<Self, Refusal> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("fedsync-chart-").permissions(private).tempdir();
        Ok(Self { folder: folder.map_err(disk)?, secrets })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), Refusal> {
        std::fs::write(self.path(name), content).map_err(disk)
    }

    /// The standard output of a run that succeeded.
    pub async fn run(&self, args: &[&str]) -> Result<Vec<u8>, Refusal> {
        let mut child = self.command().args(args).spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::failed("the program helm is not on the PATH"),
            _ => Refusal::failed(format!("cannot run helm: {error}")),
        })?;
        let (stdout, mut stderr) = (child.stdout.take(), child.stderr.take());
        let output = async {
            let output = read(stdout, MAX_OUTPUT + 1).await?;
            let limit = || Refusal::too_large(format!("its output passes the limit of {} MiB", MAX_OUTPUT >> 20));
            if output.len() as u64 > MAX_OUTPUT { Err(limit()) } else { Ok(output) }
        };
        let complaint = async {
            let start = read(stderr.as_mut(), MAX_COMPLAINT).await?;
            // A full pipe would stall helm.
            while !read(stderr.as_mut(), MAX_COMPLAINT).await?.is_empty() {}
            Ok(start)
        };
        let starved = || Refusal::too_large(format!("helm needs more than {} MiB of memory", MAX_MEMORY >> 20));
        let (output, complaint) = tokio::select! {
            both = futures::future::try_join(output, complaint) => both?,
            () = outgrown(child.id()) => return Err(starved()),
        };
        let status = child.wait().await.map_err(|error| Refusal::failed(format!("cannot wait for helm: {error}")))?;
        if status.success() {
            return Ok(output);
        }
        let complaint = String::from_utf8_lossy(&complaint);
        if complaint.lines().any(|line| line.starts_with("fatal error: ") && line.contains(" memory")) {
            return Err(starved());
        }
        // Only this command puts its cause on standard output, where the others may have put Secrets.
        let listed = String::from_utf8_lossy(if args == ["repo", "update"] { &output } else { &[] });
        let cause = listed.split_once("):\n").or(complaint.split_once("Error: "));
        let cause = self.presentable(cause.map_or(&complaint, |(_, cause)| cause));
        Err(Refusal::failed(if cause.is_empty() { format!("helm ended with {status}") } else { cause }))
    }

    fn command(&self) -> Command {
        let mut command = Command::new("helm");
        let inherited = |name: &str| INHERITED.iter().any(|known| known.eq_ignore_ascii_case(name));
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(inherited)));
        let folders = ["HOME", "TMPDIR", "DOCKER_CONFIG", "HELM_REPOSITORY_CACHE"];
        command.envs(folders.map(|name| (name, self.folder.path())));
        command.env("KUBECONFIG", self.path("no-kubeconfig")).env("HELM_NO_PLUGINS", "1");
        command.env("HELM_REGISTRY_CONFIG", self.path(REGISTRY_CONFIG));
        command.env("HELM_REPOSITORY_CONFIG", self.path(REPOSITORY_CONFIG));
        // Go collects harder as it nears this, so garbage alone does not pass the limit.
        command.env("GOMEMLIMIT", (MAX_MEMORY / 2).to_string());
        command.current_dir(self.folder.path()).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// One line that is the same on each try, with no credential and no advice about helm's own flags.
    fn presentable(&self, cause: &str) -> String {
        let cause = cause.replace(&*self.folder.path().to_string_lossy(), ".");
        let cause = self.secrets.iter().fold(cause, |cause, secret| cause.replace(secret, "***"));
        let lines = cause.lines().filter(|line| !line.starts_with("Use --debug flag"));
        // A URL's query may be a signature.
        let words = lines.flat_map(str::split_whitespace).map(|word| match word.split_once('?') {
            Some((url, _)) if url.contains("://") => url,
            _ => word,
        });
        text::line(&words.collect::<Vec<_>>().join(" "), 800)
    }
}

/// Ends when the process has passed the limit, so that a template or an endless download does not end the controller's
/// container. A resource limit would not do: Go can take one allocation of any size past it. Only Linux tells.
async fn outgrown(pid: Option<u32>) {
    let peak = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid?)).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
        kibibytes.trim().parse::<u64>().ok()
    };
    while peak().is_none_or(|kibibytes| kibibytes <= MAX_MEMORY >> 10) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let done = pipe.take(limit).read_to_end(&mut bytes).await;
        done.map_err(|error| Refusal::failed(format!("cannot read helm's output: {error}")))?;
    }
    Ok(bytes)
}

pub fn disk(error: io::Error) -> Refusal {
    Refusal::failed(format!("cannot use the temporary folder: {}", error.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_is_given_only_its_own_folder_and_the_way_to_the_network() {
        let helm = Helm::new(Vec::new()).unwrap();
        for (name, value) in helm.command().as_std().get_envs() {
            let name = name.to_string_lossy().to_uppercase();
            let is_own = value.is_some_and(|value| Path::new(value).starts_with(helm.folder.path()));
            let is_setting = ["HELM_NO_PLUGINS", "GOMEMLIMIT"].contains(&name.as_str());
            assert!(is_own || is_setting || INHERITED.contains(&name.as_str()), "{name}");
        }
        assert!(format!("{:?}", helm.command().as_std()).contains("env -i "), "the rest is cleared");
    }

    #[test]
    fn a_message_holds_no_password_signature_or_changing_path() {
        let helm = Helm::new(vec!["hunter2".to_owned()]).unwrap();
        let said = format!("{}: https://a.test/c?sig=1 said\n\tno to hunter2\x1b\n", helm.path("x").display());
        assert_eq!(helm.presentable(&said), "./x: https://a.test/c said no to ***");
    }
}
