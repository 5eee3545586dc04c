//! Crashes of controllers and servers, and the loss of fedsync's own objects, cost no workload and leak none.

use std::time::{Duration, Instant};

use fedsync::testbed::{LinkOptions, Verb};
use serde_json::{Value, json};

use crate::world::*;

/// A piece of spec: these ConfigMaps.
fn config_maps(names: &[String]) -> Value {
    let manifest = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    json!({"manifests": names.iter().map(manifest).collect::<Vec<_>>()})
}

/// A private cluster that plays both halves, so that each of its faults hits both. Returns the initiator, and the
/// member with `web` running.
fn own_member(w: &World) -> (Site, Site, Link<'_>) {
    let dave = w.cluster("dave");
    let link =
        w.link_with(&dave, &dave, LinkOptions { join_args: strings(["--namespace-prefix=m-"]), ..<_>::default() });
    dave.create_namespace();
    dave.apply(&instance("web", on(&[&link.member])));
    dave.await_phase("web", "Available");
    let member = dave.within(&format!("m-{}", w.ns));
    (dave, member, link)
}

#[test]
fn rapid_edits_with_kills_between_the_writes_leave_exactly_the_final_set() {
    let w = World::shared("crashes");
    let (dave, member, link) = own_member(&w);
    let before = member.uids();
    let version = |n: usize| (2 * n..2 * n + 5).map(|n| format!("c{n:02}")).collect::<Vec<_>>();
    for writes in 1..=10 {
        let (mark, deadline) = (dave.audit_mark(), Instant::now() + Duration::from_secs(90));
        dave.edit("web", config_maps(&version(3 * writes - 1)));
        dave.edit("web", config_maps(&version(3 * writes)));
        // `eventually` looks too seldom to land between two writes.
        while dave.requests_since(mark).iter().filter(|r| r.is_write() && !r.is_background()).count() < writes {
            assert!(Instant::now() < deadline, "the edit made fewer than {writes} writes");
            std::thread::sleep(Duration::from_millis(2));
        }
        dave.kill_controller();
        dave.start_controller();
    }
    dave.await_phase("web", "Available");
    assert_eq!(member.names("ConfigMap"), version(30));
    let inventory = link.inbox.json("InstanceMirror", &w.mirror("web"))["spec"]["inventory"]["objects"].clone();
    assert_eq!(inventory.as_array().unwrap().len(), 6, "{inventory}");
    assert_eq!(member.uids(), before);
}

#[test]
fn after_a_compaction_and_an_api_server_restart_changes_arrive_and_drift_is_repaired() {
    let w = World::shared("restart");
    let (dave, member, _link) = own_member(&w);
    let (before, mark) = (member.uids(), dave.audit_mark());
    dave.compact();
    dave.edit("web", config_maps(&strings(["first"])));
    eventually("a change follows the compaction", || member.exists("ConfigMap", "first"));

    dave.compact();
    dave.restart_api_server();
    eventually("instances are served", || dave.edit("web", config_maps(&strings(["first", "second"]))));
    dave.await_phase("web", "Available");
    assert!(member.exists("ConfigMap", "second"));
    assert_eq!(member.uids(), before);

    member.patch("Deployment", "web", json!({"spec": image("edited:1")}));
    eventually("the edit is undone", || member.image("web") == "app:1");
    member.delete("Deployment", "web");
    eventually("it is put back", || member.exists("Deployment", "web"));
    let deleted = dave.requests_since(mark).into_iter().find(|request| request.verb == Verb::Delete);
    assert!(deleted.is_none(), "{deleted:?}");
}

/// Makes a link again under its names, as its two admins would.
fn mend(link: &Link) {
    let (member, alias) = (Some(link.member.clone()), Some(link.alias.clone()));
    must(link.outbox.link(&link.inbox, &LinkOptions { member, alias, ..LinkOptions::default() }));
    link.await_reason("Connected");
}

fn await_stranded(link: &Link, mirror: &str) {
    eventually("it is flagged", || link.inbox.json("InstanceMirror", mirror)["status"]["reason"] == "Stranded");
}

#[test]
fn a_deleted_outbox_costs_no_workload() {
    let w = World::shared("outbox");
    let link = w.link(&w.bob);
    w.running("web", on(&[&link.member]));
    let before = w.bob.workloads();
    w.alice.delete("Namespace", &link.outbox.ns);
    eventually("the outbox is gone", || !w.alice.exists("Namespace", &link.outbox.ns));
    await_stranded(&link, &w.mirror("web"));
    w.alice.await_party("web", &link.member, "Unknown");
    mend(&link);
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.workloads(), before);
}

