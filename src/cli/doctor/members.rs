//! Checks of each link on which this cluster is the initiator.

use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::ServiceAccount,
        rbac::v1::{Role, RoleBinding},
    },
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;

use super::{
    finding::{Check, Finding, Outcome, Verdict},
    links::{self, Controller},
};
use crate::{
    api::{
        ConditionType, HeartbeatTimes, MemberCluster, MemberClusterStatus,
        names::{self, MEMBER_ACCOUNT},
    },
    link::{heartbeats::Beat, settle::Metadata},
    runtime::{conditions, failure::Failure, path::Path, rest::Rest},
};

pub async fn examine(rest: &Rest, member: &MemberCluster, controller: Controller) -> Vec<Finding> {
    let name = member.name_any();
    let status = member.status.clone().unwrap_or_default();
    let mut outcomes = vec![(Check::Rbac, check_access(rest, &name).await.unwrap_or_else(Outcome::unchecked))];
    // The check of access has reported a Lease that is missing or cannot be read.
    let beat = Beat::fetch(rest, &name).await.ok().flatten().unwrap_or_default();
    // A member of the first release does not say how long it can be away.
    if let Some(max_absence) = beat.max_absence {
        let last_contact = status.last_contact.as_ref().map(|time| time.0);
        outcomes.push((Check::Credential, check_absence(&name, max_absence, last_contact, Timestamp::now())));
    }
    outcomes.push((Check::Heartbeat, check_heartbeat(&name, &status, &beat, controller)));
    let subject = format!("member/{name}");
    outcomes.into_iter().map(|(check, outcome)| outcome.into_finding(&subject, check)).collect()
}

async fn check_access(rest: &Rest, member: &str) -> Result<Outcome, Failure> {
    let outbox = names::outbox(member);
    let parts = [
        ("ServiceAccount", Path::within::<ServiceAccount>(&outbox).join(MEMBER_ACCOUNT)),
        ("Role", Path::within::<Role>(&outbox).join(MEMBER_ACCOUNT)),
        ("RoleBinding", Path::within::<RoleBinding>(&outbox).join(MEMBER_ACCOUNT)),
        ("Lease", Path::within::<Lease>(&outbox).join(names::HEARTBEAT)),
    ];
    for (kind, path) in parts {
        if rest.metadata_only().get::<Metadata>(&path).await?.is_none() {
            let remedy = format!("run `fedsync invite {member}`, and have the member join again");
            return Ok(Outcome::failed(format!("its {kind} in {outbox} is missing"), remedy));
        }
    }
    Ok(Outcome::ok(format!("it has its account in {outbox}")))
}

/// `last_contact` is set only while the member is unreachable.
fn check_absence(
    member: &str,
    max_absence: SignedDuration,
    last_contact: Option<Timestamp>,
    now: Timestamp,
) -> Outcome {
    let absence = links::describe_absence(max_absence);
    let Some(deadline) = last_contact.and_then(|since| since.checked_add(max_absence).ok()) else {
        return Outcome::ok(absence);
    };
    let message = if now < deadline {
        format!("it may expire unless the member is back by {deadline}: {absence}")
    } else {
        format!("it may have expired, since the member was not back by {deadline}: {absence}")
    };
    Outcome::warning(
        message,
        format!("once it has expired, run `fedsync invite {member}`, and have the member join again"),
    )
}

fn check_heartbeat(member: &str, status: &MemberClusterStatus, beat: &Beat, controller: Controller) -> Outcome {
    if controller == Controller::Running && status.cluster_uid.is_none() {
        let remedy =
            format!("its admin must run `fedsync join`, and a controller; `fedsync invite {member}` invites it again");
        return Outcome::warning("it has never sent one", remedy);
    }
    let ready = conditions::find(&status.conditions, ConditionType::Ready);
    let outcome = links::check_heartbeat(ready, controller, "ask the member's admin to run `fedsync doctor`");
    if outcome.verdict == Verdict::Ok
        && let (Some(sender), Some(joined)) = (&beat.sender.cluster_uid, &status.cluster_uid)
        && sender != joined
    {
        return Outcome::warning(
            format!("they come from a copy with UID {sender}, not from the cluster that joined, with UID {joined}"),
            format!("if the copy is to stay, delete MemberCluster {member}, then invite the copy and have it join"),
        );
    }
    match &status.heartbeat {
        Some(times) if outcome.verdict == Verdict::Ok => check_times(times).unwrap_or(outcome),
        _ => outcome,
    }
}

/// `None` for a member of the first release, which does not say its period.
fn check_times(times: &HeartbeatTimes) -> Option<Outcome> {
    let (period, timeout) = (times.period_seconds?, times.timeout_seconds);
    let message = format!("heartbeats get through, every {period} s, with a timeout of {timeout} s");
    if period > timeout / 2 {
        let remedy = "one that is lost makes it Unknown: raise --member-timeout, or have it lower --heartbeat-period";
        return Some(Outcome::warning(message, remedy));
    }
    Some(Outcome::ok(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_of_more_than_half_the_timeout_is_a_warning() {
        let check = |period_seconds| {
            check_times(&HeartbeatTimes { period_seconds, offered_period_seconds: None, timeout_seconds: 40 })
        };
        assert!(check(None).is_none());
        assert!(check(Some(20)).unwrap().verdict == Verdict::Ok);
        assert!(check(Some(21)).unwrap().verdict != Verdict::Ok);
    }

    #[test]
    fn a_silent_members_deadline_is_given_before_and_after_it_passes() {
        let at = |time: &str| time.parse::<Timestamp>().unwrap();
        let check = |last_contact, now| check_absence("bob", "23h45m".parse().unwrap(), last_contact, at(now));
        let since = Some(at("2030-01-01T00:00:00Z"));
        assert_eq!(
            check(None, "2030-01-01T00:00:00Z").message,
            "the member can be away for 23h 45m, since the initiator's API server grants short tokens"
        );
        let before = check(since, "2030-01-01T23:44:00Z");
        assert!(before.message.starts_with("it may expire unless the member is back by 2030-01-01T23:45:00Z"));
        assert!(check(since, "2030-01-01T23:46:00Z").message.starts_with("it may have expired"));
    }
}
