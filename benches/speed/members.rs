//! One instance on 20, 200 and 1,000 simulated members: clients with real credentials that speak the real protocol
//! to one real initiator, and have no cluster behind them.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fedsync::{
    api::{
        ConditionType, InstanceDeployment, InstanceMirror, InstanceMirrorStatus, InstanceSummary, MemberCluster,
        MemberClusterStatus, PartyReport, Phase, names,
    },
    link::invite::{self, Request},
    runtime::{
        conditions,
        path::Path,
        rest::{Rest, Write, parse},
        store::Key,
        stored::{Mirror, Stored, Summary},
    },
};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use k8s_openapi::{
    api::{authentication::v1::TokenRequest, coordination::v1::Lease, core::v1::ServiceAccount},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    figures::Figures,
    fleet::{PACE, Site, Watched},
    meter,
    steps::{from_clients, instance, is_available},
};

const NAMESPACE: &str = "fleet";

struct Simulated {
    name: String,
    rest: Rest,
    outbox: Watched<Mirror>,
    _heartbeat: AbortOnDropHandle<Infallible>,
}

impl Simulated {
    async fn join(alice: &Site, number: usize) -> Result<Self> {
        let name = format!("member-{number:04}");
        let request =
            Request { member: name.clone(), labels: Default::default(), ttl: Duration::from_secs(3600), rotate: false };
        invite::invite(&alice.rest, &request, |_| ()).await?;
        let outbox = names::outbox(&name);
        let mint = Path::within::<ServiceAccount>(&outbox).join(names::MEMBER_ACCOUNT).join("token");
        let granted: TokenRequest = parse(&alice.rest.write(Write::Create, &mint, &json!({"spec": {}})).await?)?;
        let mut config = alice.cluster.plane.client_config(&alice.cluster.plane.url())?;
        config.auth_info = Default::default();
        let rest = Rest::new(config)?;
        rest.set_token(&granted.status.context("no token")?.token);
        let watched = Watched::start(&rest, Path::within::<InstanceMirror>(&outbox)).await;
        let (beating, lease) = (rest.clone(), Path::within::<Lease>(&outbox).join(names::HEARTBEAT));
        let uid = format!("uid-of-{name}");
        let heartbeat = tokio::spawn(async move {
            loop {
                let beat = json!({"spec": {"holderIdentity": uid, "renewTime": MicroTime(Timestamp::now())}});
                let _ = beating.write(Write::Merge, &lease, &beat).await;
                tokio::time::sleep(PACE.heartbeat).await;
            }
        });
        Ok(Self { name, rest, outbox: watched, _heartbeat: AbortOnDropHandle::new(heartbeat) })
    }

    /// Waits for the instance's mirror, and reports on it.
    async fn report(&self, instance: &Key, phase: Phase, message: &str) -> Result<()> {
        let key = Key::new(&names::outbox(&self.name), &names::mirror(&instance.namespace, &instance.name));
        self.outbox.all(std::slice::from_ref(&key), |mirror| mirror.is_some()).await?;
        let mirror: Arc<Mirror> = self.outbox.store.get(&key).context("the mirror went")?;
        let spec = mirror.spec.as_ref().ok().context("the mirror cannot be read")?;
        let party = PartyReport {
            role: "main".into(),
            phase,
            message: message.into(),
            replicas: 2,
            updated_replicas: 2,
            available_replicas: 2,
            ..Default::default()
        };
        let status = InstanceMirrorStatus {
            digest: spec.digest.clone(),
            serial: spec.serial,
            phase,
            parties: vec![party],
            ..Default::default()
        };
        Ok(fedsync::member::write_status(&self.outbox.store, &self.rest, &mirror.meta, &status).await?)
    }
}

pub async fn run(figures: &mut Figures) -> Result<()> {
    // Each member holds two connections, here and in the API server.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )?;
    let alice = Site::start("alice").await?;
    alice.create_namespace(NAMESPACE).await?;
    let registered =
        Watched::<Stored<IgnoredAny, MemberClusterStatus>>::start(&alice.rest, Path::all::<MemberCluster>()).await;
    let summaries = Watched::<Summary>::start(&alice.rest, Path::all::<InstanceSummary>()).await;
    let mut members = Vec::new();
    for count in [20, 200, 1000] {
        let joining = stream::iter(members.len()..count).map(|number| Simulated::join(&alice, number));
        members.extend(joining.buffered(8).try_collect::<Vec<_>>().await?);
        let names: Vec<_> = members.iter().map(|member| Key::new("", &member.name)).collect();
        let is_ready = |status: &MemberClusterStatus| conditions::holds(&status.conditions, ConditionType::Ready);
        registered.all(&names, |member| member.and_then(|member| member.status.as_ref()).is_some_and(is_ready)).await?;
        measure(&alice, &summaries, &members, figures).await?;
    }
    figures.add(
        "Peak memory with 1,000 members",
        meter::peak_memory(alice.controller_pid())?,
        "MiB",
        None,
        String::new(),
    );
    Ok(())
}

