//! `fedsync approve`: a member's admin reviews one version, and approves that one alone.

use std::time::Duration;

use serde_json::{Value, json};

use crate::world::{Link, Session, World, eventually, image, instance, mentions, on, refused, stays};

fn manual(w: &World) -> Link<'_> {
    let link = w.link(&w.bob);
    link.set_policy(json!({"approval": "Manual"}));
    link
}

/// The digest that waits, once it is that of the instance's present spec.
fn waiting(w: &World, link: &Link) -> String {
    eventually("the present version waits", || {
        assert_eq!(w.alice.await_party("web", &link.member, "Pending")["reason"], "AwaitingApproval");
        let listed: Value = serde_json::from_str(&w.bob.says("approve -o json")).unwrap();
        assert_eq!(listed[0]["digest"], link.outbox.json("InstanceMirror", &w.mirror("web"))["spec"]["digest"]);
        listed[0]["digest"].as_str().map(str::to_owned)
    })
}

fn secret(name: &str, value: &str) -> String {
    let metadata = json!({"name": name, "labels": {"fedsync.io/share": "true"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}}).to_string()
}

#[test]
fn a_review_shows_what_changes_and_no_secret() {
    let w = World::shared("approve");
    let link = manual(&w);
    assert_eq!(w.bob.says("approve"), "Nothing waits for approval.\n");
    w.alice.apply(&secret("same", "hunter1"));
    w.alice.apply(&secret("rotated", "hunter2"));
    let propagate = json!([{"kind": "Secret", "name": "same"}, {"kind": "Secret", "name": "rotated"}]);
    w.alice.apply(&instance("web", json!({"parties": [{"cluster": link.member}], "propagate": propagate})));
    let first = waiting(&w, &link);
    mentions(&w.bob.says("approve"), &[&link.alias, &format!("{}/web", w.ns), &first, "waiting"]);
    mentions(&w.bob.says("approve web --dry-run"), &["Nothing of it runs yet", "created Deployment/web", "app:1"]);

    refused(w.bob.typed("approve nope"), "no instance \"nope\" waits");
    refused(w.bob.typed("approve web --initiator nobody"), "no instance \"web\" waits");
    refused(w.bob.typed("approve web --digest 1234"), "is not the one that waits");
    mentions(&w.bob.typed("approve web").stderr, &["nothing was changed", &format!("--digest {first}")]);
    assert!(!w.bob.fedsync_with(&["approve", &format!("{}/web", w.ns)], "n\n").status.success());
    assert!(!w.bob.exists("Deployment", "web"));
    w.bob.says(&format!("approve web --digest {first}"));
    w.alice.await_phase("web", "Available");

    w.alice.apply(&secret("rotated", "hunter3"));
    eventually("the Secret's change waits", || w.bob.says("approve").contains("waiting"));
    w.alice.edit("web", image("app:2"));
    w.alice.edit("web", json!({"adopt": true, "replaceImmutable": true, "volumeClaimPolicy": "Delete"}));
    waiting(&w, &link);
    let review = w.bob.fedsync_with(&["approve", "web", "-n", &w.ns], "y\n").checked().unwrap();
    mentions(&review, &["adopt: false -> true", "replaceImmutable: false -> true", "Policy: Retain -> Delete"]);
    mentions(&review, &["image: app:1", "image: app:2", "changed Secret/rotated", "+data: (changed)", "Approved"]);
    assert!(["hunter", "aHVudGVy", "Secret/same"].iter().all(|hidden| !review.contains(hidden)), "{review}");
    w.alice.await_phase("web", "Available");
    assert_eq!(w.bob.image("web"), "app:2");
}

#[test]
fn a_change_made_after_the_review_is_not_approved_with_it() {
    let w = World::shared("approve-late");
    let link = manual(&w);
    w.alice.apply(&instance("web", on(&[&link.member])));
    let reviewed = waiting(&w, &link);
    let mut review = Session::start(w.bob.line("approve web"));
    review.shows("Approve?");

    w.alice.edit("web", image("app:unseen"));
    assert_ne!(waiting(&w, &link), reviewed);
    review.answer("y");
    mentions(&review.ends_with(1), &["after this review"]);
    refused(w.bob.typed(&format!("approve web --digest {reviewed}")), "is not the one that waits");
    stays(Duration::from_secs(1), || !w.bob.exists("Deployment", "web"));
}
