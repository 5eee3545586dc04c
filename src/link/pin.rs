//! The ConfigMap in an outbox that says which two clusters a link is between.

use k8s_openapi::api::core::v1::ConfigMap;

use super::identity::parse_name;
use crate::runtime::{
    failure::Failure,
    path::Path,
    rest::{Rest, Write},
    stored::new_meta,
};

pub const NAME: &str = "link";
const INITIATOR: &str = "initiator";
const INITIATOR_UID: &str = "initiatorUid";
const MEMBER_UID: &str = "memberUid";

#[derive(Clone, Debug, Default)]
pub struct Pin {
    pub initiator: String,
    pub initiator_uid: String,
    /// The only cluster that may join under this name, once one has.
    pub member_uid: Option<String>,
    /// The resourceVersion that was read. Writing fails if another has written since.
    pub version: Option<String>,
}

impl Pin {
    pub async fn read(rest: &Rest, outbox: &str) -> Result<Option<Self>, Failure> {
        Ok(rest.get::<ConfigMap>(&Path::within::<ConfigMap>(outbox).join(NAME)).await?.map(|map| {
            let mut data = map.data.unwrap_or_default();
            Self {
                initiator: data.remove(INITIATOR).unwrap_or_default(),
                initiator_uid: data.remove(INITIATOR_UID).unwrap_or_default(),
                member_uid: data.remove(MEMBER_UID).filter(|uid| !uid.is_empty()),
                version: map.metadata.resource_version,
            }
        }))
    }

    /// Whether what another party wrote here is fit to be stored and printed.
    pub fn is_sound(&self) -> bool {
        parse_name(&self.initiator).is_ok() && crate::api::names::is_dns_label(&self.initiator_uid, 64)
    }

    pub async fn write(&self, rest: &Rest, outbox: &str) -> Result<(), Failure> {
        let data = [
            (INITIATOR, self.initiator.clone()),
            (INITIATOR_UID, self.initiator_uid.clone()),
            (MEMBER_UID, self.member_uid.clone().unwrap_or_default()),
        ];
        let data = Some(data.into_iter().map(|(key, value)| (key.to_owned(), value)).collect());
        let mut map = ConfigMap { metadata: new_meta(NAME, &[]), data, ..ConfigMap::default() };
        map.metadata.resource_version.clone_from(&self.version);
        let collection = Path::within::<ConfigMap>(outbox);
        match self.version {
            Some(_) => rest.write(Write::Replace, &collection.join(NAME), &map).await.map(drop),
            None => rest.write(Write::Create, &collection, &map).await.map(drop),
        }
    }
}