#[test]
fn a_deleted_member_cluster_costs_no_workload_whether_it_is_named_or_selected() {
    let w = World::shared("unregistered");
    let link = w.link_with(&w.alice, &w.bob, LinkOptions { labels: vec![format!("test={}", w.ns)], ..<_>::default() });
    w.running("named", on(&[&link.member]));
    w.running("selected", json!({"parties": [{"selector": {"matchLabels": {"test": w.ns}}}]}));
    let before = w.bob.workloads();
    w.alice.delete("MemberCluster", &link.member);
    assert_eq!(w.alice.await_party("named", &link.member, "Pending")["reason"], "MemberNotFound");
    w.alice.await_phase("selected", "Progressing");
    await_stranded(&link, &w.mirror("selected"));
    assert!(link.outbox.json_list("InstanceMirror").iter().all(|mirror| mirror["spec"]["removal"].is_null()));

    let (member, alias) = (Some(link.member.clone()), Some(link.alias.clone()));
    must(
        w.alice.link(&w.bob, &LinkOptions { member, alias, labels: vec![format!("test={}", w.ns)], ..<_>::default() }),
    );
    ["named", "selected"].into_iter().for_each(|name| w.alice.await_phase(name, "Available"));
    assert_eq!(w.bob.workloads(), before);
}

#[test]
fn deleting_the_crds_on_either_side_costs_no_workload() {
    let w = World::shared("crds");
    // dave is alice's member in one namespace, and bob's initiator in another.
    let dave = w.cluster("dave");
    let source = dave.within(&unique(&w.ns));
    let (inbound, outbound, bob) =
        (w.link(&dave), w.link_with(&dave, &w.bob, <_>::default()), w.bob.within(&source.ns));
    let deliver = || {
        source.apply(&instance("web", on(&[&outbound.member])));
        w.running("web", on(&[&inbound.member]));
        source.await_phase("web", "Available");
    };
    source.create_namespace();
    deliver();
    let before = (dave.workloads(), bob.workloads());

    let crds = dave.fedsync(&["crds"]).checked().unwrap();
    dave.kubectl_with(&["delete", "-f", "-", "--timeout=90s"], &crds).checked().unwrap();
    await_stranded(&outbound, &fedsync::api::names::mirror(&source.ns, "web"));
    w.alice.await_phase("web", "Unknown");
    assert_eq!((dave.workloads(), bob.workloads()), before);

    must(dave.install());
    [&inbound, &outbound].into_iter().for_each(mend);
    deliver();
    assert_eq!((dave.workloads(), bob.workloads()), before);
}

#[test]
fn a_members_own_objects_are_never_listed() {
    let w = World::shared("foreign");
    let (mark, link) = (w.bob.audit_mark(), w.link(&w.bob));
    w.running("web", json!({"parties": [{"cluster": link.member}], "config": {"file": "text"}}));
    let pod = json!({"containers": [{"name": "app", "image": "app:1"}]});
    let template = json!({"metadata": {"labels": {"app": "foreign"}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": "foreign"}}, "template": template});
    w.bob.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "not-ours"}, "spec": spec})
            .to_string(),
    );
    for (n, kind) in ["ConfigMap", "Secret"].into_iter().cycle().take(100).enumerate() {
        w.bob.apply(
            &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": format!("not-ours-{n}")}}).to_string(),
        );
    }
    w.alice.edit("web", image("app:2"));
    w.alice.await_phase("web", "Available");

    let kinds = ["configmaps", "deployments", "pods", "secrets"];
    let reads = eventually("each kind has been listed or watched", || {
        let mut reads = w.bob.requests_since(mark);
        reads.retain(|r| {
            !r.is_write() && kinds.contains(&r.resource.as_str()) && ["", &w.ns].contains(&r.namespace.as_str())
        });
        assert!(reads.iter().all(|read| !read.name.starts_with("not-ours")));
        reads.retain(|read| matches!(read.verb, Verb::List | Verb::Watch));
        kinds.iter().all(|kind| reads.iter().any(|read| read.resource == *kind)).then_some(reads)
    });
    // Asked again with the same selectors, none of them shows a foreign object.
    let as_list = |read: &AuditedRequest| {
        let (path, query) = read.uri.split_once('?').unwrap_or((&read.uri, ""));
        format!("{path}?{}", query.split('&').filter(|pair| pair.contains("Selector=")).collect::<Vec<_>>().join("&"))
    };
    let shows_foreign = |uri: &str| {
        let request = http::Request::get(uri).body(Vec::new()).unwrap();
        block_on(w.bob.plane.client().request_text(request)).unwrap().contains("not-ours")
    };
    assert!(shows_foreign(&format!("/api/v1/namespaces/{}/configmaps", w.ns)));
    for uri in reads.iter().map(as_list).collect::<std::collections::BTreeSet<_>>() {
        assert!(!shows_foreign(&uri), "{uri}");
    }
}
