//! A credential for one of the initiator's ServiceAccounts.

use anyhow::{Context, Result};
use fedsync::runtime::{
    path::Path,
    rest::{Rest, Write, parse},
};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use serde_json::json;

use crate::fleet::Site;

const TOKEN_SECONDS: u32 = 24 * 3600;

pub struct Account {
    token: String,
}

impl Account {
    /// The admin asks for the token.
    pub async fn sign_in(alice: &Site, namespace: &str, name: &str) -> Result<Self> {
        let path = Path::within::<ServiceAccount>(namespace).join(name).join("token");
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let granted: TokenRequest = parse(&alice.rest.write(Write::Create, &path, &request).await?)?;
        Ok(Self { token: granted.status.context("the TokenRequest came back empty")?.token })
    }

    /// A client with connections of its own, and only the account's rights. `server` is alice, or a proxy before her.
    pub fn client(&self, alice: &Site, server: &str) -> Result<Rest> {
        let rest = Rest::new(alice.cluster.plane.authority().client_config(server, None)?)?;
        rest.set_token(&self.token);
        Ok(rest)
    }
}
