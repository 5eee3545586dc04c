//! Bounds what one initiator can make the member keep: `policy.maxMirrors` and `policy.maxMebibytes`.

use super::{link::Link, policy::Rules};
use crate::{
    api::{InstanceMirrorSpec, Policy, Reason},
    runtime::{problem::Problem, store::Usage},
};

fn inbox_limit(policy: &Policy) -> Usage {
    let size = |number: i32| usize::try_from(number).unwrap_or_default();
    Usage { objects: size(policy.max_mirrors), bytes: size(policy.max_mebibytes).saturating_mul(1 << 20) }
}

/// More than the inbox takes, so that the mirrors which are refused can still be told so, and tombstones get through.
pub fn outbox_limit(policy: &Policy) -> Usage {
    let Usage { objects, bytes } = inbox_limit(policy);
    Usage { objects: objects.saturating_mul(2), bytes: bytes.saturating_mul(2) }
}

fn size(spec: &InstanceMirrorSpec) -> usize {
    let sent = InstanceMirrorSpec { inventory: None, ..spec.clone() };
    serde_json::to_vec(&sent).map_or(0, |json| json.len())
}

/// Whether an inbox that holds `used` has room for `offer`. Removals, and versions that are no larger, always fit.
pub fn admit(
    rules: Rules,
    used: Usage,
    offer: &InstanceMirrorSpec,
    accepted: Option<&InstanceMirrorSpec>,
) -> Result<(), Problem> {
    // Peers are outside the digest, so they are a way to grow without a new version.
    let is_same = accepted.is_some_and(|accepted| accepted.digest == offer.digest && accepted.peers == offer.peers);
    if is_same || offer.removal.is_some() {
        return Ok(());
    }
    if accepted.is_none() && used.objects >= inbox_limit(rules.policy).objects {
        let (most, rule) = (rules.policy.max_mirrors, rules.rule("maxMirrors"));
        return Err(Problem::failed(Reason::TooLarge, format!("the member keeps at most {most} mirrors: {rule}")));
    }
    admit_bytes(rules, used, size(offer).saturating_sub(accepted.map_or(0, size)))
}

pub fn admit_bytes(rules: Rules, used: Usage, more: usize) -> Result<(), Problem> {
    if more == 0 || used.bytes + more <= inbox_limit(rules.policy).bytes {
        return Ok(());
    }
    let (most, rule) = (rules.policy.max_mebibytes, rules.rule("maxMebibytes"));
    Err(Problem::failed(Reason::TooLarge, format!("the member keeps at most {most} MiB of mirrors: {rule}")))
}

impl Link {
    /// The inbox's mirrors, and the bytes of those and of its Secrets.
    pub(super) fn used(&self) -> Usage {
        let mirrors = self.home.inbox.usage(&self.inbox);
        Usage { bytes: mirrors.bytes + self.home.secrets.usage(&self.inbox).bytes, ..mirrors }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{DeletionPolicy, Peer};

    #[test]
    fn a_full_inbox_takes_removals_and_versions_that_are_no_larger() {
        let policy = Policy::default();
        let (rules, full) = (Rules { initiator: "alice", policy: &policy }, inbox_limit(&policy));
        let version = |role: &str| InstanceMirrorSpec { roles: vec![role.to_owned()], ..Default::default() }.sealed();
        let accepted = version("aa");
        let fits = |offer: &InstanceMirrorSpec| admit(rules, full, offer, Some(&accepted)).is_ok();
        assert!(fits(&accepted) && fits(&version("bb")) && fits(&accepted.tombstone(DeletionPolicy::Delete)));
        assert!(!fits(&version("longer")));
        assert!(!fits(&InstanceMirrorSpec { peers: vec![Peer::default()], ..accepted.clone() }));
        assert!(admit(rules, Usage { bytes: 0, ..full }, &accepted, None).is_err());
        assert!(admit(rules, Usage { objects: full.objects - 1, bytes: 0 }, &accepted, None).is_ok());
    }
}
