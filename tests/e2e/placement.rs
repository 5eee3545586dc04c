//! Selectors follow the fleet, and divided replicas add up.

use std::time::Duration;

use fedsync::testbed::LinkOptions;
use serde_json::json;

use crate::world::*;

#[test]
fn a_selector_follows_clusters_as_they_join_and_are_relabelled() {
    let w = World::shared("selector");
    let labelled = || LinkOptions { labels: vec![format!("test={}", w.ns)], ..Default::default() };
    w.alice.apply(&instance("web", json!({"parties": [{"selector": {"matchLabels": {"test": w.ns}}}]})));
    w.alice.await_phase("web", "Progressing");
    let (bob, carol) = (w.link_with(&w.alice, &w.bob, labelled()), w.link_with(&w.alice, &w.carol, labelled()));
    let totals = || {
        let status = w.alice.json("InstanceDeployment", "web")["status"].clone();
        (status["availableParties"].as_i64(), status["totalParties"].as_i64())
    };
    eventually("both are parties", || totals() == (Some(2), Some(2)));

    w.alice.patch("MemberCluster", &bob.member, json!({"metadata": {"labels": {"test": "other"}}}));
    eventually("bob is out", || !w.bob.exists("Deployment", "web") && totals() == (Some(1), Some(1)));

    w.alice.edit("web", json!({"parties": [{"selector": {"matchExpressions": [{"key": "test", "operator": "Is"}]}}]}));
    w.alice.await_phase("web", "Failed");
    w.alice.edit("web", json!({"parties": [{"selector": {"matchLabels": {"test": w.ns}}}]}));
    w.alice.delete("MemberCluster", &carol.member);
    eventually("carol is not counted", || totals() == (Some(0), Some(0)));
    stays(Duration::from_secs(1), || {
        carol.outbox.json("InstanceMirror", &w.mirror("web"))["spec"]["removal"].is_null()
    });
    assert!(w.carol.exists("Deployment", "web"));
}

#[test]
fn divided_replicas_add_up_and_move_one_at_a_time() {
    let w = World::shared("divided");
    w.running("web", json!({"replicaMode": "Divided", "replicas": 3, "parties": [{"cluster": "bob", "weight": 2}, {"cluster": "carol"}]}));
    for (total, parts) in [(3, [2, 1]), (4, [3, 1]), (1, [1, 0])] {
        assert!(w.alice.kubectl(&["scale", "idep/web", &format!("--replicas={total}")]).status.success());
        w.alice.await_phase("web", "Available");
        assert_eq!(
            [&w.bob, &w.carol].map(|site| site.json("Deployment", "web")["spec"]["replicas"].clone()),
            parts.map(|part| json!(part))
        );
        assert_eq!(w.alice.json("InstanceDeployment", "web")["status"]["replicas"], total);
    }
}
