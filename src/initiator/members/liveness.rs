//! Judges a member by when its heartbeats were seen to arrive, and by who sent them. No time that the member wrote is
//! believed.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};

use crate::{
    api::{Capability, ConditionType, MemberClusterStatus, Reason},
    link::heartbeats::{Beat, Sender},
    runtime::conditions::{self, Conditions},
};

pub struct Observed<'a> {
    pub name: &'a str,
    pub generation: i64,
    pub before: &'a MemberClusterStatus,
    /// The last heartbeat that this process saw arrive, and how long ago.
    pub beat: Option<(&'a Beat, Duration)>,
    /// The last two senders that this process saw take turns, and how long ago.
    pub duplicate: Option<(&'a [Sender; 2], Duration)>,
    /// How long this process has been able to hear heartbeats without a break.
    pub listening: Duration,
    pub timeout: Duration,
    pub now: Timestamp,
}

pub struct Judgement {
    pub status: MemberClusterStatus,
    /// When the status would change if no further heartbeat came.
    pub expires_in: Option<Duration>,
}

pub fn judge(observed: &Observed) -> Judgement {
    let mut status = observed.before.clone();
    let (reason, message, expires_in) = if let Some(left) = observed.duplicated_for() {
        status.last_contact = None;
        (Reason::DuplicateMember, observed.duplicate_message(), Some(left))
    } else if let Some(left) = observed.alive_for() {
        status.last_contact = None;
        if let Some((beat, _)) = observed.beat {
            status.cluster_uid = status.cluster_uid.or(beat.sender.cluster_uid.clone());
            status.kubernetes_version = beat.kubernetes_version.clone().or(status.kubernetes_version);
            status.fedsync_version.clone_from(&beat.fedsync_version);
            status.capabilities.clone_from(&beat.capabilities);
            status.stale_reports.clone_from(&beat.stale_reports);
            let renders_charts = beat.capabilities.contains(&Capability::Charts);
            status.charts = if renders_charts { beat.chart_support.clone().or(status.charts) } else { None };
        }
        (Reason::Connected, observed.connected_message(), Some(left))
    } else if observed.was_ever_heard() {
        let estimate = observed.now.checked_sub(observed.silence()).unwrap_or(observed.now);
        let since = status.last_contact.get_or_insert(conditions::time(estimate));
        (Reason::MemberUnreachable, format!("no heartbeat since {}", since.0), None)
    } else {
        let name = observed.name;
        let message =
            format!("no heartbeat yet: give the output of `fedsync invite {name}` to `fedsync join` on the member");
        (Reason::AwaitingMember, message, None)
    };
    let maker =
        Conditions { before: &observed.before.conditions, generation: Some(observed.generation), now: observed.now };
    status.conditions = vec![maker.make(ConditionType::Ready, reason == Reason::Connected, reason, &message)];
    Judgement { status, expires_in }
}

pub fn is_ready(status: &MemberClusterStatus) -> bool {
    conditions::holds(&status.conditions, ConditionType::Ready)
}

/// The `Ready` condition, if it has this reason.
pub fn ready_with_reason(status: &MemberClusterStatus, reason: Reason) -> Option<&Condition> {
    conditions::find(&status.conditions, ConditionType::Ready).filter(|ready| ready.reason == reason.to_string())
}

impl Observed<'_> {
    fn recorded(&self, reason: Reason) -> Option<&Condition> {
        ready_with_reason(self.before, reason)
    }

    fn was_ready(&self) -> bool {
        is_ready(self.before)
    }

    fn was_ever_heard(&self) -> bool {
        self.beat.is_some()
            || self.was_ready()
            || self.recorded(Reason::MemberUnreachable).is_some()
            || self.recorded(Reason::DuplicateMember).is_some()
    }

    /// How long no heartbeat has come although one could have been heard.
    fn silence(&self) -> Duration {
        self.beat.map_or(self.listening, |(_, age)| age)
    }

    /// What is left of the timeout for something that was last seen `age` ago.
    fn time_left(&self, age: Duration) -> Option<Duration> {
        (age < self.timeout).then(|| self.timeout - age)
    }

    /// A process that has only just begun to listen has no evidence yet, so what is recorded stands for one timeout.
    fn alive_for(&self) -> Option<Duration> {
        let by_heartbeat = self.beat.and_then(|(_, age)| self.time_left(age));
        let by_record = if self.was_ready() { self.time_left(self.listening) } else { None };
        by_heartbeat.max(by_record)
    }

    /// As with [`Self::alive_for`], a recorded duplicate outlasts a restart.
    fn duplicated_for(&self) -> Option<Duration> {
        let by_heartbeats = self.duplicate.and_then(|(_, age)| self.time_left(age));
        let by_record = self.recorded(Reason::DuplicateMember).and_then(|_| self.time_left(self.listening));
        by_heartbeats.max(by_record)
    }

    /// The first message is kept while the state lasts, so that senders that keep changing cause no writes.
    fn duplicate_message(&self) -> String {
        if let Some(recorded) = self.recorded(Reason::DuplicateMember) {
            return recorded.message.clone();
        }
        let name = self.name;
        let senders = self.duplicate.map(|([one, other], _)| format!(": {one} and {other}")).unwrap_or_default();
        format!(
            "two clusters send heartbeats as member {name:?}{senders}. One is a copy of the other, and no report is \
             believed until only one is left. Run `fedsync leave` on the copy, or `fedsync invite {name} --rotate` \
             on the initiator and `fedsync join` on the original"
        )
    }

    /// A restored copy that has taken the place of a dead original works on, and the message says so.
    fn connected_message(&self) -> String {
        let Some((beat, _)) = self.beat else {
            return self.recorded(Reason::Connected).map(|ready| ready.message.clone()).unwrap_or_default();
        };
        match (&beat.sender.cluster_uid, &self.before.cluster_uid) {
            (Some(sender), Some(joined)) if sender != joined => {
                format!("heartbeats arrive, but from a copy with UID {sender}, not from the cluster that joined")
            }
            _ => "heartbeats arrive".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender(uid: &str) -> Sender {
        Sender { cluster_uid: Some(uid.to_owned()), session: None }
    }

    /// What a process has seen. Times are in seconds, and the timeout is 40.
    #[derive(Default)]
    struct Seen {
        listening: u64,
        beat: Option<(&'static str, u64)>,
        duplicate_age: Option<u64>,
    }

    fn after(before: &MemberClusterStatus, seen: Seen) -> MemberClusterStatus {
        let beat = seen.beat.map(|(uid, age)| (Beat { sender: sender(uid), ..Beat::default() }, age));
        let senders = [sender("original"), sender("copy")];
        let observed = Observed {
            name: "bob",
            generation: 1,
            before,
            beat: beat.as_ref().map(|(beat, age)| (beat, Duration::from_secs(*age))),
            duplicate: seen.duplicate_age.map(|age| (&senders, Duration::from_secs(age))),
            listening: Duration::from_secs(seen.listening),
            timeout: Duration::from_secs(40),
            now: Timestamp::from_second(1000 + seen.listening as i64).unwrap(),
        };
        judge(&observed).status
    }

    fn nothing(listening: u64) -> Seen {
        Seen { listening, ..Seen::default() }
    }

    fn beat(listening: u64, uid: &'static str, age: u64) -> Seen {
        Seen { listening, beat: Some((uid, age)), duplicate_age: None }
    }

    fn ready() -> MemberClusterStatus {
        after(&MemberClusterStatus::default(), beat(1, "original", 0))
    }

    #[test]
    fn a_member_is_ready_only_while_heartbeats_arrive() {
        let invited = after(&MemberClusterStatus::default(), nothing(1));
        assert_eq!(invited.conditions[0].reason, "AwaitingMember");
        let ready = after(&invited, beat(100, "original", 39));
        assert_eq!(ready.conditions[0].status, "True");
        let lost = after(&ready, beat(101, "original", 40));
        assert_eq!(lost.conditions[0].reason, "MemberUnreachable");
        assert_eq!(lost.last_contact.as_ref().unwrap().0.as_second(), 1061);

        let back = after(&lost, beat(200, "copy", 0));
        assert_eq!((&back.last_contact, back.cluster_uid.as_deref()), (&None, Some("original")));
        assert!(back.conditions[0].status == "True" && back.conditions[0].message.contains("a copy with UID copy"));
    }

    #[test]
    fn a_restarted_or_paused_initiator_keeps_the_recorded_state_for_one_timeout() {
        assert_eq!(after(&ready(), nothing(39)), ready());
        assert_eq!(after(&ready(), beat(39, "original", 500)), ready());
        let lost = after(&ready(), nothing(40));
        assert_eq!(lost.conditions[0].reason, "MemberUnreachable");
        assert_eq!(after(&lost, nothing(1)), lost);
        assert_eq!(after(&lost, beat(1, "original", 500)), lost);
    }

    #[test]
    fn a_duplicated_member_is_not_ready_until_one_sender_has_been_alone_for_a_timeout() {
        let duplicated = after(&ready(), Seen { duplicate_age: Some(0), ..beat(100, "copy", 0) });
        let condition = &duplicated.conditions[0];
        assert_eq!((condition.status.as_str(), condition.reason.as_str()), ("False", "DuplicateMember"));
        assert!(condition.message.contains("cluster UID original and cluster UID copy"), "{}", condition.message);

        assert_eq!(after(&duplicated, Seen { duplicate_age: Some(39), ..beat(139, "original", 0) }), duplicated);
        assert_eq!(after(&duplicated, beat(39, "original", 0)), duplicated, "after a restart");
        let alone = after(&duplicated, Seen { duplicate_age: Some(40), ..beat(140, "original", 0) });
        assert_eq!(alone.conditions[0].status, "True");
        assert_eq!(after(&duplicated, nothing(40)).conditions[0].reason, "MemberUnreachable");
    }
}
