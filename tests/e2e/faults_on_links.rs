//! Whatever happens between a member and its initiator, nothing is deleted, and changes arrive afterwards.

use std::time::{Duration, Instant};

use fedsync::testbed::Verb;
use serde_json::json;

use crate::world::*;

/// Scales an instance up during `fault`, which ends once `felt` has seen its effect.
fn survives(fault: Fault, felt: impl FnOnce(&World, &Link)) {
    let w = World::shared("fault");
    let link = w.faulty_link(&w.bob);
    w.running("web", on(&[&link.member]));
    let (before, mark) = (w.bob.uids(), w.bob.audit_mark());
    link.fault(fault);
    w.alice.edit("web", json!({"replicas": 2}));
    felt(&w, &link);

    link.fault(Fault::Pass);
    link.await_reason("Connected");
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.json("Deployment", "web")["status"]["availableReplicas"], 2);
    let after = w.bob.uids();
    assert!(before.iter().all(|uid| after.contains(uid)));
    let is_ours = |request: &AuditedRequest| [&w.ns, &link.inbox.ns].contains(&&request.namespace);
    let deletes = w.bob.requests_since(mark).into_iter().filter(|r| r.verb == Verb::Delete && is_ours(r));
    assert_eq!(deletes.map(|request| request.uri).collect::<Vec<_>>(), [""; 0]);

    w.alice.delete("InstanceDeployment", "web");
    eventually("a real deletion still arrives", || w.bob.uids().is_empty());
}

fn is_named(reason: &str, cause: &str) -> impl FnOnce(&World, &Link) {
    move |_: &World, link: &Link| eventually("the cause is named", || link.await_reason(reason).contains(cause))
}

#[test]
fn a_cut_link_deletes_nothing_and_catches_up() {
    survives(Fault::Cut, is_named("InitiatorUnreachable", "What runs is kept"));
}

#[test]
fn a_stalled_link_deletes_nothing_and_catches_up() {
    survives(Fault::Stall, is_named("InitiatorUnreachable", "no answer"));
}

#[test]
fn a_slow_link_still_delivers() {
    survives(Fault::Delay(Duration::from_millis(500)), |w, _| w.alice.await_phase("web", "Available"));
}

#[test]
fn a_link_that_loses_responses_still_delivers() {
    survives(Fault::LoseResponses, |w, link| {
        link.await_reason("InitiatorUnreachable");
        w.alice.await_phase("web", "Available");
    });
}

#[test]
fn a_401_deletes_nothing_and_passes() {
    survives(Fault::Answer(Answer::Unauthorized), is_named("CredentialRevoked", "401"));
}

#[test]
fn a_404_is_not_an_empty_outbox() {
    survives(Fault::Answer(Answer::NotFound), |w, link| {
        link.await_reason("Forbidden");
        eventually("the link is blamed, and not the mirror", || {
            let status = link.inbox.json("InstanceMirror", &w.mirror("web"))["status"].clone();
            assert!(status["message"].as_str().unwrap().contains("the link to the initiator is down"), "{status}");
        });
    });
}

#[test]
fn a_410_deletes_nothing_and_passes() {
    survives(Fault::Answer(Answer::Gone), is_named("InitiatorUnreachable", "410"));
}

#[test]
fn a_429_is_left_alone_for_its_retry_after() {
    survives(Fault::Answer(Answer::TooManyRequests { retry_after_seconds: 3 }), |w, link| {
        is_named("InitiatorUnreachable", "429")(w, link);
        let (start, before) = (Instant::now(), link.proxy().requests());
        // One of the four may have been under way. Left to itself, a member asks at least once a second.
        eventually("it asks again", || link.proxy().requests() >= before + 4);
        assert!(start.elapsed() >= Duration::from_secs(6), "four requests in {:?}", start.elapsed());
    });
}

#[test]
fn a_heartbeat_that_gets_a_429_waits_for_its_retry_after() {
    let w = World::shared("beat-429");
    let link = w.faulty_link(&w.bob);
    link.await_reason("Connected");
    let start = Instant::now();
    link.fault(Fault::AnswerWrites(Answer::TooManyRequests { retry_after_seconds: 5 }));
    is_named("InitiatorUnreachable", "429")(&w, &link);
    link.fault(Fault::Pass);
    link.await_reason("Connected");
    assert!(start.elapsed() >= Duration::from_secs(5), "the next came after {:?}", start.elapsed());
}

#[test]
fn a_500_deletes_nothing_and_passes() {
    survives(Fault::Answer(Answer::InternalError), is_named("InitiatorUnreachable", "500"));
}

#[test]
fn a_gateways_page_deletes_nothing_and_is_not_quoted() {
    survives(Fault::Answer(Answer::GatewayPage), |w, link| {
        is_named("InitiatorUnreachable", "502")(w, link);
        assert!(!link.await_reason("InitiatorUnreachable").contains("<html>"));
    });
}

#[test]
fn a_silent_watch_is_noticed_and_meanwhile_the_party_is_not_available() {
    survives(Fault::StallOpenWatches, |w, link| {
        let mut lied = false;
        eventually_within(Duration::from_secs(60), "the change arrives while the fault lasts", || {
            let instance = w.alice.json("InstanceDeployment", "web");
            let is_current = instance["status"]["observedGeneration"] == instance["metadata"]["generation"];
            let arrived = w.bob.json("Deployment", "web")["spec"]["replicas"] == 2;
            lied |= is_current && instance["status"]["phase"] == "Available" && !arrived;
            arrived
        });
        assert!(!lied);
        eventually("the silence is logged", || {
            w.bob.log().lines().any(|line| line.contains(&link.outbox.ns) && line.contains("no answer within"))
        });
    });
}

#[test]
fn reports_that_race_with_a_deletion_create_nothing_again() {
    let w = World::shared("race");
    let link = w.faulty_link(&w.bob);
    let names = ["a", "b", "c", "d"];
    names.iter().for_each(|name| w.alice.apply(&instance(name, on(&[&link.member]))));
    names.iter().for_each(|name| w.alice.await_phase(name, "Available"));
    // Each report is on its way for long enough to land on a tombstone, or on nothing.
    link.fault(Fault::Delay(Duration::from_millis(400)));
    let mark = w.alice.audit_mark();
    for name in names {
        w.alice.edit(name, json!({"replicas": 2}));
        eventually("the member has news", || w.bob.json("Deployment", name)["status"]["availableReplicas"] == 2);
        w.alice.delete("InstanceDeployment", name);
    }
    let is_clear = || {
        let kinds = [(&w.alice, "InstanceDeployment"), (&w.alice, "InstanceSummary"), (&w.bob, "Deployment")];
        let mirrors = [(&link.outbox, "InstanceMirror"), (&link.inbox, "InstanceMirror")];
        kinds.into_iter().chain(mirrors).for_each(|(site, kind)| assert_eq!(site.names(kind), [""; 0], "{kind}"));
    };
    eventually("everything is gone", is_clear);
    stays(Duration::from_secs(3), is_clear);
    let requests = w.alice.requests_since(mark).into_iter();
    let mut ours = requests.filter(|request| [&w.ns, &link.outbox.ns].contains(&&request.namespace));
    let created = ours.find(|request| request.code == 201 && request.resource.starts_with("instance"));
    assert!(created.is_none(), "{created:?}");
}
