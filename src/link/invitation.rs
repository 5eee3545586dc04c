//! The invitation: a kubeconfig that holds a server, CA data and a token, and nothing else.
//!
//! Another party wrote it, so it is never handed to a Kubernetes client, and no error quotes it.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::{access::INVITATION_PREFIX, identity::parse_name};
use crate::{api::names, documents};

/// The most bytes in an invitation.
pub const MAX_BYTES: usize = 512 * 1024;
const HEAD: &str = "apiVersion: v1\nkind: Config";

#[derive(Clone, PartialEq)]
pub struct Invitation {
    pub server: String,
    /// PEM. Empty for a server that the system's roots vouch for.
    pub ca: Vec<u8>,
    pub token: String,
}

/// What a token says about itself. Only the initiator's API server can tell whether it is true.
#[derive(Clone, Debug, PartialEq)]
pub struct Claims {
    pub member: String,
    pub account: String,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the invitation is empty")]
    Empty,
    #[error("this is not an invitation: it is larger than {} KiB", MAX_BYTES / 1024)]
    TooLarge,
    #[error("the invitation is cut short or damaged ({0}): copy again all that `fedsync invite` printed")]
    Damaged(String),
    #[error("this is not an invitation ({0}): ask the initiator's admin for what `fedsync invite` prints")]
    Foreign(&'static str),
    #[error("the invitation is refused: its `{0}` names a command to run, which `fedsync invite` never writes")]
    Command(&'static str),
    #[error("the invitation is refused: its `{0}` names a local file, which `fedsync invite` never writes")]
    File(&'static str),
    #[error("the invitation is refused: its `insecure-skip-tls-verify` would let anyone pose as the initiator")]
    Insecure,
    #[error("the invitation is refused: its server is not an https:// URL")]
    NotHttps,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    kind: Option<String>,
    clusters: Option<Vec<Entry>>,
    users: Option<Vec<Entry>>,
    contexts: Option<Vec<Entry>>,
    current_context: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    certificate_authority_data: Option<String>,
    certificate_authority: Option<IgnoredAny>,
    insecure_skip_tls_verify: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    token: Option<String>,
    exec: Option<IgnoredAny>,
    auth_provider: Option<IgnoredAny>,
    #[serde(rename = "tokenFile")]
    token_file: Option<IgnoredAny>,
    client_certificate: Option<IgnoredAny>,
    client_key: Option<IgnoredAny>,
}

impl Invitation {
    /// The text to hand over. `current-context` comes last, so that a copy which is cut short lacks it.
    pub fn text(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let ca = match self.ca.as_slice() {
            [] => String::new(),
            ca => format!("    certificate-authority-data: {}\n", STANDARD.encode(ca)),
        };
        format!(
            "{HEAD}\n\
             clusters:\n- name: initiator\n  cluster:\n    server: {}\n{ca}\
             users:\n- name: invitation\n  user:\n    token: {}\n\
             contexts:\n- name: invitation\n  context:\n    cluster: initiator\n    user: invitation\n\
             current-context: invitation",
            quoted(&self.server),
            self.token
        )
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        if bytes.len() > MAX_BYTES {
            return Err(Flaw::TooLarge);
        }
        let start = bytes.trim_ascii();
        if !start.is_empty() && HEAD.as_bytes().starts_with(start) {
            return Err(Flaw::Damaged("only its first words are there".into()));
        }
        let documents = documents::parse(&unpasted(bytes), "the invitation").map_err(|error| match error {
            documents::Error::Syntax { line, problem, .. } => Flaw::Damaged(format!("line {line}: {problem}")),
            _ => Flaw::TooLarge,
        })?;
        let file = match documents.as_slice() {
            [] => return Err(Flaw::Empty),
            [document] => {
                File::deserialize(&document.value).map_err(|_| Flaw::Damaged("a field has the wrong shape".into()))?
            }
            _ => return Err(Flaw::Foreign("it holds several documents")),
        };
        let invitation = file.into_invitation()?;
        invitation.claims()?;
        Ok(invitation)
    }

    pub fn claims(&self) -> Result<Claims, Flaw> {
        #[derive(Deserialize)]
        struct Payload {
            sub: String,
            exp: Option<i64>,
        }
        let parts: Option<Vec<_>> = self.token.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).ok()).collect();
        let payload = match parts.as_deref() {
            // The shortest signature, that of ES256, has 64 bytes.
            Some([_, payload, signature]) if signature.len() >= 64 => serde_json::from_slice::<Payload>(payload).ok(),
            _ => None,
        };
        let payload = payload.ok_or(Flaw::Damaged("its token is not a whole ServiceAccount token".into()))?;
        let claims = || {
            let (outbox, account) = payload.sub.strip_prefix("system:serviceaccount:")?.split_once(':')?;
            (account.starts_with(INVITATION_PREFIX) && names::is_dns_label(account, 63)).then_some(())?;
            Some(Claims {
                member: parse_name(names::member_of(outbox)?).ok()?,
                account: account.to_owned(),
                expires: Timestamp::from_second(payload.exp?).ok()?,
            })
        };
        claims().ok_or(Flaw::Foreign("its token is of another account"))
    }

    /// Tells this invitation from others, and gives nothing of it away.
    pub fn fingerprint(&self) -> String {
        names::hash(self.token.as_bytes(), 32)
    }
}

impl File {
    fn into_invitation(self) -> Result<Invitation, Flaw> {
        let clusters: Vec<_> = self.clusters.into_iter().flatten().filter_map(|entry| entry.cluster).collect();
        let users: Vec<_> = self.users.into_iter().flatten().filter_map(|entry| entry.user).collect();
        if let Some(flaw) = clusters.iter().filter_map(Cluster::flaw).chain(users.iter().filter_map(User::flaw)).next()
        {
            return Err(flaw);
        }
        if clusters.is_empty() && users.is_empty() && self.kind.as_deref() != Some("Config") {
            return Err(Flaw::Foreign("it is not a kubeconfig"));
        }
        let mut contexts = self.contexts.into_iter().flatten();
        if !contexts.any(|context| context.name.is_some() && context.name == self.current_context) {
            return Err(Flaw::Damaged("its last line is missing".into()));
        }
        let ([cluster], [user]) = (clusters.as_slice(), users.as_slice()) else {
            return Err(Flaw::Foreign("it does not hold one cluster and one user"));
        };
        let server = cluster.server.clone().ok_or(Flaw::Damaged("it names no server".into()))?;
        if !is_https_url(&server) {
            return Err(Flaw::NotHttps);
        }
        let ca = STANDARD.decode(cluster.certificate_authority_data.as_deref().unwrap_or_default()).ok();
        let ca = ca
            .filter(|ca| ca.is_empty() || holds_certificate(ca))
            .ok_or(Flaw::Damaged("its CA data is not whole".into()))?;
        Ok(Invitation { server, ca, token: user.token.clone().ok_or(Flaw::Foreign("it holds no token"))? })
    }
}

impl Cluster {
    fn flaw(&self) -> Option<Flaw> {
        let file = self.certificate_authority.map(|_| Flaw::File("certificate-authority"));
        file.or((self.insecure_skip_tls_verify == Some(true)).then_some(Flaw::Insecure))
    }
}

impl User {
    fn flaw(&self) -> Option<Flaw> {
        let fields = [
            (self.exec, Flaw::Command("exec")),
            (self.auth_provider, Flaw::Command("auth-provider")),
            (self.token_file, Flaw::File("tokenFile")),
            (self.client_certificate, Flaw::File("client-certificate")),
            (self.client_key, Flaw::File("client-key")),
        ];
        fields.into_iter().find_map(|(field, flaw)| field.map(|_| flaw))
    }
}

/// Whether `text` is an https:// URL with a host, and with no password or query.
pub fn is_https_url(text: &str) -> bool {
    text.len() <= 2048
        && text.starts_with("https://")
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"@?#".contains(&byte))
        && text.parse::<http::Uri>().is_ok_and(|url| url.host().is_some_and(|host| !host.is_empty()))
}

fn holds_certificate(pem: &[u8]) -> bool {
    String::from_utf8_lossy(pem).contains("-----END CERTIFICATE-----")
}

/// Undoes what chat and mail do to text. No value in an invitation has a space, so nothing can be misread.
fn unpasted(bytes: &[u8]) -> Vec<u8> {
    let Ok(text) = std::str::from_utf8(bytes) else { return bytes.to_vec() };
    let lines = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("```"));
    lines.collect::<String>().replace('\u{a0}', " ").into_bytes()
}

#[cfg(test)]
mod tests;
