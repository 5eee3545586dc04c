//! An initiator that has lost instances deletes nothing for them, and takes their workloads back.

use fedsync::testbed::LinkOptions;
use serde_json::{Value, json};

use crate::world::*;

fn flag(w: &World, link: &Link, instance: &str) -> Value {
    link.inbox.json("InstanceMirror", &w.mirror(instance))["status"]["reason"].clone()
}

#[test]
fn a_restore_under_running_controllers_strands_what_the_backup_lacks_until_it_is_applied_again() {
    let w = World::shared("restore");
    let erin = w.cluster("erin");
    let [to_bob, to_carol] = [&w.bob, &w.carol].map(|member| w.link_with(&erin, member, LinkOptions::default()));
    let run = |name: &str, clusters: &[&str]| {
        erin.apply(&instance(name, on(clusters)));
        erin.await_phase(name, "Available");
    };
    erin.create_namespace();
    run("kept", &[&to_bob.member]);
    run("deleted", &[&to_carol.member]);
    let backup = erin.snapshot();

    erin.delete("InstanceDeployment", "deleted");
    eventually("it is gone", || !erin.exists("InstanceDeployment", "deleted"));
    let since_the_backup = || {
        run("kept", &[&to_bob.member, &to_carol.member]);
        run("later", &[&to_bob.member]);
    };
    since_the_backup();
    let before = [w.bob.workloads(), w.carol.workloads()].concat();

    erin.restore(&backup);
    eventually("the later instance and the later party are flagged, and the deleted instance is back", || {
        assert_eq!([flag(&w, &to_bob, "later"), flag(&w, &to_carol, "kept")], ["Stranded"; 2]);
        assert!(flag(&w, &to_bob, "kept").is_null() && w.carol.exists("Deployment", "deleted"));
    });
    // Versions have gone back, and a change must still be seen.
    erin.edit("deleted", image("app:2"));
    erin.await_phase("deleted", "Available");
    assert_eq!(w.carol.image("deleted"), "app:2");

    since_the_backup();
    eventually("the flags are gone", || flag(&w, &to_bob, "later").is_null() && flag(&w, &to_carol, "kept").is_null());
    let after = [w.bob.workloads(), eventually("the rollout is over", || Some(w.carol.workloads()))].concat();
    assert!(before.iter().all(|uid| after.contains(uid)));
}

#[test]
fn a_restored_member_creates_nothing_from_the_inbox_that_it_remembers() {
    let w = World::shared("restore-member");
    let erin = w.cluster("erin");
    let link = w.link_with(&w.alice, &erin, LinkOptions::default());
    w.running("first", on(&[&link.member]));
    // Under the backup's role, the controller lists its workloads again and not its inbox.
    let mut rules = erin.json("ClusterRole", "fedsync-controller")["rules"].take();
    let mut may_list = |groups: Value| {
        rules[0]["apiGroups"] = groups;
        erin.patch("ClusterRole", "fedsync-controller", json!({"rules": rules}));
    };
    may_list(json!(["", "apps"]));
    let backup = erin.snapshot();
    may_list(json!(["*"]));
    w.running("later", on(&[&link.member]));

    erin.restore(&backup);
    stays(std::time::Duration::from_secs(3), || assert_eq!(erin.names("Deployment"), ["first"]));
    may_list(json!(["*"]));
    eventually("it has caught up", || erin.exists("Deployment", "later"));
    assert!(link.inbox.exists("InstanceMirror", &w.mirror("later")));
    ["first", "later"].into_iter().for_each(|name| w.alice.delete("InstanceDeployment", name));
}

#[test]
fn an_initiator_that_comes_back_empty_takes_its_workloads_back_with_no_restart() {
    let w = World::shared("empty");
    // The shared alice plays the rebuilt cluster: the same name, another identity, and no trace of the link.
    let lost = w.cluster("alice");
    let old = w.link_with(&lost, &w.bob, LinkOptions::default());
    let spec = json!({"parties": [{"cluster": old.member}], "replicas": 2, "config": {"file": "text"}});
    lost.create_namespace();
    lost.apply(&instance("web", spec.clone()));
    lost.await_phase("web", "Available");
    let before = w.bob.workloads();
    lost.kill_controller();

    let (member, alias) = (Some(old.member.clone()), Some(old.alias.clone()));
    let new = w.link_with(
        &w.alice,
        &w.bob,
        LinkOptions { member, alias, join_args: strings(["--replace"]), ..<_>::default() },
    );
    eventually("it is flagged", || {
        let status = new.inbox.json("InstanceMirror", &w.mirror("web"))["status"].clone();
        assert!(
            status["reason"] == "Stranded" && status["message"].as_str().unwrap().contains("missing from the outbox")
        );
    });
    assert_eq!(w.bob.workloads(), before);

    w.running("web", spec);
    eventually("the flag is gone", || flag(&w, &new, "web").is_null());
    assert_eq!(w.bob.workloads(), before);
}
