//! One `fedsync run` process, under the ServiceAccount that `fedsync install` made.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use parking_lot::Mutex;
use rustix::process::Signal;

use super::{plane::Plane, port::Port, process::Process};
use crate::api::names::{CONTROLLER, SYSTEM_NAMESPACE};

const DEFAULT_MEMBER_TIMEOUT: Duration = Duration::from_secs(40);
const STOP_LIMIT: Duration = Duration::from_secs(60);
const HTTP_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub struct ControllerOptions {
    /// Whole seconds.
    pub heartbeat_period: Duration,
    /// Whole seconds. The controller's default is not passed, so that it can grow with the fleet.
    pub member_timeout: Duration,
    /// Further arguments of `fedsync run`.
    pub args: Vec<String>,
    pub env: Vec<(String, OsString)>,
}

impl Default for ControllerOptions {
    fn default() -> Self {
        Self {
            heartbeat_period: Duration::from_secs(1),
            member_timeout: Duration::from_secs(8),
            args: Vec::new(),
            env: Vec::new(),
        }
    }
}

impl ControllerOptions {
    /// Lets the controller find `program`, such as helm, on its PATH.
    pub fn with_program(mut self, program: &Path) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut folders: Vec<_> = std::env::split_paths(&path).collect();
        if let Some(folder) = program.parent() {
            folders.insert(0, folder.to_owned());
        }
        self.env.push(("PATH".to_owned(), std::env::join_paths(folders)?));
        Ok(self)
    }
}

pub struct Controller {
    process: Process,
    plane: Arc<Plane>,
    binary: PathBuf,
    /// The same on every start, so that a restart takes the leader lease back at once.
    identity: String,
    port: Port,
    options: Mutex<ControllerOptions>,
}

impl Controller {
    /// A controller that is not yet running.
    pub fn new(plane: Arc<Plane>, binary: &Path, identity: &str, options: ControllerOptions) -> Result<Self> {
        Ok(Self {
            process: Process::new(&format!("fedsync-{identity}"), plane.sandbox().folder()),
            plane,
            binary: binary.to_owned(),
            identity: identity.to_owned(),
            port: Port::reserve()?,
            options: Mutex::new(options),
        })
    }

    pub fn options(&self) -> ControllerOptions {
        self.options.lock().clone()
    }

    /// Takes effect at the next start.
    pub fn set_options(&self, options: ControllerOptions) {
        *self.options.lock() = options;
    }

    /// Starts the process, unless it runs, and does not wait for it.
    pub async fn spawn(&self) -> Result<()> {
        let kubeconfig = self.plane.service_account_kubeconfig(SYSTEM_NAMESPACE, CONTROLLER).await?;
        let options = self.options();
        let mut command = self.plane.sandbox().command(&self.binary);
        command.arg("run").arg("--kubeconfig").arg(&kubeconfig).env("KUBECONFIG", &kubeconfig);
        command.args(["--http-address", &self.address().to_string(), "--identity", &self.identity]);
        command.args(["--heartbeat-period", &format!("{}s", options.heartbeat_period.as_secs())]);
        if options.member_timeout != DEFAULT_MEMBER_TIMEOUT {
            command.args(["--member-timeout", &format!("{}s", options.member_timeout.as_secs())]);
        }
        // Whatever a killed controller leaves in its temporary folder goes with the sandbox.
        command.env("TMPDIR", self.plane.sandbox().folder()).env("NO_COLOR", "1");
        command.args(options.args).envs(options.env);
        self.process.spawn(command)
    }

    /// Starts the process, unless it runs, and waits until `/readyz` answers 200.
    pub async fn start(&self) -> Result<()> {
        self.spawn().await?;
        self.process.ready(|| async { self.get_ok("/readyz").await.map(drop) }).await
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.process.signal(Signal::TERM)?;
        self.process.exit(STOP_LIMIT).await
    }

    /// Its pid, log and signals, and `kill`.
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Asks the controller's HTTP server.
    pub async fn get(&self, path: &str) -> Result<(StatusCode, String)> {
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let exchange = async {
            let (head, body) = client.get(format!("http://{}{path}", self.address()).parse()?).await?.into_parts();
            Ok((head.status, String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned()))
        };
        tokio::time::timeout(HTTP_LIMIT, exchange).await?
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        self.get_ok("/metrics").await.map(Metrics)
    }

    async fn get_ok(&self, path: &str) -> Result<String> {
        let (status, body) = self.get(path).await?;
        ensure!(status == StatusCode::OK, "{path} answered {status}: {body}");
        Ok(body)
    }
}

/// One scrape, in the text format.
#[derive(Debug, Clone)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the samples of this name that carry all these labels, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let samples = self.0.lines().filter_map(Sample::parse);
        let wanted =
            samples.filter(|sample| sample.name == name && labels.iter().all(|label| sample.has_label(*label)));
        wanted.map(|sample| sample.value).reduce(|sum, value| sum + value)
    }
}

/// A line such as `name{key="value",other="value"} 1.5`.
struct Sample<'a> {
    name: &'a str,
    /// All that follows the opening brace.
    labels: &'a str,
    value: f64,
}

impl<'a> Sample<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ')?;
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        Some(Self { name, labels, value: value.parse().ok()? })
    }

    fn has_label(&self, (key, value): (&str, &str)) -> bool {
        let label = format!("{key}=\"{value}\"");
        self.labels.starts_with(&label) || self.labels.contains(&format!(",{label}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn samples_are_summed_by_exact_name_and_label() {
        let metrics = Metrics("# TYPE a counter\na{x=\"1\",y=\"b c\"} 2\na{ax=\"1\"} 3\nab 7\nup 1.5\n".to_owned());
        assert_eq!(metrics.sum("a", &[]), Some(5.0));
        assert_eq!(metrics.sum("a", &[("x", "1"), ("y", "b c")]), Some(2.0));
        assert_eq!(metrics.sum("a", &[("x", "2")]), None);
        assert_eq!(metrics.sum("up", &[]), Some(1.5));
    }
}
