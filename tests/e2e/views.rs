//! The views of the fleet: who runs which version, what is wrong, and how far the stages are.

use fedsync::testbed::run;
use serde_json::{Value, json};

use crate::{charts_served::*, world::*};

/// The lines of a table, with one space between their words.
fn squeezed(table: &str) -> String {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn data(site: &Site, line: &str) -> Value {
    serde_json::from_str(&site.says(&format!("{line} -o json"))).unwrap()
}

#[test]
fn the_views_show_what_each_cluster_runs_and_never_what_only_waits() {
    let (w, shelf) = (World::shared("views"), Shelf::new());
    shelf.add("shop", "1.0.0", &[DEPLOYMENT]);
    shelf.add("shop", "2.0.0", &[DEPLOYMENT, (VALUES.0, "replicaCount: 1\nimage: shop:2\n")]);
    let server = shelf.serve(None);
    let guest = w.guest(&w.carol);
    let slow = guest.name();
    let parties = on(&["bob", slow]);
    let with_chart =
        |render_on| json!({"parties": parties["parties"], "chart": {"version": "1.0.0", "renderOn": render_on}});
    w.alice.apply(&charted("here", &server.url("shop"), with_chart("Initiator")));
    w.alice.apply(&charted("there", &server.url("shop"), with_chart("Member")));
    w.running("web", parties.clone());
    w.alice.await_phase("here", "Available");
    w.alice.await_phase("there", "Available");
    mentions(&w.alice.says("status --unhealthy"), &["Nothing is wrong"]);

    guest.link.set_policy(json!({"approval": "Manual", "renderCharts": true}));
    eventually("the member has its policy", || {
        w.carol.condition("InitiatorCluster", &guest.link.alias, "Ready")["observedGeneration"] == 2
    });
    w.alice.edit("web", image("app:2"));
    for name in ["here", "there"] {
        w.alice.edit(name, json!({"chart": {"version": "2.0.0"}}));
    }
    for name in ["here", "there", "web"] {
        w.alice.await_party(name, "bob", "Available");
        eventually("it waits for approval", || w.alice.party(name, slow)["reason"] == "AwaitingApproval");
        assert_eq!(w.alice.party(name, slow)["images"], json!(["app:1"]), "{name}");
    }
    assert_eq!(w.alice.party("there", "bob")["images"], json!(["shop:2"]));
    let matrix = format!(
        "NAME bob {slow}\nhere shop 2.0.0 shop 1.0.0 (Pending)\nthere shop 2.0.0 shop 1.0.0 (Pending)\n\
         web app:2 app:1 (Pending)\n"
    );
    let viewer = format!(" --kubeconfig {}", w.alice.kubeconfig_with_role("view").display());
    for who in ["", &viewer] {
        assert_eq!(squeezed(&w.alice.says(&format!("status --matrix{who}"))), matrix);
        let on_bob = squeezed(&w.alice.says(&format!("status --cluster bob{who}")));
        assert!(on_bob.contains("web bob Available 1/1 2 app:2\n") && !on_bob.contains(slow), "{on_bob}");
        let wrong = w.alice.says(&format!("status --unhealthy{who}"));
        assert!(wrong.matches("AwaitingApproval").count() == 3 && !wrong.contains("bob"), "{wrong}");
        let members = data(&w.alice, &format!("members{who}"));
        let entry = members.as_array().unwrap().iter().find(|entry| entry["name"] == slow).unwrap();
        assert_eq!(entry["unwellInstances"].as_array().unwrap().len(), 3);
        assert_eq!(entry["ready"], if who.is_empty() { json!(true) } else { Value::Null });
    }
    mentions(&w.alice.says("status web"), &["image app:2", &format!("\n  fedsync approve {}/web\n", w.ns)]);
    mentions(&w.alice.kubectl(&["get", "isum", "-o", "wide"]).checked().unwrap(), &["app:1 (1), app:2 (1)"]);
    assert_eq!(w.alice.says("why web").matches("waits for `fedsync approve`").count(), 1);

    select_by_labels(&w, slow, &viewer);
    let mut terminal = w.alice.on_terminal("status --unhealthy");
    terminal.env("NO_COLOR", "1");
    let fitted = must(run(terminal, "")).stdout;
    assert!(fitted.contains("AwaitingApproval") && fitted.lines().all(|line| line.chars().count() <= 80), "{fitted}");
}

fn select_by_labels(w: &World, guest: &str, viewer: &str) {
    w.alice.patch("InstanceDeployment", "web", json!({"metadata": {"labels": {"tier": "front"}}}));
    let guests = format!("test={}", w.ns);
    let selected = data(&w.alice, &format!("status -l tier=front --cluster-selector {guests}"));
    let [web] = &selected["items"].as_array().unwrap()[..] else { panic!("{selected}") };
    assert_eq!(web["status"]["parties"], json!([w.alice.party("web", guest)]));
    assert_eq!(w.alice.says(&format!("status -l tier=front{viewer}")).lines().count(), 2);

    let members = squeezed(&w.alice.says(&format!("members -l {guests}")));
    assert_eq!(members.lines().count(), 2);
    mentions(&members, &[&format!("{guest} Ready v1."), &format!("{} 0 3 {guests}", env!("CARGO_PKG_VERSION"))]);
    let wide = w.alice.kubectl(&["get", "mcl", guest, "-o", "wide"]).checked().unwrap();
    mentions(&wide, &[env!("CARGO_PKG_VERSION"), &w.ns]);

    refused(w.alice.typed("status --cluster nobody"), "there is no member \"nobody\"");
    refused(w.alice.typed("status -l a=(b"), "cannot select instances");
    refused(w.alice.typed(&format!("members -l {guests}{viewer}")), "forbidden");
    refused(w.alice.typed(&format!("status --cluster-selector {guests}{viewer}")), "forbidden");
}

#[test]
fn a_wait_stops_at_its_stage_and_the_tree_names_the_command_that_opens_a_gate() {
    let w = World::shared("stage-wait");
    let canary = w.guest(&w.carol);
    let stages =
        json!([{"name": "canary", "selector": w.guests()}, {"name": "prod", "selector": {}, "approval": "Manual"}]);
    let mut spec = on(&[canary.name(), "bob"]);
    spec["rollout"] = json!({"stages": stages});
    w.alice.apply(&instance("web", spec));
    w.alice.says("status web --wait --stage canary");
    let fails = |line| Session::start(w.alice.line(line)).ends_with(1);
    mentions(&fails("status web --wait --stage prd"), &["its stages are: canary, prod"]);

    let mut wait = Session::start(w.alice.line("status web --wait"));
    let promote = format!("fedsync promote web -n {} --stage prod --revision 1", w.ns);
    wait.shows(&format!("Waiting for a person to run:\n  {promote}"));
    mentions(&squeezed(&w.alice.says("status web")), &["canary Complete", "prod AwaitingPromotion", &promote]);
    mentions(&w.alice.kubectl(&["get", "isum", "-o", "wide"]).checked().unwrap(), &["   prod   "]);
    w.alice.fedsync(&promote.split(' ').skip(1).collect::<Vec<_>>()).checked().unwrap();
    wait.ends_with(0);

    // That the first revision has completed the stage says nothing of the second.
    canary.site.hold(Hold::Starting);
    w.alice.edit("web", image("app:2"));
    mentions(&fails("status web --wait --stage canary --timeout 500ms"), &["timed out"]);
    canary.site.release(Hold::Starting);
    w.alice.says("status web --wait --stage canary");
    assert_eq!([canary.site.image("web"), w.bob.image("web")], ["app:2", "app:1"]);
}
