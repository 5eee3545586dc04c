//! Copies a mirror's companion Secrets from the outbox to the inbox, so that Secrets too can be repaired while the
//! initiator is away.

use k8s_openapi::api::core::v1::Secret;

use super::{capacity, link::Link, policy::Rules};
use crate::{
    api::{InstanceMirrorSpec, Reason, labels, names},
    runtime::{companion::Companions, path::Path, problem::Problem, store::Key, stored::Data},
};

impl Link {
    pub(super) fn companions<'a>(&'a self, mirror: &'a Key) -> Companions<'a, Data> {
        Companions { rest: &self.home.rest, store: &self.home.secrets, side: labels::INBOX, mirror }
    }

    pub(super) async fn fetch_companions(
        &self,
        rules: Rules<'_>,
        mirror: &Key,
        spec: &InstanceMirrorSpec,
    ) -> Result<(), Problem> {
        let companions = self.companions(mirror);
        let foreign =
            |name| Problem::failed(Reason::Invalid, format!("the Secret {name:?} is not this mirror's companion"));
        for name in spec.companions() {
            // The inbox also holds the link's credential, which no mirror may ask for.
            if !name.starts_with(&names::companion_prefix(&mirror.name)) {
                return Err(foreign(name));
            }
            if companions.has(name) {
                continue;
            }
            let missing = || Problem::waiting(format!("waiting for the companion Secret {name}"));
            let peer = self.peer.as_ref().ok_or_else(missing)?;
            let fetched = peer.rest.get::<Data>(&Path::within::<Secret>(&peer.outbox).join(name)).await;
            let secret =
                fetched.map_err(|failure| Problem::retrying("a companion Secret", &failure))?.ok_or_else(missing)?;
            if names::companion(&mirror.name, &secret.data) != name {
                return Err(foreign(name));
            }
            capacity::admit_bytes(rules, self.used(), secret.data.values().map(|value| value.0.len()).sum())?;
            companions.create(name, &secret.data).await.map_err(|failure| Problem::retrying("the inbox", &failure))?;
        }
        Ok(())
    }
}
