//! The request that a member posts to an instance's pods, to hand them to a user.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Json;

const PATH: &str = "^/[-A-Za-z0-9._~/]*$";

/// Where a pod takes its init request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitEndpoint {
    /// The pod's port. It speaks plain HTTP.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Where env and the token are posted. The default is /init.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), regex(pattern = PATH))]
    pub path: Option<String>,
    /// Where each mount is posted afterwards. The default is /mount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), regex(pattern = PATH))]
    pub mount_path: Option<String>,
}

impl InitEndpoint {
    /// The path, or `/init`.
    pub fn path(&self) -> &str {
        self.path.as_deref().unwrap_or("/init")
    }

    /// The mount path, or `/mount`.
    pub fn mount_path(&self) -> &str {
        self.mount_path.as_deref().unwrap_or("/mount")
    }
}

/// What is posted and where, but for the token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InitRequest {
    /// Where it goes.
    #[serde(flatten)]
    pub endpoint: InitEndpoint,
    /// Posted as `env`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Posted to mountPath, one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub mounts: Vec<Mount>,
}

impl InitRequest {
    /// The most bytes of JSON in env and mounts together, and the most bytes in a token.
    pub const MAX_BYTES: usize = 64 * 1024;
    /// The most mounts.
    pub const MAX_MOUNTS: usize = 16;

    /// The port, or why the request cannot be sent. A member does not count on its initiator's schema for this.
    pub fn check(&self) -> Result<u16, String> {
        let is_plain = |path: &str| {
            path.starts_with('/')
                && path.len() <= 256
                && path.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~/".contains(&b))
        };
        if ![self.endpoint.path(), self.endpoint.mount_path()].into_iter().all(is_plain) {
            return Err("init: a path starts with /, and has up to 256 letters, digits and - . _ ~ /".to_owned());
        }
        let bytes = serde_json::to_vec(&(&self.env, &self.mounts)).map_or(usize::MAX, |json| json.len());
        if bytes > Self::MAX_BYTES || self.mounts.len() > Self::MAX_MOUNTS {
            let (mounts, kib) = (Self::MAX_MOUNTS, Self::MAX_BYTES / 1024);
            return Err(format!("init takes at most {mounts} mounts, and {kib} KiB of env and mounts"));
        }
        let port = u16::try_from(self.endpoint.port).ok().filter(|port| *port > 0);
        port.ok_or_else(|| "init: the port must be from 1 to 65535".to_owned())
    }
}

/// Storage that the pod's runtime should mount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mount {
    /// The driver's name, such as nfs.csi.k8s.io.
    #[schemars(length(min = 1, max = 253))]
    pub driver: String,
    /// What to ask of the driver. It is passed on as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Json>,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TokenSecret {
    /// The Secret's name. It is in this namespace, and has the label fedsync.io/share=true.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the token. The default is `token`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

/// An instance's init request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Init {
    /// What is posted, and where.
    #[serde(flatten)]
    pub request: InitRequest,
    /// Its value is posted as `token`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret: Option<TokenSecret>,
}

/// A mirror's init request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MirrorInit {
    /// What is posted, and where.
    #[serde(flatten)]
    pub request: InitRequest,
    /// The companion Secret, beside this mirror, whose key `token` is posted too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl MirrorInit {
    /// The key of the companion Secret, and the default key of a user's.
    pub const TOKEN: &str = "token";
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_plain_path_a_real_port_and_a_bounded_body_are_sent() {
        let check = |request| serde_json::from_value::<InitRequest>(request).unwrap().check();
        assert_eq!(check(json!({"port": 8080, "path": "/v1/init"})), Ok(8080));
        for path in ["", "init", "/a b", "/a\r\nb: c", "/a?b", "http://example.com/"] {
            assert!(check(json!({"port": 80, "path": path})).is_err(), "{path:?}");
            assert!(check(json!({"port": 80, "mountPath": path})).is_err(), "{path:?}");
        }
        for port in [-1, 0, 65536] {
            assert!(check(json!({"port": port})).is_err(), "{port}");
        }
        assert!(check(json!({"port": 80, "env": {"A": "a".repeat(InitRequest::MAX_BYTES)}})).is_err());
        assert!(check(json!({"port": 80, "mounts": vec![json!({"driver": "d"}); 17]})).is_err());
    }
}
