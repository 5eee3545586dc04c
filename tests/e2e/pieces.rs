//! Large content is stored once on the initiator, in pieces, and a member fetches and checks those that its mirror names.

use std::{collections::BTreeSet, io::Read};

use base64::{Engine, engine::general_purpose::STANDARD};
use fedsync::api::{Content, InstanceMirror, InstanceMirrorSpec, Piece, Source, names};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Value, json};

use crate::world::*;

/// A spec with ConfigMaps that come to more than a mirror holds. The last one also has `version`.
fn large(version: &str) -> Value {
    let map = |number: usize| {
        let data = json!({"ballast": "x".repeat(300_000), "version": if number == 3 { version } else { "" }});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{number}")}, "data": data})
    };
    json!({"manifests": (0..4).map(map).collect::<Vec<_>>()})
}

fn version(member: &Site) -> Value {
    member.json("ConfigMap", "m3")["data"]["version"].take()
}

fn stored(site: &Site) -> BTreeSet<String> {
    site.names("ContentPiece").into_iter().collect()
}

fn named_by(outbox: &Site, mirror: &str) -> BTreeSet<String> {
    serde_json::from_value(outbox.json("InstanceMirror", mirror)["spec"]["pieceNames"].take()).unwrap()
}

#[test]
fn a_large_share_is_stored_once_for_members_and_revisions_and_goes_with_its_last_user() {
    let w = World::shared("pieces");
    let (link, mirror) = (w.link(&w.carol), w.mirror("web"));
    let bobs_outbox = w.alice.within(&names::outbox("bob"));
    let spec = |version| {
        let mut spec = large(version);
        json_patch::merge(&mut spec, &on(&["bob", &link.member]));
        spec
    };
    w.running("web", spec("one"));
    assert_eq!((version(&w.bob), version(&w.carol)), (json!("one"), json!("one")));
    for site in [&link.outbox, &link.inbox] {
        assert!(site.json("InstanceMirror", &mirror)["spec"].to_string().len() < 4000);
    }
    assert!(w.alice.json_list("ControllerRevision")[0]["data"].to_string().len() < 2000);
    let first = named_by(&link.outbox, &mirror);
    assert_eq!(named_by(&bobs_outbox, &mirror), first);
    assert!(json!(w.alice.json_list("ContentPiece")).to_string().len() < 30_000, "they are compressed");

    let member = format!("--as=system:serviceaccount:{}:member", link.outbox.ns);
    w.alice.kubectl(&["get", "contentpiece", first.first().unwrap(), &member]).checked().unwrap();
    refused(w.alice.kubectl(&["get", "contentpieces", &member]), "cannot list");

    let diff = w.alice.fedsync_with(&["diff", "-n", &w.ns, "--server-side", "-f", "-"], &instance("web", spec("two")));
    mentions(&format!("{}{}", diff.stdout, diff.stderr), &["changed ConfigMap/m3", "version: two"]);
    assert!(!diff.stdout.contains("ConfigMap/m0"));
    w.running("web", spec("two"));
    eventually("carol has it", || assert_eq!(version(&w.carol), "two"));
    let second = named_by(&link.outbox, &mirror);
    assert_eq!(second.difference(&first).count(), 1, "only the object that has changed is stored again");
    eventually("the inbox keeps one version", || assert_eq!(stored(&link.inbox).len(), second.len()));

    eventually("both revisions are recorded", || assert_eq!(w.alice.names("ControllerRevision").len(), 2));
    w.alice.says("rollback web");
    eventually("the first version is back", || assert_eq!(version(&w.carol), "one"));
    let with_history = stored(&w.alice);
    w.alice.edit("web", json!({"revisionHistoryLimit": 0}));
    eventually("the second version's piece goes", || assert_eq!(stored(&w.alice).len(), with_history.len() - 1));

    // What is lost comes back, under a new name and with the same digest.
    let digest = || link.outbox.json("InstanceMirror", &mirror)["spec"]["digest"].take();
    let (before, lost) = (digest(), named_by(&link.outbox, &mirror).pop_first().unwrap());
    w.alice.delete("ContentPiece", &lost);
    w.alice.delete("ClusterRoleBinding", &link.outbox.ns);
    eventually("the piece and the right are back", || {
        assert!(named_by(&link.outbox, &mirror).is_subset(&stored(&w.alice)));
        assert!(w.alice.exists("ClusterRoleBinding", &link.outbox.ns));
    });
    assert_eq!(digest(), before);

    // A suspended member leaves the tombstone in the outbox, where it can be seen.
    link.inbox.patch("InitiatorCluster", &link.alias, json!({"spec": {"suspend": true}}));
    link.await_settings();
    w.alice.delete("InstanceDeployment", "web");
    eventually("the tombstone names the objects that were in pieces", || {
        let tombstone = link.outbox.json("InstanceMirror", &mirror)["spec"].take();
        assert!(tombstone["removal"] == "Delete" && tombstone["objects"].to_string().contains("m3"));
    });
    link.inbox.patch("InitiatorCluster", &link.alias, json!({"spec": {"suspend": false}}));
    eventually("nothing is left", || {
        assert!(!w.carol.exists("ConfigMap", "m3") && stored(&w.alice).is_empty() && stored(&link.inbox).is_empty());
    });
    let binding = link.outbox.ns.clone();
    drop(link);
    eventually("the right goes with the member", || !w.alice.exists("ClusterRoleBinding", &binding));
}

