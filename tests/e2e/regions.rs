//! Follows `examples/regions.yaml`: alice is on top, bob is a region, and his two leaves are on carol.

use std::time::Duration;

use fedsync::testbed::LinkOptions;
use serde_json::{Value, json};

use crate::world::*;

const NAME: &str = "checkout";

/// A link with a namespace prefix, whose member has this `tier` under a key that is the test's own.
fn link<'w>(w: &'w World, initiator: &Site, member: &Site, tier: &str, prefix: &str) -> Link<'w> {
    let (labels, join_args) = (vec![format!("{}/tier={tier}", w.ns)], strings(["--namespace-prefix", prefix]));
    w.link_with(initiator, member, LinkOptions { labels, join_args, ..LinkOptions::default() })
}

fn variable(leaf: &Site, name: &str) -> Value {
    let all = leaf.json("Deployment", NAME)["spec"]["template"]["spec"]["containers"][0]["env"].take();
    all.as_array().unwrap().iter().find(|variable| variable["name"] == name).unwrap()["value"].clone()
}

#[test]
fn a_region_passes_an_instance_on_and_the_top_sees_its_leaves() {
    let w = World::shared("regions");
    let region = link(&w, &w.alice, &w.bob, "region", "eu-");
    let leaves = ["a-", "b-"].map(|prefix| link(&w, &w.bob, &w.carol, "edge", prefix));
    let bob = w.bob.within(&format!("eu-{}", w.ns));
    let [first, second] = ["a-", "b-"].map(|prefix| w.carol.within(&format!("{prefix}{}", bob.ns)));
    let example = include_str!("../../examples/regions.yaml").replace("{tier:", &format!("{{{}/tier:", w.ns));
    w.alice.kubectl_with(&["apply", "-f", "-"], &example).checked().unwrap();

    // The region has to choose to be one.
    let refusal = w.alice.await_party(NAME, &region.member, "Failed");
    assert_eq!(refusal["reason"], "PolicyDenied");
    mentions(refusal["message"].as_str().unwrap(), &["InstanceDeployment/checkout", "clusterRole: fedsync-region"]);
    region.set_policy(json!({"clusterRole": "fedsync-region"}));
    w.alice.await_phase(NAME, "Available");
    let all_well = json!({"total": 2, "available": 2, "failing": 0, "unknown": 0});
    assert_eq!(w.alice.await_party(NAME, &region.member, "Available")["leaves"], all_well);
    assert_eq!(w.alice.json("InstanceDeployment", NAME)["status"]["leaves"], all_well);
    mentions(&w.alice.kubectl(&["get", "idep", "-o", "wide"]).checked().unwrap(), &["LEAVES", "2/2"]);
    assert_eq!(variable(&second, "REGION"), region.member);
    assert_eq!(variable(&second, "STORE"), leaves[1].member);

    // A Secret makes no new generation of the inner instance, and the top must wait for the leaves all the same.
    second.hold(Hold::Starting);
    w.alice.patch("Secret", "checkout-token", json!({"stringData": {"token": "new"}}));
    eventually("the Secret has reached a leaf", || {
        assert_eq!(second.json("Secret", "checkout-token")["data"]["token"], "bmV3");
        assert_eq!(w.alice.party(NAME, &region.member)["phase"], "Progressing");
    });
    second.release(Hold::Starting);
    w.alice.await_phase(NAME, "Available");

    let pods = [&first, &second].map(|leaf| (leaf, leaf.names("Pod")));
    w.alice.says("restart checkout --wait");
    for (leaf, before) in pods {
        eventually("the leaf has a new pod", || leaf.names("Pod").iter().any(|pod| !before.contains(pod)));
    }

    // An edit in the region is drift, and the region's own finalizer and status are not.
    bob.edit(NAME, json!({"replicas": 3}));
    eventually("the edit is undone", || assert_eq!(bob.json("InstanceDeployment", NAME)["spec"]["replicas"], 1));
    bob.await_phase(NAME, "Available");
    let inner = bob.json("InstanceDeployment", NAME);
    assert_eq!(inner["metadata"]["finalizers"], json!(["fedsync.io/cascade"]));
    let mark = bob.audit_mark();
    stays(Duration::from_millis(500), || {
        assert!(bob.writes_since(mark).iter().all(|write| write.impersonated.is_none()));
    });

    leaves[1].set_policy(json!({"images": ["*:1"]}));
    w.alice.kubectl_with(&["apply", "-f", "-"], &example.replace("checkout:1", "checkout:2")).checked().unwrap();
    assert_eq!(w.alice.await_party(NAME, &region.member, "Failed")["reason"], "RegionFailing");
    let cause = w.alice.json("InstanceSummary", NAME)["status"]["leaves"]["causes"][0].take();
    assert_eq!(cause["cluster"], format!("{}/{}", region.member, leaves[1].member));
    assert_eq!(cause["reason"], "PolicyDenied");
    let leaf = format!("leaf {} is Failed (PolicyDenied)", leaves[1].member);
    for command in ["status checkout", "why checkout"] {
        mentions(&w.alice.says(command), &["/2 leaves available, 1 failing", &leaf, "checkout:2"]);
    }

    w.alice.kubectl(&["delete", "idep", NAME, "--timeout=120s"]).checked().unwrap();
    for site in [&bob, &first, &second] {
        for kind in ["InstanceDeployment", "Deployment", "Pod", "Secret"] {
            assert_eq!(site.names(kind), [""; 0], "{kind} in {}", site.ns);
        }
    }
}
