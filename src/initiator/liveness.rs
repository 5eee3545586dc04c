//! Judges a member by when its heartbeats were seen to arrive. No time that the member wrote is believed.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use crate::{
    api::{ConditionType, MemberClusterStatus, Reason, labels},
    runtime::{
        conditions::{self, Conditions},
        store::Cached,
        stored::Stored,
        text,
    },
};

/// What is kept of a heartbeat Lease, whatever else its member has put there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Beat {
    /// Only compared with the one before.
    pub renewed: Option<String>,
    pub cluster_uid: Option<String>,
    pub kubernetes_version: Option<String>,
}

impl Cached for Beat {
    fn read(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder_identity: Option<String>,
            renew_time: Option<String>,
        }
        let Stored::<Spec, ()> { meta, spec, .. } = Stored::read(json);
        let spec = spec.unwrap_or_default();
        let word = |word: Option<&str>| word.filter(|word| !word.is_empty()).map(|word| text::line(word, 64));
        Self {
            renewed: spec.renew_time,
            cluster_uid: word(spec.holder_identity.as_deref()),
            kubernetes_version: word(meta.annotations.get(labels::KUBERNETES_VERSION)),
        }
    }
}

pub struct Observed<'a> {
    pub name: &'a str,
    pub generation: i64,
    pub before: &'a MemberClusterStatus,
    /// The last heartbeat that this process saw arrive, and how long ago.
    pub beat: Option<(&'a Beat, Duration)>,
    /// How long this process has been listening.
    pub listening: Duration,
    pub timeout: Duration,
    pub now: Timestamp,
}

/// The member's status, and when it would change with no further heartbeat.
pub fn judge(observed: &Observed) -> (MemberClusterStatus, Option<Duration>) {
    let Observed { name, before, beat, timeout, now, .. } = *observed;
    let ready = conditions::find(&before.conditions, ConditionType::Ready);
    let was_ready = conditions::holds(&before.conditions, ConditionType::Ready);
    let silence = beat.map_or(observed.listening, |(_, age)| age);
    let left = timeout.checked_sub(silence).filter(|left| !left.is_zero() && (beat.is_some() || was_ready));
    let maker = Conditions { before: &before.conditions, generation: Some(observed.generation), now };
    let mut status = before.clone();
    let condition = if left.is_some() {
        status.last_contact = None;
        if let Some((beat, _)) = beat {
            status.cluster_uid = before.cluster_uid.clone().or(beat.cluster_uid.clone());
            status.kubernetes_version = beat.kubernetes_version.clone().or(before.kubernetes_version.clone());
        }
        maker.make(ConditionType::Ready, true, Reason::Connected, "heartbeats arrive")
    } else if was_ready
        || beat.is_some()
        || ready.is_some_and(|ready| ready.reason == Reason::MemberUnreachable.to_string())
    {
        let since =
            status.last_contact.get_or_insert_with(|| conditions::time(now.checked_sub(silence).unwrap_or(now)));
        maker.make(ConditionType::Ready, false, Reason::MemberUnreachable, &format!("no heartbeat since {}", since.0))
    } else {
        let message =
            format!("no heartbeat yet: give the output of `fedsync invite {name}` to `fedsync join` on the member");
        maker.make(ConditionType::Ready, false, Reason::AwaitingMember, &message)
    };
    status.conditions = vec![condition];
    (status, left)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status after `before`, for a process that has listened that long and heard a heartbeat `age` ago.
    fn after(before: &MemberClusterStatus, listening: u64, age: Option<u64>) -> MemberClusterStatus {
        let beat = Beat { cluster_uid: Some(format!("uid-{listening}")), ..Beat::default() };
        let observed = Observed {
            name: "bob",
            generation: 1,
            before,
            beat: age.map(|age| (&beat, Duration::from_secs(age))),
            listening: Duration::from_secs(listening),
            timeout: Duration::from_secs(40),
            now: Timestamp::from_second(1000 + listening as i64).unwrap(),
        };
        judge(&observed).0
    }

    #[test]
    fn a_member_is_ready_only_while_heartbeats_arrive() {
        let invited = after(&MemberClusterStatus::default(), 1, None);
        assert_eq!(invited.conditions[0].reason, "AwaitingMember");
        let ready = after(&invited, 100, Some(39));
        assert_eq!(ready.conditions[0].status, "True");
        let lost = after(&ready, 101, Some(40));
        assert_eq!(lost.conditions[0].reason, "MemberUnreachable");
        assert_eq!(lost.last_contact.as_ref().unwrap().0.as_second(), 1061);
        let back = after(&lost, 200, Some(0));
        assert_eq!((back.last_contact, back.cluster_uid.as_deref()), (None, Some("uid-100")));
    }

    #[test]
    fn a_restarted_initiator_keeps_the_recorded_state_for_one_timeout() {
        let ready = after(&MemberClusterStatus::default(), 1, Some(0));
        assert_eq!(after(&ready, 39, None), ready);
        let lost = after(&ready, 40, None);
        assert_eq!(lost.conditions[0].reason, "MemberUnreachable");
        assert_eq!(after(&lost, 1, None), lost);
    }
}
