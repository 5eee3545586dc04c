//! A member's credential: a token of the ServiceAccount `member` in its outbox, which it renews by itself.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{
    ByteString,
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::{Secret, ServiceAccount},
    },
    jiff::{SignedDuration, Timestamp},
};

use crate::{
    api::names::{self, MEMBER_ACCOUNT},
    runtime::{
        conditions,
        failure::Failure,
        path::Path,
        rest::{Rest, Write, parse},
    },
};

/// The Secret in an inbox that holds the [`Credential`].
pub const CREDENTIAL: &str = "credential";

const LIFETIME: i64 = 30 * 24 * 3600;
/// Bounds how often an initiator can make its member renew.
const SHORTEST_LIFETIME: i64 = 60;

const CA: &str = "ca.crt";
const TOKEN: &str = "token";
const RENEW_AT: &str = "renewAt";
const EXPIRES_AT: &str = "expiresAt";

/// Both times are on the member's own clock, so the initiator's may differ from it.
#[derive(Clone, PartialEq)]
pub struct Credential {
    /// PEM. Empty for a server that the system's roots vouch for.
    pub ca: Vec<u8>,
    pub token: String,
    pub renew_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Credential {
    /// Reads a Secret's data.
    pub fn from_data(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let text = |key| Some(std::str::from_utf8(&data.get(key)?.0).ok()?.trim());
        Some(Self {
            ca: data.get(CA).map(|ca| ca.0.clone()).unwrap_or_default(),
            token: text(TOKEN).filter(|token| is_token(token))?.to_owned(),
            renew_at: text(RENEW_AT)?.parse().ok()?,
            expires_at: text(EXPIRES_AT)?.parse().ok()?,
        })
    }

    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        let entries = [
            (CA, self.ca.clone()),
            (TOKEN, self.token.clone().into_bytes()),
            (RENEW_AT, self.renew_at.to_string().into_bytes()),
            (EXPIRES_AT, self.expires_at.to_string().into_bytes()),
        ];
        entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value))).collect()
    }

    /// The Secret that holds the credential for the initiator that is known here as `alias`.
    pub fn path(alias: &str) -> Path {
        Path::within::<Secret>(&names::inbox(alias)).join(CREDENTIAL)
    }

    /// The credential for `alias`, if this cluster has one that can be read.
    pub async fn load(own: &Rest, alias: &str) -> Result<Option<Self>, Failure> {
        Ok(own.get::<Secret>(&Self::path(alias)).await?.and_then(|secret| Self::from_data(&secret.data?)))
    }

    /// A new credential, asked for through a client that already sends a valid token.
    pub async fn renewed(&self, initiator: &Rest, member: &str) -> Result<Self, Failure> {
        Self::mint(initiator, member, &self.ca).await
    }

    pub(super) async fn mint(initiator: &Rest, member: &str, ca: &[u8]) -> Result<Self, Failure> {
        let asked = conditions::time(Timestamp::now()).0;
        let grant = Grant::request(initiator, &names::outbox(member), MEMBER_ACCOUNT, LIFETIME).await?;
        Ok(Self::granted(ca, grant, asked))
    }

    fn granted(ca: &[u8], grant: Grant, asked: Timestamp) -> Self {
        let lifetime = grant.seconds.clamp(SHORTEST_LIFETIME, LIFETIME);
        let after = |seconds| asked.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(asked);
        Self { ca: ca.to_vec(), token: grant.token, renew_at: after(lifetime / 3), expires_at: after(lifetime) }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Credential");
        fields.field("renew_at", &self.renew_at).field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

/// Whether `text` fits in an Authorization header.
fn is_token(text: &str) -> bool {
    (1..=16 * 1024).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A ServiceAccount's token, and how long it lasts. A server may grant less time than was asked for.
pub(super) struct Grant {
    pub token: String,
    pub seconds: i64,
}

impl Grant {
    pub async fn request(rest: &Rest, namespace: &str, account: &str, seconds: i64) -> Result<Self, Failure> {
        let path = Path::within::<ServiceAccount>(namespace).join(account).join("token");
        let spec = TokenRequestSpec { expiration_seconds: Some(seconds), ..TokenRequestSpec::default() };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        Self::read(parse(&rest.write(Write::Create, &path, &request).await?)?)
            .ok_or_else(|| Failure::Garbled("it holds no usable token".to_owned()))
    }

    fn read(answer: TokenRequest) -> Option<Self> {
        let status = answer.status.filter(|status| is_token(&status.token))?;
        let issued = answer.metadata.creation_timestamp;
        let lasts = issued.map(|issued| status.expiration_timestamp.0.as_second() - issued.0.as_second());
        Some(Self { token: status.token, seconds: lasts.or(answer.spec.expiration_seconds)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential(issued: &str, expires: &str) -> Credential {
        let answer = serde_json::json!({
            "metadata": {"creationTimestamp": issued},
            "spec": {"audiences": [], "expirationSeconds": LIFETIME},
            "status": {"token": "s3cret", "expirationTimestamp": expires},
        });
        let grant = Grant::read(serde_json::from_value(answer).unwrap()).unwrap();
        Credential::granted(b"pem", grant, "2030-01-01T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn times_follow_the_granted_lifetime_whatever_the_initiators_clock_says() {
        for (issued, expires) in [("11", "14"), ("12", "15"), ("13", "16")] {
            let at = |hour| format!("2030-01-01T{hour}:00:00Z");
            let credential = credential(&at(issued), &at(expires));
            assert_eq!((credential.renew_at.to_string(), credential.expires_at.to_string()), (at("13"), at("15")));
        }
    }

    #[test]
    fn a_senseless_lifetime_starts_no_renewal_loop() {
        let credential = credential("2030-01-01T12:00:00Z", "1999-01-01T00:00:00Z");
        assert_eq!(credential.renew_at.to_string(), "2030-01-01T12:00:20Z");
    }

    #[test]
    fn it_is_read_back_from_its_secret_and_never_printed() {
        let credential = credential("2030-01-01T12:00:00Z", "2030-01-02T12:00:00Z");
        let mut data = credential.to_data();
        assert_eq!(Credential::from_data(&data).as_ref(), Some(&credential));
        assert!(!format!("{credential:?}").contains("s3cret"));
        data.insert(TOKEN.to_owned(), ByteString(b"two words".to_vec()));
        assert_eq!(Credential::from_data(&data), None);
    }
}
