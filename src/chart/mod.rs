//! Fetches and renders Helm charts with the real `helm` program.

mod credentials;
mod fetch;
mod helm;
mod location;
mod output;
mod sources;
pub mod values;

use std::time::Duration;

use serde_json::Value;

use self::helm::Helm;
pub use self::{
    credentials::Credentials,
    location::Location,
    output::Rendering,
    sources::{SourceGlob, Sources},
};
use crate::{
    api::{Json, names},
    render::Refusal,
};

/// For fetching and rendering together.
const TIME_LIMIT: Duration = Duration::from_secs(90);
/// Helm's limit.
const MAX_RELEASE_NAME: usize = 53;

/// All that decides a rendering.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub reference: String,
    /// A version or a range. Without one, the newest.
    pub version: Option<String>,
    pub values: Json,
    /// Without one, helm assumes its own.
    pub kubernetes: Option<KubernetesVersion>,
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KubernetesVersion {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl KubernetesVersion {
    /// Reads what an API server calls itself. A vendor's suffix would make it a prerelease, which no range matches.
    pub fn parse(text: &str) -> Option<Self> {
        let release = text.trim_start_matches('v').split(['-', '+']).next()?;
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next()??, patch: numbers.next().unwrap_or(Some(0))? })
    }
}

/// Dropping the future kills helm and removes its files.
pub async fn render(request: &Request, sources: &Sources, credentials: &Credentials) -> Result<Rendering, Refusal> {
    let location = sources.admit(&request.reference)?;
    let work = async {
        let helm = Helm::new(credentials.secrets())?;
        let version = request.version.as_deref().map(str::trim).filter(|version| !version.is_empty());
        let fetch = fetch::Fetch { helm: &helm, sources, credentials };
        let version =
            fetch.chart(&location, version).await.map_err(|e| e.within(format!("cannot fetch {location}")))?;
        template(&helm, request, version).await.map_err(|refusal| refusal.within(format!("cannot render {location}")))
    };
    let late = || Refusal::failed(format!("{location} was not fetched and rendered within {} s", TIME_LIMIT.as_secs()));
    tokio::time::timeout(TIME_LIMIT, work).await.unwrap_or_else(|_| Err(late()))
}

async fn template(helm: &Helm, request: &Request, version: Option<String>) -> Result<Rendering, Refusal> {
    helm.write("values.yaml", values::file(&request.values))?;
    let namespace = format!("--namespace={}", request.namespace);
    let kubernetes = request.kubernetes.map(|v| format!("--kube-version={}.{}.{}", v.major, v.minor, v.patch));
    let release = names::fit(&request.name, MAX_RELEASE_NAME);
    let mut args = vec!["template", "--include-crds", "--values=values.yaml", &namespace];
    args.extend(kubernetes.as_deref());
    let manifests = helm.run(&[&args[..], &["--", &release, fetch::ARCHIVE]].concat()).await?;
    let defaults = helm.run(&["show", "values", "--jsonpath={@}", fetch::ARCHIVE]).await?;
    let defaults = serde_json::from_slice::<Value>(&defaults).ok().filter(Value::is_object);
    let defaults = defaults.unwrap_or_else(|| serde_json::json!({})).into();
    let read = tokio::task::spawn_blocking(move || Rendering::read(&manifests, defaults, version));
    read.await.map_err(|error| Refusal::failed(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_suffix_is_no_part_of_a_version() {
        for text in ["v1.34.3", "1.34.3", "v1.34.3-eks-5f8a", "v1.34.3+k3s1", "v1.34.3-gke.100"] {
            assert_eq!(KubernetesVersion::parse(text), Some(KubernetesVersion { major: 1, minor: 34, patch: 3 }));
        }
        for text in ["", "v1", "latest", "--set=a.b", "1.x.0"] {
            assert_eq!(KubernetesVersion::parse(text), None, "{text}");
        }
    }
}
