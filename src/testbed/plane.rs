//! One control plane on loopback: etcd, an API server and, for workloads, a controller manager and a simulated node.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::json;

use super::audit::{self, AuditLog};
use super::etcd::{Etcd, EtcdSize, Snapshot};
use super::node::Node;
use super::pki::{Authority, LOOPBACK_NAMES, random_token};
use super::port::Port;
use super::process::{Output, Process, run};
use super::programs::Program;
use super::sandbox::Sandbox;

const API_SERVER_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--authorization-mode=Node,RBAC",
    "--token-auth-file=tokens.csv",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--kubelet-client-certificate=server.crt",
    "--kubelet-client-key=server.key",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=tokens.pub",
    "--service-account-signing-key-file=tokens.key",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--allow-privileged=true",
    // Nothing routes cluster IPs here. So a call to a webhook with no endpoints fails at once, and dials nothing.
    "--enable-aggregator-routing=true",
    // This plugin taints each new node as not ready, and no node controller runs that would lift the taint.
    "--disable-admission-plugins=TaintNodesByCondition",
    // These three only cost time at start and at rest.
    "--enable-priority-and-fairness=false",
    "--etcd-count-metric-poll-period=0",
    "--etcd-db-metric-poll-interval=0",
];

/// The first address of the service range, at which the pods of a real node reach the API server.
const KUBERNETES_SERVICE_IP: &str = "10.96.0.1";

const AUDIT_FLAGS: &[&str] =
    &["--audit-policy-file=audit-policy.yaml", "--audit-log-path=audit.log", "--audit-log-maxsize=100000"];

const MANAGER_FLAGS: &[&str] =
    &["--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"];

const WORKLOAD_CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,garbagecollector,\
     namespace,resourcequota,serviceaccount,pvc-protection,clusterrole-aggregation";

/// A year, since a demo may be left running and nothing renews these tokens.
const TOKEN_SECONDS: u32 = 365 * 24 * 3600;

#[derive(Debug, Clone, Copy)]
pub struct PlaneOptions {
    /// Start the controller manager and the node. Without them objects are stored and nothing more.
    pub workloads: bool,
    /// Keep an audit log of what ServiceAccounts ask.
    pub audit: bool,
}

impl Default for PlaneOptions {
    fn default() -> Self {
        Self { workloads: true, audit: false }
    }
}

pub struct Plane {
    // The order of the fields is the order of stopping.
    node: Mutex<Option<Node>>,
    manager: Process,
    api_server: Process,
    etcd: Etcd,
    sandbox: Arc<Sandbox>,
    name: String,
    port: Port,
    authority: Authority,
    admin_token: String,
    kubeconfig: PathBuf,
    client: Client,
    /// Given to the API server after its usual flags.
    extra_flags: Mutex<Vec<String>>,
    /// Whether the controller manager and the node start again with the API server.
    workloads: AtomicBool,
}

