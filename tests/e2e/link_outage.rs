//! Links over bad networks, through a proxy, and between clocks that differ.

use std::time::Duration;

use fedsync::api::names::{self, HEARTBEAT};
use fedsync::testbed::{Answer, ConnectProxy, Fault};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::world::{World, eventually, must, stays, unique};

/// Failure case 1.
#[test]
fn a_member_that_starts_while_its_initiator_fails_deletes_nothing_and_names_the_cause() {
    let w = World::shared("cold-start");
    let member = w.cluster("dave");
    let cases = [
        (Fault::Answer(Answer::Unauthorized), "CredentialRevoked", "fedsync invite"),
        (Fault::Answer(Answer::Forbidden), "Forbidden", "fedsync invite"),
        (Fault::Answer(Answer::InternalError), "InitiatorUnreachable", ""),
        (Fault::Answer(Answer::GatewayPage), "InitiatorUnreachable", "502"),
        (Fault::Stall, "InitiatorUnreachable", "no answer"),
    ];
    let links = cases.map(|_| w.faulty_link(&member));
    // A namespace serves one initiator, so each link gets its own.
    let sources = cases.map(|_| w.alice.within(&unique(&w.ns)));
    for (link, source) in links.iter().zip(&sources) {
        source.create_namespace();
        source.place("web", &link.member, "app:1");
    }
    sources.iter().for_each(|source| source.await_phase("web", "Available"));
    let workloads = || sources.each_ref().map(|source| member.within(&source.ns).workloads());
    let running = workloads();

    member.kill_controller();
    links.iter().zip(cases).for_each(|(link, (fault, ..))| link.fault(fault));
    member.start_controller();
    for (link, (_, reason, cause)) in links.iter().zip(cases) {
        eventually("the cause is named", || assert!(link.await_reason(reason).contains(cause), "{cause}"));
        assert_eq!(link.inbox.names("InstanceMirror").len(), 1);
    }
    assert_eq!(workloads(), running);

    links.iter().for_each(|link| link.fault(Fault::Pass));
    for (link, source) in links.iter().zip(&sources) {
        link.await_reason("Connected");
        source.await_phase("web", "Available");
        source.delete("InstanceDeployment", "web");
    }
}

#[test]
fn a_link_is_made_and_used_through_https_proxy() {
    let w = World::shared("https-proxy");
    let (proxy, member) = (must(ConnectProxy::start()), w.cluster("dave"));
    // Only the initiator is known as `localhost`, so the tunnels are the link's.
    let env = [("HTTPS_PROXY", proxy.url()), ("NO_PROXY", "127.0.0.1".to_owned())];
    member.restart_controller_with(|options| options.env.extend(env.map(|(key, value)| (key.into(), value.into()))));
    assert_eq!(proxy.tunnels(), 0);

    member.stop_controller();
    let name = unique("dave");
    let server = w.alice.plane.url().replace("127.0.0.1", "localhost");
    member.join(&w.alice.invite(&name, &["--server", &server]), "alice", &[]).checked().unwrap();
    let for_join = proxy.tunnels();
    assert!(for_join > 0);

    member.start_controller();
    w.alice.place("web", &name, "app:1");
    w.alice.await_phase("web", "Available");
    assert!(proxy.tunnels() > for_join);
    w.alice.delete("MemberCluster", &name);
}

/// Failure case 14. The test sends the heartbeats, dated as a member with such a clock would date them.
#[test]
fn liveness_is_right_and_steady_when_a_members_clock_is_an_hour_off() {
    let w = World::shared("skew");
    let members = [(unique("ahead"), 1), (unique("behind"), -1)];
    members.iter().for_each(|(member, _)| drop(w.alice.invite(member, &[])));
    let beat = || {
        for (member, hours) in &members {
            let at = MicroTime(Timestamp::now() + SignedDuration::from_hours(*hours));
            let spec = json!({"spec": {"holderIdentity": "0000-1111", "renewTime": at}});
            w.alice.within(&names::outbox(member)).patch("Lease", HEARTBEAT, spec);
        }
    };
    let ready = || members.each_ref().map(|(member, _)| w.alice.condition("MemberCluster", member, "Ready"));
    let all = |status: &str| ready().iter().all(|ready| ready["status"] == status);

    eventually("both are alive", || {
        beat();
        all("True")
    });
    let alive = ready();
    stays(w.alice.controller.options().member_timeout + Duration::from_secs(2), || {
        beat();
        assert_eq!(ready(), alive);
    });
    eventually("both are unreachable", || ready().iter().all(|ready| ready["reason"] == "MemberUnreachable"));
    for (member, _) in &members {
        let contact = w.alice.json("MemberCluster", member)["status"]["lastContact"].clone();
        let contact: Timestamp = contact.as_str().unwrap().parse().unwrap();
        assert!(Timestamp::now().duration_since(contact).abs() < SignedDuration::from_mins(30), "{contact}");
        w.alice.delete("MemberCluster", member);
    }
}