#[test]
fn a_member_reviews_and_repairs_a_large_share_from_its_own_copy() {
    let w = World::shared("pieces-away");
    let link = w.faulty_link(&w.bob);
    let mut spec = large("one");
    json_patch::merge(&mut spec, &on(&[&link.member]));
    w.running("web", spec);
    link.set_policy(json!({"approval": "Manual"}));
    link.await_settings();
    w.alice.edit("web", large("two"));
    eventually("it waits", || assert_eq!(w.alice.party("web", &link.member)["reason"], "AwaitingApproval"));

    link.fault(Fault::Cut);
    w.bob.delete("ConfigMap", "m3");
    eventually("the applied version is put back", || assert_eq!(version(&w.bob), "one"));
    let review =
        eventually("it can be reviewed", || w.bob.fedsync_with(&["approve", "web", "-n", &w.ns], "y\n").checked());
    mentions(&review, &["changed ConfigMap/m3", "version: one", "version: two"]);
    assert!(!review.contains("ConfigMap/m0"));
    eventually("the approved version is applied", || assert_eq!(version(&w.bob), "two"));
}

/// These mirrors and pieces are written by hand.
#[test]
fn a_member_takes_only_what_the_digest_stands_for() {
    let w = World::shared("pieces-forged");
    let (link, mirror) = (w.link(&w.bob), w.mirror("web"));
    let account = format!("--serviceaccount={}:member", link.outbox.ns);
    w.alice.kubectl(&["create", "rolebinding", "r", "--clusterrole=fedsync-piece-reader", &account]).checked().unwrap();
    let line = "{\"manifest\":{\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"web\"}}}\n";
    let hash = names::hash(line.as_bytes(), 32);

    let rows = [
        (line.replace("web", "bad"), line.len(), "Invalid", "does not hold what its hash stands for"),
        (line.repeat(10_000), line.len(), "TooLarge", "unpacks to more than the"),
        (line.to_owned(), 20 << 20, "TooLarge", "more than 17 MiB"),
        (line.to_owned(), line.len(), "Available", ""),
    ];
    for ((content, claimed, word, words), serial) in rows.into_iter().zip(1..) {
        assert!(!w.bob.exists("ConfigMap", "web") && stored(&link.inbox).is_empty());
        let mut gzip = Vec::new();
        GzEncoder::new(content.as_bytes(), Compression::fast()).read_to_end(&mut gzip).unwrap();
        let name = format!("{}-{hash}-{serial}", names::hash(mirror.as_bytes(), 12));
        let piece = json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "ContentPiece", "metadata": {"name": name},
            "spec": {"gzip": STANDARD.encode(gzip)}});
        w.alice.apply(&piece.to_string());
        let spec = InstanceMirrorSpec {
            protocol: 2,
            source: Source { initiator: "alice".into(), namespace: w.ns.clone(), name: "web".into() },
            serial,
            packed: Content(vec![Piece { hash: hash.clone(), bytes: claimed as u32 }]),
            piece_names: vec![name],
            ..Default::default()
        };
        link.outbox.apply(&json!(InstanceMirror::new(&mirror, spec.sealed())).to_string());
        eventually(&format!("the member says {word}"), || {
            let status = link.outbox.json("InstanceMirror", &mirror)["status"].take();
            assert_eq!(status["serial"], serial);
            assert_eq!(status.get("reason").unwrap_or(&status["phase"]), word, "{status}");
            mentions(status["message"].as_str().unwrap_or_default(), &[words]);
        });
    }
    assert!(w.bob.exists("ConfigMap", "web"));
}
