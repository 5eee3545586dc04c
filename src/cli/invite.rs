//! `fedsync invite`

use std::time::Duration;

use anyhow::{Context, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::SignedDuration};

use super::{output, target::Target};
use crate::{
    api::names::SYSTEM_NAMESPACE,
    link::{
        self,
        invitation::{Invitation, is_https_url},
        invite::{self, Request},
    },
    runtime::{path::Path, rest::Rest, text},
};

#[derive(clap::Args)]
pub struct Args {
    /// What this cluster will call the member
    #[arg(value_parser = link::parse_name)]
    member: String,
    /// A label for parties' selectors to match (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// This cluster's API server as the member reaches it [default: the kubeconfig's]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// How long the invitation lasts, from 10m to 720h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_ttl)]
    ttl: Duration,
    /// End the member's present credential. Its workloads run on, and it must join again
    #[arg(long)]
    rotate: bool,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("a label is written KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_ttl(text: &str) -> Result<Duration, &'static str> {
    let ttl: SignedDuration = text.parse().map_err(|_| "a duration is written as 30m, 1h or 72h")?;
    let allowed = SignedDuration::from_mins(10)..=SignedDuration::from_hours(720);
    allowed.contains(&ttl).then(|| ttl.unsigned_abs()).ok_or("an invitation lasts from 10m to 720h")
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<()> {
    let Args { member, label, server, ttl, rotate } = args;
    let config = target.config().await?;
    let server = server.unwrap_or_else(|| config.cluster_url.to_string()).trim_end_matches('/').to_owned();
    if !is_https_url(&server) {
        bail!("members need an https:// URL of this cluster, with no user or query in it: pass one as --server");
    }
    let rest = Rest::new(config.clone())?;
    let ca = certificate_authority(&rest, &config).await?;

    let request = Request { member: member.clone(), labels: label.into_iter().collect(), ttl, rotate };
    let waiting = |pause: Duration| {
        output::note(&format!("Waiting {} s for the API server to forget the old credential.", pause.as_secs()));
    };
    let issued = invite::invite(&rest, &request, waiting).await?;

    let mut anonymous = config;
    anonymous.auth_info = kube::config::AuthInfo::default();
    let invited = Rest::new(anonymous)?;
    invited.set_token(&issued.token);
    if let Err(error) = invite::await_effect(&invited, &member).await {
        let error = text::line(&format!("{error:#}"), 512);
        output::note(&format!("warning: the kubeconfig's server did not take the invitation's token: {error}"));
    }

    output::say(&Invitation { server: server.clone(), ca, token: issued.token }.text())?;
    let who = if issued.pinned { "on the cluster that joined before" } else { "on the member" };
    output::note(&format!(
        "Invited {member:?} to {server}. The invitation works once, within {:#}; keep it secret.\n\
         Next, {who}: fedsync join -f FILE --allow-namespace GLOB",
        SignedDuration::from_secs(issued.seconds)
    ));
    Ok(())
}

/// The CA that the kubeconfig trusts, as PEM. If it checks none, the one that the cluster gives to its pods.
async fn certificate_authority(rest: &Rest, config: &kube::Config) -> anyhow::Result<Vec<u8>> {
    if let Some(certificates) = config.root_cert.as_ref().filter(|certificates| !certificates.is_empty()) {
        return Ok(certificates.iter().flat_map(|der| pem(der)).collect());
    }
    if !config.accept_invalid_certs && config.root_cert_file.is_none() {
        return Ok(Vec::new());
    }
    let map = rest.get::<ConfigMap>(&Path::within::<ConfigMap>(SYSTEM_NAMESPACE).join("kube-root-ca.crt")).await?;
    let ca = map.and_then(|map| map.data?.remove("ca.crt"));
    Ok(ca.context("cannot find this cluster's CA: use a kubeconfig that has certificate-authority-data")?.into_bytes())
}

fn pem(der: &[u8]) -> Vec<u8> {
    let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n")).into_bytes()
}