async fn measure(
    alice: &Site,
    summaries: &Watched<Summary>,
    members: &[Simulated],
    figures: &mut Figures,
) -> Result<()> {
    let count = members.len() as f64;
    let keys = [Key::new(NAMESPACE, &format!("on-{count}"))];
    let ([key], instances) = (&keys, Path::within::<InstanceDeployment>(NAMESPACE));
    let (settle, cpu) = (async || meter::settle(&[&alice.rest]).await, || meter::cpu(alice.controller_pid()));
    settle().await?;
    let (started, spent) = (Instant::now(), cpu()?);
    alice.rest.write(Write::Create, &instances, &instance(&key.name, &json!([{"selector": {}}]))).await?;
    try_join_all(members.iter().map(|member| member.report(key, Phase::Available, ""))).await?;
    let took = alice.instances.all(&keys, is_available).await? - started;
    let detail = format!("{took:.2?} in all, {:.2?} of the controller's CPU", cpu()? - spent);
    figures.add(
        &format!("{count} members: create to Available, each"),
        took.as_secs_f64() * 1000.0 / count,
        "ms",
        None,
        detail,
    );

    // The last member fails, and says so anew ten times.
    let last = members.last().context("no members")?;
    let leads = |message: &str, summary: Option<&Summary>| {
        let first = summary.and_then(|summary| summary.status.as_ref()?.parties.first());
        first.is_some_and(|row| row.cluster == last.name && row.report.message == message)
    };
    last.report(key, Phase::Failed, "first").await?;
    let (before, spent) = (settle().await?, cpu()?);
    let started = Instant::now();
    for round in 0..10 {
        let message = format!("round {round}");
        last.report(key, Phase::Failed, &message).await?;
        summaries.all(&keys, |summary| leads(&message, summary)).await?;
    }
    let (busy, span) = (cpu()? - spent, started.elapsed());
    let spent = cpu()?;
    tokio::time::sleep(span).await;
    let detail = format!("and {:.1?} of the controller's CPU", busy.saturating_sub(cpu()? - spent) / 10);
    figures.add(
        &format!("{count} members: writes for a lone report"),
        (settle().await?.writes - before.writes) / 10.0 - 1.0,
        "",
        None,
        detail,
    );

    const STREAM: u32 = 1000;
    let (before, spent) = (settle().await?, cpu()?);
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    for (number, member) in (0..STREAM).zip(members.iter().filter(|member| member.name != last.name).cycle()) {
        ticks.tick().await;
        member.report(key, Phase::Available, &format!("report {number}")).await?;
    }
    let each = (cpu()? - spent) / STREAM;
    let writes = (settle().await?.writes - before.writes) / f64::from(STREAM) - 1.0;
    let name = format!("{count} members: CPU for each of 100 reports a second");
    figures.add(&name, each.as_secs_f64() * 1000.0, "ms", None, format!("and {writes:.3} writes; heartbeats included"));

    let long = "x".repeat(PartyReport::MAX_MESSAGE);
    let half = members.get(members.len() / 2..).unwrap_or_default();
    from_clients(half, |member| member.report(key, Phase::Failed, &long)).await?;
    settle().await?;
    let stored = alice.rest.read(&Path::within::<InstanceSummary>(NAMESPACE).join(&key.name)).await?;
    let status = parse::<InstanceSummary>(&stored)?.status.unwrap_or_default();
    ensure!(
        status.parties.iter().take_while(|row| row.report.phase == Phase::Failed).count() == half.len(),
        "the failing parties are not first"
    );
    let detail = format!("half failing, and listed first; {} rows left out", status.omitted_parties);
    figures.add(
        &format!("{count} members: size of the summary"),
        stored.len() as f64 / 1024.0,
        "KiB",
        Some(256.0),
        detail,
    );

    // Later members must not match this instance's selector.
    let alone = json!({"spec": {"suspend": true, "parties": [{"cluster": last.name}]}});
    Ok(alice.rest.write(Write::Merge, &instances.join(&key.name), &alone).await.map(drop)?)
}
