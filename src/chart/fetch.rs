//! Brings a chart's archive into helm's folder. Logins reach helm in files, never as arguments.

use std::{collections::HashMap, fs};

use serde::Deserialize;
use serde_json::json;

use super::{
    Credentials, Location, Sources,
    helm::{Helm, REGISTRY_CONFIG, REPOSITORY_CONFIG, disk},
    location::Scheme,
};
use crate::{render::Refusal, runtime::text};

/// The fetched chart.
pub const ARCHIVE: &str = "./chart.tgz";
const MAX_ARCHIVE: u64 = 16 << 20;
const MAX_INDEX: u64 = 64 << 20;

/// Helm's name for the one repository that it is told of, and its copy of that one's index.
const REPOSITORY: &str = "source";
const INDEX: &str = "source-index.yaml";

pub struct Fetch<'a> {
    pub helm: &'a Helm,
    pub sources: &'a Sources,
    pub credentials: &'a Credentials,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    version: String,
    urls: Option<Vec<String>>,
}

impl Fetch<'_> {
    /// Returns the version that a registry or repository gave. A reference to one very archive has none.
    pub async fn chart(&self, chart: &Location, version: Option<&str>) -> Result<Option<String>, Refusal> {
        if chart.scheme == Scheme::Oci {
            let file = self.pull(chart, version).await?;
            let tag = file.strip_prefix(chart.name()).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".tgz"));
            // A tag cannot hold a plus, so helm writes an underscore.
            return Ok(tag.map(|tag| tag.replace('_', "+")));
        }
        if chart.is_archive() {
            return self.pull(chart, None).await.map(|_| None);
        }
        let entry = self.look_up(chart, version).await?;
        let link = entry.urls.iter().flatten().next().ok_or_else(|| Refusal::failed("the index gives no URL"))?;
        let archive = chart.follow(link).map_err(|why| Refusal::failed(why).within("the URL in the index"))?;
        if archive.origin() != chart.origin() {
            self.sources.check(&archive).map_err(|refusal| refusal.within("the index points to another host"))?;
        }
        self.pull(&archive, None).await.map(|_| Some(entry.version))
    }

    /// Left to itself, helm would fetch whatever URL the index names.
    async fn look_up(&self, chart: &Location, version: Option<&str>) -> Result<Entry, Refusal> {
        let (name, url) = (chart.name(), chart.to_string());
        self.register(chart, url.strip_suffix(name).unwrap_or(&url).trim_end_matches('/'))?;
        self.helm.run(&["repo", "update"]).await?;
        let (index, wanted) = (self.helm.path(INDEX), name.to_owned());
        check_size(&index, MAX_INDEX, "the repository's index")?;
        let read = tokio::task::spawn_blocking(move || entries(&fs::read(index).map_err(disk)?, &wanted));
        let mut entries = read.await.map_err(|error| Refusal::failed(error.to_string()))??;
        let mut take = |version: &str| Some(entries.swap_remove(entries.iter().position(|e| e.version == version)?));
        if let Some(exact) = version.and_then(&mut take) {
            return Ok(exact);
        }
        let (range, listed) = (format!("--version={}", version.unwrap_or_default()), format!("{REPOSITORY}/{name}"));
        let found = self.helm.run(&["search", "repo", "--output=json", &range, "--", &listed]).await?;
        let found: Vec<Entry> = serde_json::from_slice(&found).unwrap_or_default();
        found.iter().find(|found| found.name == listed).and_then(|found| take(&found.version)).ok_or_else(|| {
            let version = text::line(version.unwrap_or("*"), 128);
            Refusal::failed(format!("the repository has no version of {name} that matches {version:?}"))
        })
    }

    fn register(&self, location: &Location, url: &str) -> Result<(), Refusal> {
        let login = self.credentials.at(location).cloned().unwrap_or_default();
        let entry = json!({"name": REPOSITORY, "url": url, "username": login.username, "password": login.password});
        self.helm.write(REPOSITORY_CONFIG, super::values::file(&json!({"repositories": [entry]}).into()))
    }

    /// Returns the name that helm gave the file.
    async fn pull(&self, location: &Location, version: Option<&str>) -> Result<String, Refusal> {
        let (url, version) = (location.url(), version.map(|version| format!("--version={version}")));
        let mut args = vec!["pull", "--destination=pulled"];
        args.extend(version.as_deref());
        if location.scheme == Scheme::Oci {
            self.helm.write(REGISTRY_CONFIG, self.credentials.registry_config(location).to_string())?;
            args.extend(self.sources.is_plain(location).then_some("--plain-http"));
        } else {
            // Helm takes the login for a URL from the repository whose index lists it.
            self.register(location, &location.origin())?;
            let entry = json!({"apiVersion": "v2", "name": "chart", "version": "0.0.0", "urls": [url]});
            self.helm.write(INDEX, json!({"apiVersion": "v1", "entries": {"chart": [entry]}}).to_string())?;
        }
        fs::create_dir(self.helm.path("pulled")).map_err(disk)?;
        self.helm.run(&[&args[..], &["--", &url]].concat()).await?;
        let file = fs::read_dir(self.helm.path("pulled")).map_err(disk)?.next();
        let file = file.ok_or_else(|| Refusal::failed("helm saved no archive"))?.map_err(disk)?;
        check_size(&file.path(), MAX_ARCHIVE, "its archive")?;
        fs::rename(file.path(), self.helm.path(ARCHIVE)).map_err(disk)?;
        Ok(file.file_name().to_string_lossy().into_owned())
    }
}

fn check_size(file: &std::path::Path, limit: u64, what: &str) -> Result<(), Refusal> {
    if fs::metadata(file).map_err(disk)?.len() > limit {
        return Err(Refusal::too_large(format!("{what} passes the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}

/// The versions of one chart.
fn entries(index: &[u8], name: &str) -> Result<Vec<Entry>, Refusal> {
    #[derive(Deserialize)]
    struct Index {
        entries: Option<HashMap<String, Option<Vec<Option<Entry>>>>>,
    }
    // A public repository's index has millions of nodes, and helm has read this one within its limits.
    let options = serde_saphyr::options! { budget: None };
    let index: Index = serde_saphyr::from_slice_with_options(index, options)
        .map_err(|_| Refusal::failed("the repository's index.yaml cannot be read"))?;
    let versions = index.entries.unwrap_or_default().remove(name).flatten();
    let versions = versions.ok_or_else(|| Refusal::failed(format!("the repository has no chart named {name}")))?;
    Ok(versions.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_index_with_odd_entries_is_read() {
        let old = "  - {version: 0.1.0, urls: [a], keywords: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o]}\n";
        let index = format!("entries:\n  none:\n  old:\n{}  web:\n  -\n  - version: 1.10\n", old.repeat(15_000));
        assert_eq!(entries(index.as_bytes(), "web").unwrap()[0].version, "1.10");
    }
}
