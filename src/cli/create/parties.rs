//! The flags that say where an instance runs, which `create` and `wrap` share.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::values;
use crate::api::{Party, names};

const MAX_PARTIES: usize = 256;
const MAX_ROLE: usize = 30;

#[derive(clap::Args)]
#[group(id = "parties", required = true, multiple = true)]
pub struct Parties {
    /// The members that run it
    #[arg(long, value_name = "MEMBER[:ROLE]", num_args = 1.., value_delimiter = ',', value_parser = named)]
    cluster: Vec<Party>,
    /// Run it on every member that has these labels
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = selected)]
    selector: Vec<Party>,
}

impl Parties {
    pub fn list(&self) -> anyhow::Result<Vec<Party>> {
        let mut seen = BTreeSet::new();
        if let Some(again) = self.cluster.iter().find(|party| !seen.insert((&party.cluster, party.role()))) {
            bail!("--cluster names {}:{} twice", again.cluster.as_deref().unwrap_or_default(), again.role());
        }
        let parties = [&self.cluster[..], &self.selector].concat();
        ensure!(parties.len() <= MAX_PARTIES, "an instance lists at most {MAX_PARTIES} parties: use --selector");
        Ok(parties)
    }
}

fn named(text: &str) -> Result<Party, String> {
    let (cluster, role) = text.split_once(':').map_or((text, None), |(cluster, role)| (cluster, Some(role)));
    Ok(Party {
        cluster: Some(values::label_within(cluster, names::MAX_CLUSTER_NAME)?),
        role: role.map(|role| values::label_within(role, MAX_ROLE)).transpose()?,
        ..Party::default()
    })
}

fn selected(text: &str) -> Result<Party, String> {
    let labels = text.split(',').map(|pair| values::label_pair(pair.trim())).collect::<Result<_, _>>()?;
    let selector = LabelSelector { match_labels: Some(labels), match_expressions: None };
    Ok(Party { selector: Some(selector), ..Party::default() })
}