impl Plane {
    /// Returns once the plane is ready. Its client runs on the calling runtime.
    pub async fn start(name: &str, options: PlaneOptions) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new(name)?);
        let port = Port::reserve()?;
        let authority = Authority::new(name)?;
        let admin_token = random_token()?;
        write_server_files(&sandbox, &authority, &admin_token)?;
        let url = format!("https://{}", port.address());
        let mut extra_flags = Vec::new();
        if options.audit {
            extra_flags.extend(AUDIT_FLAGS.iter().map(ToString::to_string));
        }
        let plane = Self {
            node: Mutex::new(None),
            manager: Process::new(Program::ControllerManager.name(), sandbox.folder()),
            api_server: Process::new(Program::ApiServer.name(), sandbox.folder()),
            etcd: Etcd::start(sandbox.clone()).await?,
            kubeconfig: sandbox.write("admin.kubeconfig", authority.kubeconfig(&url, &admin_token)?)?,
            client: authority.client_config(&url, Some(&admin_token))?.try_into()?,
            name: name.to_owned(),
            extra_flags: Mutex::new(extra_flags),
            workloads: AtomicBool::new(options.workloads),
            sandbox,
            port,
            authority,
            admin_token,
        };
        plane.start_api_server().await.with_context(|| format!("cannot start cluster {name}"))?;
        Ok(plane)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The authority behind the API server's certificate.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The admin's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The admin's client settings for `server`: this plane's URL, or that of a proxy in front of it.
    pub fn client_config(&self, server: &str) -> Result<kube::Config> {
        self.authority.client_config(server, Some(&self.admin_token))
    }

    pub fn api_server_pid(&self) -> Option<u32> {
        self.api_server.pid()
    }

    pub fn sandbox(&self) -> &Arc<Sandbox> {
        &self.sandbox
    }

    pub fn audit_log(&self) -> AuditLog {
        AuditLog { path: self.sandbox.folder().join("audit.log") }
    }

    /// Writes a kubeconfig with a new token of an existing ServiceAccount.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let granted: TokenRequest = Api::<ServiceAccount>::namespaced(self.client(), namespace)
            .create_subresource("token", name, &PostParams::default(), &request)
            .await
            .with_context(|| format!("cluster {} gave no token for ServiceAccount {namespace}/{name}", self.name))?;
        let token = granted.status.context("the TokenRequest came back empty")?.token;
        self.sandbox.write(&format!("{namespace}.{name}.kubeconfig"), self.authority.kubeconfig(&self.url(), &token)?)
    }

    /// A command that reaches this plane as its admin, and ends with it.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.sandbox.command(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.sandbox.folder().join("kubectl-cache"));
        command
    }

    pub async fn kubectl(&self, args: &[&str], stdin: &str) -> Result<Output> {
        let mut command = self.command(&Program::Kubectl.locate().await?);
        command.args(args);
        run(command, stdin).await
    }

    /// Takes effect when the API server next starts.
    pub fn add_api_server_flag(&self, flag: &str) {
        self.extra_flags.lock().push(flag.to_owned());
    }

    /// Kills the API server. The controller manager and the node stop with it, so that they return with no backoff
    /// to sit out and no cache from before a restore.
    pub fn stop_api_server(&self) {
        self.node.lock().take();
        self.manager.kill();
        self.api_server.kill();
    }

    /// Starts whatever is not running, on the same port as before, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        let mut command = self.server_command(Program::ApiServer).await?;
        command.args(API_SERVER_FLAGS).args(self.extra_flags.lock().iter());
        command.args(["--etcd-servers", &self.etcd.url(), "--secure-port", &self.port.address().port().to_string()]);
        self.api_server.spawn(command)?;
        self.api_server.ready(|| self.probe_api_server()).await?;
        if self.workloads.load(Ordering::Relaxed) {
            self.start_workloads().await?;
        }
        Ok(())
    }

    /// A new API server calls itself ready a moment before it has created the first namespaces.
    async fn probe_api_server(&self) -> Result<()> {
        for path in ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"] {
            self.client.request_text(http::Request::get(path).body(Vec::new())?).await?;
        }
        Ok(())
    }

    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server();
        self.start_api_server().await
    }

    /// Starts the controller manager and the node, if they are not running.
    pub async fn start_workloads(&self) -> Result<()> {
        let had_workloads = self.workloads.swap(true, Ordering::Relaxed);
        if !had_workloads {
            // It may be running the garbage collector alone.
            self.manager.kill();
        }
        self.spawn_manager(WORKLOAD_CONTROLLERS).await?;
        if self.node.lock().is_none() {
            let tls = self.authority.acceptor(LOOPBACK_NAMES)?;
            let node = Node::start(&self.client, self.client_config(&self.url())?, tls).await?;
            *self.node.lock() = Some(node);
        }
        // The controller manager serves no health check here, so its first piece of work has to tell that it runs.
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), "default");
        self.manager.ready(|| async { Ok(accounts.get("default").await.map(drop)?) }).await
    }

    /// Starts the garbage collector and no other controller, for a plane without workloads.
    pub async fn start_garbage_collector(&self) -> Result<()> {
        self.spawn_manager("garbagecollector").await?;
        let config_maps = Api::<ConfigMap>::namespaced(self.client(), "default");
        let missing_owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "missing", "uid": "missing"});
        let garbage = json!({"metadata": {"name": "garbage", "ownerReferences": [missing_owner]}});
        config_maps.create(&PostParams::default(), &serde_json::from_value(garbage)?).await?;
        let has_collected = || async {
            ensure!(config_maps.get_opt("garbage").await?.is_none(), "it has collected nothing yet");
            Ok(())
        };
        self.manager.ready(has_collected).await
    }

    async fn spawn_manager(&self, controllers: &str) -> Result<()> {
        let mut command = self.server_command(Program::ControllerManager).await?;
        command.args(MANAGER_FLAGS).args(["--controllers", controllers]).arg("--kubeconfig").arg(&self.kubeconfig);
        self.manager.spawn(command)
    }

    /// Drops etcd's history, so that nothing can be read at an older resourceVersion.
    pub async fn compact(&self) -> Result<()> {
        self.etcd.compact().await
    }

    pub async fn etcd_size(&self) -> Result<EtcdSize> {
        self.etcd.size().await
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.etcd.snapshot().await
    }

    /// Puts the cluster back to the snapshot. Its resourceVersions go back too.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        self.stop_api_server();
        self.etcd.restore(snapshot).await?;
        self.start_api_server().await
    }

    async fn server_command(&self, program: Program) -> Result<Command> {
        let mut command = self.sandbox.command(std::path::absolute(program.locate().await?)?);
        // Fewer garbage collections: memory is easier to spare than processor time.
        command.current_dir(self.sandbox.folder()).env("GOGC", "200");
        Ok(command)
    }
}

fn write_server_files(sandbox: &Sandbox, authority: &Authority, admin_token: &str) -> Result<()> {
    let (certificate, key) = authority.issue(&[LOOPBACK_NAMES, &[KUBERNETES_SERVICE_IP]].concat())?;
    let token_key = rcgen::KeyPair::generate()?;
    sandbox.write("server.crt", certificate.pem())?;
    sandbox.write("server.key", key.serialize_pem())?;
    sandbox.write("tokens.key", token_key.serialize_pem())?;
    sandbox.write("tokens.pub", token_key.public_key_pem())?;
    sandbox.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"))?;
    sandbox.write("audit-policy.yaml", audit::POLICY)?;
    Ok(())
}
