//! `fedsync claim`

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::{ResourceExt, core::Duration as Span};
use tokio::sync::mpsc;

use super::{
    create::values,
    output::{self, Format},
    target::Target,
};
use crate::{
    api::{ClaimPhase, InstanceClaim, InstanceClaimSpec, InstancePool, Mount, TokenSecret},
    runtime::{
        path::Path,
        rest::{Rest, Write, parse},
        store::Store,
        text,
        watch::{Pace, follow},
    },
};

/// How long past the claim's timeout the controller has to say how it ended.
const GRACE: Duration = Duration::from_secs(10);
const PACE: Pace = Pace { heartbeat: Duration::from_secs(5), timeout: Duration::from_secs(20) };

#[derive(clap::Args)]
pub struct Args {
    /// The InstancePool
    #[arg(value_parser = values::name)]
    pool: String,
    /// The claim's name [default: POOL-claim- and five random characters]
    #[arg(long, value_parser = values::name)]
    name: Option<String>,
    /// Take only an instance on this member
    #[arg(long, value_name = "MEMBER")]
    cluster: Option<String>,
    /// Change the first container to this image
    #[arg(long, value_parser = values::image)]
    image: Option<String>,
    /// Send a variable to the pool's init
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// Send a token to the pool's init, from a Secret labelled fedsync.io/share=true
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = token_secret)]
    token_secret: Option<TokenSecret>,
    /// Send a mount request after init
    #[arg(long, value_name = "DRIVER[=JSON]", value_parser = mount)]
    mount: Vec<Mount>,
    /// With nothing to take, create an instance (true) or wait for the pool to refill [default: true]
    #[arg(long, value_name = "BOOL")]
    create_on_empty: Option<bool>,
    /// With none ready, take an instance that has been starting this long
    #[arg(long, value_name = "DURATION", value_parser = span)]
    speculate_after: Option<Span>,
    /// Give up after this long [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = span)]
    timeout: Option<Span>,
    /// Keep the claim if it fails, and each instance whose preparation failed
    #[arg(long)]
    keep_failed: bool,
    /// Delete the claim and its instance after this long
    #[arg(long, value_name = "DURATION", value_parser = span)]
    ttl: Option<Span>,
    /// Print the bound claim in this format
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

fn token_secret(text: &str) -> Result<TokenSecret, String> {
    let (name, key) = text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key.to_owned())));
    Ok(TokenSecret { name: values::name(name)?, key })
}

fn mount(text: &str) -> Result<Mount, String> {
    let (driver, request) = text.split_once('=').map_or((text, None), |(driver, json)| (driver, Some(json)));
    let request = request.map(serde_json::from_str::<serde_json::Map<_, _>>).transpose();
    let request = request.map_err(|error| format!("the request must be a JSON object: {error}"))?;
    Ok(Mount { driver: driver.to_owned(), request: request.map(|fields| serde_json::Value::from(fields).into()) })
}

fn span(text: &str) -> Result<Span, String> {
    let span = text.parse::<Span>().ok().filter(|span| !span.is_negative());
    span.ok_or_else(|| "expected a duration such as 500ms, 10s, 1m30s or 8h".to_owned())
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<()> {
    let rest = target.connect().await?;
    let (namespace, pool) = (rest.default_namespace(), &args.pool);
    // The claim would wait for it. Someone who may claim need not be allowed to read pools.
    if rest.read(&Path::within::<InstancePool>(namespace).join(pool)).await.is_err_and(|no| no.is_not_found()) {
        bail!("namespace {namespace:?} has no InstancePool {pool:?}");
    }
    let spec = InstanceClaimSpec {
        pool: pool.clone(),
        cluster: args.cluster,
        image: args.image,
        env: args.env.into_iter().collect(),
        token_secret: args.token_secret,
        mounts: args.mount,
        create_on_empty: args.create_on_empty,
        speculate_after: args.speculate_after,
        timeout: args.timeout,
        keep_failed: args.keep_failed,
        ttl: args.ttl,
    };
    let mut claim = InstanceClaim { spec, ..InstanceClaim::default() };
    claim.metadata.generate_name = args.name.is_none().then(|| format!("{pool}-claim-"));
    claim.metadata.name = args.name;
    let claims = Path::within::<InstanceClaim>(namespace);
    let created = rest.write(Write::Create, &claims, &claim).await.context("cannot create the claim")?;
    let name = parse::<InstanceClaim>(&created)?.name_any();

    let outcome = tokio::select! {
        outcome = wait(&rest, &claims, &name, claim.spec.timeout().saturating_add(GRACE)) => outcome,
        Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    match outcome {
        Ok(bound) => print(&bound, args.output),
        Err(error) if args.keep_failed => Err(error.context(format!("claim {name} failed, and is kept"))),
        Err(error) => Err(error.context(match rest.delete(&claims.join(&name)).await {
            Ok(()) => format!("claim {name} failed, and is deleted"),
            Err(failure) => format!("claim {name} failed, and could not be deleted ({failure})"),
        })),
    }
}

async fn wait(rest: &Rest, claims: &Path, name: &str, patience: Duration) -> anyhow::Result<InstanceClaim> {
    let store = Store::reading(|json| serde_json::from_str::<InstanceClaim>(json).unwrap_or_default());
    let (sender, mut changes) = mpsc::unbounded_channel();
    store.on_change(move |_, _, new| drop(sender.send(new.cloned())));
    let ended = async {
        let mut said = String::new();
        while let Some(Some(claim)) = changes.recv().await {
            let status = claim.status.clone().unwrap_or_default();
            let reason = status.reason.map(|reason| reason.to_string()).unwrap_or_default();
            match status.phase {
                Some(ClaimPhase::Bound) => return Ok(claim),
                Some(ClaimPhase::Failed) => bail!("{reason}: {}", status.message),
                Some(phase) if status.message != said => {
                    output::note(&format!("{phase}: {}", text::line(&status.message, 1024)));
                    said = status.message;
                }
                _ => {}
            }
        }
        bail!("it was deleted before it was bound")
    };
    tokio::select! {
        never = follow(&store, rest, claims.clone().named(name), PACE) => match never {},
        ended = ended => ended,
        () = tokio::time::sleep(patience) => match store.health().failing {
            Some((failure, _)) => bail!("cannot watch it: {failure}"),
            None => bail!("the controller has not finished it in time: run `fedsync doctor`"),
        },
    }
}

fn print(claim: &InstanceClaim, format: Option<Format>) -> anyhow::Result<()> {
    if let Some(format) = format {
        let mut claim = claim.clone();
        claim.metadata.managed_fields = None;
        return output::value(&claim, format);
    }
    let status = claim.status.clone().unwrap_or_default();
    let source = status.source.map(|source| format!("{source:?}"));
    let row = [Some(claim.name_any()), status.instance, status.cluster, status.pod_ip, source];
    let row = row.map(|cell| cell.unwrap_or_else(|| "<none>".to_owned()));
    output::say(&output::table(["CLAIM", "INSTANCE", "CLUSTER", "IP", "SOURCE"], [row]))
}
