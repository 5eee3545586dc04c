//! `fedsync run`

use std::{io::IsTerminal, num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::{duration, target::Target};
use crate::{
    chart::{self, SourceGlob, Sources},
    controller::{self, Settings},
    initiator::HeartbeatBudget,
    runtime::{leader::LeaseTimes, listener, peer::PeerConnector, rest::Rest, timing::Timing},
};

const MEMBER_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Args {
    /// Serve /healthz, /readyz and /metrics here, as HOST:PORT, or :PORT for every IPv4 and IPv6 address [default: not served]
    #[arg(long, value_name = "ADDR")]
    http_address: Option<String>,
    /// How often this cluster tells its initiators that it is alive. One with many members may ask for less
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::bounded)]
    heartbeat_period: Duration,
    /// How long a member may be silent before its parties are Unknown [default: 40s, or four of the periods that a large fleet is asked to keep]
    #[arg(long, value_name = "DURATION", value_parser = duration::bounded)]
    member_timeout: Option<Duration>,
    /// Ask members for a longer period when they would send more than this together, as far as a --member-timeout allows
    #[arg(long, value_name = "COUNT", default_value_t = HeartbeatBudget::default().per_minute, value_parser = parse_rate)]
    max_heartbeats_per_minute: NonZeroU32,
    /// Let instances use the Helm charts whose reference matches, as in oci://registry.example.com/team/* (repeatable)
    #[arg(long, value_name = "GLOB")]
    chart_source: Vec<SourceGlob>,
    /// Reach this OCI registry without TLS, as one on loopback is unless --chart-ca-file is given (repeatable)
    #[arg(long, value_name = "HOST[:PORT]")]
    chart_plain_http: Vec<String>,
    /// Trust the authorities in this PEM file for chart sources, besides the system's
    #[arg(long, value_name = "FILE")]
    chart_ca_file: Option<PathBuf>,
    /// The memory limit of the container as a number of bytes, which helm's processes are kept within [default: none]
    #[arg(long, value_name = "BYTES", env = "FEDSYNC_MEMORY_LIMIT")]
    memory_limit: Option<std::num::NonZeroU64>,
    /// This replica's name on the leader lease; no two running replicas may share one [default: random]
    #[arg(long, value_name = "NAME", env = "FEDSYNC_IDENTITY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// How long a standby waits after the leader's last renewal of the lease
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::bounded)]
    lease_duration: Duration,
    /// How long the leader goes on writing when it cannot renew the lease
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::bounded)]
    renew_deadline: Duration,
    /// The time between two renewals of the lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::bounded)]
    retry_period: Duration,
    /// How to write the log. RUST_LOG chooses the levels
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Args {
    fn timing(&self) -> anyhow::Result<Timing> {
        let member_timeout = self.member_timeout.unwrap_or(MEMBER_TIMEOUT);
        ensure!(
            member_timeout >= self.heartbeat_period * 2,
            "--member-timeout must be at least twice --heartbeat-period"
        );
        Ok(Timing { heartbeat_period: self.heartbeat_period, member_timeout })
    }

    fn lease_times(&self) -> anyhow::Result<LeaseTimes> {
        let times = LeaseTimes {
            lease_duration: self.lease_duration,
            renew_deadline: self.renew_deadline,
            retry_period: self.retry_period,
        };
        times.validate()?;
        Ok(times)
    }

    fn chart_sources(&self) -> anyhow::Result<Sources> {
        // A file that cannot be used is reported at the start, and not with the first chart.
        if let Some(file) = &self.chart_ca_file {
            chart::read_authorities(file)?;
        }
        Ok(Sources {
            allowed: self.chart_source.clone(),
            plain_http: self.chart_plain_http.clone(),
            ca_file: self.chart_ca_file.clone(),
        })
    }
}

fn parse_rate(text: &str) -> Result<NonZeroU32, String> {
    text.parse().map_err(|_| format!("use a whole number from 1 to {}", u32::MAX))
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<()> {
    let timing = args.timing()?;
    let lease = args.lease_times()?;
    let charts = args.chart_sources()?;
    if let Some(bytes) = args.memory_limit {
        chart::set_container_limit(bytes.get());
    }
    let stop = stop_signal()?;
    let config = target.config().await?;
    let rest = Rest::new(config.clone())?;
    let listener = match &args.http_address {
        Some(address) => Some(listener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?),
        None => None,
    };
    start_log(args.log_format)?;
    let settings = Settings {
        identity: args.identity.unwrap_or_else(|| format!("fedsync-{:016x}", fastrand::u64(..))),
        timing,
        heartbeat_budget: HeartbeatBudget {
            per_minute: args.max_heartbeats_per_minute,
            fixed_timeout: args.member_timeout,
        },
        charts,
        peers: PeerConnector::default(),
        lease,
        lease_thread: Some(config),
    };
    controller::run(rest, settings, listener, stop).await
}

/// Ends with the first SIGTERM or SIGINT. They are caught from this call on, and not only once it is awaited.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn start_log(format: LogFormat) -> anyhow::Result<()> {
    // kube's own logs can quote whole objects, Secrets among them, so no setting turns them on.
    let levels = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("info"))
        .add_directive("kube_client=off".parse()?)
        .add_directive("kube_runtime=off".parse()?);
    let log = tracing_subscriber::fmt().with_env_filter(levels).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    Ok(())
}
