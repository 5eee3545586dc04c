//! What the member keeps of a warning Event.

use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::Time};

use super::on_demand::HasSubject;
use crate::runtime::{path::Path, store::Cached};

pub struct Warning {
    /// The UID of the object that it is about.
    uid: String,
    pub time: Option<Time>,
    /// Its reason, a colon and its message.
    pub text: String,
}

impl Cached for Warning {
    fn read(json: &str) -> Self {
        let event: Event = serde_json::from_str(json).unwrap_or_default();
        Self {
            uid: event.involved_object.uid.unwrap_or_default(),
            time: event.last_timestamp.or(event.metadata.creation_timestamp),
            text: format!("{}: {}", event.reason.unwrap_or_default(), event.message.unwrap_or_default()),
        }
    }
}

impl HasSubject for Warning {
    type Subject = String;

    fn watch_path(namespace: &str) -> Path {
        Path::within::<Event>(namespace).query("fieldSelector", "type=Warning")
    }

    fn subject(&self) -> String {
        self.uid.clone()
    }
}
