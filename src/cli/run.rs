//! `fedsync run`

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context, ensure};
use k8s_openapi::jiff::SignedDuration;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;

use super::target::Target;
use crate::{
    chart::{SourceGlob, Sources},
    controller::{self, Settings},
    runtime::watch::Pace,
};

#[derive(clap::Args)]
pub struct Args {
    /// Serve /healthz, /readyz and /metrics here, as HOST:PORT [default: not served]
    #[arg(long, value_name = "ADDR")]
    http_address: Option<String>,
    /// How often this cluster tells its initiators that it is alive
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    heartbeat_period: Duration,
    /// How long a member may be silent before its parties are Unknown
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = duration)]
    member_timeout: Duration,
    /// Let instances use the Helm charts whose reference matches, as in oci://registry.example.com/team/* (repeatable)
    #[arg(long, value_name = "GLOB")]
    chart_source: Vec<SourceGlob>,
    /// Reach this OCI registry without TLS, as one on loopback always is (repeatable)
    #[arg(long, value_name = "HOST[:PORT]")]
    chart_plain_http: Vec<String>,
    /// This replica's name on the leader lease; no two running replicas may share one [default: random]
    #[arg(long, value_name = "NAME", env = "FEDSYNC_IDENTITY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// How to write the log. RUST_LOG chooses the levels
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    let sane = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    parsed
        .filter(|duration| sane.contains(duration))
        .ok_or_else(|| "give a duration from 100ms to 24h, such as 10s".to_owned())
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<()> {
    let pace = Pace { heartbeat: args.heartbeat_period, timeout: args.member_timeout };
    ensure!(pace.timeout >= pace.heartbeat * 2, "--member-timeout must be at least twice --heartbeat-period");
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let rest = target.connect().await?;
    let listener = match &args.http_address {
        Some(address) => {
            let full = address.strip_prefix(':').map_or(address.clone(), |port| format!("0.0.0.0:{port}"));
            Some(TcpListener::bind(full).await.with_context(|| format!("cannot listen on {address}"))?)
        }
        None => None,
    };
    // kube's own logs can quote whole objects, Secrets among them, so no setting turns them on.
    let levels = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("info"))
        .add_directive("kube_client=off".parse()?);
    let log = tracing_subscriber::fmt().with_env_filter(levels).with_writer(std::io::stderr).with_target(false);
    match args.log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let identity = args.identity.unwrap_or_else(|| format!("fedsync-{:016x}", fastrand::u64(..)));
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let charts = Sources { allowed: args.chart_source, plain_http: args.chart_plain_http };
    controller::run(rest, Settings { identity, pace, charts }, listener, stop).await
}
