//! The login that a pull secret holds for a chart's host.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::location::Location;
use crate::render::SecretData;

/// Docker Hub's names, and the key that its logins are stored under.
const HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
const HUB_KEY: &str = "https://index.docker.io/v1/";

/// A login for one origin, or none. There is no `Debug`.
#[derive(Default)]
pub struct Credentials(Option<(String, Login)>);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Login {
    pub username: String,
    pub password: String,
    auth: String,
}

/// Only the logins are read: the rest of the format can name programs to run.
#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Login>,
}

impl Credentials {
    /// The error quotes none of the data.
    pub fn read(data: &SecretData, chart: &Location) -> Result<Self, String> {
        // A file that `kubectl create secret --from-file` read usually ends in a line break.
        let text = |key| Some(str::from_utf8(&data.get(key)?.0).ok()?.trim_end_matches(['\r', '\n']).to_owned());
        let login = match (text("username"), text("password"), text(".dockerconfigjson")) {
            (Some(username), Some(password), _) => Login { username, password, ..Login::default() },
            (.., Some(config)) => {
                let config: DockerConfig =
                    serde_json::from_str(&config).map_err(|_| "its .dockerconfigjson is not JSON with `auths`")?;
                let own = config.auths.into_iter().find(|(key, _)| host_of(key) == host_of(&chart.authority));
                let login = own.and_then(|(_, login)| login.decoded());
                login.ok_or_else(|| format!("its .dockerconfigjson has no login for {}", chart.authority))?
            }
            _ => return Err("it needs the keys username and password, or .dockerconfigjson".to_owned()),
        };
        Ok(Self(Some((chart.origin(), login))))
    }

    /// A login goes only to the scheme, host and port that the user named.
    pub(super) fn at(&self, location: &Location) -> Option<&Login> {
        self.0.as_ref().filter(|(origin, _)| *origin == location.origin()).map(|(_, login)| login)
    }

    /// What no message may hold.
    pub(super) fn secrets(&self) -> Vec<String> {
        let forms = self.0.iter().flat_map(|(_, login)| [login.encoded(), login.password.clone()]);
        forms.filter(|form| !form.is_empty()).collect()
    }

    /// A registry configuration for helm. It always has an entry: with none, helm asks the machine's key ring.
    pub(super) fn registry_config(&self, registry: &Location) -> serde_json::Value {
        let key = if HUB.contains(&registry.authority.as_str()) { HUB_KEY } else { &registry.authority };
        let auth = self.at(registry).map(Login::encoded).unwrap_or_default();
        serde_json::json!({"auths": {key: {"auth": auth}}})
    }
}

impl Login {
    fn encoded(&self) -> String {
        STANDARD.encode(format!("{}:{}", self.username, self.password))
    }

    fn decoded(self) -> Option<Self> {
        if self.auth.is_empty() {
            return (!self.password.is_empty()).then_some(self);
        }
        let pair = String::from_utf8(STANDARD.decode(&self.auth).ok()?).ok()?;
        let (username, password) = pair.split_once(':')?;
        Some(Self { username: username.to_owned(), password: password.to_owned(), ..self })
    }
}

/// The key of a login may be a host or a URL.
fn host_of(key: &str) -> String {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    let host = rest.split('/').next().unwrap_or_default().to_ascii_lowercase();
    if HUB.contains(&host.as_str()) { HUB_KEY.to_owned() } else { host }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::json;

    use super::*;

    fn read(config: &serde_json::Value, url: &str) -> Result<Credentials, String> {
        let data = [(".dockerconfigjson".to_owned(), ByteString(config.to_string().into()))].into();
        Credentials::read(&data, &Location::parse(url).unwrap())
    }

    #[test]
    fn a_docker_config_gives_only_the_login_of_the_charts_host() {
        let auths = json!({"https://a.test/v2/": {"auth": "dTpw"}, HUB_KEY: {"username": "h", "password": "q"}});
        let config = json!({"auths": auths, "credsStore": "program"});
        let at = |url: &str| Location::parse(url).unwrap();
        let own = read(&config, "oci://a.test/c").unwrap();
        assert_eq!(own.registry_config(&at("oci://a.test/c")), json!({"auths": {"a.test": {"auth": "dTpw"}}}));
        assert!(own.at(&at("oci://a.test:1/c")).is_none() && own.at(&at("http://a.test/c")).is_none());
        let hub = "oci://registry-1.docker.io/x/c";
        assert_eq!(read(&config, hub).unwrap().registry_config(&at(hub))["auths"][HUB_KEY]["auth"], "aDpx");
        assert!(read(&config, "oci://b.test/c").err().unwrap().ends_with("no login for b.test"));
        assert!(!read(&json!({"auths": "hunter2"}), "oci://a.test/c").err().unwrap().contains("hunter2"));
    }
}
