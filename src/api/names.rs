//! The names of fedsync's own objects. They are stored in clusters, so none of this may change.

use std::fmt::Write;

/// The controller's namespace.
pub const SYSTEM_NAMESPACE: &str = "fedsync-system";
/// The controller's ServiceAccount and leader Lease, and the ConfigMap whose key `name` is the cluster's name.
pub const CONTROLLER: &str = "fedsync";
/// The ServiceAccount in an outbox that its member acts as.
pub const MEMBER_ACCOUNT: &str = "member";
/// The Lease in an outbox that its member renews.
pub const HEARTBEAT: &str = "fedsync-heartbeat";
/// The longest name of a member or an initiator, so that its outbox or inbox is a valid namespace.
pub const MAX_CLUSTER_NAME: usize = 50;

const OUTBOX_PREFIX: &str = "fedsync-to-";
const INBOX_PREFIX: &str = "fedsync-from-";

/// The namespace on the initiator that holds a member's mirrors.
pub fn outbox(member: &str) -> String {
    format!("{OUTBOX_PREFIX}{member}")
}

/// The member that an outbox serves.
pub fn member_of(outbox: &str) -> Option<&str> {
    outbox.strip_prefix(OUTBOX_PREFIX)
}

/// The namespace on a member that holds an initiator's mirrors.
pub fn inbox(initiator: &str) -> String {
    format!("{INBOX_PREFIX}{initiator}")
}

/// The initiator that an inbox serves.
pub fn initiator_of(inbox: &str) -> Option<&str> {
    inbox.strip_prefix(INBOX_PREFIX)
}

/// The name of an instance's mirrors. A namespace has no dot, so no two instances share one.
pub fn mirror(namespace: &str, name: &str) -> String {
    fit(&format!("{namespace}.{name}"), 240)
}

/// The name of the inbox mirror that waits for approval. A mirror's own name never starts with a label this long.
pub fn proposal(mirror: &str) -> String {
    fit(&format!("proposal-{}.{mirror}", hash(mirror.as_bytes(), 55)), 253)
}

/// The name of the companion Secret that carries `data` for a mirror. Its content never changes.
pub fn companion(mirror: &str, data: &std::collections::BTreeMap<String, k8s_openapi::ByteString>) -> String {
    let content = serde_json::to_vec(&(mirror, data)).unwrap_or_default();
    format!("companion-{}-{}", hash(mirror.as_bytes(), 16), hash(&content, 32))
}

/// What the names of all of a mirror's companion Secrets start with.
pub fn companion_prefix(mirror: &str) -> String {
    format!("companion-{}-", hash(mirror.as_bytes(), 16))
}

/// A name as a label's value.
pub fn label_value(name: &str) -> String {
    fit(name, 63)
}

/// `name` itself if it has at most `limit` bytes; otherwise its start and a hash of the whole.
pub fn fit(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = name.get(..name.floor_char_boundary(limit.saturating_sub(11))).unwrap_or_default();
    format!("{}-{}", start.trim_end_matches(['-', '.']), hash(name.as_bytes(), 10))
}

/// The first `digits` hexadecimal digits of the SHA-256 of `bytes`.
pub fn hash(bytes: &[u8], digits: usize) -> String {
    let mut hex = String::with_capacity(64);
    for byte in ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().take(digits.div_ceil(2)) {
        let _ = write!(hex, "{byte:02x}");
    }
    hex.truncate(digits);
    hex
}

/// Whether `text` is a DNS label of at most `limit` bytes.
pub fn is_dns_label(text: &str, limit: usize) -> bool {
    (1..=limit).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_and_stay_distinct() {
        let (a, b) = ("x".repeat(70) + "a", "x".repeat(70) + "b");
        assert_eq!(label_value(&a).len(), 63);
        assert_ne!(label_value(&a), label_value(&b));
        assert_eq!(label_value("short"), "short");
    }

    #[test]
    fn a_cut_name_has_no_dot_before_its_hash() {
        let name = format!("{}.{}", "a".repeat(51), "b".repeat(40));
        assert!(!fit(&name, 63).contains(".-"));
    }

    #[test]
    fn a_proposal_is_never_named_like_a_mirror() {
        let name = proposal("risk.scoring");
        assert!(name.split('.').next().unwrap().len() > 63);
    }

    #[test]
    fn hashes_are_sha256() {
        assert_eq!(hash(b"abc", 9), "ba7816bf8");
    }
}
